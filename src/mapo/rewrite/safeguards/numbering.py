"""The blocks and the threads of a nest's new launch, each numbered from 0."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from mapo.rewrite.emitting.grid import grid_axes
from mapo.rewrite.ir import Dimension, Expression, Program
from mapo.rewrite.ir.build import add, builtin, integer, multiply


def thread_number(program: Program) -> Expression:
    counts = {dimension: integer(int(count.value)) for dimension, count in program.block if count.value > 1}
    return _number("threadIdx", counts)


def block_number(program: Program) -> Expression:
    return _number("blockIdx", _grid(program))


def block_count(program: Program) -> Expression:
    return reduce(multiply, _grid(program).values())


def _grid(program: Program) -> dict[Dimension, Expression]:
    used: set[Dimension] = {each.dimension for each in grid_axes(program)}
    used |= {"z"} if program.marks_grid else set()
    return {dimension: builtin("gridDim", dimension) for dimension in sorted(used)}


def _number(position: str, sizes: Mapping[Dimension, Expression]) -> Expression:
    number: Expression | None = None
    for dimension in sorted(sizes, reverse=True):
        own = builtin(position, dimension)
        number = own if number is None else add(multiply(number, sizes[dimension]), own)
    return number or integer(0)
