"""Ideas that bring data into shared memory or registers, to be read in another order or more than once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from math import prod, sqrt

from mapo.gpus import WARP_SIZE
from mapo.rewrite.ir import Loop
from mapo.rewrite.steps import (
    CopyToShared,
    Jam,
    LaunchBounds,
    PeelEdges,
    Step,
    Unroll,
    UnrollAndJam,
    UnrollToDepth,
    Vectorize,
)
from mapo.rewrite.steps.vectors import VECTOR_BYTES
from mapo.search.strategy.patterns import Patterns, Stream
from mapo.search.strategy.plans import (
    RESTRICT,
    Idea,
    Maybe,
    Plan,
    coarsen,
    cudaize,
    either,
    fitted,
    maybe,
    power_of_two,
    tile,
    vector_width,
)

# Threads along x and y, iterations a thread along x and y, and the length of a tile of the loop.
_PATCHES = (
    (16, 16, 8, 8, 8),
    (16, 16, 8, 8, 16),
    (16, 8, 8, 8, 8),
    (16, 16, 4, 8, 16),
    (16, 8, 4, 8, 16),
    (16, 16, 4, 4, 16),
    (16, 16, 4, 4, 32),
    (16, 8, 4, 4, 16),
    (8, 8, 4, 4, 16),
    (16, 16, 2, 2, 32),
    (32, 8, 1, 4, 32),
)
_SHORTEST_TILED = 16


def transposing(patterns: Patterns) -> Idea | None:
    """Where stores run along one axis and loads along another, the loads go through a padded tile."""
    writes = [stream for stream in patterns.streams if not stream.is_read]
    x = min(patterns.axes, key=lambda axis: patterns.cost(axis, writes))
    crossed = [
        (stream, axis)
        for stream in patterns.streams
        for axis in patterns.axes
        if stream.is_read and stream.is_scattered(x) and stream.stride(axis) in (1, -1)
    ]
    if not crossed:
        return None
    y = crossed[0][1]
    axes = [x, y, *(axis for axis in patterns.axes if axis is not x and axis is not y)]
    copies = [CopyToShared(array, pad=1) for array in dict.fromkeys(each.array for each, _ in crossed)]
    plans: list[Plan] = [
        [
            cudaize(patterns, axes, (WARP_SIZE, rows)),
            *coarsen(patterns, x, across),
            *coarsen(patterns, y, down),
            *copies,
        ]
        for rows, across, down in ((8, 1, 4), (4, 1, 8), (8, 2, 8), (16, 2, 4))
    ]
    size = max(stream.size for stream, _ in crossed)
    width = VECTOR_BYTES // size if size in (1, 2) else 1
    # Narrow elements that move one at a time cost more instructions than memory takes to deliver them.
    for lanes, across in ((64 // width, width), (128 // width, width // 2)) if width > 1 else ():
        wide = [either(replace(each, pad=4 // size, width=across), each) for each in copies]
        shape = [cudaize(patterns, axes, (lanes, 256 // lanes)), *coarsen(patterns, x, across, across)]
        plans[-4:-4] = [
            [*shape, *coarsen(patterns, y, 64 * lanes // 256), *wide, Vectorize(patterns.label(x), across)]
        ]
    return Idea(6, plans, ("uncoalesced", "bank-conflict"))


def reusing(patterns: Patterns) -> list[Idea]:
    """Where a loop reads what other iterations of the axes read too, or reads across the warp's grain."""
    ideas = []
    for loop in sorted(patterns.loops, key=lambda each: -patterns.cost(each, patterns.inside(each)))[:3]:
        moved = [stream for stream in patterns.inside(loop) if stream.is_read and stream.stride(loop)]
        sharing = [axis for axis in patterns.axes if any(stream.stride(axis) == 0 for stream in moved)]
        staged = [
            stream
            for stream in moved
            if stream.is_scattered(patterns.axes[0]) or any(stream.stride(axis) == 0 for axis in sharing)
        ]
        if patterns.length(loop) < _SHORTEST_TILED or not staged:
            continue
        if len(sharing) > 1 and any(stream.stride(axis) for stream in staged for axis in sharing):
            ideas.append(Idea(20, _patch_plans(patterns, loop, staged, sharing), ("missed-reuse",)))
            continue
        is_shared_whole = len(staged) == len(moved) and all(
            not each.stride(patterns.axes[0]) for each in moved
        )
        is_scattered = any(stream.is_scattered(patterns.axes[0]) for stream in staged)
        promise = 3 if is_shared_whole or is_scattered else 1
        ideas.append(Idea(promise, _strip_plans(patterns, loop, staged), ("missed-reuse",)))
    return ideas


