"""Lifts literals, and the names that stand for them."""

from __future__ import annotations

import math

from clang import cindex
from clang.cindex import Cursor, CursorKind

from mapo.rewrite.ir import Constant, Expression, Type, Unary
from mapo.rewrite.ir.build import binary, converted
from mapo.rewrite.ir.types import FLOAT
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.effects import is_global, is_library, is_named_constant
from mapo.rewrite.lifting.frame import Frame
from mapo.rewrite.lifting.libclang import constant_value, spelled_at
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.refusals import InexpressibleError
from mapo.rewrite.symbolic.integers import is_whole, wrapped_to

LITERALS = (
    CursorKind.INTEGER_LITERAL,
    CursorKind.FLOATING_LITERAL,
    CursorKind.CHARACTER_LITERAL,
    CursorKind.CXX_BOOL_LITERAL_EXPR,
)
_INFIX = (CursorKind.BINARY_OPERATOR, CursorKind.CONDITIONAL_OPERATOR)
_PREFIX = (CursorKind.UNARY_OPERATOR, CursorKind.CSTYLE_CAST_EXPR)
_SUFFIXES = {
    "float": "f",
    "double": "",
    "int": "",
    "unsigned int": "u",
    "long": "l",
    "unsigned long": "ul",
    "long long": "ll",
    "unsigned long long": "ull",
}
# libclang does not evaluate these.
_BUILT_IN_VALUES = {"warpSize": 32, "INFINITY": math.inf, "HUGE_VALF": math.inf, "NAN": math.nan}


def _written(node: Node) -> Node:
    return _written(node.children[0]) if node.is_implicit else node


def is_operand(node: Node) -> bool:
    """Whether its text needs no parentheses, whatever operator is put next to it."""
    return _written(node).kind not in _INFIX + _PREFIX


def named_constant(frame: Frame, node: Node) -> Constant | None:
    """A macro, an enumerator, a constexpr, a template argument or a `sizeof`, under its own name."""
    if node.macro and node.is_macro:
        is_simple = node.macro.is_plain_name and _written(node).kind not in _INFIX and _is_closed(node)
        return _constant(node, node.macro.cursor.spelling) if is_simple else None
    return constant_within_macro(frame, node)


def constant_within_macro(frame: Frame, node: Node) -> Constant | None:
    """Like `named_constant`, but looks past a macro that expands to just this node."""
    try:
        name = _inner_macro_name(node) or _declared_name(frame, node)
    except InexpressibleError:
        value, of = constant_value(_written(node).cursor), types.ir_type(node.cursor.type.get_canonical())
        if not frame.lifting.expands or not isinstance(value, int) or not is_whole(of) or value < 0:
            raise
        frame.lifting.freezes_constants = True
        return _number(value, of)
    return _constant(node, name) if name else None


def _number(value: float, of: Type) -> Constant:
    digits = f"{value:.9g}" if of.canonical == "float" else repr(value)
    if of.kind == "float" and digits.isdigit():
        digits += ".0"
    text = str(bool(value)).lower() if of.kind == "bool" else digits + _SUFFIXES.get(of.canonical, "")
    return Constant(text, of, value)


def settled_by_compiler(frame: Frame, node: Node) -> Expression | None:
    """A default argument, a trait such as `is_same_v`, or the size of a variable."""
    is_default = node.kind == CursorKind.UNEXPOSED_EXPR and not node.children
    is_trait = (
        node.kind == CursorKind.DECL_REF_EXPR and node.cursor.referenced.kind == CursorKind.UNEXPOSED_DECL
    )
    if is_default or is_trait or node.kind == CursorKind.CXX_UNARY_EXPR:
        return frozen(frame, node.cursor, node.cursor.type)
    return None


def settled_test(frame: Frame, test: Node) -> float | None:
    """Its value, if that is all there is to it. libclang also evaluates `update(p) && false`."""
    if (value := constant_value(test.cursor)) is None:
        return None
    effects = frame.lifting.unit.effects([test])
    return None if effects.writes or effects.synchronizes else value


