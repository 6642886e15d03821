"""The loops and bounds tests with which one thread runs its iterations of a phase."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from mapo.rewrite.emitting.fission import Fission, Phase
from mapo.rewrite.ir import (
    Atomic,
    Binary,
    Block,
    Call,
    Constant,
    Declare,
    Expression,
    If,
    Jump,
    Loop,
    Name,
    Opaque,
    Program,
)
from mapo.rewrite.ir.accesses import Scope, accesses
from mapo.rewrite.ir.build import (
    TRUE,
    add,
    all_of,
    binary,
    builtin,
    converted,
    integer,
    multiply,
    substituted,
)
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.ir.margins import not_negative
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.spreading import spreading
from mapo.rewrite.ir.traversal import (
    expressions,
    loops,
    names_declared,
    names_in,
    names_used,
    names_written,
    operands,
    rewrite_block,
    statements,
)
from mapo.rewrite.ir.types import INT
from mapo.rewrite.steps.edges import whole_tile_margins
from mapo.rewrite.steps.naming import helper_variable
from mapo.rewrite.steps.nest import items, offset_in_tile, starts_early, threads_of, tile_of
from mapo.rewrite.steps.vectors import Widened, lane_loop, stepping_by, widen

_MOST_UNROLLED = 16


def in_range(axis: Loop) -> list[Expression]:
    early = [binary(">=", axis.index, axis.start)] if starts_early(axis) else []
    is_a_block_each = axis.stop == GRID_END and tile_of(axis).size.value == 1
    return early if is_a_block_each else [*early, binary("<", axis.index, axis.stop)]


def local_index(program: Program, loop: Loop) -> Name:
    return helper_variable(program, f"local_{loop.index.name}")


def positioned(program: Program, loop: Loop, offset: Expression, body: Block) -> Block:
    """`body` after the declaration of a tiled loop's index, at an offset in its tile."""
    local, difference = local_index(program, loop), offset_in_tile(loop)
    is_first = offset == integer(0)
    body = rewrite_block(body, lambda part: (offset if is_first else local) if part == difference else None)
    declarations: Block = ()
    if local.name in names_used(body) and offset != local:
        declarations, offset = (Declare(local.name, INT, offset, qualifier="const"),), local
    index = Declare(loop.index.name, loop.index.type, add(tile_of(loop).origin, offset), qualifier="const")
    return (*declarations, index, *body)


