"""Turns what one thread runs, and its launch, into parallel loops."""

from __future__ import annotations

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import cast

from mapo.rewrite.dependences import independence
from mapo.rewrite.ir import (
    Barrier,
    Block,
    Call,
    Comment,
    Declare,
    Dimension,
    Expression,
    Loop,
    Name,
    Opaque,
    Program,
    Statement,
)
from mapo.rewrite.ir.build import TRUE, add, as_wide_as, binary, builtin, converted, minimum, widened
from mapo.rewrite.ir.intrinsics import WARP_MASKS
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.traversal import (
    expressions,
    names_used,
    names_written,
    replacing,
    rewrite_block,
    statements,
)
from mapo.rewrite.ir.types import LONG
from mapo.rewrite.ir.values import integer_value
from mapo.rewrite.lifting.axes import MOST_AXES, Axis, in_terms_of, partitions
from mapo.rewrite.lifting.chunks import with_strided_chunks
from mapo.rewrite.lifting.flattened import unflattened
from mapo.rewrite.lifting.geometry import DIGITS, LaunchGeometry, span
from mapo.rewrite.lifting.guards import bounds, can_wrap, without_guards
from mapo.rewrite.normalize.locals import without_leftovers, without_stray_blank_lines
from mapo.rewrite.normalize.returns import without_returns
from mapo.rewrite.normalize.totals import with_atomic_totals
from mapo.rewrite.normalize.versions import single_assignments
from mapo.rewrite.refusals import InexpressibleError, LiftError

_MOST_TRIES = 12
_PLANES: tuple[tuple[Dimension, ...], ...] = (("z",), ("y",), ("y", "z"))


def parallel_nest(program: Program, geometry: LaunchGeometry, taken: Set[str]) -> Program:
    """Threads without barriers cannot depend on each other unless they race, which the verifier refuses."""
    _require_independent_threads(program, geometry)
    try:
        program = replace(program, body=single_assignments(without_returns(program.body), taken))
    except InexpressibleError as reason:
        raise LiftError(f"of {reason}") from None
    misfits, failures = list[LiftError](), list[LiftError]()
    readings = (one for each in _with_planes(program) for one in _readings(each, geometry, taken))
    for reading, axes, keeps_grid in readings:
        try:
            body = in_terms_of(axes, reading, keeps_grid=keeps_grid)
        except LiftError as misfit:
            misfits.append(misfit)
            continue
        try:
            return _nest(reading, axes, body, geometry)
        except LiftError as failure:
            (failures if any(axis.source for axis in axes) else misfits).append(failure)
    unnumbered = LiftError(f"the threads are not numbered by one to {MOST_AXES} plain indices")
    raise [*failures, *misfits, unnumbered][0]


def _with_planes(program: Program) -> Iterator[Program]:
    """With none, and then with the last dimensions of the grid, which may count a batch."""
    yield program
    used = {name[-1] for name in names_used(program.body) if name.startswith(("blockIdx.", "gridDim."))}
    for planes in (each for each in _PLANES if used.issuperset(each)):
        names = (builtin(variable, each) for each in planes for variable in ("blockIdx", "gridDim"))
        yield replace(program, planes=planes, scalars=(*program.scalars, *names))


def _readings(
    program: Program, geometry: LaunchGeometry, taken: Set[str]
) -> Iterator[tuple[Program, tuple[Axis, ...], bool]]:
    """The ways to number the threads, each with whether the work may then depend on `gridDim.x`.

    First a loop is restated as a plain stride over the grid, and last the grid is taken as it is.
    """
    summed = with_atomic_totals(program)
    if restated := with_strided_chunks(summed[0] if summed else program, geometry, taken) or summed:
        strided, index = restated
        for axes in islice(partitions(strided, geometry), _MOST_TRIES):
            # Only as an axis is the loop checked for independence.
            if any(axis.is_strided and axis.index == index for axis in axes):
                yield strided, axes, False
    for axes in islice(partitions(program, geometry), _MOST_TRIES):
        yield program, axes, False
    for dimensions in ("yz", "x"):
        if any(name.startswith("gridDim.") for name in names_used(program.body)):
            program = _with_given_grid(program, geometry, dimensions)
            for axes in islice(partitions(program, geometry), _MOST_TRIES):
                yield program, axes, dimensions == "yz" and any(axis.is_block_of_grid for axis in axes)


