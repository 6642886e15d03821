"""All that a piece of code may do, found without understanding it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from clang.cindex import Cursor, CursorKind, StorageClass, TranslationUnit

from mapo.compiler.wheels import include_folders
from mapo.frontends.cuda.libraries import OWN_HEADERS
from mapo.rewrite.ir import Type
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.assembly import only_computes
from mapo.rewrite.lifting.macros import Macros
from mapo.rewrite.lifting.tree import FunctionDefinition, Node
from mapo.rewrite.refusals import InexpressibleError

BUILTINS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
VARIABLES = (CursorKind.VAR_DECL, CursorKind.PARM_DECL)
LOOPS = (CursorKind.FOR_STMT, CursorKind.WHILE_STMT, CursorKind.DO_STMT, CursorKind.CXX_FOR_RANGE_STMT)
DEEPEST_CALL = 24  # past it, a helper may do anything
_FILE_SCOPES = (
    CursorKind.TRANSLATION_UNIT,
    CursorKind.NAMESPACE,
    CursorKind.LINKAGE_SPEC,
    CursorKind.STRUCT_DECL,
    CursorKind.CLASS_DECL,
)
_UNPREDICTABLE = (
    CursorKind.CXX_NEW_EXPR,
    CursorKind.CXX_DELETE_EXPR,
    CursorKind.GOTO_STMT,
    CursorKind.INDIRECT_GOTO_STMT,
)
_CASTS = (
    CursorKind.CSTYLE_CAST_EXPR,
    CursorKind.CXX_CONST_CAST_EXPR,
    CursorKind.CXX_REINTERPRET_CAST_EXPR,
    CursorKind.CXX_STATIC_CAST_EXPR,
)
_PASSES_ON_WRITES = (
    CursorKind.PAREN_EXPR,
    CursorKind.ARRAY_SUBSCRIPT_EXPR,
    CursorKind.MEMBER_REF_EXPR,
    CursorKind.UNEXPOSED_EXPR,
    CursorKind.CONDITIONAL_OPERATOR,
    *_CASTS,
)
_OF_NUMBERS = ("std", "__mapo_std", "c10")  # namespaces
_NUMBER_LIKE = re.compile(
    r"[a-z]+[1-4](_\d+a)?|__half\w*|__nv_(bfloat|fp)\w+|c10::(Half|BFloat16|Float8_\w+)"
)


@dataclass
class Effects:
    reads: set[Cursor] = field(default_factory=set)  # declarations, of all that is mentioned
    writes: set[Cursor] = field(default_factory=set)  # for a pointer: it, or what it points to
    moves: set[Cursor] = field(default_factory=set)  # pointers that may themselves change
    declares: set[Cursor] = field(default_factory=set)
    builtins: set[str] = field(default_factory=set)
    jumps: bool = False
    synchronizes: bool = False

    @property
    def is_pure(self) -> bool:
        return not (self.reads or self.builtins or self.synchronizes)


def is_global(variable: Cursor) -> bool:
    return variable.kind == CursorKind.VAR_DECL and variable.lexical_parent.kind in _FILE_SCOPES


def has_attribute(variable: Cursor, attribute: CursorKind) -> bool:
    return any(child.kind == attribute for child in variable.get_children())


def is_shared(variable: Cursor) -> bool:
    return has_attribute(variable, CursorKind.CUDASHARED_ATTR)


def is_named_constant(variable: Cursor) -> bool:
    return is_global(variable) and variable.type.is_const_qualified() and not types.is_array(variable.type)


def is_library(declaration: Cursor) -> bool:
    file = declaration.location.file
    return file is None or any(map(Path(file.name).is_relative_to, (OWN_HEADERS, *include_folders())))


def is_trivial(function: Cursor) -> bool:
    """A constructor or assignment that the compiler wrote."""
    is_special = function.kind == CursorKind.CONSTRUCTOR or function.spelling == "operator="
    return is_special and bool(function.is_default_method())


def is_limit(function: Cursor) -> bool:
    """Such as `std::numeric_limits<float>::max`."""
    is_member = function.kind == CursorKind.CXX_METHOD and function.is_static_method()
    return is_member and "numeric_limits" in function.semantic_parent.spelling and is_library(function)


def is_number_like(of: Type) -> bool:
    return of.kind != "other" or bool(_NUMBER_LIKE.fullmatch(of.canonical))


def is_arithmetic(function: Cursor) -> bool:
    """Whether a library function acts only on its arguments, which are numbers or lead to numbers."""
    owner = function.semantic_parent
    involved = [types.innermost(parameter) for parameter in function.type.get_canonical().argument_types()]
    if owner.kind in (CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL):
        involved.append(owner.type)
    elif owner.kind == CursorKind.NAMESPACE and owner.spelling not in _OF_NUMBERS:
        return False
    found = [types.ir_type(each) for each in involved]
    are_numbers = all(map(is_number_like, found))
    return bool(found) and are_numbers and not intrinsic(function.spelling).is_collective


class UnitFunctions:
    """The functions of one translation unit, each read once."""

    def __init__(self, unit: TranslationUnit) -> None:
        self._macros = Macros(unit)
        self._functions: dict[Cursor, FunctionDefinition] = {}
        self._calls: dict[Cursor, Effects] = {}
        self._call_depth = 0

    def function(self, definition: Cursor) -> FunctionDefinition:
        if definition not in self._functions:
            self._functions[definition] = FunctionDefinition(definition, self._macros)
        return self._functions[definition]

    def effects(self, nodes: Iterable[Node]) -> Effects:
        found = Effects()
        for node in nodes:
            self._visit(node, found, may_write=True, targets=frozenset())
        return found

    def effects_of_calling(self, function: Cursor) -> Effects:
        """Apart from those on its arguments."""
        if function not in self._calls:
            self._calls[function] = Effects(synchronizes=True)  # what a recursive call sees
            self._calls[function] = self._read_callee(function)
        return self._calls[function]

    def _read_callee(self, function: Cursor) -> Effects:
        if is_trivial(function) or is_limit(function):
            return Effects()
        if is_library(function):
            return Effects(synchronizes=not is_arithmetic(function))
        definition = function.get_definition()
        if definition is None or function.is_virtual_method() or self._call_depth == DEEPEST_CALL:
            return Effects(synchronizes=True)
        self._call_depth += 1
        try:
            inside = self.effects(self.function(definition).root.children)
        except InexpressibleError:
            return Effects(synchronizes=True)
        finally:
            self._call_depth -= 1
        reads, writes = (set(filter(is_global, each)) for each in (inside.reads, inside.writes))
        return Effects(reads, writes, builtins=inside.builtins, synchronizes=inside.synchronizes)

    def _visit(self, node: Node, found: Effects, *, may_write: bool, targets: frozenset[CursorKind]) -> None:
        """`targets` are the jumps that stay inside the code."""
        kind, cursor = node.kind, node.cursor
        if kind == CursorKind.MEMBER_REF_EXPR and (name := builtin_name(node)):
            found.builtins.add(name)
            return
        self._note(node, found, may_write)
        found.jumps |= kind in _JUMPS and kind not in targets
        targets |= _CAUGHT_JUMPS.get(kind, frozenset())
        if node.is_implicit and (variable := node.variable) and types.is_pointer(variable.type):
            # Loading a pointer leaves the pointer itself alone.
            _mention(variable, found, may_write and not types.is_constant(cursor.type))
            return
        if kind == CursorKind.UNEXPOSED_EXPR and node.is_implicit:
            is_value = not types.is_indirect(cursor.type) and not types.is_record(cursor.type)
            may_write = may_write and not is_value and not types.is_constant(cursor.type)
        elif (
            kind in _CASTS
            and may_write
            and types.is_indirect(cursor.type)
            and not types.is_constant(cursor.type)
        ):
            found.writes |= {
                each for each in self.effects(node.children).reads if types.is_indirect(each.type)
            }
        elif (
            kind in _PASSES_ON_WRITES and not types.is_pointer(cursor.type) and types.is_constant(cursor.type)
        ):
            may_write = False
        elif kind not in _PASSES_ON_WRITES and node.operator not in ("*", "+", "-"):
            may_write = True
        for child in node.children:
            is_copied = kind == CursorKind.LAMBDA_EXPR and child.kind == CursorKind.DECL_REF_EXPR
            self._visit(child, found, may_write=may_write and not is_copied, targets=targets)

    def _note(self, node: Node, found: Effects, may_write: bool) -> None:
        cursor = node.cursor
        found.synchronizes |= node.kind in _UNPREDICTABLE
        found.synchronizes |= node.kind == CursorKind.ASM_STMT and not only_computes(cursor)
        if node.kind == CursorKind.VAR_DECL:
            found.declares.add(cursor)
            is_lasting = cursor.storage_class == StorageClass.STATIC and not types.is_constant(cursor.type)
            has_destructor = not types.holds_address(cursor.type) and not types.is_plain_data(cursor.type)
            found.synchronizes |= is_lasting or is_shared(cursor) or has_destructor
        elif (
            node.kind == CursorKind.DECL_REF_EXPR
            and cursor.referenced
            and cursor.referenced.kind in VARIABLES
        ):
            _mention(cursor.referenced, found, may_write)
            if may_write and types.is_pointer(cursor.type):
                found.moves.add(cursor.referenced)
        elif node.kind == CursorKind.CALL_EXPR and (callee := cursor.referenced):
            called = (
                Effects(synchronizes=True) if callee.kind in VARIABLES else self.effects_of_calling(callee)
            )
            found.reads |= called.reads
            found.writes |= called.writes
            found.builtins |= called.builtins
            found.synchronizes |= called.synchronizes
        elif node.kind == CursorKind.CALL_EXPR:
            found.synchronizes |= bool(node.operands)
        if node.kind.is_expression():
            found.synchronizes |= types.is_volatile(cursor.type)


_JUMPS = frozenset((CursorKind.RETURN_STMT, CursorKind.BREAK_STMT, CursorKind.CONTINUE_STMT))
_CAUGHT_JUMPS = {
    **dict.fromkeys(LOOPS, _JUMPS - {CursorKind.RETURN_STMT}),
    CursorKind.SWITCH_STMT: frozenset((CursorKind.BREAK_STMT,)),
    CursorKind.LAMBDA_EXPR: _JUMPS,
}


def builtin_name(member: Node) -> str | None:
    """`threadIdx.x` and its kin."""
    variable = member.children[0].variable if member.children else None
    if variable is not None and variable.spelling in BUILTINS and is_global(variable):
        return f"{variable.spelling}.{member.cursor.spelling}"
    return None


def _mention(variable: Cursor, found: Effects, may_write: bool) -> None:
    if is_global(variable) and variable.spelling in BUILTINS:
        found.builtins |= {f"{variable.spelling}.{dimension}" for dimension in "xyz"}
    elif not is_named_constant(variable):
        found.reads.add(variable)
        found.synchronizes |= is_global(variable) and is_shared(variable)
        if may_write and not types.is_constant(variable.type):
            found.writes.add(variable)
