"""Lifts blocks, branches and loops, with their comments. What does not lift stays text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise

from clang.cindex import Cursor, CursorKind

from mapo.gpus import WARP_SIZE
from mapo.rewrite.ir import (
    Assign,
    Block,
    Call,
    Cast,
    Comment,
    Declare,
    Element,
    Expression,
    If,
    Jump,
    Loop,
    Name,
    Opaque,
    Statement,
    While,
)
from mapo.rewrite.ir.build import (
    TRUE,
    add,
    all_of,
    binary,
    integer,
    is_builtin,
    literal_value,
    negation,
    subtract,
)
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.statements import BLANK_LINE
from mapo.rewrite.ir.traversal import (
    copied,
    has_atomic,
    names_in,
    names_used,
    names_written,
    subexpressions,
    visible_after,
)
from mapo.rewrite.lifting import constants, types
from mapo.rewrite.lifting.assembly import reads_lane
from mapo.rewrite.lifting.dependent_launches import grid_control
from mapo.rewrite.lifting.frame import Binding, Frame, Unknown
from mapo.rewrite.lifting.groups import RANK
from mapo.rewrite.lifting.loop_headers import LoopHeader, loop_header, loop_parts
from mapo.rewrite.lifting.opaque import INDIRECT, opaque
from mapo.rewrite.lifting.simple_statements import SimpleStatementLifter
from mapo.rewrite.lifting.switches import switch_cases
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.refusals import InexpressibleError
from mapo.rewrite.symbolic.integers import known_value

# A step that `locals.py` turns round, once it knows that the index is the loop's own.
DESCENDING = integer(-1)
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "else", "endif")  # the output tests that they choose alike
_JUMPS = {CursorKind.BREAK_STMT: Jump("break"), CursorKind.CONTINUE_STMT: Jump("continue")}
_LOOPS = (CursorKind.FOR_STMT, CursorKind.WHILE_STMT)
_NESTING = (*_LOOPS, CursorKind.IF_STMT, CursorKind.COMPOUND_STMT, CursorKind.UNEXPOSED_STMT)
_UNLIFTED = {
    CursorKind.DO_STMT: "a `do` loop",
    CursorKind.SWITCH_STMT: "a `switch`",
    CursorKind.ASM_STMT: "inline assembly",
    CursorKind.CXX_FOR_RANGE_STMT: "a range-based loop",
}


class StatementLifter(SimpleStatementLifter):
    def __init__(self, frame: Frame, result: Name | None = None) -> None:
        super().__init__(frame)
        self._result = result
        self._has_own_text = frame.caller is None  # statements here can be cut out of the kernel's text

    def inlined_body(self, frame: Frame, result: Name | None) -> Block:
        return StatementLifter(frame, result).body()

    def body(self) -> Block:
        body = self.function.body
        if any(part.kind in (CursorKind.LABEL_STMT, CursorKind.GOTO_STMT) for part in body.walk()):
            raise InexpressibleError("a `goto`")
        tokens = self.function.tokens(body.start, body.end)
        for token, following in pairwise(tokens):
            if token.text == "#" and following.text not in ("pragma", *_CONDITIONALS):
                raise InexpressibleError(f"the `#{following.text}` on line {token.line}")
        return self._block(body, body.start)

    def _block(self, node: Node, after: int) -> Block:
        """The statements in braces, or the one statement; with the comments from `after` on."""
        is_braced = node.kind == CursorKind.COMPOUND_STMT
        groups = _groups(node.children) if is_braced else [[node]]
        lifted: list[Statement] = []
        for position, group in enumerate(groups):
            limit = groups[position + 1][0].start if groups[position + 1 :] else node.end
            end = self._with_semicolon(group[-1].end, limit if is_braced else self.function.body.end)
            lifted += self._comments_and_blank_lines(after, group[0].start)
            after = self._end_of_line(end, limit if is_braced else self.function.body.end)
            lifted += self._comments(end, after)
            lifted += self._group(
                group, end, is_in_macro=group[0].start < (node.macro.end if node.macro and is_braced else 0)
            )
        return (*lifted, *(self._comments(after, node.end) if is_braced else ()))

    def _with_semicolon(self, end: int, limit: int) -> int:
        following = self.function.tokens(end, limit)[:1]
        return following[0].end if following and following[0].text == ";" else end

    def _end_of_line(self, end: int, limit: int) -> int:
        """Past a comment that directly follows, on the same line."""
        comment = next(iter(self.function.comments(end, limit)), None)
        is_trailing = comment is not None and not self.function.text(end, comment.start).strip(" \t")
        return comment.end if comment and is_trailing else end

    def _comments(self, start: int, end: int) -> list[Comment]:
        found = self.function.comments(start, end) if self._has_own_text else ()
        return [Comment(token.text, line=token.line) for token in found]

    def _comments_and_blank_lines(self, start: int, end: int) -> Iterator[Comment]:
        for token in [*self.function.comments(start, end), None] if self._has_own_text else ():
            gap = self.function.text(start, token.start if token else end)
            if any(not line.strip() for line in gap.split("\n")[1:-1]):
                yield BLANK_LINE
            if token:
                yield Comment(token.text, line=token.line)
                start = token.end

    def _group(self, nodes: list[Node], end: int, *, is_in_macro: bool) -> Block:
        frame, lifting = self.frame, self.lifting
        saved = dict(frame.bindings), set(lifting.visible), len(lifting.notes), self._has_own_text
        has_own_text = self._has_own_text and not is_in_macro
        first = nodes[0]
        self._has_own_text = has_own_text and len(nodes) == 1 and not (first.macro and _nests_in_macro(first))
        try:
            lifted = tuple(statement for node in nodes for statement in self._statement(node))
            return lifted if first.kind in _NESTING else (*self._comments(first.start, end), *lifted)
        except InexpressibleError as reason:
            if not has_own_text:
                raise
            frame.bindings, lifting.visible = saved[:2]
            del lifting.notes[saved[2] :]
            if any(
                one == "#" and word in _CONDITIONALS
                for one, word in pairwise(self.function.words(first.start, end))
            ):
                raise
            text = opaque(frame, nodes, end)
            lifting.notes.append((first.line, str(reason)))
            return (text,)
        finally:
            self._has_own_text = saved[3]

    def _statement(self, node: Node) -> Block:
        kind, line = node.kind, self.frame.line(node)
        if kind.is_expression():
            return self.expression_statement(node)
        if kind == CursorKind.DECL_STMT:
            return self.declarations(node)
        if kind == CursorKind.COMPOUND_STMT:
            return self._block(node, node.start)
        if kind == CursorKind.NULL_STMT:
            return self._empty_macro(node)
        if kind in _JUMPS:
            return (replace(_JUMPS[kind], line=line),)
        if kind == CursorKind.UNEXPOSED_STMT and node.children and node.children[-1].kind in _LOOPS:
            return self._any_loop(node.children[-1], self._unrolling(node))
        lifted: list[Statement] = []
        with self.lifting.hoisting(lifted):
            if kind == CursorKind.RETURN_STMT:
                self._return(node)
            elif kind == CursorKind.IF_STMT:
                self.lifting.hoist(self._branch(node))
            elif kind == CursorKind.SWITCH_STMT and self.lifting.expands:
                self.lifting.hoist(*self._switch(node))
            elif kind == CursorKind.ASM_STMT and self.lifting.expands and reads_lane(node.cursor):
                self.lifting.hoist(
                    Assign(self.value(node.children[0]), binary("%", RANK, WARP_SIZE), line=line)
                )
            elif (
                kind == CursorKind.ASM_STMT
                and self.lifting.expands
                and (control := grid_control(node.cursor))
            ):
                self.lifting.hoist(control)
            elif kind in _LOOPS:
                return self._any_loop(node, None)
            elif kind == CursorKind.DO_STMT and self.lifting.expands:
                return self._while(node)
            else:
                raise InexpressibleError(_UNLIFTED.get(kind, "a statement of an unusual kind"))
        return tuple(lifted)

    def _empty_macro(self, semicolon: Node) -> Block:
        """`CHECK(i);` is nothing here, and something in a debugging build."""
        for use in self.function.macro_uses if self._has_own_text else ():
            is_adjacent = use.end <= semicolon.start and not self.function.tokens(use.end, semicolon.start)
            if is_adjacent and use.definition and not use.definition.body:
                start = use.cursor.location.offset
                named = self.lifting.visible.intersection(self.function.words(start, use.end))
                return (
                    Opaque(self.function.code(start, semicolon.end), frozenset(named), line=semicolon.line),
                )
        return ()

    def _return(self, node: Node) -> None:
        line = self.frame.line(node)
        if node.operands and self._result is None:
            raise InexpressibleError("a `return` with a value")
        if node.operands and self._result:
            self.lifting.hoist(Assign(self._result, self.value(node.operands[0]), line=line))
        self.lifting.hoist(Jump("return", line=line))

    @contextmanager
    def _scope(self, *nodes: Node, repeats: bool = False) -> Iterator[None]:
        """Names end with the scope, and so does what is known of a pointer that moves in it."""
        frame = self.frame
        moved = self.lifting.unit.effects(nodes).moves - self.lifting.walking
        lost = {
            each: Unknown.LOST for each in moved if frame.bindings.get(each, Unknown.TEXT) is not Unknown.TEXT
        }
        bindings, visible, changing = dict(frame.bindings), set(self.lifting.visible), set(frame.changing)
        if repeats:
            frame.bindings.update(lost)
        try:
            yield
        finally:
            frame.bindings, self.lifting.visible, frame.changing = {**bindings, **lost}, visible, changing

    def _branch(self, node: Node) -> If:
        setup = (
            node.children[:1]
            if self.lifting.expands and node.children[0].kind == CursorKind.DECL_STMT
            else []
        )
        test, *sides = node.children[len(setup) :]
        self.lifting.hoist(*(each for one in setup for each in self.declarations(one)))
        words = self.function.words(test.start if setup else node.start, sides[0].start)
        is_chosen = "constexpr" in words and not self.lifting.expands  # a nest holds for one instance
        if not test.kind.is_expression() or len(sides) > 2 or is_chosen or ";" in words:
            raise InexpressibleError("an `if` that is constexpr or declares a variable")
        condition, blocks, after = self._condition(test), [], node.start
        before = self.frame.bindings
        for side in sides:
            with self._one_path(before, side):
                blocks.append(self._block(side, after))
            after = self._end_of_line(self._with_semicolon(side.end, node.end), node.end)
        return If(condition, *blocks, line=self.frame.line(node))

    def _condition(self, test: Node) -> Expression:
        """The compiler may have settled one that does not lift, such as a comparison of enumerators."""
        try:
            return self.value(test)
        except InexpressibleError:
            if not self.lifting.expands or constants.settled_test(self.frame, test) is None:
                raise
            return constants.frozen(self.frame, test.cursor, test.cursor.type)

    @contextmanager
    def _one_path(self, before: dict[Cursor, Binding], *nodes: Node) -> Iterator[None]:
        """It starts from what was known before the branch. What any path loses stays lost."""
        self.frame.bindings, lost = dict(before), self.frame.bindings
        with self._scope(*nodes):
            yield
        self.frame.bindings.update({key: how for key, how in lost.items() if how is Unknown.LOST})

    def _switch(self, node: Node) -> Block:
        line, self._has_own_text = self.frame.line(node), False
        selector, cases = switch_cases(node)
        value = self.frame.frozen(self.value(selector), "choice", line)
        before, chain = self.frame.bindings, tuple[Statement, ...]()
        for labels, nodes in reversed(cases):
            with self._one_path(before, *nodes):
                body = tuple(each for one in nodes for each in self._block(one, one.start))
            tests = (binary("==", value, self.conditional_value(each)) for each in labels)
            chain = (
                If(reduce(partial(binary, "||"), tests), body, chain, line=line)
                if labels
                else If(TRUE, body),
            )
        return chain

    def _unrolling(self, node: Node) -> int | None:
        words = self.function.words(node.start, node.children[-1].start)
        if "nounroll" in words:
            return 1
        counts = [int(word) for word in words if word.isdigit()]
        return counts[0] if len(counts) == 1 else 0 if words[-1:] == ["unroll"] else None

    def _any_loop(self, node: Node, unroll: int | None) -> Block:
        frame, lifting = self.frame, self.lifting
        saved = dict(frame.bindings), set(lifting.visible), len(lifting.notes)
        try:
            return self._loop(node, unroll)
        except InexpressibleError:
            if not lifting.expands:
                raise
            frame.bindings, lifting.visible = saved[:2]
            del lifting.notes[saved[2] :]
            return self._while(node)

    def _while(self, node: Node) -> Block:
        setup, test, update, body = loop_parts(node)
        jumps = {part.kind for part in body.walk()} & _JUMPS.keys()
        if (update and CursorKind.CONTINUE_STMT in jumps) or (node.kind == CursorKind.DO_STMT and jumps):
            raise InexpressibleError("a loop that does not count in equal steps")
        before = self._statement(setup) if setup else ()
        with self._scope(*filter(None, (test, update, body)), repeats=True):
            condition = self.conditional_value(test)
            inside = self._block(body, body.start) + (self.expression_statement(update) if update else ())
        loop = While(condition, inside, line=self.frame.line(node))
        if node.kind == CursorKind.DO_STMT:
            once = If(TRUE, copied(inside), line=loop.line)
            if known_value(condition) == 0:  # as around a macro's statements
                return (once,) if visible_after(inside) else inside
            return (once, loop)
        return (*before, loop)

    def _loop(self, node: Node, unroll: int | None) -> Block:
        header = loop_header(node)
        if header.index in self.lifting.pinned:
            raise InexpressibleError(
                f"a loop whose counter `{header.index.spelling}` is also used outside it"
            )
        before: list[Statement] = []
        with self.lifting.hoisting(before):
            index, start = self._first_value(header)
            start = _as_assigned(start, index)
            with self._scope(*node.children[bool(header.setup) :], repeats=True):
                self.frame.changing.discard(index.name)
                stop, step = self._range(header, index)
                body = self._loop_body(header, node.start)
            changed = names_written(body)
            self._require_steady(index, (stop, step), changed)
            if names_in(start) & changed or has_atomic(start):
                start = self.frame.frozen(start, f"{index.name}_start", self.frame.line(node))
        declares = header.setup is not None and header.index in [
            each.cursor for each in header.setup.children
        ]
        if declares and start != index:
            self.lifting.visible.discard(index.name)
        else:
            self.lifting.counters[index.name] = header.index
        return (*before, Loop(index, start, stop, body, step, unroll, line=self.frame.line(node)))

    def _first_value(self, header: LoopHeader) -> tuple[Name, Expression]:
        """Whatever else the loop sets up is hoisted."""
        setup = list(self._statement(header.setup)) if header.setup else []
        index = self.frame.bindings.get(header.index)
        is_own = header.index.kind == CursorKind.VAR_DECL and not types.is_reference(header.index.type)
        if not isinstance(index, Name) or not is_own or not index.type.is_integer or index.type.size < 4:
            raise InexpressibleError("a loop whose counter is not a local `int` or wider")
        for position, statement in enumerate(setup):
            start, later = _value_given(statement, index), tuple(setup[position + 1 :])
            if start and index.name not in names_used(later) and not names_in(start) & names_written(later):
                self.lifting.hoist(*setup[:position], *later)
                return index, start
        self.lifting.hoist(*setup)
        return index, index

    def _range(self, header: LoopHeader, index: Name) -> tuple[Expression, Expression]:
        limit = self.conditional_value(header.limit)
        step = self.conditional_value(header.step) if header.step else integer(1)
        if isinstance(limit, Call) and limit.function in ("ceil", "ceilf") and index.type.kind == "signed":
            limit = Cast(limit, index.type)  # as in `tile < ceil(n / 16.0)`
        known = Polynomial.of(step).value()
        if limit.type.is_integer and step.type.is_integer and (known is None or known > 0):
            is_signed = index.type.kind == limit.type.kind == "signed"
            is_unit = literal_value(step) == 1
            match header.direction, header.comparison:
                case "+", "<":
                    return limit, step
                case "+", "<=":
                    return add(limit, 1), step
                case "+", "!=" if is_signed and is_unit:
                    return limit, step
                case "-", ">" | ">=" if is_signed and is_unit:
                    return subtract(limit, int(header.comparison == ">=")), DESCENDING
        raise InexpressibleError("a loop that does not count in equal steps")

    def _loop_body(self, header: LoopHeader, after: int) -> Block:
        body: list[Statement] = []
        if header.also:
            goes_on = all_of(self.conditional_value(each) for each in header.also)
            body.append(If(negation(goes_on), (Jump("break"),), line=self.frame.line(header.limit)))
        if header.updates and any(part.kind == CursorKind.CONTINUE_STMT for part in header.body.walk()):
            raise InexpressibleError("a loop with several counters and a `continue`")
        body += self._block(header.body, after)
        return (*body, *(each for update in header.updates for each in self.expression_statement(update)))

    def _require_steady(self, index: Name, bounds: tuple[Expression, ...], changed: set[str]) -> None:
        read = {name for bound in bounds for name in names_in(bound)}
        loads = any(isinstance(part, Element) for bound in bounds for part in subexpressions(bound))
        has_aliases = any(array.alias_of for array in self.lifting.arrays.values())
        is_reachable = (loads and has_aliases) or (
            INDIRECT in changed and (loads or read & self.frame.changing)
        )
        if index.name in changed | read or read & changed or is_reachable or any(map(has_atomic, bounds)):
            raise InexpressibleError("a loop whose body changes its counter or its bounds")


def _groups(nodes: list[Node]) -> list[list[Node]]:
    """Statements that come from one use of a macro cannot be cut apart."""
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and node.start < groups[-1][-1].end:
            groups[-1].append(node)
        else:
            groups.append([node])
    return groups


def _nests_in_macro(node: Node) -> bool:
    """Whether a statement inside this one starts within the macro that starts this one."""
    inner = node.children[1:] if node.kind == CursorKind.IF_STMT else node.children[-1:]
    return node.kind in _NESTING and any(child.start == node.start for child in inner)


def _as_assigned(start: Expression, index: Name) -> Expression:
    """`int j = n - 2` can be negative though `n` is unsigned, and so must whatever is derived from it."""
    is_thread = all(map(is_builtin, names_in(start))) and all(by > 0 for _, by in Polynomial.of(start).terms)
    is_signed = start.type.kind == "signed"
    return start if is_signed or is_thread or index.type.kind != "signed" else Cast(start, index.type)


def _value_given(statement: Statement, variable: Name) -> Expression | None:
    if isinstance(statement, Declare) and statement.name == variable.name:
        return statement.value
    is_setting = isinstance(statement, Assign) and statement.target == variable and not statement.operator
    return statement.value if isinstance(statement, Assign) and is_setting else None
