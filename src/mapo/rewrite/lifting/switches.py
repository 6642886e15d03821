"""Takes a `switch` apart into cases that each stand alone."""

from __future__ import annotations

from collections.abc import Iterator

from clang.cindex import CursorKind

from mapo.rewrite.lifting.effects import LOOPS
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.refusals import InexpressibleError

_LABELS = (CursorKind.CASE_STMT, CursorKind.DEFAULT_STMT)
_ENDINGS = (CursorKind.BREAK_STMT, CursorKind.RETURN_STMT, CursorKind.CONTINUE_STMT)

Case = tuple[list[Node], list[Node]]
"""Its values, and its statements up to the `break`. The default has no values, and comes last."""


def switch_cases(switch: Node) -> tuple[Node, list[Case]]:
    """With what selects one."""
    selector, *_, body = switch.children
    is_plain = len(switch.children) == 2 and selector.is_expression and body.kind == CursorKind.COMPOUND_STMT
    if not is_plain or not body.children or body.children[0].kind not in _LABELS:
        raise InexpressibleError("a `switch`")
    groups: list[tuple[list[Node], list[Node]]] = []
    for statement in body.children:
        groups += [([], [])] * (statement.kind in _LABELS)
        while statement.kind in _LABELS:
            groups[-1][0].append(statement)
            statement = statement.children[-1]
        groups[-1][1].append(statement)
    cases = [_case(*each, is_last=each is groups[-1]) for each in groups]
    return selector, sorted(cases, key=lambda case: not case[0])


def _case(labels: list[Node], statements: list[Node], *, is_last: bool) -> Case:
    if len(statements) == 1 and statements[0].kind == CursorKind.COMPOUND_STMT:
        statements = statements[0].children
    ending = statements[-1].kind if statements else None
    statements = statements[:-1] if ending == CursorKind.BREAK_STMT else statements
    is_tangled = any(any(_leaving(each)) for each in statements) or any(
        len(each.children) > 2 for each in labels
    )
    if is_tangled or not (is_last or ending in _ENDINGS):
        raise InexpressibleError("a `switch` whose cases run into one another")
    is_default = any(each.kind == CursorKind.DEFAULT_STMT for each in labels)
    return [] if is_default else [each.children[0] for each in labels], statements


def _leaving(node: Node, *, is_in_loop: bool = False) -> Iterator[Node]:
    """The labels of the switch around it, and the breaks out of that."""
    if node.kind in _LABELS or (node.kind == CursorKind.BREAK_STMT and not is_in_loop):
        yield node
    for child in node.children if node.kind != CursorKind.SWITCH_STMT else ():
        yield from _leaving(child, is_in_loop=is_in_loop or node.kind in LOOPS)
