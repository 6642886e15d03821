"""Vector accesses along a loop."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from mapo.rewrite.ir import Binary, Block, Call, Declare, Expression, Loop, Program, Statement
from mapo.rewrite.ir.accesses import Scope, scope_of
from mapo.rewrite.ir.build import add, binary, integer, literal_value
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.spreading import spreading
from mapo.rewrite.ir.traversal import (
    expressions,
    loops,
    names_in,
    names_used,
    names_written,
    rewrite_block,
    visible_after,
)
from mapo.rewrite.ir.types import BOOL, common_type
from mapo.rewrite.normalize.locals import without_leftovers
from mapo.rewrite.steps.legality import find_loops, refusal
from mapo.rewrite.steps.naming import fresh_variable, origin_name
from mapo.rewrite.steps.nest import copies_in, items, replaced, synchronization
from mapo.rewrite.steps.step import LoopLabel, Step, usual
from mapo.rewrite.steps.tile import check_countable, in_groups
from mapo.rewrite.steps.vectors import ALIGNMENT, VECTOR_WIDTHS, lane_loop, stepping_by, widen


@dataclass(frozen=True)
class Vectorize(Step):
    """Takes `width` iterations at a time, with vector accesses where pointers and pitches turn out aligned.

        for (j = 0; j < n; ++j)         j_end = aligned ? n - n % 4 : 0;
            sum += x[j];         ->     for (j0 = 0; j0 < j_end; j0 += 4) sum += each of x[j0 .. j0 + 3];
                                        for (j = j_end; j < n; ++j) sum += x[j];

    A parallel loop must have been coarsened by a multiple of `width`.
    """

    command = "vectorize"
    loop: LoopLabel
    width: Annotated[int, usual(*VECTOR_WIDTHS)]

    def apply(self, program: Program) -> Program:
        if self.width not in VECTOR_WIDTHS:
            raise refusal(program, "a vector has 2, 4, 8 or 16 elements")
        before = program
        for position in reversed(range(len(find_loops(program, self.loop)))):
            found = find_loops(program, self.loop)[position]
            program = (_vectorize_axis if found.is_parallel else _vectorize_loop)(program, found, self.width)
        if program is before:
            raise refusal(program, f"no array is accessed element by element along {self.loop}", found)
        return program.with_distinct_buffers()


def _vectorize_axis(program: Program, axis: Loop, width: int) -> Program:
    """Only marks it: its iterations become loops when the threads are written out."""
    if not axis.threads or items(axis) % width:
        raise refusal(program, f"{axis.index.name} must first be coarsened by a multiple of {width}", axis)
    if any(other.threads and other.threads.is_vector for other in program.axes):
        raise refusal(program, "a parallel loop is vectorized already", axis)
    return replaced(program, axis, replace(axis, threads=replace(axis.threads, run=width, is_vector=True)))


def _vectorize_loop(program: Program, loop: Loop, width: int) -> Program:
    check_countable(program, loop)
    lane = lane_loop(program, width, ()).index
    if any(inner.index == lane for inner in loops(program.body if loop.index == lane else loop.body)):
        raise refusal(program, f"{loop.index.name} holds a vectorized loop", loop)
    if meeting := synchronization(loop.body):
        raise refusal(program, f"threads wait for each other inside {loop.index.name}", meeting)
    index, scope = loop.index, scope_of(program.body, loop)
    named, first = fresh_variable(program, origin_name(index.name), index.type)
    position = Declare(index.name, index.type, add(first, lane), qualifier="const")
    copies = copies_in(loop)
    stepping = {**stepping_by(program, width), first: scope.resolve(loop.start)}
    inside, before, tests = (copies or loop).body, list[Statement](), list[Expression]()
    for length in _row_lengths(program, loop, scope, width):
        named, row = fresh_variable(named, f"{index.name}_row", common_type(index.type, length.type))
        named, column = fresh_variable(named, f"{index.name}_column", row.type)
        places = {binary("/", index, length): row, binary("%", index, length): add(column, lane)}
        inside, stepping = rewrite_block(inside, places.get), {**stepping, column: integer(0)}
        before += [
            Declare(each.name, each.type, binary(operator, first, length), qualifier="const")
            for each, operator in ((row, "/"), (column, "%"))
        ]
        is_whole = Call(ALIGNMENT, (binary("==", binary("%", length, width), 0),), BOOL)
        tests += [is_whole] * (literal_value(length) is None)
    inside = without_leftovers((position, *inside), {index.name})
    widened = widen(named, lane_loop(named, width, inside), scope, stepping)
    if widened is None:
        return program
    body = _for_each_copy(copies, widened.body) if copies else widened.body
    body = without_leftovers((*before, *body), visible_after(tuple(before)))
    groups = replace(loop, index=first, step=integer(width), body=body)
    return in_groups(named, loop, groups, (*tests, *widened.conditions))


def _row_lengths(program: Program, loop: Loop, scope: Scope, width: int) -> list[Expression]:
    """Those by which `/` and `%` take the index apart. In rows of whole vectors, no vector spans two."""
    found = [
        part.right
        for part in expressions(loop.body)
        if isinstance(part, Binary) and part.operator in ("/", "%") and part.left == loop.index
    ]
    return [
        length
        for length in dict.fromkeys(found if literal_value(scope.resolve(loop.start)) == 0 else ())
        if length.type.is_integer
        and names_in(length) <= {each.name for each in program.scalars}
        and (Polynomial.of(length).value() or 0) % width == 0
    ]


def _for_each_copy(copies: Loop, widened: Block) -> Block:
    """All loads stay ahead of the arithmetic. A vector that the copies share is loaded once."""
    moves = [each for each in widened if isinstance(each, Loop) and each.is_vector]
    (lanes,) = (each for each in widened if isinstance(each, Loop) and not each.is_vector)
    varying = names_written((lanes,)) | {copies.index.name}
    own = tuple(move for move in moves if names_used((move,)) & varying)
    spread = visible_after(widened) & names_used(own)

    def repeated(block: Block) -> Loop:
        return replace(copies, body=spreading(block, spread, (copies.index,)))

    def change(statement: Statement) -> Statement:
        if isinstance(statement, Declare) and statement.name in spread:
            return replace(statement, shape=(copies.stop, *statement.shape))
        if statement is lanes:
            return replace(lanes, body=(repeated(lanes.body),))
        return repeated((statement,)) if statement in own else statement

    return tuple(map(change, widened))
