"""Lifts the author's own classes and lambdas, in expanded code.

A method is inlined with its object's fields, a constructor becomes a list of the fields' values, and a
lambda is inlined with the variables around it.
"""

from __future__ import annotations

from collections.abc import Sequence

from clang.cindex import Cursor, CursorKind

from mapo.rewrite.ir import Element, Expression, Name
from mapo.rewrite.ir.build import constructed
from mapo.rewrite.ir.traversal import root
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.calls import CallLifter, is_member_operator, is_stateless
from mapo.rewrite.lifting.effects import is_library, is_trivial
from mapo.rewrite.lifting.frame import Frame
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.refusals import InexpressibleError


class ObjectLifter(CallLifter):
    def call(self, node: Node) -> Expression:
        callee = node.cursor.referenced
        if not self.lifting.expands or callee is None or callee.kind != CursorKind.CONSTRUCTOR:
            return super().call(node)
        is_copy = callee.is_copy_constructor() or callee.is_move_constructor()
        if not (is_copy or is_library(callee)) and types.ir_type(node.cursor.type).fields:
            return self._constructed(node, callee)
        return super().call(node)

    def _constructed(self, node: Node, constructor: Cursor) -> Expression:
        given, of = dict[str, Expression](), node.cursor.type.get_canonical()
        if not is_trivial(constructor):
            arguments = self.arguments(node)
            frame = self.callee_frame(node, constructor, len(arguments))
            settings = types.initializers(frame.function.cursor)
            if settings is None:
                raise InexpressibleError("a constructor that does more than set its fields")
            for parameter, argument in zip(frame.function.parameters, arguments, strict=True):
                frame.bindings[parameter.cursor] = self.passed(frame, parameter, argument)
            nodes = {each.cursor: each for each in reversed([*frame.function.root.walk()])}
            given = {name: _without_braces(type(self)(frame), nodes[each]) for name, each in settings.items()}
        values = [given.get(each.spelling) or self.default_of(each) for each in of.get_fields()]
        if None in values:
            raise InexpressibleError("a constructor that leaves a field unset")
        self.lifting.respelled += 1
        return constructed(types.ir_type(of), filter(None, values))

    def bind_object(self, frame: Frame, call: Node, arguments: Sequence[Node | Expression]) -> None:
        for argument in arguments if self.lifting.expands else ():
            if isinstance(argument, Node) and types.is_closure(argument.cursor.type):
                self.note_lambda(argument)
        method = frame.function.cursor
        if method.kind == CursorKind.FUNCTION_DECL or method.is_static_method():
            return
        owner = method.semantic_parent
        if maker := self.lifting.closures.get(owner):
            frame.bindings, frame.groups, frame.this = dict(maker.bindings), dict(maker.groups), maker.this
        elif is_stateless(owner.type):
            return
        elif call.cursor.referenced != method and call.cursor.referenced.get_definition() != method:
            raise InexpressibleError("a functor that holds values")
        else:
            frame.this = self._object(frame, call)
        self.lifting.respelled += 1

    def _object(self, frame: Frame, call: Node) -> Expression:
        given = (
            self.value(self.arguments(call)[0]) if is_member_operator(call) else self.owner(call.children[0])
        )
        if isinstance(root(given), Name | Element):
            return frame.held(given, "object", frame.call_line)
        if not frame.function.cursor.is_const_method():
            raise InexpressibleError("a method that may change a temporary")
        return frame.frozen(given, "object", frame.call_line)

    def note_lambda(self, holder: Node) -> None:
        """Its body may then use the variables themselves, since those that it copies never change."""
        made = next((each for each in holder.walk() if each.kind == CursorKind.LAMBDA_EXPR), None)
        if made is None or is_stateless(made.cursor.type):
            return
        words = self.function.words(made.start, made.children[-1].start)
        captures = "".join(words[1 : words.index("]")]).split(",") if words[:1] == ["["] else ["?"]
        inside, around = (
            self.lifting.unit.effects([each]) for each in (made.children[-1], self.function.body)
        )
        used = inside.reads - inside.declares - {each.cursor for each in made.children}
        is_plain = all(
            each in ("&", "=", "this") or each.removeprefix("&").isidentifier() for each in captures
        )
        copied = {
            each
            for each in used
            if each.spelling in captures or ("=" in captures and f"&{each.spelling}" not in captures)
        }
        changing = around.moves | {each for each in around.writes if not types.is_pointer(each.type)}
        changing |= {each for each in used if types.is_reference(each.type)}  # under another name
        if not is_plain or "mutable" in words or used & inside.moves or copied & changing:
            raise InexpressibleError("a lambda that keeps or moves values of its own")
        self.lifting.closures[made.cursor.type.get_canonical().get_declaration()] = self.frame


def _without_braces(lifter: ObjectLifter, value: Node) -> Expression:
    is_braced = value.kind == CursorKind.INIT_LIST_EXPR and len(value.children) == 1
    return lifter.conditional_value(value.children[0] if is_braced else value)
