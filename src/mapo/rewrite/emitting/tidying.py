"""Clearing away what the transformations leave behind."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import TypeGuard

from mapo.rewrite.ir import Block, Comment, Constant, Declare, If, Loop, Opaque, PerThread, Statement
from mapo.rewrite.ir.build import TRUE, integer, substituted
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.ir.traversal import (
    expressions,
    has_atomic,
    names_declared,
    names_in,
    names_used,
    operands,
    replace_statement,
    rewrite_block,
    rewrite_statements,
    with_blocks,
)
from mapo.rewrite.ir.types import INT
from mapo.rewrite.normalize.locals import without_stray_blank_lines
from mapo.rewrite.steps.naming import origin_name
from mapo.rewrite.steps.nest import code


def tidied(block: Block, *, drops_constants: bool = False) -> Block:
    """With `drops_constants`, the author's own go too where nothing names them any more."""
    block = _tidied(_unmarked(block))
    while drops_constants and (idle := _idle_constants(block)):
        block = tuple(each for each in block if each not in idle)
    return without_stray_blank_lines(block)


def without_repeated_comments(block: Block) -> Block:
    """Code that is written out again, as for the end of a row, goes without the author's comments."""
    seen: set[tuple[int, str]] = set()

    def rule(statement: Statement) -> Block | None:
        if not isinstance(statement, Comment) or not statement.line or not statement.text:
            return None
        is_repeated = (statement.line, statement.text) in seen
        seen.add((statement.line, statement.text))
        return () if is_repeated else None

    return rewrite_statements(block, rule)


def _idle_constants(block: Block) -> list[Declare]:
    words = Counter(re.findall(r"\w+", format_block(block)))
    used = set().union(*map(_mentioned, block))
    constants = (each for each in block if isinstance(each, Declare) and each.qualifier.startswith("const"))
    return [
        each for each in constants if words[each.name] == 1 and each.name not in used and not _reads(each)
    ]


def _unmarked(block: Block) -> Block:
    return rewrite_statements(
        block, lambda each: _unmarked(each.body) if isinstance(each, PerThread) else None
    )


def _tidied(block: Block) -> Block:
    kept: list[Statement] = []
    needed: set[str] = set()
    for original in reversed(_without_zeros(block)):
        statement = with_blocks(original, _tidied)
        if not _is_idle(statement, needed):
            kept.insert(0, statement)
            needed |= _mentioned(statement)
    return _merged(_unbraced(tuple(kept)))


def _mentioned(statement: Statement) -> set[str]:
    constants = {part.text for part in expressions((statement,)) if isinstance(part, Constant)}
    return names_used((statement,)) | constants


def _is_idle(statement: Statement, needed: set[str]) -> bool:
    if any(map(has_atomic, operands(statement))):
        return False
    if isinstance(statement, Declare):
        # The author's constants can be named by types and macros, which are only text here.
        is_plain = statement.line == 0 or not (
            statement.qualifier.startswith("const") and not _reads(statement)
        )
        return is_plain and statement.name not in needed
    if isinstance(statement, If):
        return not code(statement.then + statement.otherwise)
    return isinstance(statement, Loop) and not code(statement.body)


def _reads(declared: Declare) -> bool:
    return declared.value is not None and bool(names_in(declared.value))


def _unbraced(block: Block) -> Block:
    """`If(TRUE, ...)` stands for braces, which are needed only where names would clash without them."""
    result: list[Statement] = []
    for position, statement in enumerate(block):
        if isinstance(statement, If) and statement.condition == TRUE:
            own = tuple(each for each in statement.then if isinstance(each, Declare | Opaque))
            if not names_declared(own) & names_declared((*result, *block[position + 1 :])):
                result += statement.then
                continue
        result.append(statement)
    return tuple(result)


def _merged(block: Block) -> Block:
    """`i0 = blockIdx.x * 256; i = i0 + threadIdx.x;` as one line, if that is all that `i0` is for."""
    for at, origin in enumerate(block):
        if not _is_ours(origin) or not origin.value:
            continue
        ours = tuple(takewhile(_is_ours, block[at + 1 :]))
        users = [each for each in ours if _is_ours(each) and origin.name in names_used((each,))]
        is_origin = any(name.startswith("blockIdx") for name in names_in(origin.value))
        if is_origin and len(users) == 1 and origin.name not in names_used(block[at + 1 + len(ours) :]):
            (index,) = users
            if index.value and origin.name.startswith(origin_name(index.name)):
                one = replace(index, value=substituted(index.value, {origin.name: origin.value}))
                return _merged((*block[:at], *replace_statement(block[at + 1 :], index, (one,))))
    return block


def _is_ours(statement: Statement) -> TypeGuard[Declare]:
    return isinstance(statement, Declare) and not statement.line and statement.qualifier == "const"


def _without_zeros(block: Block) -> Block:
    """An offset that is always 0 needs no name."""
    for at, each in enumerate(block):
        rest = block[at + 1 :]
        if (
            _is_ours(each)
            and (each.value, each.type) == (integer(0), INT)
            and each.name not in names_declared(rest)
        ):
            rule = partial(substituted, values={each.name: integer(0)})
            block = (*block[: at + 1], *rewrite_block(rest, rule))
    return block
