"""A function's syntax tree, tied to the text that the author wrote."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from clang.cindex import Cursor, CursorKind, SourceLocation, SourceRange, TokenKind

from mapo.rewrite.lifting.libclang import file_contents, is_from_macro, spelled_at, unary_operator
from mapo.rewrite.lifting.macros import Macros, MacroUse
from mapo.rewrite.refusals import InexpressibleError

DEPTH_LIMIT = 120
SIZE_LIMIT = 20_000  # nodes of one function


class SourceToken(NamedTuple):
    start: int
    end: int
    line: int
    text: str
    is_comment: bool


@dataclass(eq=False)
class Node:
    """A cursor and the bytes that it covers, widened to whole uses of macros."""

    cursor: Cursor
    kind: CursorKind
    start: int
    end: int
    line: int
    children: list[Node]
    macro: MacroUse | None  # the one that supplies its first token
    is_macro: bool = False  # it is all that `macro` expands to

    @cached_property
    def operator(self) -> str:
        if self.kind == CursorKind.UNARY_OPERATOR:
            return unary_operator(self.cursor)
        is_binary = self.kind in (CursorKind.BINARY_OPERATOR, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR)
        return str(self.cursor.spelling) if is_binary else ""

    @property
    def is_expression(self) -> bool:
        return bool(self.kind.is_expression() or self.kind == CursorKind.BUILTIN_BIT_CAST_EXPR)

    @property
    def operands(self) -> list[Node]:
        return [child for child in self.children if child.is_expression]

    @property
    def is_implicit(self) -> bool:
        """A conversion or a temporary that the compiler added."""
        if self.kind != CursorKind.UNEXPOSED_EXPR or len(self.children) != 1:
            return False
        return bool(self.cursor.extent == self.children[0].cursor.extent)

    @property
    def bare(self) -> Node:
        """Without parentheses and implicit conversions."""
        node = self
        while node.kind == CursorKind.PAREN_EXPR or node.is_implicit:
            node = node.children[0]
        return node

    @property
    def variable(self) -> Cursor | None:
        """The declaration, if this is just the name of a variable."""
        node = self.bare
        return node.cursor.referenced if node.kind == CursorKind.DECL_REF_EXPR else None

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def path_from(self, inner: Node) -> list[Node]:
        """That node, and then each one around it up to this. Empty if it lies elsewhere."""
        if inner is self:
            return [self]
        paths = (child.path_from(inner) for child in self.children)
        return next(([*path, self] for path in paths if path), [])


class FunctionDefinition:
    """The definition of a kernel or of a helper."""

    def __init__(self, cursor: Cursor, macros: Macros) -> None:
        self.cursor = cursor
        self._macros = macros
        self._contents = file_contents(cursor)
        self._uses: dict[int, MacroUse | None] = {}
        self._size = 0
        unit, file = cursor.translation_unit, cursor.location.file
        self._file = spelled_at(SourceLocation.from_offset(unit, file, 0))[0]
        self.root = self._node(cursor, 0)
        self.parameters = [child for child in self.root.children if child.kind == CursorKind.PARM_DECL]
        self.body = self.root.children[-1]
        ends = (SourceLocation.from_offset(unit, file, offset) for offset in (self.root.start, self.root.end))
        self._tokens = [
            self._token(each) for each in unit.get_tokens(extent=SourceRange.from_locations(*ends))
        ]
        self._find_whole_macros()

    @property
    def is_template(self) -> bool:
        return self.cursor.specialized_template is not None

    @cached_property
    def macro_uses(self) -> list[MacroUse]:
        """In the body."""
        tokens = self.tokens(self.body.start, self.body.end)
        return [use for token in tokens if (use := self._macros.use_at((self._file, token.start)))]

    def text(self, start: int, end: int) -> str:
        return self._contents[start:end].decode(errors="surrogateescape").replace("\r\n", "\n")

    def margin(self, offset: int) -> str:
        """The white space with which the offset's line begins."""
        line = self.text(self._contents.rfind(b"\n", 0, offset) + 1, offset)
        return line[: len(line) - len(line.lstrip())]

    def _between(self, start: int, end: int) -> list[SourceToken]:
        return self._tokens[bisect_left(self._tokens, (start,)) : bisect_left(self._tokens, (end,))]

    def tokens(self, start: int, end: int) -> list[SourceToken]:
        return [token for token in self._between(start, end) if not token.is_comment]

    def comments(self, start: int, end: int) -> list[SourceToken]:
        return [token for token in self._between(start, end) if token.is_comment]

    def words(self, start: int, end: int) -> list[str]:
        return [token.text for token in self.tokens(start, end)]

    def code(self, start: int, end: int) -> str:
        """The text on one line and without comments."""
        tokens = self.tokens(start, end)
        gaps = ["", *(" " * (one.end < other.start) for one, other in pairwise(tokens))]
        return "".join(gap + token.text for gap, token in zip(gaps, tokens, strict=False))

    def _token(self, token: Cursor) -> SourceToken:
        start, end = token.extent.start, token.extent.end.offset
        text = self.text(start.offset, end).rstrip("\r")
        return SourceToken(start.offset, end, start.line, text, token.kind == TokenKind.COMMENT)

    def _use(self, location: SourceLocation) -> MacroUse | None:
        if not is_from_macro(location):
            return None
        if location.offset not in self._uses:
            self._uses[location.offset] = self._macros.use_at((self._file, location.offset))
        return self._uses[location.offset]

    def _node(self, cursor: Cursor, depth: int) -> Node:
        self._size += 1
        if depth > DEPTH_LIMIT or self._size > SIZE_LIMIT:
            raise InexpressibleError(f"code nested over {DEPTH_LIMIT} deep or of over {SIZE_LIMIT:,} parts")
        start, end = cursor.extent.start, cursor.extent.end
        children = [self._node(child, depth + 1) for child in cursor.get_children()]
        last = self._use(end)  # an end inside a macro's argument is reported as the macro's start
        stop = last.end if last else end.offset
        return Node(cursor, cursor.kind, start.offset, stop, start.line, children, self._use(start))

    def _find_whole_macros(self) -> None:
        roots: dict[MacroUse, list[tuple[Node, Node]]] = defaultdict(list)
        for parent in self.root.walk():
            for child in parent.children:
                is_inside = (parent.start, parent.end) == (child.start, child.end)
                if child.macro and child.end == child.macro.end and not is_inside:
                    roots[child.macro].append((parent, child))
        for use, ((parent, child), *others) in roots.items():
            if not others and child.is_expression and self._stands_apart(parent, child):
                use.is_whole = child.is_macro = True

    def _stands_apart(self, parent: Node, child: Node) -> bool:
        """Whether the parent's own tokens lie outside the child's macro, unlike in `x TIMES_TWO`."""
        if parent.kind in (CursorKind.BINARY_OPERATOR, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR):
            return self.words(parent.children[0].end, parent.children[1].start) == [parent.operator]
        is_postfix = parent.kind in _POSTFIX or parent.operator in ("++", "--")
        return parent.start < child.start or is_postfix


_POSTFIX = (CursorKind.ARRAY_SUBSCRIPT_EXPR, CursorKind.MEMBER_REF_EXPR, CursorKind.CONDITIONAL_OPERATOR)
