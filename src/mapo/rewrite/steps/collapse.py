"""Joining two parallel loops into one."""

from __future__ import annotations

from dataclasses import dataclass

from mapo.rewrite.ir import Comment, Declare, Loop, Program
from mapo.rewrite.ir.build import binary, converted, integer, literal_value, multiply
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.types import INT, LONG
from mapo.rewrite.steps.legality import find_loop, refusal
from mapo.rewrite.steps.naming import fresh_variable
from mapo.rewrite.steps.nest import point_body, replaced, with_point_body
from mapo.rewrite.steps.step import LoopLabel, Step

_MOST_ITERATIONS = 2**30  # so that a tile past the end still fits an int


@dataclass(frozen=True)
class Collapse(Step):
    """Joins a parallel loop and the next one inside it.

    parallel for batch, head:     collapse batch  ->     parallel for batch_head:
        ...                                                  batch = batch_head / heads;  ...
    """

    command = "collapse"
    loop: LoopLabel

    def apply(self, program: Program) -> Program:
        outer = find_loop(program, self.loop)
        later = [inner for axis, inner in zip(program.axes, program.axes[1:], strict=False) if axis is outer]
        if program.block or program.keeps_grid:
            raise refusal(program, "it must come before cudaize, and changes the launch", outer)
        if not later or not all(map(_is_plain, (outer, *later))):
            raise refusal(program, f"{self.loop} and the next loop are not parallel loops from 0", outer)
        (inner,) = later
        program, both = fresh_variable(program, f"{outer.index.name}_{inner.index.name}")
        rows, length = converted(outer.stop, INT), converted(inner.stop, INT)
        indices = (
            Declare(axis.index.name, axis.index.type, binary(operator, both, length), qualifier="const")
            for axis, operator in ((outer, "/"), (inner, "%"))
        )
        comments = (each for each in outer.body if isinstance(each, Comment))
        joined = Loop(both, integer(0), multiply(rows, length), inner.body, is_parallel=True, line=outer.line)
        program = replaced(program, outer, joined)
        program = with_point_body(program, (*comments, *indices, *point_body(program)))
        count = multiply(converted(outer.stop, LONG), inner.stop)
        return program.requiring(
            binary(">=", rows, 0), binary(">=", length, 0), binary("<=", count, _MOST_ITERATIONS)
        )


def _is_plain(axis: Loop) -> bool:
    return literal_value(axis.start) == 0 and axis.stop != GRID_END and not axis.tile
