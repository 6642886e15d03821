"""Lifts expressions, keeping the names of macros."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise

from clang.cindex import Cursor, CursorKind

from mapo.rewrite.ir import (
    Assign,
    Binary,
    Cast,
    Element,
    Expression,
    Macro,
    Member,
    Name,
    Select,
    Type,
    Unary,
)
from mapo.rewrite.ir.build import OPPOSITES, constructed, converted, integer, zero
from mapo.rewrite.ir.traversal import has_atomic, names_in, root
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.lifting import constants, types
from mapo.rewrite.lifting.effects import builtin_name
from mapo.rewrite.lifting.frame import Frame, Pointer, Unknown
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.refusals import InexpressibleError, PinnedVariableError

CASTS = (CursorKind.CSTYLE_CAST_EXPR, CursorKind.CXX_FUNCTIONAL_CAST_EXPR, CursorKind.CXX_STATIC_CAST_EXPR)


class ExpressionLifter(ABC):
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.lifting = frame.lifting
        self.function = frame.function

    @abstractmethod
    def call(self, node: Node) -> Expression: ...

    @abstractmethod
    def pointee(self, node: Node) -> Expression:
        """What `*node` means."""

    @abstractmethod
    def element(self, operands: list[Node], operator: str) -> Expression:
        """What a pointer plus or minus a distance leads to."""

    @abstractmethod
    def compared_pointers(self, node: Node) -> Expression: ...

    @abstractmethod
    def is_given(self, pointer: Node) -> Expression:
        """Whether it is not null."""

    def value(self, node: Node) -> Expression:
        """A number or a struct, or the place that holds one."""
        if types.is_pointer(node.cursor.type) or types.is_array(node.cursor.type):
            raise InexpressibleError("a pointer that is used as a value")
        if types.is_volatile(node.cursor.type):
            return self._volatile(node)
        if constant := constants.named_constant(self.frame, node):
            return constant
        if node.is_macro:
            return self.spelled_as_written(
                node, lambda: constants.constant_within_macro(self.frame, node) or self.place(node)
            )
        return self.place(node)

    def _volatile(self, node: Node) -> Expression:
        """Expanded code runs in lockstep, where it makes no difference to shared memory."""
        place = self.place(node) if self.lifting.expands else None
        if place is None or not names_in(root(place)) & self.lifting.shared.keys():
            raise InexpressibleError("a volatile access")
        return place

    def spelled_as_written(self, node: Node, lift: Callable[[], Expression]) -> Expression:
        """Keeps the author's text for an expansion, wherever that text is still valid."""
        respelled, hoisted = self.lifting.respelled, len(self.lifting.hoisted or ())
        expansion = lift()
        is_changed = (respelled, hoisted) != (self.lifting.respelled, len(self.lifting.hoisted or ()))
        if is_changed or self.frame.caller or (node.macro and not node.is_macro):
            return expansion
        if self.lifting.dropped.intersection(self.function.words(node.start, node.end)):
            return expansion
        text = self.function.code(node.start, node.end)
        return Macro(text if constants.is_operand(node) else f"({text})", expansion, expansion.type)

    def place(self, node: Node) -> Expression:
        """Like `value`, but may also be a whole array or a row of one."""
        kind = node.kind
        if kind == CursorKind.PAREN_EXPR or node.is_implicit:
            inner = node.children[0]
            if (
                node.is_implicit
                and types.is_pointer(inner.cursor.type)
                and not types.is_indirect(node.cursor.type)
            ):
                return self.is_given(inner)
            return self.place(inner) if types.is_array(inner.cursor.type) else self.value(inner)
        if kind in constants.LITERALS:
            return constants.literal(self.frame, node)
        if kind in CASTS:
            return self._cast(node)
        if kind == CursorKind.CALL_EXPR:
            return self.call(node)
        if self.lifting.expands and (constant := constants.settled_by_compiler(self.frame, node)):
            return constant
        if kind not in _LIFTERS:
            raise InexpressibleError(f"`{self.function.code(node.start, node.end)[:40]}`")
        return _LIFTERS[kind](self, node)

    def conditional_value(self, node: Node) -> Expression:
        with self.lifting.hoisting(None):
            return self.value(node)

    def _initializer_list(self, node: Node) -> Expression:
        of = types.ir_type(node.cursor.type.get_canonical())
        if not self.lifting.expands or not of.fields or len(node.children) > len(of.fields):
            raise InexpressibleError("a list of values")
        if any(each.kind == CursorKind.UNEXPOSED_EXPR and not each.is_implicit for each in node.children):
            raise InexpressibleError("a list of values that names its fields")
        rest = list(node.cursor.type.get_canonical().get_fields())[len(node.children) :]
        defaults = (self.default_of(each) or zero(types.ir_type(each.type.get_canonical())) for each in rest)
        return constructed(of, [*map(self.value, node.children), *defaults])

    def default_of(self, field: Cursor) -> Expression | None:
        """What its declaration sets it to, which must be a constant."""
        given = [each for each in field.get_children() if each.kind.is_expression()]
        return constants.frozen(self.frame, given[-1], field.type) if given else None

    def binding(self, variable: Cursor) -> Expression | Pointer:
        binding = self.frame.bindings.get(variable) or self.frame.global_binding(variable)
        if binding is Unknown.LOST:
            raise PinnedVariableError(variable)
        if binding is Unknown.TEXT:
            raise InexpressibleError(f"a use of `{variable.spelling}`")
        self.lifting.respelled += not is_as_written(variable, binding)
        return binding

    def _variable(self, node: Node) -> Expression:
        variable = node.cursor.referenced
        binding = self.binding(variable) if variable else None
        if binding is None or isinstance(binding, Pointer):
            raise InexpressibleError("a constant that has no name here")
        return binding

    def _subscript(self, node: Node) -> Expression:
        return self.element(node.children, "+")

    def _member(self, node: Node) -> Expression:
        if name := builtin_name(node):
            return Name(name, UNSIGNED)
        member = node.cursor.referenced
        is_field = member is not None and member.kind == CursorKind.FIELD_DECL and len(node.children) <= 1
        if not is_field or member.is_bitfield() or member.semantic_parent.kind == CursorKind.UNION_DECL:
            raise InexpressibleError("a member of a union, a bit field or a method")
        of = types.innermost(node.cursor.type) if types.is_array(node.cursor.type) else node.cursor.type
        of = of.get_canonical() if self.frame.this or types.is_pair(member.semantic_parent.type) else of
        return Member(self.owner(node), member.spelling, types.ir_type(of))

    def owner(self, member: Node) -> Expression:
        """The object before the dot, or a method's own."""
        if member.operands:
            base = member.operands[0]
            return self.pointee(base) if types.is_indirect(base.cursor.type) else self.value(base)
        if self.frame.this is None:
            raise InexpressibleError("a member of an object that is not known")
        return self.frame.this

    def _unary(self, node: Node) -> Expression:
        if node.operator == "*":
            return self.pointee(node.children[0])
        if node.operator in ("++", "--") and self.lifting.expands:
            return self._stepped(node)
        if node.operator not in ("+", "-", "~", "!"):
            raise InexpressibleError(f"`{node.operator}` inside an expression")
        operand = self.value(node.children[0])
        return Unary(node.operator, operand, result_type(node, operand))

    def _stepped(self, node: Node) -> Expression:
        """`a[i++]`, with the step before the statement."""
        self._check_can_come_first(node)
        counter = self.value(node.children[0])
        if not isinstance(counter, Name) or not counter.type.is_integer or node.macro:
            raise InexpressibleError(f"`{node.operator}` inside an expression")
        line, is_postfix = self.frame.line(node), node.start == node.children[0].start
        self.lifting.respelled += 1
        before = self.frame.frozen(counter, f"{counter.name}_before", line) if is_postfix else counter
        self.lifting.hoist(Assign(counter, integer(1), node.operator[0], line=line))
        return before

    def assigned(self, node: Node) -> Expression:
        """`(a[i] = b)`, which like a step can come first."""
        self._check_can_come_first(node)
        line, value = self.frame.line(node), self.value(node.children[1])
        target = self.value(node.children[0])
        if not isinstance(root(target), Name | Element) or has_atomic(target):
            raise InexpressibleError("`=` inside an expression")
        self.lifting.respelled += 1
        if not isinstance(target, Name):
            value = self.frame.frozen(converted(value, target.type), "value", line)
        self.lifting.hoist(Assign(target, value, line=line))
        return target if isinstance(target, Name) else value

    def _check_can_come_first(self, change: Node) -> None:
        """C++ runs some operands in order, as in `{k, k++}` or `a[k++] = k`."""
        effects = self.lifting.unit.effects
        changed = effects(change.children[:1]).writes
        for inner, outer in pairwise(self.function.body.path_from(change)):
            if not outer.is_expression:
                return
            is_assignment = outer.operator == "=" or outer.kind == CursorKind.COMPOUND_ASSIGNMENT_OPERATOR
            is_in_turn = outer.operator in ("&&", "||", ",") or outer.kind == CursorKind.CONDITIONAL_OPERATOR
            is_first = is_in_turn or (is_assignment and inner is outer.children[1])
            if not is_first and changed & effects(each for each in outer.children if each is not inner).reads:
                raise InexpressibleError(f"`{change.operator}` beside another use of what it changes")

    def _binary(self, node: Node) -> Expression:
        if node.operator == "=":
            return self.assigned(node)
        if node.operator in ("=", ",", "<=>", ".*", "->*"):
            raise InexpressibleError(f"`{node.operator}` inside an expression")
        if node.operator in OPPOSITES and types.is_pointer(node.children[0].cursor.type):
            return self.compared_pointers(node)
        left = self.value(node.children[0])
        right = (self.conditional_value if node.operator in ("&&", "||") else self.value)(node.children[1])
        return Binary(node.operator, left, right, result_type(node, left, right))

    def _select(self, node: Node) -> Expression:
        condition = self.value(node.children[0])
        then, otherwise = map(self.conditional_value, node.children[1:])
        return Select(condition, then, otherwise, result_type(node, then, otherwise))

    def _cast(self, node: Node) -> Expression:
        if len(node.operands) < 1 or node.cursor.type.spelling == "void":
            raise InexpressibleError("a cast without a value")
        operand = node.operands[-1]
        is_made = operand.kind == CursorKind.CALL_EXPR and types.ir_type(node.cursor.type).fields
        if operand.kind == CursorKind.INIT_LIST_EXPR or (is_made and self.lifting.expands):
            return self.value(operand)
        words = None
        if node.start < operand.start and not (node.macro and node.macro.end >= operand.end):
            words = self.function.words(node.start, operand.start)
            opening = {CursorKind.CSTYLE_CAST_EXPR: 1, CursorKind.CXX_STATIC_CAST_EXPR: 2}.get(node.kind, 0)
            words = words[opening : -max(opening, 1)]
        if "&" in (words or ()) or (words is None and not operand.is_implicit and operand.variable):
            raise InexpressibleError("a cast to a reference")
        value, to = self.value(operand), self.frame.written_type(node.cursor.type, words)
        return Cast(value.operand if isinstance(value, Cast) and value.type == to else value, to)


