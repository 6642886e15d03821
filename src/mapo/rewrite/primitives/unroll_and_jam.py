"""Running several iterations of a sequential loop through the loop inside it together."""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.dependences import carried_dependence
from mapo.rewrite.ir import (
    Block,
    Expression,
    Loop,
    Opaque,
    PerThread,
    Program,
)
from mapo.rewrite.ir.accesses import can_jump
from mapo.rewrite.ir.build import add, integer, substituted
from mapo.rewrite.ir.renaming import renamed
from mapo.rewrite.ir.traversal import (
    names_declared,
    names_in,
    names_used,
    names_written,
    operands,
    rewrite_block,
    statements,
)
from mapo.rewrite.primitives.legality import find_loop, refusal
from mapo.rewrite.primitives.naming import fresh, fresh_variable, origin_name
from mapo.rewrite.primitives.nest import NO_OVERLAP, code, synchronization
from mapo.rewrite.primitives.tile import check_countable, in_groups

_MOST_COPIES = 16


def unroll_and_jam(program: Program, loop: str, factor: int) -> Program:
    """Takes `factor` iterations of a loop through the loop inside it at once, so that they share its loads.

    for (c ...)                         for (c0 ...; c0 += 2)
        for (d ...)             ->          for (d ...)
            sum += x[d] * w[c][d];              sum_0 += x[d] * w[c0][d], sum_1 += x[d] * w[c0 + 1][d];
        use(sum);                           use(sum_0), use(sum_1);
    """
    outer = find_loop(program, loop)
    if not 2 <= factor <= _MOST_COPIES or outer.is_parallel or outer.threads:
        raise refusal(program, f"it needs a sequential loop, and a factor from 2 to {_MOST_COPIES}", outer)
    check_countable(program, outer)
    positions = [number for number, statement in enumerate(outer.body) if isinstance(statement, Loop)]
    if len(positions) != 1:
        raise refusal(program, f"{loop} does not hold exactly one loop", outer)
    before, (inner, *after) = outer.body[: positions[0]], outer.body[positions[0] :]
    assert isinstance(inner, Loop)
    _check(program, outer, before, inner)
    renamings: list[dict[str, str]] = [{} for _ in range(factor)]
    for name in sorted(names_declared(outer.body) - {inner.index.name}):
        for number, renaming in enumerate(renamings):
            program, renaming[name] = fresh(program, f"{name}_{number}")
    program, first = fresh_variable(program, origin_name(outer.index.name), outer.index.type)

    def copies(block: Block) -> Block:
        return tuple(
            statement
            for number, names in enumerate(renamings)
            for statement in _renamed(
                code(block) if number else block, names, {outer.index.name: add(first, number)}
            )
        )

    body = (*copies(before), replace(inner, body=copies(inner.body)), *copies(tuple(after)))
    groups = replace(outer, index=first, step=integer(factor), body=body, unroll=None)
    return in_groups(program, outer, groups).assuming(NO_OVERLAP)


def _check(program: Program, outer: Loop, before: Block, inner: Loop) -> None:
    name = outer.index.name
    for statement in statements(outer.body):
        if isinstance(statement, Opaque | PerThread) or synchronization((statement,)):
            raise refusal(program, f"line {statement.line} cannot be repeated", statement)
    changing = {name} | names_declared(outer.body) | names_written(outer.body)
    if inner.tile or can_jump(inner.body) or any(names_in(bound) & changing for bound in operands(inner)):
        raise refusal(program, f"{inner.index.name} does not run alike for every {name}", inner)
    # What follows the inner loop stays in order, so it alone may pass values on.
    carried = names_written(outer.body) - names_declared(outer.body) - {each.name for each in program.arrays}
    if early := sorted(carried & names_used((*before, inner))):
        raise refusal(program, f"{early[0]} passes from one iteration of {name} to the next", outer)
    if dependence := carried_dependence(program, outer):
        raise refusal(program, str(dependence), outer)


def _renamed(block: Block, names: dict[str, str], values: dict[str, Expression]) -> Block:
    copy = renamed(block, names)
    assert copy is not None  # there is no opaque text
    return rewrite_block(copy, lambda part: substituted(part, values))
