"""Lifts declarations, assignments and calls whose value is dropped."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal

from clang import cindex
from clang.cindex import Cursor, CursorKind, StorageClass

from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Barrier,
    Binary,
    Block,
    Call,
    Constant,
    Declare,
    Element,
    Evaluate,
    Expression,
    Loop,
    Name,
    Statement,
    Type,
    Unary,
)
from mapo.rewrite.ir.build import integer, literal_value, zero
from mapo.rewrite.ir.intrinsics import Intrinsic, intrinsic
from mapo.rewrite.ir.traversal import has_atomic, root
from mapo.rewrite.ir.types import INT, VOID
from mapo.rewrite.lifting import constants, types
from mapo.rewrite.lifting.collectives import CollectiveLifter, is_group_declaration
from mapo.rewrite.lifting.dependent_launches import grid_control
from mapo.rewrite.lifting.effects import is_arithmetic, is_library, is_shared, is_trivial
from mapo.rewrite.lifting.expressions import CASTS
from mapo.rewrite.lifting.frame import Pointer, Unknown, unwrapped
from mapo.rewrite.lifting.groups import is_own_block
from mapo.rewrite.lifting.libclang import has_initializer
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.reductions.operators import is_identity
from mapo.rewrite.refusals import InexpressibleError, PinnedVariableError

_FIXED_TYPE = re.compile(r"(std::)?(size|ptrdiff|u?int\d+)_t|((unsigned|signed|long|short|int) ?)+")
_HARMLESS_ATTRIBUTES = (CursorKind.CUDASHARED_ATTR, CursorKind.CUDACONSTANT_ATTR, CursorKind.CUDADEVICE_ATTR)
_TYPE_NAMES = (CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPEDEF_DECL)
_ASSIGNING_OPERATORS = {f"operator{symbol}=": symbol for symbol in ("", "+", "-", "*", "/")}


class SimpleStatementLifter(CollectiveLifter):
    def declarations(self, node: Node) -> Block:
        first, lifted = node.children[0], list[Statement]()
        words = self.frame.type_words(first, node.start)
        for variable in node.children:
            if self.lifting.expands and is_group_declaration(variable):
                self.lifting.dropped.add(variable.cursor.spelling)
                if variable.operands:
                    self.bind_group(self.frame, variable, variable.operands[-1])
                continue
            if self.lifting.expands and types.is_closure(variable.cursor.type):
                self.lifting.dropped.add(variable.cursor.spelling)
                self.note_lambda(variable)
                continue
            if is_own_block(variable) and variable.cursor not in self.lifting.pinned:
                self.frame.bindings[variable.cursor] = Unknown.LOST  # any use but a barrier brings it back
                continue
            if variable.kind == CursorKind.STATIC_ASSERT and self.lifting.expands and self.frame.caller:
                continue  # the helper stays, and has passed it
            if variable.kind in _TYPE_NAMES and self.lifting.expands and self.frame.caller:
                self.frame.has_own_types = True
                continue
            if variable.kind != CursorKind.VAR_DECL:
                raise InexpressibleError("a declaration that is not of a variable")
            with self.lifting.hoisting(lifted):
                self._declare(variable, words)
        return tuple(lifted)

    def _declare(self, node: Node, words: list[str] | None) -> None:
        variable, line = node.cursor, self.frame.line(node)
        of, initializer = variable.type, _initializer(node)
        is_indirect = types.is_pointer(of) or types.is_reference(of)
        if self.lifting.expands and is_shared(variable) and not types.holds_address(of):
            self.frame.bindings[variable] = self.frame.bind_shared(variable)
            return
        attributes = [child.kind for child in node.children if child.kind.is_attribute()]
        is_lasting = variable.storage_class == (
            StorageClass.EXTERN if is_shared(variable) else StorageClass.STATIC
        )
        is_volatile = types.is_volatile(of) and not (self.lifting.expands and is_indirect)
        if is_lasting or is_volatile or not set(attributes) <= set(_HARMLESS_ATTRIBUTES):
            raise InexpressibleError("a static, extern, volatile or aligned variable")
        if is_indirect:
            self._fold(node, initializer)
            return
        is_hiding = variable.spelling in self.lifting.visible and variable in self.lifting.pinned
        if is_hiding or not types.is_plain_data(of):
            raise InexpressibleError(f"the declaration of `{variable.spelling}`")
        if types.is_array(of) and initializer:
            self._declare_filled(node, words, initializer)
            return
        value = self.value(initializer) if initializer else None
        element = types.innermost(of)
        is_deduced = value is not None and "auto" in (words or ()) and value.type == types.ir_type(element)
        declared = self._deduced(value) if value and is_deduced else self.frame.written_type(element, words)
        shape = self._extents(node, _rank(of))
        name = self.frame.name_for(variable)
        is_memory = bool(shape) or is_shared(variable)
        self.frame.bindings[variable] = Element(name, (), declared) if is_memory else Name(name, declared)
        qualifier: Literal["", "const", "constexpr", "__shared__"] = (
            "const" if of.is_const_qualified() else ""
        )
        if is_shared(variable):
            if self.frame.caller:
                raise InexpressibleError("a helper with shared memory of its own")
            qualifier = "__shared__"
        elif "constexpr" in (words or ()):
            qualifier = "constexpr"
        self.lifting.hoist(Declare(name, declared, value, shape, qualifier, line=line))

    def _declare_filled(self, node: Node, words: list[str] | None, initializer: Node) -> None:
        """`float a[4] = {0};` as a declaration and a loop; `{x, y}` as assignments."""
        variable, line = node.cursor, self.frame.line(node)
        of = self.frame.written_type(types.innermost(variable.type), words)
        given = _listed(initializer)
        is_plain = _rank(variable.type) == len(node.operands) - 1 and of.kind != "other"
        if not is_plain or given is None or types.is_constant(variable.type):
            raise InexpressibleError(f"the declaration of `{variable.spelling}`")
        with self.lifting.hoisting(None):
            shape = tuple(map(self._extent, reversed(node.operands[:-1])))
            values = [self.value(each) for each in given]
        values = (
            [] if all(is_identity("+", each) and isinstance(each, Constant) for each in values) else values
        )
        if values and (len(shape) > 1 or not self.lifting.expands):
            raise InexpressibleError(f"the declaration of `{variable.spelling}`")
        name = self.frame.name_for(variable)
        self.frame.bindings[variable] = Element(name, (), of)
        indices = tuple(Name(self.lifting.new_name("k"), INT) for _ in shape)
        fill: Block = (Assign(Element(name, indices, of), zero(of), line=line),)
        for index, length in reversed(list(zip(indices, shape, strict=True))):
            fill = (Loop(index, integer(0), length, fill, unroll=0, line=line),)
        self.lifting.visible -= {each.name for each in indices}
        self.lifting.hoist(
            Declare(name, of, None, shape, line=line),
            *fill * (literal_value(shape[0]) != len(values)),
            *(Assign(Element(name, (integer(at),), of), each, line=line) for at, each in enumerate(values)),
        )

    @staticmethod
    def _deduced(value: Expression) -> Type:
        """`T * 2` is a T for `float` and an int for `short`. T may also be a macro or a typedef."""
        mixed = _operand_types(value)
        if len(mixed) == 1 or any(of.kind == "other" for of in mixed) or not any(map(_may_change, mixed)):
            return value.type
        terms = dict.fromkeys(f"({of.spelling})0" for of in mixed)
        return replace(value.type, spelling=f"decltype(+{' + '.join(terms)})")

    def row_shape(self, parameter: Node) -> tuple[Expression, ...] | None:
        """(n, m) for `float a[][n][m]`; None where a typedef or a macro hides them."""
        of = parameter.cursor.type
        try:
            return self._extents(parameter, _rank(of) - types.is_array(of))
        except InexpressibleError:
            return None

    def _extents(self, node: Node, rank: int) -> tuple[Expression, ...]:
        """The innermost ones, which libclang lists first."""
        if len(node.operands) < rank:
            raise InexpressibleError("an array whose type has a name of its own")
        with self.lifting.hoisting(None):
            return tuple(map(self._extent, reversed(node.operands[:rank])))

    def _extent(self, node: Node) -> Expression:
        """In a template, libclang leaves it naming the template's own constant and not the instance's."""
        try:
            return self.value(node)
        except InexpressibleError:
            if not self.lifting.expands:
                raise
            return constants.frozen(self.frame, node.cursor, node.cursor.type)

    def _fold(self, node: Node, initializer: Node | None) -> None:
        frame, variable, line = self.frame, node.cursor, self.frame.line(node)
        if variable in self.lifting.pinned or is_shared(variable):
            raise InexpressibleError(f"the pointer `{variable.spelling}`")
        if initializer is None:
            frame.bindings[variable] = Unknown.LOST
        elif types.is_pointer(variable.type):
            target, is_given = self.pointee(initializer), self.test_of(initializer)
            frame.bindings[variable] = pointer = frame.pointer_to(variable, target, line, is_given)
            if isinstance(pointer.target, Element) and not frame.caller:
                self.lifting.pointers.setdefault(variable.spelling, pointer.target)
        else:
            place = self.value(initializer)
            if place.type != types.ir_type(types.innermost(variable.type)):
                raise InexpressibleError("a reference to a converted value")
            frame.bindings[variable] = frame.held(place, variable.spelling, line)

    def expression_statement(self, node: Node) -> Block:
        node, lifted = node.bare, list[Statement]()
        with self.lifting.hoisting(lifted):
            if node.operator == ",":
                return tuple(each for part in node.children for each in self.expression_statement(part))
            if self.lifting.expands and (asserted := _asserted(node)):
                test = Call("assert", (self.conditional_value(asserted),), VOID)
                self.lifting.hoist(Evaluate(test, line=self.frame.line(node)))
            elif node.operator in ("++", "--"):
                self._assign(node, node.children[0], node.operator[0], None)
            elif node.operator == "=" or node.kind == CursorKind.COMPOUND_ASSIGNMENT_OPERATOR:
                self._assign(node, node.children[0], node.operator[:-1], node.children[1])
            elif self.lifting.expands and _does_nothing(node):
                pass
            elif node.kind == CursorKind.CALL_EXPR and node.cursor.referenced:
                self._call_statement(node, node.cursor.referenced)
            else:
                raise InexpressibleError("an expression whose value is dropped")
        return tuple(lifted)

    def _assign(self, node: Node, left: Node, operator: str, right: Node | None) -> Expression | None:
        """`right` is None for `++` and `--`. Returns the target, unless that is a pointer."""
        if types.is_indirect(left.cursor.type):
            self._move_pointer(node, left, operator, right)
            return None
        if right and right.bare.operator == "=" and right.bare.children[0].variable:
            inner = right.bare
            value = self._assign(inner, inner.children[0], "", inner.children[1])
        else:
            value = self.value(right) if right else integer(1)
        target = self.value(left)
        is_atomic = has_atomic(target)
        if value is None or not isinstance(root(target), Name | Element) or (is_atomic and operator):
            raise InexpressibleError("an assignment to something other than a variable or an element")
        self.lifting.hoist(Assign(target, value, operator, line=self.frame.line(node)))
        return target

    def _move_pointer(self, node: Node, left: Node, operator: str, right: Node | None) -> None:
        variable = left.variable
        if variable is None or self.frame.bindings.get(variable, Unknown.TEXT) is Unknown.TEXT:
            raise InexpressibleError("an assignment to a pointer")
        if right is not None and not operator:
            target = self.pointee(right)
        else:
            target = self.moved(self.pointee(left), operator, self.value(right) if right else integer(1))
        line = self.frame.line(node)
        is_given = self.test_of(right if right and not operator else left)
        if variable not in self.lifting.walking:
            self.frame.bindings[variable] = self.frame.pointer_to(variable, target, line, is_given)
            return
        match self.frame.bindings[variable], target:
            case Pointer(Element(array, (*rows, offset))), Element(other, (*same_rows, moved)):
                if (array, rows) == (other, same_rows) and not is_given:
                    self.lifting.hoist(Assign(offset, moved, line=line))
                    return
        raise PinnedVariableError(variable)

    def _call_statement(self, node: Node, callee: Cursor) -> None:
        name, arguments, line = callee.spelling, self.arguments(node), self.frame.line(node)
        is_built_in = is_trivial(callee) or (is_library(callee) and is_arithmetic(callee))
        if name in _ASSIGNING_OPERATORS and is_built_in and len(arguments) == 2:
            self._assign(node, arguments[0], _ASSIGNING_OPERATORS[name], arguments[1])
        elif self.is_barrier(callee, node):
            is_of_block = name == "__syncthreads" or any(map(is_own_block, node.walk()))
            self.lifting.hoist(Barrier(is_of_block, line=line))
        elif self.lifting.expands and is_library(callee) and (control := grid_control(callee)):
            self.lifting.hoist(control)
        elif self.lifting.expands and is_library(callee) and intrinsic(name) == Intrinsic(writes=True):
            self.lifting.hoist(Assign(self.pointee(arguments[0]), self.value(arguments[1]), line=line))
        elif not is_library(callee):
            body, result = self.inlined(node)
            if result and has_atomic(result):
                raise InexpressibleError(f"a call of `{name}`")
            self.lifting.hoist(*body)
        elif isinstance(value := unwrapped(self.call(node)), Atomic):
            self.lifting.hoist(Evaluate(value, line=line))
        else:
            raise InexpressibleError(f"a call of `{name}`")


def _asserted(node: Node) -> Node | None:
    """The condition, if this is what `assert` expands to."""
    if node.kind != CursorKind.CONDITIONAL_OPERATOR:
        return None
    test, passing, failing = node.children
    is_idle = not any(
        part.kind in (CursorKind.CALL_EXPR, CursorKind.DECL_REF_EXPR) for part in passing.walk()
    )
    if not is_idle or failing.bare.cursor.spelling not in ("__assertfail", "__assert_fail"):
        return None
    has_message = test.bare.operator == "&&" and test.bare.children[1].bare.kind == CursorKind.STRING_LITERAL
    return test.bare.children[0] if has_message else test


def _does_nothing(node: Node) -> bool:
    """`(void)x`, or a hint to the compiler."""
    if node.kind == CursorKind.CALL_EXPR:
        return node.cursor.spelling in ("__builtin_assume", "__assume")
    is_dropped = node.kind in CASTS and node.cursor.type.spelling == "void"
    return is_dropped and node.operands[-1].bare.kind in (
        CursorKind.DECL_REF_EXPR,
        CursorKind.INTEGER_LITERAL,
    )


def _operand_types(value: Expression) -> list[Type]:
    """Those from which the usual arithmetic conversions give the value's."""
    match unwrapped(value):
        case Binary(operator="+" | "-" | "*" | "/" | "%" | "&" | "|" | "^", left=left, right=right):
            return _operand_types(left) + _operand_types(right)
        case Binary(operator="<<" | ">>", left=operand) | Unary(operator="+" | "-" | "~", operand=operand):
            return [*_operand_types(operand)] * 2  # promoted, as if beside itself
    return [value.type]