def _with_given_grid(program: Program, geometry: LaunchGeometry, dimensions: str) -> Program:
    """Where the launch has its size in terms of the kernel's own names."""
    for size, digit in ((builtin("gridDim", each), f"blockIdx.{each}") for each in dimensions):
        if size.name in names_used(program.body) - program.parameters and geometry.can_spell([digit]):
            with suppress(LiftError):
                extent = geometry.extent([digit])
                program = replace(
                    program,
                    body=rewrite_block(program.body, replacing(size, converted(extent, size.type))),
                    coverage=(*program.coverage, binary("==", converted(size, LONG), extent)),
                )
    return program


def _require_independent_threads(program: Program, geometry: LaunchGeometry) -> None:
    if changed := names_written(program.body) & {scalar.name for scalar in program.scalars}:
        raise LiftError(f"the parameter {min(changed)} is changed")
    for statement in statements(program.body):
        if reason := _cooperation(statement):
            raise LiftError(reason, program.location(statement.line))
    used = names_used(program.body)
    for digit in DIGITS:
        if digit not in used and (copies := geometry.threads([digit])) > 1:
            raise LiftError(f"{digit} is ignored, so {copies} threads do each piece of work")


def _cooperation(statement: Statement) -> str | None:
    if isinstance(statement, Barrier) or (
        isinstance(statement, Declare) and statement.qualifier == "__shared__"
    ):
        return "threads work together through shared memory or barriers"
    calls = [part.function for part in expressions((statement,)) if isinstance(part, Call)]
    has_vote = any(name in WARP_MASKS for name in calls)
    if has_vote or (isinstance(statement, Opaque) and statement.synchronizes):
        return "this code may involve other threads"
    if isinstance(statement, Opaque) and statement.jumps:
        return "this code jumps out of a construct that is kept as written"
    return None


@dataclass(frozen=True)
class _Range:
    loop: Loop  # without its body
    implied: list[Expression]  # the guards that its bounds make needless
    coverage: Expression  # on the launch


def _nest(program: Program, axes: tuple[Axis, ...], body: Block, geometry: LaunchGeometry) -> Program:
    ranges = [_range(program, axis, body, geometry) for axis in axes]
    once_used = names_used(program.body)
    body = without_leftovers(
        without_guards(body, [test for each in ranges for test in each.implied]), once_used
    )
    opening = tuple(takewhile(lambda statement: isinstance(statement, Comment), program.body))
    loops, body = [each.loop for each in ranges], body[len(opening) :]
    if len((finer := unflattened(loops, body, geometry.values))[0]) <= len(program.free_dimensions):
        loops, body = finer
    body = without_leftovers(body, once_used)
    for loop in loops:
        body = (replace(loop, body=body),)
    nest = replace(program, body=without_stray_blank_lines(opening + body))
    direct = [axis.index for axis in reversed(axes) if not axis.is_strided]
    if len(direct) < len(axes):
        nest = replace(
            with_independent_iterations(nest, set(direct), geometry), relaxes_order=True
        ).with_distinct_buffers()
    coverage = (*program.coverage, *_shape_of_launch(program, axes), *(each.coverage for each in ranges))
    return replace(nest, coverage=tuple(each for each in dict.fromkeys(coverage) if each != TRUE))


def _shape_of_launch(program: Program, axes: tuple[Axis, ...]) -> Iterator[Expression]:
    """What was taken from the given launch: unused dimensions are 1, and constants match the block."""
    for digit in DIGITS:
        if digit not in program.parameters and not any(digit in axis.digits for axis in axes):
            yield binary("==", span([digit]).expression(), 1)
    for axis in axes:
        steps = [axis.number.stride(digit) for digit in axis.digits]
        for position, step in enumerate([*steps, axis.step]):
            if step is not None and step != (expected := span(axis.digits[:position])):
                yield binary("==", *(widened(each.expression()) for each in (expected, step)))


