"""Staging what a block reads in shared memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from typing import Annotated

from mapo.rewrite.ir import (
    Assign,
    Barrier,
    Block,
    Call,
    Cast,
    Constant,
    Declare,
    Element,
    Expression,
    If,
    Loop,
    Name,
    PerThread,
    Program,
    Select,
    Statement,
)
from mapo.rewrite.ir.accesses import ArrayAccess, Scope, inner_subscripts
from mapo.rewrite.ir.build import TRUE, add, all_of, binary, conjuncts, integer, multiply, zero
from mapo.rewrite.ir.intrinsics import WIDENINGS
from mapo.rewrite.ir.margins import ONE, throughout
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.traversal import expressions, operands, rewrite_block, rewrite_statements, with_operands
from mapo.rewrite.ir.types import FLOAT, INT
from mapo.rewrite.steps.footprint import Footprint, footprints
from mapo.rewrite.steps.legality import refusal
from mapo.rewrite.steps.naming import (
    base_name,
    define,
    fresh,
    generated_constants,
    helper_variable,
    in_authors_terms,
)
from mapo.rewrite.steps.nest import (
    accesses_to,
    block_threads,
    bound_axes,
    check_shared_size,
    opaque_use,
    replacing_places,
    thread_number,
    with_preparation,
)
from mapo.rewrite.steps.step import ArrayName, Step, usual
from mapo.rewrite.steps.vectors import VECTOR_BYTES, Widened, lane_loop, stepping_by, widen
from mapo.rewrite.steps.whole_tiles import run_whole_tiles

_MOST_TILES = 16


def _axes_or_none(program: Program) -> list[str]:
    return ["", *(axis.index.name for axis in program.axes)]


@dataclass(frozen=True)
class CopyToShared(Step):
    """Has the block load what it is about to read of `array`, in memory order, and read it from there.

        for (p0 ...)                        for (p0 ...)
            for (p ...)             ->          a_tile[..][..] = a[...], by all threads;  __syncthreads();
                sum += a[i * k + p];            for (p ...) sum += a_tile[i - i0][p - p0];
                                                __syncthreads();

    `along` is the loop that runs along a row of the tile, `pad` the gap after a row, and `width` how many
    elements a thread loads at once. With `element=float`, 16-bit floats are widened once, as they are copied.
    """

    command = "copy_to_shared"
    array: ArrayName
    _: KW_ONLY
    along: Annotated[str, _axes_or_none] = ""
    pad: Annotated[int, usual(0, 1, 4)] = 0
    width: Annotated[int, usual(1, 4)] = 1
    element: Annotated[str, usual("", "float")] = ""

    def apply(self, program: Program) -> Program:
        bound_axes(program)
        if self.pad < 0 or self.width < 1:
            raise refusal(program, "pad cannot be negative, and width is at least 1")
        if self.element not in ("", "float"):
            raise refusal(program, "the only element that can be asked for is float")
        count = len(footprints(program, staged_reads(program, self.array)))
        if count > _MOST_TILES:
            raise refusal(program, f"{self.array} would need more than {_MOST_TILES} tiles")
        wanted = self.along.split("+") if self.along else []
        for number in range(count):
            found = footprints(program, staged_reads(program, self.array))
            program, extents = _named_extents(program, found[0])
            widening = _widening(program, found[0].reads) if self.element else None
            program = _Staging(found[0], extents, wanted, self.pad, self.width, widening).apply(
                program, number if count > 1 else None
            )
        return check_shared_size(program).with_distinct_buffers()


def staged_reads(program: Program, array: str) -> list[ArrayAccess]:
    """The reads that could come from a copy: of fields that nothing writes, and not a copy's own."""
    if program.array(array) is None:
        raise refusal(program, f"{array} is not in global or constant memory")
    found = accesses_to(program, array)
    if hidden := opaque_use(program, program.body, array, writes_only=True):
        raise refusal(program, f"line {hidden.line} may write {array}", hidden)
    writes = [access for access in found if access.operation != "read"]
    reads = [
        access
        for access in found
        if access.array == array
        and not inner_subscripts(access.place)
        and not (access.scope.is_per_thread or any(loop.is_vector for loop in access.scope.loops))
        and not any(map(access.shares_fields, writes))
    ]
    if not reads:
        reason = f"line {writes[0].statement.line} writes {array}" if writes else f"{array} is copied already"
        raise refusal(program, reason, (writes or found)[0].statement)
    return reads


