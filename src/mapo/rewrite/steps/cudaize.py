"""Binding the parallel loops to threads and blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import permutations, product
from typing import Annotated, Self

from mapo.rewrite.dependences import carried_dependence
from mapo.rewrite.ir import Constant, Declare, Dimension, Loop, Program, Threads, Tile
from mapo.rewrite.ir.accesses import can_jump, scope_of
from mapo.rewrite.ir.build import is_builtin, literal_value
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import names_declared, names_in, names_written
from mapo.rewrite.steps.legality import find_loop, loop_label, loop_labels, refusal
from mapo.rewrite.steps.naming import define, fresh_variable, origin_name
from mapo.rewrite.steps.nest import (
    MOST_THREADS,
    code,
    is_written,
    point_body,
    replaced,
    thread_count,
    with_point_body,
)
from mapo.rewrite.steps.step import SizedLoop, Step, usual

_MOST_ALONG_Z = 64
_USUAL_SHAPES: dict[int, list[tuple[int, ...]]] = {
    1: [(2**power,) for power in range(11)],
    2: [(1, 1), (4, 1), (8, 8), (16, 8), (16, 16), (32, 1), (32, 4), (32, 8), (64, 4), (128, 1), (256, 1)],
    3: [(16, 16, 1), (32, 4, 1), (32, 4, 2), (32, 8, 1), (128, 1, 1), (256, 1, 1)],
}


@dataclass(frozen=True)
class Cudaize(Step):
    """Gives each parallel loop to a dimension of the block, as `loop:threads`.

        parallel for row, col:      cudaize x=col:32 y=row:8      col = blockIdx.x * 32 + threadIdx.x
            ...                               ->                  row = blockIdx.y * 8 + threadIdx.y

    The loop directly inside them may be named too, if its iterations are independent.
    """

    command = "cudaize"
    _: KW_ONLY
    x: Annotated[SizedLoop | None, usual()] = None
    y: Annotated[SizedLoop | None, usual()] = None
    z: Annotated[SizedLoop | None, usual()] = None

    def apply(self, program: Program) -> Program:
        if not program.axes:
            raise refusal(program, "the kernel is not a nest of parallel loops")
        if program.block:
            raise refusal(program, "the loops are bound already")
        for dimension, bound in zip(DIMENSIONS, (self.x, self.y, self.z), strict=True):
            if bound:
                program = _bind(program, bound.loop, dimension, bound.size)
        for axis in program.axes:
            if not axis.threads:
                raise refusal(program, f"the parallel loop {axis.index.name} is given no dimension", axis)
        return program.with_headroom()

    @classmethod
    def choices(cls, program: Program) -> Iterator[Self]:
        """With `x` left free too, for `reduce`."""
        axes = [loop_label(program, axis) for axis in program.axes]
        inner = [label for label in loop_labels(program) if label not in axes]
        for loops in (axes, *([*axes, label] for label in inner)):
            for order, dimensions in product(permutations(loops), ("xyz", "yz", "xz")):
                for shape in _USUAL_SHAPES.get(len(order), ()) if len(order) <= len(dimensions) else ():
                    yield cls.of(dimensions, map(SizedLoop, order, shape))

    @classmethod
    def of(cls, dimensions: str, bound: Iterable[SizedLoop]) -> Self:
        given = dict(zip(dimensions, bound, strict=False))
        return cls(x=given.get("x"), y=given.get("y"), z=given.get("z"))


def add_dimension(program: Program, dimension: Dimension, count: int) -> tuple[Program, Constant]:
    if dimension in dict(program.block):
        raise refusal(program, f"the block's {dimension} dimension is taken")
    program, constant = define(program, f"BLOCK_{dimension.upper()}", count)
    program = replace(program, block=(*program.block, (dimension, constant)))
    if not 1 <= thread_count(program) <= MOST_THREADS or (dimension == "z" and count > _MOST_ALONG_Z):
        raise refusal(program, f"a block has 1 to {MOST_THREADS} threads, at most {_MOST_ALONG_Z} along z")
    return program, constant


def _bind(program: Program, label: str, dimension: Dimension, count: int) -> Program:
    loop = find_loop(program, label)
    if not any(loop is axis for axis in program.axes):
        program = made_parallel(program, loop)
        loop = program.axes[-1]
    if loop.threads:
        raise refusal(program, f"{label} is named twice", loop)
    if loop.index.type.size < 4:
        raise refusal(program, f"{label} is a {loop.index.type.spelling}, which a tile could overflow", loop)
    program, threads = add_dimension(program, dimension, count)
    program, origin = fresh_variable(program, origin_name(loop.index.name), loop.index.type)
    tile = loop.tile or Tile(origin, threads, (loop.start, loop.stop))
    if tile.size.value % count:
        raise refusal(program, f"{count} threads do not divide the tile of {tile.size.value}", loop)
    return replaced(program, loop, replace(loop, tile=tile, threads=Threads(dimension, threads)))


def made_parallel(program: Program, loop: Loop) -> Program:
    """With the loop directly inside the axes as one more axis."""
    name = loop.index.name
    if len(program.axes) == len(program.free_dimensions):
        raise refusal(program, f"the grid has no dimension left for {name}", loop)
    *before, last = code(point_body(program)) or (None,)
    if last is not loop or not all(isinstance(each, Declare) for each in before):
        raise refusal(program, f"{name} is not the only thing that the parallel loops run", loop)
    scope = scope_of(program.body, loop)
    start, stop = scope.resolve(loop.start), scope.resolve(loop.stop)
    is_fixed = names_in(start) | names_in(stop) <= {
        scalar.name for scalar in program.scalars if not is_builtin(scalar.name)
    }
    if not is_fixed or literal_value(loop.step) != 1 or can_jump(loop.body):
        raise refusal(program, f"the range of {name} does not follow from the parameters alone", loop)
    rest = tuple(statement for statement in point_body(program) if statement is not loop)
    if carried := sorted(names_written(loop.body) & names_declared(rest)):
        raise refusal(program, f"{carried[0]} passes from one iteration of {name} to the next", loop)
    written = {array.name for array in program.arrays if is_written(program, array.name)}
    for declared in before:
        if isinstance(declared, Declare) and declared.value and names_in(declared.value) & written:
            raise refusal(program, f"line {declared.line} reads what the kernel writes", declared)
    if dependence := carried_dependence(program, loop):
        raise refusal(program, str(dependence), loop)
    axis = replace(loop, start=start, stop=stop, body=rest + loop.body, is_parallel=True, unroll=None)
    return with_point_body(program, (axis,)).with_distinct_buffers()
