"""A file as libclang's lexer splits it. Offsets here count bytes."""

from __future__ import annotations

import bisect
import ctypes
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from clang import cindex

from mapo.source_file import Span

Edit = tuple[Span, str]

_IDENTIFIER, _COMMENT = cindex.TokenKind.IDENTIFIER.value, cindex.TokenKind.COMMENT.value
_ENDS_OF_TEMPLATE_ARGUMENTS = (";", "&&", "||", "?", "<<<")
_DEPTH_CHANGES = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    start: int
    end: int
    text: str
    kind: int

    @property
    def is_identifier(self) -> bool:
        return bool(self.kind == _IDENTIFIER)


@dataclass(frozen=True)
class Directive:
    """A preprocessor line; `words` follow its name."""

    span: Span
    name: str
    words: tuple[Token, ...]

    @property
    def takes_arguments(self) -> bool:
        """Of a `#define`."""
        words = self.words
        return len(words) > 1 and words[1].text == "(" and words[1].start == words[0].end


@dataclass(frozen=True)
class LexedFile:
    content: bytes
    code: Sequence[Token]  # outside comments and directives
    comments: Sequence[Token]
    directives: Sequence[Directive]

    @property
    def code_and_macros(self) -> list[Sequence[Token]]:
        """Each macro's tokens follow its name."""
        return [self.code, *(one.words[1:] for one in self.directives if one.name == "define")]

    def index_at(self, offset: int) -> int:
        """Of the first code token that starts at or after this offset."""
        return bisect.bisect_left(self.code, (offset,))

    def code_in(self, span: Span) -> Sequence[Token]:
        return self.code[self.index_at(span[0]) : self.index_at(span[1])]

    def characters(self, span: Span) -> Span:
        """The same span in the decoded text."""
        start, end = (len(self.content[:offset].decode(errors="surrogateescape")) for offset in span)
        return start, end


def lex(unit: cindex.TranslationUnit, file: cindex.File, content: bytes) -> LexedFile:
    code: list[Token] = []
    comments: list[Token] = []
    lines: list[list[Token]] = []
    in_directive, starts_line, previous_end = False, True, 0
    for token in _tokens(unit, file, content):
        if token.start != previous_end and _ends_line(content[previous_end : token.start]):
            in_directive, starts_line = False, True
        previous_end = token.end
        if token.kind == _COMMENT:
            comments.append(token)
            continue
        if starts_line and token.text in ("#", "%:"):
            in_directive = True
            lines.append([])
        (lines[-1] if in_directive else code).append(token)
        starts_line = False
    directives = [
        Directive((line[0].start, line[-1].end), line[1].text if line[1:] else "", tuple(line[2:]))
        for line in lines
    ]
    return LexedFile(content, code, comments, directives)


def edited(content: bytes, edits: Iterable[Edit]) -> bytes:
    """An edit that starts inside another is dropped."""
    parts, done = [], 0
    for (start, end), text in sorted(
        edits, key=lambda edit: (edit[0][0], edit[0][0] != edit[0][1], -edit[0][1])
    ):
        if start >= done:
            parts += [content[done:start], text.encode(errors="surrogateescape")]
            done = end
    return b"".join([*parts, content[done:]])


def spelled(tokens: Sequence[Token]) -> str:
    """On one line and without comments, with a space wherever the author left any."""
    gaps = [" " * (token.end != after.start) for token, after in pairwise(tokens)]
    return "".join(token.text + gap for token, gap in zip(tokens, [*gaps, ""], strict=False))


def outside_brackets(tokens: Sequence[Token], start: int = 0) -> Iterator[int]:
    """Indices from `start` on, without what lies between a bracket and its partner. Both of these count."""
    depth = 0
    for index in range(start, len(tokens)):
        change = _DEPTH_CHANGES.get(tokens[index].text, 0)
        if min(depth, depth + change) <= 0:
            yield index
        depth += change
        if depth < 0:
            return


def partner(tokens: Sequence[Token], opening: int) -> int:
    """The index of the bracket that closes this one, or of the last token."""
    indices = outside_brackets(tokens, opening)
    next(indices)
    return next(indices, len(tokens) - 1)


def opener(tokens: Sequence[Token], closing: int) -> int:
    """The index of the bracket that this one closes, or of the first token."""
    depth = 0
    for index in range(closing, 0, -1):
        depth += _DEPTH_CHANGES.get(tokens[index].text, 0)
        if depth == 0:
            return index
    return 0


def template_end(tokens: Sequence[Token], opening: int) -> int | None:
    """The index of the `>` that closes a `<` at `opening`, if that can be a list of template arguments."""
    if opening >= len(tokens) or tokens[opening].text != "<":
        return None
    depth = 0
    for index in outside_brackets(tokens, opening):
        text = tokens[index].text
        if text in _ENDS_OF_TEMPLATE_ARGUMENTS:
            break
        depth += (text == "<") - (len(text) if set(text) == {">"} else 0)
        if depth <= 0:
            return index
    return None


def _ends_line(gap: bytes) -> bool:
    lines = (gap + b".").splitlines()[:-1]
    return any(not line.rstrip().endswith(b"\\") for line in lines)


def _tokens(unit: cindex.TranslationUnit, file: cindex.File, content: bytes) -> list[Token]:
    """Reads the CXToken array whole, as (kind, location, length): a call a token is thirty times slower."""
    first, last = (cindex.SourceLocation.from_offset(unit, file, offset) for offset in (0, len(content)))
    memory, count = ctypes.POINTER(cindex.Token)(), ctypes.c_uint()
    extent = cindex.SourceRange.from_locations(first, last)
    cindex.conf.lib.clang_tokenize(unit, extent, ctypes.byref(memory), ctypes.byref(count))
    if not count.value:
        return []
    raw = ctypes.string_at(memory, count.value * ctypes.sizeof(cindex.Token))
    cindex.conf.lib.clang_disposeTokens(unit, memory, count)
    fields = np.frombuffer(raw, np.uint32).reshape(count.value, -1)
    starts = fields[:, 1] - first.int_data
    rows = zip(starts.tolist(), (starts + fields[:, 2]).tolist(), fields[:, 0].tolist(), strict=True)
    return [
        Token(start, end, content[start:end].decode(errors="surrogateescape").lstrip("\\\r\n"), kind)
        for start, end, kind in rows
    ]