def _may_change(of: Type) -> bool:
    return of.spelling != of.canonical and not _FIXED_TYPE.fullmatch(of.spelling)


def _listed(initializer: Node) -> list[Node] | None:
    """The values in a list, with those of the lists in it."""
    if initializer.kind != CursorKind.INIT_LIST_EXPR:
        return None
    inner = (
        _listed(each) if each.kind == CursorKind.INIT_LIST_EXPR else [each] for each in initializer.children
    )
    return [value for each in inner for value in each or ()]


def _rank(of: cindex.Type) -> int:
    return int(of.get_canonical().spelling.count("["))


def _initializer(variable: Node) -> Node | None:
    if not has_initializer(variable.cursor):
        return None
    value = variable.operands[-1]
    constructor = value.cursor.referenced if value.kind == CursorKind.CALL_EXPR else None
    if (
        constructor
        and (is_trivial(constructor) or types.is_pair(value.cursor.type))
        and not (_sets_fields(value.cursor.type) and types.ir_type(value.cursor.type).fields)
        and not value.children
        and value.start == variable.cursor.location.offset
    ):
        return None  # `float4 v;`
    return value


def _sets_fields(of: cindex.Type) -> bool:
    fields = of.get_canonical().get_fields()
    return any(part.kind.is_expression() for each in fields for part in each.get_children())
