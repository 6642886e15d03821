"""Tells the inline assembly that only computes, or only reads the lane's number, from the rest."""

from __future__ import annotations

import re

from clang.cindex import Cursor

_ARITHMETIC = re.compile(
    r"(abs|add|bfe|bfi|cos|cvt|div|dp4a|ex2|fma|lg2|lop3|mad|max|min|mov|mul|neg|prmt|rcp|rsqrt|sin|sqrt|sub|tanh)"
    r"(\.(?!cc\b)\w+)*\s+(%\d+|-?\d\w*)(\s*,\s*(%\d+|-?\d\w*))*"
)
_LANE = re.compile(r"mov\.[sub]32\s+%0\s*,\s*%%?laneid")


def only_computes(statement: Cursor) -> bool:
    """Whether it names nothing but its operands, and neither sets nor reads the carry."""
    found = _instructions(statement)
    return bool(found) and all(map(_ARITHMETIC.fullmatch, found))


def reads_lane(statement: Cursor) -> bool:
    return [bool(_LANE.fullmatch(each)) for each in _instructions(statement)] == [True]


def _instructions(statement: Cursor) -> list[str]:
    """None where a macro supplies part of the text."""
    words = [token.spelling for token in statement.get_tokens()]
    if "(" not in words or ":" not in words or '"memory"' in words:
        return []
    pieces = words[words.index("(") + 1 : words.index(":")]
    if words[0].strip("_") != "asm" or not all(each.startswith('"') for each in pieces):
        return []
    text = re.sub(r"\\[nt]", " ", "".join(each[1:-1] for each in pieces))
    return [each.strip() for each in text.split(";") if each.strip()]