def frozen(frame: Frame, expression: Cursor, to: cindex.Type) -> Expression:
    """The value that it has in this build, which has no name in the kernel."""
    value, of = constant_value(expression), types.ir_type(expression.type.get_canonical())
    if value is None or math.isnan(value) or (of.canonical not in _SUFFIXES and of.kind != "bool"):
        raise InexpressibleError("a default or a trait that is not a plain number")
    frame.lifting.freezes_constants = True
    frame.lifting.respelled += 1
    value = wrapped_to(of, value) if isinstance(value, int) else value
    is_lowest = of.kind == "signed" and value == -(2 ** (8 * of.size - 1))  # no literal has its size
    value = value + 1 if is_lowest else value
    size = Constant("INFINITY", FLOAT, math.inf) if math.isinf(value) else _number(abs(value), of)
    signed = Unary("-", size, size.type) if math.copysign(1, value) < 0 else size
    return converted(binary("-", signed, 1) if is_lowest else signed, types.ir_type(to.get_canonical()))


def _constant(node: Node, name: str) -> Constant | None:
    written = _written(node)
    value = _BUILT_IN_VALUES[name] if name in _BUILT_IN_VALUES else constant_value(written.cursor)
    of = written.cursor.type.get_canonical()
    if of.get_declaration().kind == CursorKind.ENUM_DECL:
        of = node.cursor.type
    if name in _BUILT_IN_VALUES and isinstance(value, float):
        return Constant(name, FLOAT, value)
    return None if value is None else Constant(name, types.ir_type(of), value)


def _inner_macro_name(node: Node) -> str | None:
    written = _written(node)
    if node.macro is None or written.kind not in (
        *LITERALS,
        CursorKind.PAREN_EXPR,
        CursorKind.UNARY_OPERATOR,
    ):
        return None
    names = node.macro.names_starting_at(spelled_at(written.cursor.extent.start))
    if len(names) > 1:
        raise InexpressibleError(f"a macro in which {' and '.join(sorted(names))} cannot be told apart")
    return names[0] if names and _is_closed(node) else None


def _is_closed(node: Node) -> bool:
    """Whether it names no local; the compiler would fold one that is const."""
    variables = (part.cursor.referenced for part in node.walk() if part.kind == CursorKind.DECL_REF_EXPR)
    kinds = (CursorKind.VAR_DECL, CursorKind.PARM_DECL)
    return all(each is None or each.kind not in kinds or is_global(each) for each in variables)


def _declared_name(frame: Frame, node: Node) -> str | None:
    written = _written(node)
    if written.kind == CursorKind.DECL_REF_EXPR:
        declaration = written.cursor.referenced
        is_constant = declaration is None or is_named_constant(declaration)
        if not is_constant and declaration.kind not in _CONSTANT_DECLARATIONS:
            return None
    elif written.kind != CursorKind.CXX_UNARY_EXPR or not _is_closed(written):
        return None
    is_built_in = written.cursor.spelling == "warpSize" and is_library(written.cursor.referenced)
    if frame.is_foreign and not is_built_in:
        raise InexpressibleError("a constant of a helper's own template or namespace")
    if node.macro is None:
        text = frame.function.code(node.start, node.end)
    else:
        declaration = written.cursor.referenced
        text = declaration.spelling if declaration and written.kind == CursorKind.DECL_REF_EXPR else ""
    if not text[:1].isidentifier() or text in frame.lifting.visible:
        raise InexpressibleError("a constant that has no name here")
    return text


_CONSTANT_DECLARATIONS = (CursorKind.ENUM_CONSTANT_DECL, CursorKind.TEMPLATE_NON_TYPE_PARAMETER)


def literal(frame: Frame, node: Node) -> Constant:
    value, of = constant_value(node.cursor), types.ir_type(node.cursor.type)
    if value is not None and node.macro is None:
        return Constant(frame.function.code(node.start, node.end), of, value)
    if value is None or of.canonical not in _SUFFIXES or value < 0:
        raise InexpressibleError("an unusual literal inside a macro")
    if node.macro and node.macro.hides_a_constant_at(spelled_at(node.cursor.extent.start)):
        raise InexpressibleError("a macro whose value lacks parentheses")
    return _number(value, of)
