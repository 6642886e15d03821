"""Lifts calls: mathematics stays a call, and helpers that touch memory or compute indices are inlined."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence

from clang import cindex
from clang.cindex import Cursor, CursorKind, TypeKind

from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Binary,
    Block,
    Call,
    Comment,
    Declare,
    Element,
    Expression,
    Name,
    Select,
    Shuffle,
    Statement,
    Unary,
)
from mapo.rewrite.ir.build import binary, constructed, converted, zero
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.ir.traversal import (
    names_declared,
    names_in,
    names_used,
    names_written,
    root,
    subexpressions,
)
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.effects import (
    DEEPEST_CALL,
    is_arithmetic,
    is_library,
    is_limit,
    is_shared,
    is_trivial,
)
from mapo.rewrite.lifting.expressions import result_type
from mapo.rewrite.lifting.frame import Binding, Frame, is_large, unwrapped
from mapo.rewrite.lifting.libclang import spelled_at
from mapo.rewrite.lifting.pointers import PointerLifter
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.normalize.returns import without_returns
from mapo.rewrite.refusals import InexpressibleError

INLINING_LIMIT = 200  # calls in one kernel
_METHODS = (CursorKind.CXX_METHOD, CursorKind.CONVERSION_FUNCTION, CursorKind.CONSTRUCTOR)
_OPERATOR = re.compile(r"operator([-+*/%&|^]|[<>]=?|[=!]=)")


class CallLifter(PointerLifter):
    @abstractmethod
    def inlined_body(self, frame: Frame, result: Name | None) -> Block:
        """A helper's statements, in which `return x;` assigns to `result` and then returns."""

    @abstractmethod
    def bind_group(self, frame: Frame, variable: Node, given: Node) -> None:
        """If the variable is a group of threads, notes which."""

    @abstractmethod
    def bind_object(self, frame: Frame, call: Node, arguments: Sequence[Node | Expression]) -> None:
        """Notes the object of a method or a lambda, and the lambdas among the arguments."""

    def pointee(self, node: Node) -> Expression:
        """With helpers that return a pointer, such as the usual way to get dynamic shared memory."""
        callee = node.cursor.referenced if node.kind == CursorKind.CALL_EXPR else None
        if not self.lifting.expands or callee is None or not types.is_pointer(callee.result_type):
            return super().pointee(node)
        arguments = self.arguments(node)[is_member_operator(node) :]
        frame = self.callee_frame(node, callee, len(arguments), gives_pointer=True)
        self.bind_object(frame, node, arguments)
        for parameter, argument in zip(frame.function.parameters, arguments, strict=True):
            frame.bindings[parameter.cursor] = self.passed(frame, parameter, argument)
        *before, last = frame.function.body.children or [frame.function.body]
        declared = [each.cursor for statement in before for each in statement.children]
        if (
            last.kind != CursorKind.RETURN_STMT
            or not all(map(is_shared, declared))
            or len(declared) < len(before)
        ):
            raise InexpressibleError(f"a call of `{callee.spelling}`")
        frame.bindings |= {each: frame.bind_shared(each) for each in declared}
        self.lifting.respelled += 1
        if type(self)(frame).test_of(last.operands[0]):
            raise InexpressibleError(f"a call of `{callee.spelling}`, which may return null")
        return type(self)(frame).pointee(last.operands[0])

    def arguments(self, node: Node) -> list[Node]:
        given = [argument.hash for argument in node.cursor.get_arguments()]
        found = [child for child in node.children if child.cursor.hash in given]
        if len(found) != len(given):
            raise InexpressibleError("a call that leaves an argument to its default")
        return found

    def call(self, node: Node) -> Expression:
        callee, arguments = node.cursor.referenced, self.arguments(node)
        if callee is None and self._callee(node):
            return self._inlined_value(node)
        if callee is None:
            raise InexpressibleError("an indirect call")
        if callee.kind in (CursorKind.CONSTRUCTOR, CursorKind.CONVERSION_FUNCTION):
            return self._conversion(node, callee, arguments)
        facts = intrinsic(callee.spelling if is_library(callee) else "")
        if facts.is_atomic:
            return self._atomic(node, arguments)
        if facts.reads and callee.spelling == "__ldg":
            return self.spelled_as_written(node, lambda: self.pointee(arguments[0]))
        if facts.reads and self.lifting.expands:
            return self.pointee(arguments[0])
        if callee.spelling == "__builtin_expect" and self.lifting.expands:
            return self.value(arguments[0])
        if is_limit(callee):
            return self._pure_call(node, callee, arguments)
        is_index = types.ir_type(node.cursor.type).is_integer
        if (
            facts.computes in ("min", "max")
            and types.is_reference(callee.result_type)
            and len(arguments) == 2
        ):
            return self.spelled_as_written(node, lambda: self._standard_extreme(node, callee, arguments))
        if self._is_pure(callee) and (is_library(callee) or not (is_index or self.lifting.expands)):
            return self._pure_call(node, callee, arguments)
        try:
            return self.spelled_as_written(node, lambda: self._inlined_value(node))
        except InexpressibleError:
            if not self._is_pure(callee):
                raise
            return self._pure_call(node, callee, arguments)

    def _standard_extreme(self, node: Node, callee: Cursor, arguments: list[Node]) -> Expression:
        """`std::min` and `std::max` keep their first argument beside a NaN, which `fminf` does not."""
        values = tuple(map(self.value, arguments))
        result = result_type(node, *values)
        parts = (part for value in values for part in subexpressions(value))
        if result.kind == "other" or any(isinstance(part, Atomic | Shuffle) for part in parts):
            raise InexpressibleError(f"a call of `{callee.spelling}`")
        first, second = (converted(value, result) for value in values)
        if result.canonical in ("int", "unsigned int"):  # as in the bounds of loops
            return Call(callee.spelling, (first, second), result)
        return Select(binary("<" if callee.spelling == "min" else ">", second, first), second, first, result)

    def _is_pure(self, callee: Cursor) -> bool:
        parameters = [parameter.type for parameter in callee.get_arguments()]
        by_value = (
            types.innermost(each) if types.is_reference(each) and types.is_constant(each) else each
            for each in parameters
        )
        return (
            callee.kind == CursorKind.FUNCTION_DECL
            and all(types.is_plain_data(each) and not types.is_array(each) for each in by_value)
            and not types.is_reference(callee.result_type)
            and self.lifting.unit.effects_of_calling(callee).is_pure
        )

    def _pure_call(self, node: Node, callee: Cursor, arguments: list[Node]) -> Expression:
        values = tuple(map(self.value, arguments))
        result = result_type(node, *values)
        if operator := _OPERATOR.fullmatch(callee.spelling):
            return (
                Binary(operator[1], values[0], values[1], result)
                if values[1:]
                else Unary(operator[1], values[0], result)
            )
        name = node.children[0]
        is_spelled = name.macro is None or name.end < min((each.start for each in arguments), default=0)
        text = self.function.code(name.start, name.end) if is_spelled else callee.spelling
        is_in_reach = is_library(callee) or callee.semantic_parent.kind == CursorKind.TRANSLATION_UNIT
        is_portable = is_in_reach and text == callee.spelling
        if callee.spelling.startswith("operator") or (
            (self.frame.is_foreign or not is_spelled) and not is_portable
        ):
            raise InexpressibleError(f"a call of `{callee.spelling}`")
        return Call(text, values, result)

    def _conversion(self, node: Node, callee: Cursor, arguments: list[Node]) -> Expression:
        """Copies of structs, and the implicit conversions of `half` and its kin."""
        if callee.kind == CursorKind.CONVERSION_FUNCTION:
            arguments = node.children[0].operands
        is_known = is_trivial(callee) or (is_library(callee) and is_arithmetic(callee))
        if not is_known or len(arguments) != 1:
            raise InexpressibleError("a constructor")
        to = types.ir_type(node.cursor.type)
        if to.canonical.endswith(f"::{to.spelling}"):  # as the library names it, inside its own namespace
            to = types.ir_type(node.cursor.type.get_canonical())
        return converted(self.value(arguments[0]), to)

    def _atomic(self, node: Node, arguments: list[Node]) -> Expression:
        address = arguments[0].bare
        target = self.value(address.children[0]) if address.operator == "&" else self.pointee(address)
        if not isinstance(root(target), Element):
            raise InexpressibleError("an atomic operation on a local")
        return Atomic(
            node.cursor.spelling, unwrapped(target), tuple(map(self.value, arguments[1:])), target.type
        )

    def _inlined_value(self, node: Node) -> Expression:
        before, result = self.inlined(node)
        return self.value_after(before, result, node)

    def value_after(self, before: Block, result: Expression | None, node: Node) -> Expression:
        shared, name = self.lifting.shared.keys(), node.cursor.spelling
        if result is None or names_written(before) - names_declared(before) - shared:
            raise InexpressibleError(f"a call of `{name}` that changes more than its result")
        self.lifting.hoist(*before)
        if before and names_in(result) & shared:  # which a second call in the statement may change
            return self.frame.frozen(result, f"{_as_word(name)}_result", self.frame.line(node))
        return result

    def inlined(self, node: Node) -> tuple[Block, Expression | None]:
        """The statements that a call runs, and then its value."""
        callee, arguments = self._callee(node), self.arguments(node)
        return self.inlined_call(node, callee, arguments[is_member_operator(node) :])

    def _callee(self, node: Node) -> Cursor | None:
        """A function may also be a template's argument."""
        callee = node.cursor.referenced
        return function_named_by(node.children[0]) if callee is None and self.lifting.expands else callee

    def inlined_call(
        self, node: Node, callee: Cursor | None, arguments: Sequence[Node | Expression]
    ) -> tuple[Block, Expression | None]:
        frame = self.callee_frame(node, callee, len(arguments))
        before: list[Statement] = []
        respelled = self.lifting.respelled
        with self.lifting.hoisting(before):
            self.bind_object(frame, node, arguments)
            for parameter, argument in zip(frame.function.parameters, arguments, strict=True):
                of_parameter = parameter.cursor.type
                if not (
                    self.lifting.expands and (is_stateless(of_parameter) or types.is_closure(of_parameter))
                ):
                    frame.bindings[parameter.cursor] = self.passed(frame, parameter, argument)
                elif isinstance(argument, Node):
                    self.bind_group(frame, parameter, argument)
        in_arguments = self.lifting.respelled - respelled
        result, returned = None, frame.function.cursor.result_type
        if returned.spelling != "void":
            last_word = "".join((frame.type_words(frame.function.root) or [])[-1:])
            of = types.ir_type(
                types.innermost(returned.get_canonical()) if self.lifting.expands else node.cursor.type,
                frame.type_arguments.get(last_word),
            )
            result = Name(self.lifting.new_name(f"{_as_word(frame.function.cursor.spelling)}_result"), of)
        body = without_returns(self.inlined_body(frame, result))
        # The call's text would name what only an unused argument needs, and that may be dropped.
        mentioned = {part.variable for part in frame.function.body.walk() if part.variable}
        is_wasteful = any(
            each.cursor not in mentioned and not is_stateless(each.cursor.type)
            for each in frame.function.parameters
        )
        self.lifting.respelled = respelled + in_arguments + is_wasteful
        return _with_result((*before, *body), result, returned, frame.call_line)

    def callee_frame(
        self, node: Node, callee: Cursor | None, arguments: int, *, gives_pointer: bool = False
    ) -> Frame:
        definition = callee.get_definition() if callee and self._can_inline(callee) else None
        active: Frame | None = self.frame
        depth = 0
        while active and active.function.cursor != definition:
            active, depth = active.caller, depth + 1
        if depth > DEEPEST_CALL:
            raise InexpressibleError(f"helpers that call one another over {DEEPEST_CALL} deep")
        if definition is None or active or types.is_pointer(definition.result_type) != gives_pointer:
            raise InexpressibleError(f"a call of `{node.cursor.spelling}`")
        if self.frame.outermost.is_template and not self.lifting.expands and _is_overloaded(definition):
            raise InexpressibleError(
                f"`{definition.spelling}`, for which another instance may call an overload"
            )
        if len(self.lifting.inlined) >= INLINING_LIMIT:
            raise InexpressibleError(f"a call past the {INLINING_LIMIT} that are inlined")
        function = self.lifting.unit.function(definition)
        # Only then is the value that is inlined the very place that a reference means.
        returns = [each for each in function.body.walk() if each.kind == CursorKind.RETURN_STMT]
        is_place = self.lifting.expands and returns == function.body.children[-1:]
        if len(function.parameters) != arguments or (
            types.is_reference(definition.result_type) and not is_place
        ):
            raise InexpressibleError(f"a call of `{node.cursor.spelling}`")
        self.lifting.inlined.append(function)
        frame = Frame(self.lifting, function, self.frame, self.frame.line(node))
        frame.changing = set(self.frame.changing)
        return frame

    def _can_inline(self, callee: Cursor) -> bool:
        is_method = callee.kind in _METHODS and not callee.is_virtual_method()
        return not is_library(callee) and (
            callee.kind == CursorKind.FUNCTION_DECL or (is_method and self.lifting.expands)
        )

    def passed(self, frame: Frame, parameter: Node, argument: Node | Expression) -> Binding:
        declared, name = parameter.cursor.type, parameter.cursor.spelling or "unused"
        if parameter.cursor in self.lifting.pinned:
            raise InexpressibleError(f"a helper that moves its pointer `{name}`")
        is_pointer = types.is_pointer(declared) or types.is_array(declared)
        given = (
            (self.pointee if is_pointer else self.value)(argument) if isinstance(argument, Node) else argument
        )
        if isinstance(given, Name) and given.name in self.lifting.holders:
            return given
        words = [word for word in frame.type_words(parameter) or () if word.isidentifier()]
        is_deduced = frame.function.is_template and given.type == types.ir_type(types.innermost(declared))
        if is_deduced and words:
            spelled = [word for word in words if word not in ("const", "__restrict__")]
            frame.type_arguments.setdefault(spelled[0], given.type.spelling)
        if is_pointer:
            is_given = self.test_of(argument) if isinstance(argument, Node) else None
            return frame.pointer_to(parameter.cursor, given, frame.call_line, is_given)
        of = frame.written_type(types.innermost(declared), frame.type_words(parameter))
        if types.is_reference(declared) and isinstance(root(given), Name | Element) and given.type == of:
            return frame.held(given, name, frame.call_line)
        is_lvalue = declared.get_canonical().kind == TypeKind.LVALUEREFERENCE
        if is_lvalue and parameter.cursor in frame.written:
            raise InexpressibleError("a reference to something other than a variable or an element")
        if parameter.cursor not in frame.written and _is_repeatable(frame, given):
            return converted(given, of)
        copy = Name(frame.name_for(parameter.cursor), of)
        self.lifting.hoist(Declare(copy.name, of, given, line=frame.call_line))
        return copy