def _widening(program: Program, reads: Sequence[ArrayAccess]) -> Expression:
    """The author's conversion to float, which every read must go through."""
    for read in reads:
        users = [each for each in expressions((read.statement,)) if read.place in operands(each)]
        is_direct = read.place in operands(read.statement)
        if is_direct or read.place.type.size != 2 or not all(map(_is_widening, users)):
            raise refusal(program, f"{read.array} is not only read as a float", read.statement)
    return users[0]


def _is_widening(part: Expression) -> bool:
    return part.type == FLOAT and (
        isinstance(part, Cast) or (isinstance(part, Call) and part.function in WIDENINGS)
    )


def _named_extents(program: Program, footprint: Footprint) -> tuple[Program, list[Expression]]:
    extents: list[Expression] = []
    for number, side in enumerate(footprint.sides):
        extent = footprint.extent(number)
        if not isinstance(extent, Constant):
            program, extent = define(program, f"SPAN_{side.name.upper()}", extent)
        extents.append(extent)
    return program, extents


@dataclass(frozen=True)
class _Staging:
    footprint: Footprint
    extents: list[Expression]
    along: list[str]
    pad: int
    width: int
    widening: Expression | None

    def stored(self, source: Expression) -> Expression:
        return with_operands(self.widening, lambda _: source) if self.widening else source

    @property
    def order(self) -> list[int]:
        """The sides, as the tile's dimensions."""
        sides = self.footprint.sides
        return sorted(range(len(sides)), key=lambda side: sides[side].name in self.along)

    def apply(self, program: Program, number: int | None) -> Program:
        footprint, read = self.footprint, self.footprint.reads[0]
        if self.along and footprint.sides[self.order[-1]].name not in self.along:
            raise refusal(program, f"{read.array} does not move with {self.along[0]}", read.statement)
        axes = {axis.index.name for axis in program.axes}
        sides = [side.name for side in footprint.sides if side.name in axes] or [str(number)]
        marks = read.fields or (() if number is None else sides)
        program, name = fresh(program, "_".join([base_name(read.array), *marks, "tile"]))
        *rows, columns = (self.extents[side] for side in self.order)
        of = self.stored(read.place).type
        shape = (*rows, add(columns, self.pad if rows else 0))
        alignment = VECTOR_BYTES if of.size in (2, 4, 8) else 0
        declared = Declare(name, of, shape=shape, qualifier="__shared__", alignment=alignment)

        def element(at: tuple[Expression, ...]) -> Element:
            return Element(name, tuple(at[side] for side in self.order), of)

        program, copy = self.copy(program, element)
        places = {each: element(footprint.coordinates(n)) for n, each in enumerate(footprint.reads)}

        def already_wide(part: Expression) -> Expression | None:
            inner = next(operands(part)) if self.widening and _is_widening(part) else None
            return inner if isinstance(inner, Element) and inner.array == name else None

        def rule(statement: Statement) -> Block | None:
            if statement is not footprint.holder or not isinstance(statement, Loop):
                return None
            body = rewrite_block(replacing_places(statement.body, places), already_wide)
            body = _after_copy(body, declared, copy)
            if not statement.is_parallel and body[-1] != PerThread((Barrier(),)):
                body += (PerThread((Barrier(),)),)
            return (replace(statement, body=body),)

        program = replace(program, body=rewrite_statements(program.body, rule))
        return program if footprint.holder.is_parallel else run_whole_tiles(program, footprint.holder.index)

    def copy(
        self, program: Program, element: Callable[[tuple[Expression, ...]], Element]
    ) -> tuple[Program, Statement]:
        footprint = self.footprint
        at = tuple(
            replace(helper_variable(program, f"tile_{side.name}"), type=side.place_type)
            for side in footprint.sides
        )
        guard, source = footprint.guard(program, at), self.stored(footprint.source(at))
        value = source if guard == TRUE else Select(guard, source, zero(source.type), source.type)
        program, careful = self.by_all_threads(program, at, 1, (Assign(element(at), value),))
        if self.width == 1:
            return program, careful
        whole = {
            variable: (Polynomial(), Polynomial.of(extent) - ONE)
            for variable, extent in zip(at, self.extents, strict=True)
        }
        inside = [throughout(condition, whole) for condition in conjuncts(guard)]
        widened = self.wide_copy(program, at, element)
        if widened is None or None in inside:
            reason = f"the rows of {footprint.reads[0].array}'s tile are not whole, aligned vectors"
            raise refusal(program, reason, footprint.reads[0].statement)
        program, fast = self.by_all_threads(program, at, self.width, widened.body)
        return program, If(all_of([*widened.conditions, *filter(None, inside)]), (fast,), (careful,))

    def wide_copy(
        self, program: Program, at: tuple[Name, ...], element: Callable[[tuple[Expression, ...]], Element]
    ) -> Widened | None:
        if (Polynomial.of(self.extents[-1]).value() or 1) % self.width:
            return None
        lanes = lane_loop(program, self.width, ())
        moved = (*at[:-1], add(at[-1], lanes.index))
        lanes = replace(lanes, body=(Assign(element(moved), self.stored(self.footprint.source(moved))),))
        return widen(program, lanes, Scope(), {**stepping_by(program, self.width), at[-1]: integer(0)})

    def by_all_threads(
        self, program: Program, at: tuple[Name, ...], width: int, work: Block
    ) -> tuple[Program, Loop]:
        """Runs `work` at every `width`th place of the box, neighbouring threads at neighbouring places."""
        program, threads = block_threads(program)
        turn, slot = helper_variable(program, "turn"), helper_variable(program, "slot")
        extents = self.extents
        size, a_turn = reduce(multiply, extents), multiply(threads, width)
        places: list[Statement] = []
        is_wide = [in_authors_terms(program, extent) != integer(1) for extent in extents]
        for side, variable in enumerate(at):
            place = binary("/", slot, reduce(multiply, extents[side + 1 :], add(1)))
            place = binary("%", place, extents[side]) if any(is_wide[:side]) else place
            place = place if is_wide[side] else integer(0)
            places.append(Declare(variable.name, variable.type, place, qualifier="const"))
        body: Block = (*places, *work)
        turns = binary("/", size, a_turn)
        # A size that depends on the author's constants may stop dividing when those change.
        is_settled = Polynomial.of(size).atoms <= generated_constants(program)
        if not is_settled or (Polynomial.of(size).value() or 1) % (int(threads.value) * width):
            body = (If(binary("<", slot, size), body),)
            turns = binary("/", add(size, a_turn, -1), a_turn)
        first = multiply(add(multiply(turn, threads), thread_number(program)), width)
        body = (Declare(slot.name, INT, first, qualifier="const"), *body)
        return program, Loop(turn, integer(0), turns, body, unroll=0)


def _after_copy(body: Block, declared: Declare, copy: Statement) -> Block:
    """Copies with a fast path share one test, so that all their loads are in flight together."""
    first = body[0]
    if isinstance(copy, If) and isinstance(first, PerThread) and len(first.body) > 1:
        *before, earlier, barrier = first.body
        if isinstance(earlier, If) and earlier.otherwise:
            condition = all_of([*conjuncts(earlier.condition), *conjuncts(copy.condition)])
            both = If(condition, earlier.then + copy.then, earlier.otherwise + copy.otherwise)
            return (PerThread((*before, declared, both, barrier)), *body[1:])
    return with_preparation(body, (declared, copy))