def _range(program: Program, axis: Axis, body: Block, geometry: LaunchGeometry) -> _Range:
    reads_grid = axis.is_block_of_grid and GRID_END.name in names_used(body)
    found = [] if reads_grid else bounds(body, axis.index, axis.offset, geometry.values)
    start, implied = as_wide_as(axis.index, axis.offset.expression()), []
    for bound in (bound for bound in found if not bound.is_upper):
        if (gap := _excess(bound.limit, start)) is not None:
            start = add(start, max(gap, 0))
            implied.append(bound.guard)
    limits = [bound.limit for bound in found if bound.is_upper]
    limits = [limit for limit in limits if not can_wrap(limit)] or limits
    guarded = min(limits, key=lambda limit: integer_value(limit, geometry.values) or 0, default=None)
    for bound in (bound for bound in found if bound.is_upper and bound.is_exact):
        if guarded and (slack := _excess(bound.limit, guarded)) is not None and slack >= 0:
            implied.append(bound.guard)
    line = axis.source.line if axis.source else 0
    try:
        stop = GRID_END if reads_grid else _stop(axis, guarded, geometry)
    except LiftError as error:
        raise LiftError(error.message, program.location(line)) from None
    loop = Loop(axis.index, start, stop, (), is_parallel=True, launched=_launched(axis, geometry), line=line)
    end = add(converted(widened(span(axis.digits).expression()), LONG), widened(axis.offset.expression()))
    if axis.is_strided or stop == GRID_END:
        return _Range(loop, implied, TRUE)
    if stop is guarded:
        return _Range(loop, implied, binary(">=", end, stop))
    return _Range(loop, implied, binary("==", minimum(guarded, end) if guarded else end, stop))


def _excess(value: Expression, over: Expression) -> int | None:
    return (Polynomial.of(value) - Polynomial.of(over)).literal


def _stop(axis: Axis, guarded: Expression | None, geometry: LaunchGeometry) -> Expression:
    name, offset = axis.index.name, axis.offset.expression()
    if axis.is_strided:
        if guarded is None:
            raise LiftError(f"the end of the loop over {name} is not known at launch")
        return guarded
    if guarded is not None:
        if unseen := axis.offset.names - geometry.names(axis.digits):
            advice = f"if it is not, write --grid in terms of {min(unseen)}"
            raise LiftError(f"{name} starts at {min(unseen)}, so it may be launched in pieces; {advice}")
        sizes = [(geometry.values, geometry.threads(axis.digits))]
        sizes += geometry.other_sizes(axis.digits) if geometry.follows_arguments(axis.digits) else ()
        needed = Polynomial.of(guarded) - axis.offset
        if all((integer_value(needed.expression(), values) or 0) <= threads for values, threads in sizes):
            return guarded
    if axis.is_block_of_grid and guarded is None and not geometry.can_spell(axis.digits):
        return GRID_END
    if not geometry.names(axis.digits):
        problem = "the launch stops short of the guard on" if guarded else "no guard bounds"
        raise LiftError(f"{problem} {name}; write --grid and --block in terms of the sizes that they cover")
    launched = as_wide_as(axis.index, add(geometry.extent(axis.digits), offset))
    return launched if guarded is None else minimum(guarded, launched)


def _launched(axis: Axis, geometry: LaunchGeometry) -> tuple[Dimension, int] | None:
    dimension = axis.digits[0][-1]
    match [each.split(".") for each in axis.digits]:
        case [["threadIdx", _], ["blockIdx", across]] if not axis.is_strided:  # crossed, in a transpose
            return cast(Dimension, across), geometry.threads(axis.digits[:1])
    thread, block = f"threadIdx.{dimension}", f"blockIdx.{dimension}"
    if axis.is_strided or axis.digits not in ((block, thread), (block,)):
        return None
    if axis.digits == (block, thread) and geometry.threads([block]) > 1 and geometry.threads([thread]) > 1:
        return None
    return cast(Dimension, dimension), geometry.threads([thread]) if thread in axis.digits else 1


def with_independent_iterations(nest: Program, one_a_thread: set[Name], geometry: LaunchGeometry) -> Program:
    """The iterations that one thread ran in turn need not be independent, even without a race."""
    for loop in nest.axes:
        if loop.index not in one_a_thread:
            dependence, facts = independence(nest, loop, geometry.values)
            if dependence:
                raise LiftError(str(dependence), nest.location(dependence.line))
            nest = nest.requiring(*facts)
    return nest