_LIFTERS: dict[CursorKind, Callable[[ExpressionLifter, Node], Expression]] = {
    CursorKind.DECL_REF_EXPR: ExpressionLifter._variable,
    CursorKind.ARRAY_SUBSCRIPT_EXPR: ExpressionLifter._subscript,
    CursorKind.MEMBER_REF_EXPR: ExpressionLifter._member,
    CursorKind.UNARY_OPERATOR: ExpressionLifter._unary,
    CursorKind.BINARY_OPERATOR: ExpressionLifter._binary,
    CursorKind.INIT_LIST_EXPR: ExpressionLifter._initializer_list,
    CursorKind.CONDITIONAL_OPERATOR: ExpressionLifter._select,
}


def result_type(node: Node, *operands: Expression) -> Type:
    """An operand's spelling of the type, such as `T`, is worth more than the compiler's."""
    result = types.ir_type(node.cursor.type)
    return next((operand.type for operand in operands if operand.type == result), result)


def is_as_written(variable: Cursor, binding: Expression | Pointer) -> bool:
    """Whether source text that names the variable still means what the binding does."""
    if isinstance(binding, Pointer):
        target = binding.target
        if binding.is_given:
            return False
        return (
            is_start(target)
            and variable.kind == CursorKind.PARM_DECL
            and name_of(target) == variable.spelling
        )
    return name_of(binding) == variable.spelling and not types.is_reference(variable.type)


def name_of(expression: Expression) -> str | None:
    if isinstance(expression, Element):
        return expression.array
    return expression.name if isinstance(expression, Name) else None


def is_start(target: Expression) -> bool:
    return isinstance(target, Element) and target.subscripts == (integer(0),)
