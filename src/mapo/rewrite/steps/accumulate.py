"""Turning a parallel loop of atomic updates into a plain reduction."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mapo.rewrite.ir import Block, Comment, Declare, Evaluate, Expression, If, Loop, Program, Statement
from mapo.rewrite.ir.accesses import ArrayAccess, accesses
from mapo.rewrite.ir.build import binary, converted
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.traversal import names_in, names_used, rewrite_statements
from mapo.rewrite.normalize.locals import without_leftovers
from mapo.rewrite.reductions.operators import identity
from mapo.rewrite.steps.legality import find_loop, refusal
from mapo.rewrite.steps.naming import base_name, fresh_variable
from mapo.rewrite.steps.nest import point_body
from mapo.rewrite.steps.privatize import atomic_of, atomic_updates, reduction_for
from mapo.rewrite.steps.step import LoopLabel, Step


@dataclass(frozen=True)
class Accumulate(Step):
    """Makes a parallel loop the innermost and sequential, and its atomic updates of each element one.

    parallel for row, col:                      parallel for col:
        atomicAdd(&sum[col], x[..]);     ->         for (row ...) part += x[..];
                                                    atomicAdd(&sum[col], part);
    """

    command = "accumulate"
    loop: LoopLabel

    def apply(self, program: Program) -> Program:
        axis = find_loop(program, self.loop)
        others = [each for each in program.axes if each is not axis]
        if program.block or program.keeps_grid:
            raise refusal(program, "it must come before cudaize, and changes the launch", axis)
        if not axis.is_parallel or not others or axis.stop == GRID_END or axis.tile:
            raise refusal(program, f"{self.loop} is not one of several plain parallel loops", axis)
        known = {each.name for each in program.scalars} | {each.index.name for each in others}
        arrays = dict.fromkeys(each.array for each in accesses(program.body) if each.operation == "atomic")
        groups: dict[Expression, list[ArrayAccess]] = {}
        for update in (each for array in arrays for each in atomic_updates(program, array)):
            target = update.scope.resolve(update.place)
            if not names_in(target) <= {*known, update.array}:
                raise refusal(program, f"the element that line {update.statement.line} updates varies", axis)
            groups.setdefault(target, []).append(update)
        if not groups:
            raise refusal(program, f"{self.loop} makes no atomic updates", axis)
        return _accumulated(program, axis, others, groups).with_distinct_buffers()


def _accumulated(
    program: Program, axis: Loop, others: list[Loop], groups: dict[Expression, list[ArrayAccess]]
) -> Program:
    starts, endings, direct = list[Statement](), list[Statement](), dict[int, Block]()
    for target, updates in groups.items():
        atomic = atomic_of(updates[0])
        program, part = fresh_variable(program, f"{base_name(updates[0].array)}_part", target.type)
        reduction = reduction_for(atomic, part)
        neutral = identity(reduction.operator, part.type)
        for each in updates:
            direct[id(each.statement)] = reduction.merging(converted(atomic_of(each).arguments[0], part.type))
        starts.append(Declare(part.name, part.type, neutral))
        update = Evaluate(replace(atomic, target=target, arguments=(part,)))
        endings.append(If(binary("!=", part, neutral), (update,)))
        program = program.with_reordered_sums() if reduction.reorders_floats else program
    inside = rewrite_statements(point_body(program), lambda each: direct.get(id(each)))
    inside = without_leftovers(inside, names_used(program.body))
    body: Block = (*starts, replace(axis, body=inside, is_parallel=False, launched=None), *endings)
    for loop in reversed(others):
        body = (replace(loop, body=body),)
    return replace(program, body=(*(each for each in program.body if isinstance(each, Comment)), *body))
