"""Giving locals other names, so that two scopes can become one."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import replace
from itertools import count

from mapo.rewrite.ir.expressions import Element, Expression, Name
from mapo.rewrite.ir.statements import Block, Declare, Loop, Opaque, Reduce, Statement
from mapo.rewrite.ir.traversal import (
    names_declared,
    rewrite,
    rewrite_operands,
    statements,
    visible_after,
    with_blocks,
)


def free_name(wanted: str, taken: Set[str]) -> str:
    return next(
        name for number in count(1) if (name := wanted if number == 1 else f"{wanted}_{number}") not in taken
    )


def renamed(block: Block, names: Mapping[str, str]) -> Block | None:
    """None where opaque text mentions one of the old names."""
    for statement in statements(block):
        if isinstance(statement, Opaque) and names.keys() & (
            statement.reads | statement.writes | statement.declares
        ):
            return None

    def rule(part: Expression) -> Expression | None:
        if isinstance(part, Name) and part.name in names:
            return replace(part, name=names[part.name])
        if isinstance(part, Element) and part.array in names:
            return Element(
                names[part.array], tuple(rewrite(each, rule) for each in part.subscripts), part.type
            )
        return None

    def change(statement: Statement) -> Statement:
        statement = with_blocks(rewrite_operands(statement, rule), lambda inner: tuple(map(change, inner)))
        if isinstance(statement, Declare):
            return replace(statement, name=names.get(statement.name, statement.name))
        if isinstance(statement, Reduce):
            results = tuple(replace(each, name=names.get(each.name, each.name)) for each in statement.results)
            return replace(statement, results=results)
        if isinstance(statement, Loop):
            return replace(
                statement,
                index=replace(statement.index, name=names.get(statement.index.name, statement.index.name)),
            )
        return statement

    return tuple(map(change, block))


def in_one_scope(first: Block, second: Block, taken: Set[str]) -> Block | None:
    """One block after the other, where the second declares nothing that the first leaves visible."""
    taken = {*taken, *names_declared(first + second)}
    rest = renamed(
        second, {name: free_name(name, taken) for name in visible_after(first) & names_declared(second)}
    )
    return None if rest is None else first + rest


def with_fresh_locals(block: Block, taken: set[str]) -> Block:
    """So that it can stand in any scope without braces. It has no text. `taken` gains the new names."""
    for name in sorted(visible_after(block) & taken):
        block = renamed(block, {name: free_name(name, taken | names_declared(block))}) or block
    taken |= names_declared(block)
    return block


def hoistable(block: Block, taken: Set[str]) -> Block:
    """With no local of a loop or a branch called as a later declaration is, which can then move above it."""
    for position, statement in enumerate(block):
        if isinstance(statement, Declare) and statement.name in names_declared(earlier := block[:position]):
            other = {statement.name: free_name(statement.name, taken)}
            block = (renamed(earlier, other) or earlier) + block[position:]
    return block


def with_index(loop: Loop, name: str, taken: Set[str]) -> Block | None:
    """The loop's body, for an index of that name."""
    if name == loop.index.name:
        return loop.body
    names = {loop.index.name: name}
    if name in names_declared(loop.body):
        names[name] = free_name(name, {*taken, *names_declared(loop.body)})
    return renamed(loop.body, names)


def joined(first: Loop, second: Loop, taken: Set[str]) -> Loop | None:
    """The first loop, with the second's body after its own."""
    rest = with_index(second, first.index.name, taken)
    body = None if rest is None else in_one_scope(first.body, rest, taken)
    return None if body is None else replace(first, body=body)
