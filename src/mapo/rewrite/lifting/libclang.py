"""The few functions of libclang that its Python bindings leave out."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from clang.cindex import Cursor, File, SourceLocation, TranslationUnit, conf

_UINT_POINTER = ctypes.POINTER(ctypes.c_uint)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "clang_Cursor_Evaluate": (ctypes.c_void_p, Cursor),
    "clang_EvalResult_getKind": (ctypes.c_int, ctypes.c_void_p),
    "clang_EvalResult_getAsLongLong": (ctypes.c_longlong, ctypes.c_void_p),
    "clang_EvalResult_getAsDouble": (ctypes.c_double, ctypes.c_void_p),
    "clang_EvalResult_dispose": (None, ctypes.c_void_p),
    "clang_getCursorUnaryOperatorKind": (ctypes.c_int, Cursor),
    "clang_Cursor_getVarDeclInitializer": (Cursor, Cursor),
    "clang_getFileContents": (ctypes.c_void_p, TranslationUnit, File, ctypes.POINTER(ctypes.c_size_t)),
    "clang_getSpellingLocation": (
        None,
        SourceLocation,
        ctypes.POINTER(ctypes.c_void_p),
        *(_UINT_POINTER,) * 3,
    ),
}
_EVALUATORS = {1: "clang_EvalResult_getAsLongLong", 2: "clang_EvalResult_getAsDouble"}  # by CXEvalResultKind
_UNARY_OPERATORS = dict(enumerate(("++", "--", "++", "--", "&", "*", "+", "-", "~", "!"), 1))
_MACRO_BIT = 1 << 31

Place = tuple[int, int]
"""A file's identity and an offset in it."""


@functools.cache
def _function(name: str) -> Any:
    return ctypes.CFUNCTYPE(*_SIGNATURES[name])((name, conf.lib))


def constant_value(cursor: Cursor) -> int | float | None:
    result = _function("clang_Cursor_Evaluate")(cursor)
    if not result:
        return None
    evaluator = _EVALUATORS.get(_function("clang_EvalResult_getKind")(result))
    value: int | float | None = _function(evaluator)(result) if evaluator else None
    _function("clang_EvalResult_dispose")(result)
    return value


def unary_operator(cursor: Cursor) -> str:
    return _UNARY_OPERATORS.get(_function("clang_getCursorUnaryOperatorKind")(cursor), "")


def has_initializer(variable: Cursor) -> bool:
    return not _function("clang_Cursor_getVarDeclInitializer")(variable).is_null()


def file_contents(cursor: Cursor) -> bytes:
    """Of the file that holds the cursor, as the parser saw it."""
    size = ctypes.c_size_t()
    start = _function("clang_getFileContents")(cursor.translation_unit, cursor.location.file, size)
    return ctypes.string_at(start, size.value)


def spelled_at(location: SourceLocation) -> Place:
    """Where a token was typed: for one that a macro supplies, in the macro's definition."""
    file, offset = ctypes.c_void_p(), ctypes.c_uint()
    _function("clang_getSpellingLocation")(location, file, None, None, offset)
    return file.value or 0, offset.value


def is_from_macro(location: SourceLocation) -> bool:
    return bool(location.int_data & _MACRO_BIT)
