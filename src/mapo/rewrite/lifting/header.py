"""The text of a kernel before its body, and the places in it that rewrites fill in."""

from __future__ import annotations

from mapo.rewrite.ir import Header
from mapo.rewrite.lifting.tree import FunctionDefinition, Node

_RESTRICT = ("__restrict__", "__restrict")


def header_of(function: FunctionDefinition, text: str) -> Header:
    """`text` runs from the start of the definition up to the opening brace."""
    name = function.cursor.location.offset
    tokens = function.tokens(function.root.start, name)
    words = [token.text for token in tokens]
    start = end = name
    while len(words) > 2 and words[-1] == "::":  # the bounds go before all of `space::name`
        words = words[:-2]
        start = end = tokens[len(words)].start
    if "__launch_bounds__" in words:
        first, depth = words.index("__launch_bounds__"), 0
        for token in tokens[first + 1 :]:
            depth += (token.text == "(") - (token.text == ")")
            if depth == 0:
                start, end = tokens[first].start, token.end
                break
    margins = (function.margin(statement.start) for statement in function.body.children)
    indent = next((margin for margin in margins if margin), "    ")
    indent = indent.removeprefix(function.margin(name)) or indent
    return Header(text, (_position(function, text, start), _position(function, text, end)), indent)


def restrict_position(function: FunctionDefinition, text: str, parameter: Node) -> int | None:
    """Before the name of a plain pointer."""
    name = parameter.cursor.location.offset
    words = function.words(parameter.start, parameter.end)
    if words[-1:] != [parameter.cursor.spelling] or "*" not in words[-3:] or set(words) & set(_RESTRICT):
        return None
    return None if parameter.cursor.type.is_restrict_qualified() else _position(function, text, name)


def _position(function: FunctionDefinition, text: str, offset: int) -> int:
    return len(text) - len(function.text(offset, function.body.start))