def _patch_plans(patterns: Patterns, loop: Loop, staged: list[Stream], sharing: list[Loop]) -> Iterator[Plan]:
    """Each thread computes a patch, so that a value from shared memory serves a whole row or column of it."""
    writes = [stream for stream in patterns.streams if not stream.is_read]
    x, y = sorted(sharing, key=lambda axis: patterns.cost(axis, writes))[:2]
    axes = [x, y, *(axis for axis in patterns.axes if axis is not x and axis is not y)]
    width = VECTOR_BYTES // power_of_two(max(stream.size for stream in staged), 4, VECTOR_BYTES)

    def promise(patch: tuple[int, ...]) -> float:
        across, down = patch[0] * patch[2], patch[1] * patch[3]
        blocks = prod(
            -(-patterns.length(axis) // size) for axis, size in zip(axes, (across, down, 1), strict=False)
        )
        waves = -(-blocks // patterns.gpu.sms)
        warps = min(1.0, waves * patch[0] * patch[1] / WARP_SIZE / 8)
        loads = 1 + 2 * (patch[2] + patch[3]) / (patch[2] * patch[3])
        return sqrt(warps) / (waves * across * down * loads)

    patches = [patch for patch in _PATCHES if patch[2] * patch[3] <= 16 * width]
    for threads_x, threads_y, across, down, depth in sorted(patches, key=promise, reverse=True)[:8]:
        plan: list[Step | Maybe] = [cudaize(patterns, axes, (threads_x, threads_y))]
        plan += [*coarsen(patterns, x, across, width), *coarsen(patterns, y, down, width)]
        plan.append(tile(patterns, loop, depth))
        for array in dict.fromkeys(stream.array for stream in staged):
            own = [stream for stream in staged if stream.array == array]
            along = "+".join(axis.index.name for axis in (x, y) if any(stream.stride(axis) for stream in own))
            is_turned = along and any(stream.stride(loop) in (1, -1) for stream in own)
            copy = CopyToShared(array, along=along, pad=width) if is_turned else CopyToShared(array)
            wide = [replace(copy, width=width, element="float")] * (own[0].size == 2)
            plan.append(either(*wide, replace(copy, width=width), copy))
        if across >= width > 1:
            plan.append(maybe(Vectorize(patterns.label(x), width)))
        if threads_x * threads_y * across * down >= 128 * 128:
            plan.append(LaunchBounds(2))
        yield plan


def blocking(patterns: Patterns) -> Idea | None:
    """Where the busiest loop reads the same element all along an axis, a thread takes several at once."""
    busiest = max(
        (each for each in patterns.streams if each.is_read), key=lambda each: each.repeats, default=None
    )
    if busiest is None or busiest.repeats < _SHORTEST_TILED // 2:
        return None
    loop = busiest.access.scope.loops[-1]
    streams = [stream for stream in patterns.inside(loop) if stream.is_read]
    sharing = [axis for axis in patterns.axes[::-1] if any(stream.stride(axis) == 0 for stream in streams)]
    if not sharing:
        return None
    block = cudaize(patterns, patterns.axes, fitted(patterns, patterns.axes, WARP_SIZE, 128))
    plans: list[Plan] = []
    for factors in ((4, 2), (4,), (8, 1), (2, 2)) if patterns.filling > 0.5 else ((2,), (4,)):
        steps = [step for pair in zip(sharing, factors, strict=False) for step in coarsen(patterns, *pair)]
        plans.append([block, *steps, Jam(patterns.label(loop)), PeelEdges(), UnrollToDepth(1)])
    return Idea(2, plans, ("missed-reuse",))


def revisiting(patterns: Patterns) -> Idea | None:
    """Where a thread reads the same row again in each iteration of an outer loop, it does several at once."""
    plans: list[Plan] = []
    block = cudaize(patterns, patterns.axes, fitted(patterns, patterns.axes, WARP_SIZE, 128))
    for inner in patterns.loops:
        streams = patterns.inside(inner)
        for outer in patterns.outer_loops(inner)[-1:]:
            if any(
                stream.is_read and stream.stride(inner) and stream.stride(outer) == 0 for stream in streams
            ):
                vectors = maybe(Vectorize(inner.index.name, vector_width(streams, inner)))
                factors = [factor for factor in (8, 4) if factor <= patterns.length(outer)]
                plans += [[block, UnrollAndJam(patterns.label(outer), each), vectors] for each in factors]
    return Idea(4, plans, ("repeated-load",)) if plans else None


def within_launch(patterns: Patterns, block: Sequence[int]) -> Idea:
    """What the author's block allows: its axes in any order that fits, and tiles of its shape."""
    plans: list[Plan] = []
    arrays = dict.fromkeys(stream.array for stream in patterns.streams if stream.is_read)
    for axes in permutations(patterns.axes):
        start = cudaize(patterns, axes, block)
        plans.append([start, RESTRICT])
        scattered = [each.array for each in patterns.streams if each.is_read and each.is_scattered(axes[0])]
        plans.append([start, *(maybe(CopyToShared(array, pad=1)) for array in dict.fromkeys(scattered))])
        for loop in patterns.loops[:2]:
            copies = [maybe(CopyToShared(array, pad=int(array in scattered))) for array in arrays]
            plans.append([start, tile(patterns, loop, WARP_SIZE), *copies])
    return Idea(2, plans)


def _strip_plans(patterns: Patterns, loop: Loop, staged: list[Stream]) -> Iterator[Plan]:
    axes, label = patterns.axes, patterns.label(loop)
    is_scattered = any(stream.is_scattered(axes[0]) for stream in staged)
    arrays = dict.fromkeys(stream.array for stream in staged)
    most = power_of_two(patterns.filling * 8, 1, 4)
    for total, factor in dict.fromkeys(((128, most), (64, 1), (128, 2 * most), (256, 1))):
        factor = 1 if is_scattered else factor
        depth = WARP_SIZE if is_scattered else power_of_two(patterns.length(loop), WARP_SIZE, 2 * total)
        start = [
            cudaize(patterns, axes, fitted(patterns, axes, WARP_SIZE, total)),
            *coarsen(patterns, axes[-1], factor),
        ]
        copies = [CopyToShared(array, pad=int(is_scattered)) for array in arrays]
        yield [*start, tile(patterns, loop, depth), *copies, Unroll(label, 8)]