@dataclass
class Iterations:
    """Wraps phases, for blocks anywhere or (`is_inside`) only for those whose tile is wholly in range."""

    program: Program
    counts: dict[str, Constant]  # iterations a thread, for the axes that have several
    tiles: frozenset[str]  # the shared arrays that are filled even where the data has ended
    is_inside: bool = False
    is_rare: bool = False  # another copy of the code serves most blocks
    alignment: list[Expression] = field(default_factory=list)  # what the vector accesses so far rely on

    @property
    def coarse(self) -> list[Loop]:
        """Outermost first: along x last, and a vectorized axis after that."""
        axes = sorted(self.program.axes, key=lambda axis: threads_of(axis).dimension, reverse=True)
        return sorted((axis for axis in axes if items(axis) > 1), key=lambda axis: threads_of(axis).is_vector)

    @property
    def shape(self) -> tuple[Expression, ...]:
        return tuple(self.counts[axis.index.name] for axis in self.coarse)

    def through(self, body: Block) -> Block:
        axes = self.program.axes
        follows = {axis.index.name: frozenset({axis.index.name}) for axis in axes}
        follows |= {tile_of(axis).origin.name: frozenset() for axis in axes}
        return Fission(self.program, self._wrap, self.shape, follows, frozenset(self.counts)).of(body)

    def _wrap(self, phase: Phase) -> Block:
        if phase.unconditional and self._is_harmless(freed := replace(phase, body=phase.unconditional)):
            phase = freed
        vector = None if self.is_rare else self._in_vectors(phase)
        if vector and self.is_inside:
            self.alignment += vector.conditions
            return vector.body
        is_tested = not self.is_inside and not self._is_harmless(phase)
        tests = [test for axis in self.program.axes for test in in_range(axis)]
        body = spreading(phase.body, phase.spread, self._item(None))
        plain = self._looped(self.coarse, (If(all_of(tests), body),) if is_tested else body, phase)
        if not vector:
            return plain
        self.alignment += vector.conditions
        return (If(all_of([*vector.conditions, *self._vectors_fit()]), vector.body, plain),)

    def _vectors_fit(self) -> list[Expression]:
        """Thread by thread where that is as cheap, so that a short axis still gets vectors."""
        axis, tests = self.coarse[-1], []
        for other in self.program.axes:
            tests += in_range(other) if items(other) == 1 else []
        threads = threads_of(axis)
        if threads.run < items(axis) or starts_early(axis):
            return [*tests, *map(not_negative, whole_tile_margins(axis))]
        end = add(
            tile_of(axis).origin,
            multiply(add(converted(builtin("threadIdx", threads.dimension), INT), 1), threads.run),
        )
        return [*tests, binary("<=", end, axis.stop)]

    def _counter(self, axis: Loop) -> Name:
        return helper_variable(self.program, f"{axis.index.name}_item")

    def _item(self, lane: Name | None) -> tuple[Expression, ...]:
        counters = [self._counter(axis) for axis in self.coarse]
        return (*counters[:-1], add(counters[-1], lane)) if lane else tuple(counters)

    def _offset(self, axis: Loop) -> Expression:
        threads, item = threads_of(axis), self._counter(axis)
        own = multiply(builtin("threadIdx", threads.dimension), threads.run)
        if threads.count.value == 1:
            return item
        if threads.run == items(axis):
            return add(own, item)
        run = multiply(binary("/", item, threads.run), multiply(threads.count, threads.run))
        return add(run, own, binary("%", item, threads.run))

    def _looped(self, axes: list[Loop], body: Block, phase: Phase) -> Block:
        for axis in reversed(axes):
            body = positioned(self.program, axis, self._offset(axis), body)
            body = (self._item_loop(axis, 1, body, phase),)
        return body

    def _item_loop(self, axis: Loop, step: int, body: Block, phase: Phase) -> Loop:
        unroll: int | None = 0
        if not phase.spread & names_used(phase.body):  # else unrolling is what keeps those in registers
            if self.is_rare or (not self.is_inside and any(loop.unroll != 0 for loop in loops(phase.body))):
                unroll = None
            elif items(axis) // step > _MOST_UNROLLED:
                unroll = 4
        return Loop(
            self._counter(axis), integer(0), self.counts[axis.index.name], body, integer(step), unroll
        )

    def _in_vectors(self, phase: Phase) -> Widened | None:
        if not self.coarse or not threads_of(self.coarse[-1]).is_vector:
            return None
        *outer, axis = self.coarse
        program, threads, item = self.program, threads_of(axis), self._counter(axis)
        lanes = lane_loop(program, threads.run, ())
        if lanes.index.name in names_declared(phase.body):
            return None
        first = helper_variable(program, f"first_{axis.index.name}")
        body = spreading(phase.body, phase.spread, self._item(lanes.index))
        lanes = replace(lanes, body=positioned(program, axis, add(first, lanes.index), body))
        widened = widen(program, lanes, Scope(), {**stepping_by(program, threads.run), first: integer(0)})
        if widened is None:
            return None
        own = multiply(builtin("threadIdx", threads.dimension), threads.run)
        start = Declare(first.name, INT, add(multiply(item, threads.count), own), qualifier="const")
        body = (start, *widened.body)
        if threads.run == items(axis):
            body = (If(TRUE, rewrite_block(body, lambda part: substituted(part, {item.name: integer(0)}))),)
        else:
            body = (self._item_loop(axis, threads.run, body, phase),)
        if outer and not self.is_inside:
            body = (If(all_of(test for each in outer for test in in_range(each)), body),)
        return Widened(widened.conditions, self._looped(outer, body, phase))

    def _is_harmless(self, phase: Phase) -> bool:
        """Whether iterations that are out of range can run it too, which saves a test in a hot loop."""
        body = phase.body
        if not names_written(body) <= phase.spread | names_declared(body):
            return False
        uniform = phase.uniform | {loop.index.name for loop in loops(body)}
        if any(isinstance(statement, Opaque | Jump) for statement in statements(body)):
            return False
        # A read that is the same for the whole block is also made by its iterations that are in range.
        deciding = [bound for loop in loops(body) for bound in operands(loop)] + [
            access.scope.resolve(part)
            for access in accesses(body)
            if access.array not in self.tiles
            for part in (*access.element.subscripts, *access.scope.conditions)
        ]
        return all(names_in(each) <= uniform for each in deciding) and all(map(_is_total, expressions(body)))


def _is_total(part: Expression) -> bool:
    if isinstance(part, Binary) and part.operator in ("/", "%") and part.type.is_integer:
        return isinstance(part.right, Constant)
    return intrinsic(part.function).is_total if isinstance(part, Call) else not isinstance(part, Atomic)
