"""Sees through pointers, to the elements of the arrays that they lead into."""

from __future__ import annotations

import dataclasses

from clang import cindex
from clang.cindex import Cursor, CursorKind

from mapo.rewrite.ir import (
    Array,
    Call,
    Cast,
    Constant,
    Element,
    Expression,
    Member,
    Name,
    Select,
    Unary,
)
from mapo.rewrite.ir.build import (
    all_of,
    any_of,
    binary,
    converted,
    integer,
    literal_value,
    multiply,
    negation,
    widened,
)
from mapo.rewrite.ir.traversal import has_atomic
from mapo.rewrite.ir.types import BOOL, LONG, POINTER
from mapo.rewrite.ir.views import view_name, viewed
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.constants import settled_test
from mapo.rewrite.lifting.effects import is_library, is_number_like
from mapo.rewrite.lifting.expressions import CASTS, ExpressionLifter, is_start, name_of
from mapo.rewrite.lifting.frame import Pointer, unwrapped
from mapo.rewrite.lifting.libclang import is_from_macro
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.normalize.views import in_vectors
from mapo.rewrite.refusals import InexpressibleError
from mapo.rewrite.steps.nest import reads_memory

_POINTER_CASTS = (*CASTS, CursorKind.CXX_REINTERPRET_CAST_EXPR)
_BITS = {
    ("float", "int"): "__float_as_int",
    ("float", "unsigned int"): "__float_as_uint",
    ("int", "float"): "__int_as_float",
    ("unsigned int", "float"): "__uint_as_float",
}