def _as_word(function: str) -> str:
    return function if function.isidentifier() else "operator"


def is_member_operator(call: Node) -> bool:
    """Whether its object is among its arguments, as in `a += b` and not in `a.operator+=(b)`."""
    callee = call.cursor.referenced
    is_method = callee is not None and callee.kind == CursorKind.CXX_METHOD
    return is_method and len([*call.cursor.get_arguments()]) > len([*callee.get_arguments()])


def function_named_by(node: Node) -> Cursor | None:
    found = (part.cursor.referenced for part in node.walk() if part.kind == CursorKind.DECL_REF_EXPR)
    functions = [each for each in found if each is not None]
    return functions[0] if len(functions) == 1 and functions[0].kind == CursorKind.FUNCTION_DECL else None


def is_stateless(of: cindex.Type) -> bool:
    """Whether the type says all there is to know of a value: a group of threads, CUB's storage, a functor."""
    of = types.innermost(of.get_canonical())
    if of.spelling.removeprefix("const ").startswith(("cooperative_groups::", "cub::")):
        return not types.is_pair(of)
    return types.is_record(of) and not list(of.get_fields()) and not list(of.get_bases())


def _is_overloaded(function: Cursor) -> bool:
    """Explicit specializations count as overloads."""
    kinds = (CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE)
    siblings = (each for each in function.semantic_parent.get_children() if each.kind in kinds)
    return (
        len({spelled_at(each.canonical.location) for each in siblings if each.spelling == function.spelling})
        > 1
    )


def _is_repeatable(callee: Frame, argument: Expression) -> bool:
    """Whether an argument can stand in for its parameter throughout the helper."""
    if any(isinstance(part, Atomic | Shuffle) for part in subexpressions(argument)) or is_large(argument):
        return False
    is_one_expression = [each.kind for each in callee.function.body.children] == [CursorKind.RETURN_STMT]
    assigns = callee.written or any(each.operator == "=" for each in callee.function.body.walk())
    return callee.is_stable(argument) or (is_one_expression and not assigns)


def _with_result(
    body: Block, result: Name | None, returned: cindex.Type, line: int
) -> tuple[Block, Expression | None]:
    body = tuple(statement for statement in body if not isinstance(statement, Comment))
    if result is None:
        return body, None
    last = body[-1] if body else None
    if isinstance(last, Assign) and last.target == result and result.name not in names_used(body[:-1]):
        return body[:-1], converted(last.value, result.type)
    start = None
    if types.needs_arguments(returned):
        if not result.type.fields:
            raise InexpressibleError("a helper that builds its result in several places")
        start = constructed(result.type, (zero(of) for _, of in result.type.fields))
    return (Declare(result.name, result.type, start, line=line), *body), result
