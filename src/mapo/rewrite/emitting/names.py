"""Plain names for what the steps introduced, which had to make each unique in the whole kernel."""

from __future__ import annotations

import re
from collections.abc import Set
from functools import partial

from mapo.rewrite.ir import Block, Constant, Declare, Expression, Loop, Program
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.ir.renaming import renamed
from mapo.rewrite.ir.traversal import (
    expressions,
    names_declared,
    names_in,
    names_used,
    statements,
    visible_after,
    with_blocks,
)
from mapo.rewrite.ir.types import BOOL


def with_plain_names(program: Program, block: Block, outer: Set[str] = frozenset()) -> Block:
    """`j0_2` becomes `j0` wherever no other is in scope."""
    taken = {*outer, *program.authors_words, *program.parameters}
    for at in range(len(block)):
        statement = block[at]
        if isinstance(statement, Loop):
            block = (*block[:at], *_plainer(statement.index.name, (statement,), taken), *block[at + 1 :])
        elif isinstance(statement, Declare) and statement.qualifier in ("", "const"):
            hidden = _may_hide(program, statement, block) if statement.line else set()
            block = (*block[:at], *_plainer(statement.name, block[at:], taken - hidden))
        own = (with_blocks(block[at], lambda _: ()),)
        inside = with_blocks(block[at], partial(with_plain_names, program, outer=taken | names_declared(own)))
        block = (*block[:at], inside, *block[at + 1 :])
        taken |= visible_after(own)
    return block


def _may_hide(program: Program, declared: Declare, block: Block) -> set[str]:
    """A variable that the author set twice gets its name back, if no other of that name shares its scope."""
    stem = re.sub(r"_\d+$", "", declared.name)
    if stem == declared.name:
        return set()
    is_local = stem in names_declared(program.body) and stem not in program.parameters
    is_indexing = any(isinstance(each, Loop) and each.index.name == stem for each in statements(program.body))
    scope = block[block.index(declared) :]
    texts = [format_block(scope), *(part.text for part in expressions(scope) if isinstance(part, Constant))]
    is_needed = stem in visible_after(block) or stem in re.findall(r"(?<![.\w])\w+", " ".join(texts))
    return {stem} if is_local and not is_indexing and not is_needed else set()


def _plainer(name: str, scope: Block, taken: Set[str]) -> Block:
    stem = re.sub(r"(?<=\d)_0$", "_first", re.sub(r"(_([2-9]|[1-9]\d))+$", "", name))
    if stem == name or {name, stem} & taken or stem in names_declared(scope) | names_used(scope):
        return scope
    return renamed(scope, {name: stem}) or scope


def without_repeated_bounds(block: Block, fixed: Set[str]) -> Block:
    """Loops over one row have one `j_end`. `fixed` are the names whose values never change."""
    known: dict[Expression, Declare] = {}
    at = 0
    while at < len(block):
        match block[at]:
            case Declare(name, of, value, qualifier="const", line=0) as new if (
                value and names_in(value) <= fixed
            ):
                old = known.setdefault(value, new)
                rest = (
                    renamed(block[at + 1 :], {name: old.name}) if old is not new and old.type == of else None
                )
                if rest is not None:
                    block = block[:at] + rest
                    continue
                fixed = {*fixed, name} if of == BOOL else fixed
        at += 1
    return tuple(with_blocks(each, partial(without_repeated_bounds, fixed=fixed)) for each in block)
