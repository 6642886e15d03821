"""Turns early returns into branches.

if (a) return;                 if (!a) {
b();                    ->         b();
                               }
"""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.ir import Block, Comment, If, Jump, Loop, Statement
from mapo.rewrite.ir.build import negation
from mapo.rewrite.ir.traversal import names_declared, statements, visible_after, with_blocks
from mapo.rewrite.refusals import InexpressibleError

_MOST_JUMPS = 64  # each puts the rest a level deeper


def without_returns(block: Block, keyword: str = "return") -> Block:
    """With "continue", does the same for the body of a loop."""
    for position, statement in enumerate(block):
        if _is_jump(statement, keyword):
            return block[:position]
        if isinstance(statement, If) and _can_leave((statement,), keyword):
            return (*block[:position], _branch(statement, block[position + 1 :], keyword))
        if _can_leave((statement,), keyword):
            is_last = all(isinstance(each, Comment) for each in block[position + 1 :])
            if isinstance(statement, Loop) and is_last:
                left = replace(statement, body=_with_breaks(statement.body))
                if not _can_leave((left,), keyword):
                    return (*block[:position], left)
            raise InexpressibleError(f"a `return` inside the loop on line {statement.line}")
    return block


def _with_breaks(body: Block) -> Block:
    """For the returns of a loop after which nothing is left to do."""
    return tuple(
        with_blocks(each, _with_breaks)
        if isinstance(each, If)
        else replace(each, keyword="break")
        if isinstance(each, Jump) and each.keyword == "return"
        else each
        for each in body
    )


def _branch(branch: If, rest: Block, keyword: str) -> If:
    if sum(_is_jump(each, keyword) for each in statements(rest)) > _MOST_JUMPS:
        raise InexpressibleError(f"over {_MOST_JUMPS} of `{keyword}` after line {branch.line}")
    sides = [branch.then, branch.otherwise]
    staying = [side for side in sides if not _always_leaves(side, keyword)]
    has_code = any(not isinstance(statement, Comment) for statement in rest)
    if has_code and (
        len(staying) == 2 or any(visible_after(side) & names_declared(rest) for side in staying)
    ):
        raise InexpressibleError(f"a `{keyword}` deep inside the branch on line {branch.line}")
    then, otherwise = (
        without_returns(side if _always_leaves(side, keyword) else side + rest, keyword) for side in sides
    )
    if all(isinstance(statement, Comment) for statement in then):
        return replace(branch, condition=negation(branch.condition), then=then + otherwise, otherwise=())
    return replace(branch, then=then, otherwise=otherwise)


def _is_jump(statement: Statement, keyword: str) -> bool:
    return isinstance(statement, Jump) and statement.keyword == keyword


def _can_leave(block: Block, keyword: str) -> bool:
    if keyword == "return":
        return any(_is_jump(statement, keyword) for statement in statements(block))
    return any(
        _is_jump(each, keyword) or (isinstance(each, If) and _can_leave(each.then + each.otherwise, keyword))
        for each in block
    )


def _always_leaves(block: Block, keyword: str) -> bool:
    return any(
        _is_jump(each, keyword)
        or (
            isinstance(each, If)
            and all(_always_leaves(side, keyword) for side in (each.then, each.otherwise))
        )
        for each in block
    )
