"""Gives recovered code the author's names again, without the copies that inlining left."""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import replace

from mapo.rewrite.ir import (
    Assign,
    Block,
    Comment,
    Declare,
    Loop,
    Name,
    Opaque,
    Program,
    Statement,
)
from mapo.rewrite.ir.build import converted
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.ir.renaming import free_name, renamed
from mapo.rewrite.ir.traversal import (
    names_declared,
    names_used,
    names_written,
    replacing,
    rewrite_block,
    rewrite_statements,
    statements,
    with_blocks,
)
from mapo.rewrite.symbolic.integers import known_value


def under_authors_names(program: Program, body: Block, totals: Set[str], taken: Set[str]) -> Block:
    """With no copies of the totals, and `sum_all` as `sum` again where that name has become free."""
    body, parameters = without_copies(body, names_declared(body)), program.parameters
    for name in sorted(names_declared(body) - taken, key=lambda each: (len(each), each)):
        stem = re.sub(r"(_all|_own|_\d+)+$", "", name)
        is_element = f"{stem}_0_all" in totals  # of an array that was taken apart
        plain = name.removesuffix("_all") if is_element else stem
        if plain != name:
            others = (taken - {plain}) | parameters | _words_of_code(body) - {name}
            plain += "_all" * (plain in others and name in totals)
            body = renamed(body, {name: free_name(plain, others - {name})}) or body
    return rewrite_statements(body, _with_authors_index)


def _words_of_code(body: Block) -> set[str]:
    plain = rewrite_statements(body, lambda each: () if isinstance(each, Comment) else None)
    return set(re.findall(r"\w+", format_block(plain)))


def _with_authors_index(loop: Statement) -> Block | None:
    """`for (lane ...) { int t = lane; ... }` as a loop over `t`."""
    match loop:
        case Loop(index, start, _, (Declare(name, of, value), *rest)) if (
            value and of.is_integer and of.size >= 4
        ):
            own, inside = Name(name, of), tuple(rest)
            is_copy = Polynomial.of(value) == Polynomial.of(index) and name not in names_written(inside)
            if (
                is_copy
                and known_value(start) == 0
                and (of == index.type or known_value(loop.stop))
                and not any(isinstance(each, Opaque) for each in statements(inside))
            ):
                return (
                    replace(
                        loop,
                        index=own,
                        body=rewrite_block(inside, replacing(index, converted(own, index.type))),
                    ),
                )
    return None


def without_copies(block: Block, sources: Set[str]) -> Block:
    for at in reversed(range(len(block))):
        rest = block[at + 1 :]
        match block[at]:
            case Declare(name, of, Name() as total) if total.name in sources and total.type == of:
                last = max((at for at, each in enumerate(rest) if name in names_used((each,))), default=0)
                # An assignment reads before it writes.
                between = rest[: last + (not rest or not isinstance(rest[last], Assign))]
                if name not in names_written(rest) and total.name not in names_written(between):
                    block = block[:at] + (renamed(rest, {name: total.name}) or block[at:])
    return tuple(with_blocks(each, lambda inner: without_copies(inner, sources)) for each in block)