class PointerLifter(ExpressionLifter):
    def pointee(self, node: Node) -> Expression:
        inner = node.children[-1] if node.children else node
        if types.is_array(node.cursor.type) and not _is_parameter(node):
            array = self.place(node)
            if not isinstance(array, Element | Member):
                raise InexpressibleError("an array that is not a variable")
            return dataclasses.replace(array, subscripts=(*array.subscripts, integer(0)))
        if node.kind == CursorKind.DECL_REF_EXPR:
            if isinstance(binding := self.binding(node.cursor.referenced), Pointer):
                return binding.target
        elif node.kind == CursorKind.CXX_THIS_EXPR:
            return self.owner(node)
        elif node.kind == CursorKind.CONDITIONAL_OPERATOR and self.lifting.expands:
            return self._chosen(node)
        elif node.kind == CursorKind.PAREN_EXPR or node.is_implicit or _keeps_pointee(node, inner):
            return self.pointee(inner)
        elif node.operator == "&":
            return self._address(inner)
        elif node.kind == CursorKind.BINARY_OPERATOR and node.operator in ("+", "-"):
            return self.element(node.children, node.operator)
        elif self.lifting.expands and (target := self._through_field(node) or self._as_other_type(node)):
            return target
        raise InexpressibleError("a pointer that is cast, chosen or loaded")

    def place(self, node: Node) -> Expression:
        """With `*(int*)&value` as the bits of that value."""
        cast = (
            node.children[0].bare
            if self.lifting.expands and node.operator == "*" and not node.children[1:]
            else node
        )
        address = cast.operands[-1].bare if cast is not node and cast.kind in _POINTER_CASTS else None
        if address and address.operator == "&" and address.children[0].variable:
            value, to = self.value(address.children[0]), types.ir_type(node.cursor.type.get_canonical())
            if isinstance(value, Name) and (bits := _BITS.get((value.type.canonical, to.canonical))):
                return Call(bits, (value,), to)
        return super().place(node)

    def _chosen(self, node: Node) -> Expression:
        """Of two places in one array; or of one, where the other is null and so may not be followed."""
        test, *sides = node.children
        if self.frame.function.is_template and (choice := settled_test(self.frame, test)) is not None:
            self.lifting.freezes_constants = True
            return self.pointee(sides[not choice])
        with self.lifting.hoisting(None):
            targets = [self.pointee(each) for each in sides if not _is_null(each)]
        match targets:
            case [Element(_, offsets) as target] if not any(map(reads_memory, offsets)):
                if not has_atomic(self.conditional_value(test)):
                    return target
            case [Element(array, (first,), of), Element(other, (second,))] if array == other:
                offset = Select(self.value(test), converted(first, LONG), converted(second, LONG), LONG)
                return Element(array, (offset,), of)
        raise InexpressibleError("a pointer that is chosen from two buffers")

    def test_of(self, pointer: Node) -> Expression | None:
        """Whether it is not null, if it comes of a choice such as `given ? p + i : nullptr`."""
        node = pointer.bare
        if node.variable:
            binding = self.frame.bindings.get(node.variable)
            return binding.is_given if isinstance(binding, Pointer) else None
        sources = [
            each for each in node.operands if types.is_pointer(each.cursor.type) and not _is_null(each)
        ]
        if node.kind != CursorKind.CONDITIONAL_OPERATOR:
            return (
                next(filter(None, map(self.test_of, sources)), None)
                if node.kind != CursorKind.CALL_EXPR
                else None
            )
        test, then, otherwise = node.children
        if not any(_is_null(each) or self.test_of(each) for each in (then, otherwise)):
            return None
        chosen = converted(self.conditional_value(test), BOOL)
        sides = ((chosen, then), (negation(chosen), otherwise))
        return any_of(all_of([taken, self.is_given(side)]) for taken, side in sides if not _is_null(side))

    def _through_field(self, node: Node) -> Element | None:
        """A pointer in a struct that is passed by value is an array like any other."""
        if node.kind != CursorKind.MEMBER_REF_EXPR:
            return None
        holder = self.owner(node)
        element = types.innermost(node.cursor.type)
        if not isinstance(holder, Name) or holder.name not in self.lifting.holders:
            return None
        if not types.is_plain_data(element):
            return None
        name, of = f"{holder.name}.{node.cursor.spelling}", types.ir_type(element.get_canonical())
        self.lifting.arrays.setdefault(name, Array(name, of))
        return Element(name, (integer(0),), of)

    def _as_other_type(self, node: Node) -> Element | None:
        """A view, or shared memory: from its start, or from anywhere if the elements keep their size."""
        is_cast = node.kind in _POINTER_CASTS
        target = self.pointee(node.operands[-1]) if is_cast and node.operands else None
        of = types.ir_type(types.innermost(node.cursor.type.get_canonical()))
        if not isinstance(target, Element) or types.is_array(node.cursor.type.get_canonical().get_pointee()):
            return None
        if target.array not in self.lifting.shared:
            if not _names_its_type(node):  # another build may mean another vector
                if not self.frame.outermost.is_template:
                    return None
                self.lifting.freezes_constants = True
            return self._view(target, types.innermost(node.cursor.type.get_canonical()))
        return (
            dataclasses.replace(target, type=of) if is_start(target) or target.type.size == of.size else None
        )

    def _view(self, target: Element, vector: cindex.Type) -> Element | None:
        """A parameter as an array of CUDA's vectors, or of other numbers."""
        of, parameters = types.ir_type(vector.get_canonical()), self.frame.outermost.parameters
        array = viewed(target.array)
        whole = next((each.cursor for each in parameters if each.cursor.spelling == array), None)
        is_known = is_number_like(of) and "::" not in of.canonical and is_library(vector.get_declaration())
        if whole is None or not is_known or types.is_volatile(vector) or len(target.subscripts) != 1:
            return None
        unit, (offset,) = target.type.size or 1, target.subscripts  # nothing can be added to a `void*`
        own = types.ir_type(types.innermost(whole.type.get_canonical()))
        is_exact = unit <= max(own.size, 1)  # an offset in whole vectors is only right once it is followed
        if vector.get_align() != of.size or (of.size % unit and unit % of.size) or not is_exact:
            return None
        name = array if of == own else view_name(array, of, is_const=types.is_constant(whole.type))
        self.lifting.arrays.setdefault(name, Array(name, of))
        self.lifting.respelled += 1
        if of.size < unit:
            return Element(
                name, (offset if is_start(target) else multiply(widened(offset), unit // of.size),), of
            )
        return Element(name, (in_vectors(offset, of.size // unit),), of)

    def moved(self, target: Expression, operator: str, distance: Expression) -> Expression:
        if literal_value(distance) == 0:
            return target
        if not isinstance(target, Element | Member) or not target.subscripts or not distance.type.is_integer:
            raise InexpressibleError("arithmetic on a pointer that is not into an array")
        *outer, offset = target.subscripts
        if operator == "-" and distance.type.kind == "unsigned":
            distance = Cast(distance, LONG)
        if operator == "+" and literal_value(offset) == 0:
            return dataclasses.replace(target, subscripts=(*outer, distance))
        total = binary(operator, offset, distance)
        if total.type.size < 8 and None is literal_value(offset) is literal_value(distance):
            total = binary(operator, Cast(offset, LONG), distance)  # two offsets may not fit 32 bits together
        return dataclasses.replace(target, subscripts=(*outer, total))

    def element(self, operands: list[Node], operator: str) -> Expression:
        pointer, distance = operands if types.is_indirect(operands[0].cursor.type) else reversed(operands)
        return self.moved(self.pointee(pointer), operator, self.value(distance))

    def _address(self, node: Node) -> Expression:
        target = unwrapped(self.value(node))
        if isinstance(target, Element | Member) and len(target.subscripts) > 1:
            # Such a pointer may run on into the next row, and subscripts are taken to stay within theirs.
            raise InexpressibleError("the address of an element of an array of arrays")
        return target

    def compared_pointers(self, node: Node) -> Expression:
        if node.operator not in ("==", "!="):
            has_places = self.lifting.expands and not any(map(self.test_of, node.children))
            match [self.pointee(each) for each in node.children] if has_places else []:
                case [Element(array, (left,)), Element(other, (right,))] if array == other:
                    return binary(node.operator, converted(left, LONG), converted(right, LONG))
            raise InexpressibleError("a comparison of pointers")
        others = [each for each in node.children if not _is_null(each)]
        if len(others) != 1:
            raise InexpressibleError("a comparison of pointers")
        given = self.is_given(others[0])
        return given if node.operator == "!=" else Unary("!", given, BOOL)

    def is_given(self, pointer: Node) -> Expression:
        """A call, so that nothing takes its value for known. Nothing may be added to a null pointer."""
        if known := self.test_of(pointer):
            self.lifting.respelled += 1
            return known
        if (name := viewed(name_of(self.pointee(pointer)) or "")) not in self.lifting.arrays:
            raise InexpressibleError("a test of a pointer into a local")
        return Call("bool", (Constant(name, POINTER, 0),), BOOL)


def _names_its_type(cast: Node) -> bool:
    """Outright, in a macro such as `FLOAT4(x)`, or through plain aliases."""
    for part in (each for each in cast.children if each.kind.is_reference()):
        definition = part.macro.definition if part.macro else None
        is_written = not part.macro or bool(
            definition and "*" in definition.body and part.cursor.referenced.spelling in definition.body
        )
        if not is_written or not _is_plain_name(part.cursor):
            return False
    return True


def _is_plain_name(reference: Cursor) -> bool:
    declaration = reference.referenced
    if reference.kind != CursorKind.TYPE_REF or declaration.kind == CursorKind.TEMPLATE_TYPE_PARAMETER:
        return bool(reference.kind == CursorKind.NAMESPACE_REF)
    parts = () if is_library(declaration) else declaration.get_children()
    return all(
        not is_from_macro(each.location) and _is_plain_name(each)
        for each in parts
        if each.kind.is_reference()
    )


def _is_null(node: Node) -> bool:
    """No other literal converts to a pointer without a cast."""
    if node.kind == CursorKind.PAREN_EXPR or node.is_implicit:
        return _is_null(node.children[0])
    return node.kind in (
        CursorKind.CXX_NULL_PTR_LITERAL_EXPR,
        CursorKind.GNU_NULL_EXPR,
        CursorKind.INTEGER_LITERAL,
    )


def _is_parameter(node: Node) -> bool:
    """libclang gives a parameter `a[n]` its array type, though it is a pointer."""
    return node.variable is not None and node.variable.kind == CursorKind.PARM_DECL


def _keeps_pointee(node: Node, operand: Node) -> bool:
    if node.kind not in (*_POINTER_CASTS, CursorKind.CXX_CONST_CAST_EXPR):
        return False
    pointers = [each.cursor.type.get_canonical() for each in (node, operand)]
    return (
        all(map(types.is_pointer, pointers)) and len({types.ir_type(p.get_pointee()) for p in pointers}) == 1
    )
