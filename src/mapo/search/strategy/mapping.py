"""Ideas that change only which thread runs which iteration."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from math import sqrt

from mapo.rewrite.steps import CopyToShared, LaunchBounds, PeelEdges, Unroll, UnrollToDepth, Vectorize
from mapo.search.strategy.patterns import Patterns
from mapo.search.strategy.plans import RESTRICT, Idea, Plan, coarsen, cudaize, fitted, maybe, vector_width

_LONGEST_RUN = 4  # of a stencil's row in one thread, whose neighbours are loaded one by one


def coalesced(patterns: Patterns) -> Idea:
    """Neighbouring threads take neighbouring addresses."""
    axes = patterns.axes
    shapes = [(32, 256), (128, 256), (32, 64)] if len(axes) > 1 else [(256, 256), (64, 64)]
    plans: list[Plan] = [[cudaize(patterns, axes, fitted(patterns, axes, *shape))] for shape in shapes]
    if patterns.loops:
        plans.insert(1, [*plans[-1], UnrollToDepth(1), RESTRICT])
    return Idea(_gain_from_exchange(patterns), plans, ("uncoalesced",))


def streaming(patterns: Patterns) -> Idea:
    """More bytes in flight for each thread: several iterations, in vectors where they are adjacent."""
    promise = _gain_from_exchange(patterns) * (0.6 if patterns.loops else 1.5)
    return Idea(promise, _streaming_plans(patterns), ("narrow-access", "latency", "uncoalesced"))


def _streaming_plans(patterns: Patterns) -> Iterator[Plan]:
    axes = patterns.axes
    x, width = axes[0], vector_width(patterns.streams, axes[0])
    block = cudaize(patterns, axes, fitted(patterns, axes, 32, 256))
    vectors = Vectorize(patterns.label(x), width)
    if width > 1:
        yield [block, *coarsen(patterns, x, width), vectors]
        yield [block, *coarsen(patterns, x, 2 * width), vectors, RESTRICT]
    yield [block, *coarsen(patterns, axes[min(1, len(axes) - 1)], 4), PeelEdges(), RESTRICT]
    for loop in patterns.loops:
        if (along := vector_width(patterns.inside(loop), loop)) > 1:
            yield [block, Vectorize(patterns.label(loop), along)]


def overlapping(patterns: Patterns) -> Idea | None:
    """Where neighbouring iterations read the same elements, one thread takes several and loads those once."""
    if not _has_overlap(patterns):
        return None
    return Idea(
        2 * _gain_from_exchange(patterns), _overlapping_plans(patterns), ("missed-reuse", "uncoalesced")
    )


def _overlapping_plans(patterns: Patterns) -> Iterator[Plan]:
    axes = patterns.axes
    x, outer = axes[0], axes[-1]
    ending: Plan = [
        PeelEdges(),
        *(maybe(Unroll(patterns.label(loop))) for loop in patterns.loops),
        RESTRICT,
    ]
    width = vector_width(patterns.streams, x)
    is_narrow, run = width > _LONGEST_RUN, min(width, _LONGEST_RUN)
    in_vectors: Plan = [
        cudaize(patterns, axes, fitted(patterns, axes, 32, 128)),
        *coarsen(patterns, outer, 4, 4),
        *coarsen(patterns, x, run, run),
        maybe(Vectorize(patterns.label(x), run)),
        *ending,
    ]
    if is_narrow and len(axes) > 1:
        yield in_vectors
    if len(axes) == 1:  # a longer run would scatter the stores of a warp
        block = cudaize(patterns, axes, fitted(patterns, axes, 256, 256))
        yield [block, *coarsen(patterns, x, width), Vectorize(patterns.label(x), width), *ending]
        yield [block, *coarsen(patterns, x, 4), *ending]
    elif patterns.loops:
        # A window that loops slide over stays in registers only if the compiler may use 128 of them.
        small = cudaize(patterns, axes, fitted(patterns, axes, 32, 64))
        yield [small, *coarsen(patterns, outer, 16, 16), *ending, maybe(LaunchBounds(8))]
    for along_x, total, factor in ((32, 128, 8), (256, 256, 16), (64, 256, 4), (128, 128, 8)):
        block = cudaize(patterns, axes, fitted(patterns, axes, along_x, total))
        yield [block, *coarsen(patterns, outer, factor, factor), *ending]
        if width > 1 and len(axes) > 1 and factor == 4 and not is_narrow:
            yield in_vectors
        if patterns.loops and along_x == 32:
            arrays = dict.fromkeys(each.array for each in patterns.streams if each.is_read and each.stride(x))
            copies = [maybe(CopyToShared(array)) for array in arrays]
            yield [block, *coarsen(patterns, outer, factor, factor), *copies, *ending]


def _has_overlap(patterns: Patterns) -> bool:
    reads = [stream for stream in patterns.streams if stream.is_read]
    for first, second in combinations(reads[:64], 2):
        is_alike = first.array == second.array and first.strides == second.strides
        if (
            is_alike
            and first.stride(patterns.axes[0]) == 1
            and first.access.subscripts != second.access.subscripts
        ):
            return True
    return any(
        stream.stride(axis) and abs(stream.stride(axis) or 0) == abs(stream.stride(loop) or 0)
        for stream in reads
        for axis in patterns.axes
        for loop in patterns.loops
        if stream.is_inside(loop)
    )


def _gain_from_exchange(patterns: Patterns) -> float:
    launched = [axis for axis in patterns.program.axes if axis.launched and axis.launched[0] == "x"]
    before = patterns.cost((launched or [patterns.program.axes[-1]])[0])
    return sqrt(max(1.0, before / max(1, patterns.cost(patterns.axes[0]))))
