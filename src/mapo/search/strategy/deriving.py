"""Turning ideas into an ordered list of legal recipes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from heapq import merge
from itertools import islice

from mapo.frontends import SourceKernel
from mapo.gpus import Gpu
from mapo.launch import Launch
from mapo.rewrite.applying import PartialRewrite
from mapo.rewrite.ir import Loop, Program
from mapo.rewrite.ir.accesses import accesses
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import loops
from mapo.rewrite.lifting import lift
from mapo.rewrite.lifting.axes import MOST_AXES
from mapo.rewrite.recipe import Recipe
from mapo.rewrite.results import Constraints, Strategies
from mapo.rewrite.safeguards import original_of, untestable_overlaps
from mapo.rewrite.steps import Accumulate, Collapse, CopyToRegisters
from mapo.rewrite.steps.cudaize import made_parallel
from mapo.rewrite.steps.legality import IllegalStepError, loop_label
from mapo.rewrite.steps.nest import code, point_body
from mapo.rewrite.steps.privatize import has_fixed_targets
from mapo.search.strategy import in_place, mapping, sharing, staging
from mapo.search.strategy.patterns import Patterns
from mapo.search.strategy.plans import Idea, Plan, complete, follow, maybe

MOST_RECIPES = 24
_MOST_PLANS = 80


def derive_recipes(kernel: SourceKernel, gpu: Gpu, constraints: Constraints) -> Strategies:
    """Every recipe is legal under `constraints`, and no two give the same code."""
    return Strategies(tuple(derived_in_turn(kernel, gpu, constraints)), notes_on(kernel))


def notes_on(kernel: SourceKernel) -> tuple[str, ...]:
    return (*lift(kernel).notes, *untestable_overlaps(original_of(kernel)))


def derived_in_turn(
    kernel: SourceKernel, gpu: Gpu, constraints: Constraints, savings: Mapping[str, float] | None = None
) -> Iterator[Recipe]:
    """`savings` are the shares of the time that the findings of each kind cost. Remedies come first."""
    lifted = lift(kernel)
    written = with_registers(PartialRewrite.of(kernel, constraints, as_nest=False))
    launch = kernel.resolve_launch()
    ideas: list[tuple[PartialRewrite, Idea | None]] = [
        (written, find(written.program)) for find in (in_place.promised, in_place.widened)
    ]
    ideas.append((written, in_place.folding(written.program, launch.block, has_nest=bool(lifted.nest))))
    if savings is None or "bank-conflict" in savings:
        ideas.append((written, in_place.unconflicted(written.program)))
    if lifted.nest:
        nest = with_registers(PartialRewrite.of(kernel, constraints, as_nest=True))
        sizes = {name: int(value) for name, value in launch.scalars.items() if value.dtype.kind in "iu"}
        sizes |= {f"gridDim.{each}": size for each, size in zip(DIMENSIONS, launch.grid, strict=True)}
        sizes |= {f"blockIdx.{each}": sizes[f"gridDim.{each}"] // 2 for each in lifted.nest.planes}
        for start in (*_with_accumulated_axis(nest), *_with_two_axes(nest), nest):
            for program in _with_inner_axis(start.program):
                patterns = Patterns(program, gpu, sizes)
                is_collapsed = any(isinstance(step, Collapse) for step in start.steps)
                found = (
                    _sharing_ideas(patterns, launch)
                    if is_collapsed
                    else _nest_ideas(patterns, launch, constraints)
                )
                ideas += [(start, idea) for idea in found]
    queues = [_ranked(start, idea, savings or {}) for start, idea in ideas if idea]
    plans = ((start, plan) for _, start, plan in merge(*queues, key=lambda entry: entry[0]))
    return islice(_distinct_recipes(islice(plans, _MOST_PLANS)), MOST_RECIPES)


def small_edits(kernel: SourceKernel, constraints: Constraints) -> Iterator[Recipe]:
    """The likeliest recipe of each kind that keeps the author's tiles and barriers."""
    written = PartialRewrite.of(kernel, constraints, as_nest=False)
    block = kernel.resolve_launch().block
    ideas = (in_place.unconflicted(written.program), in_place.folding(written.program, block, has_nest=True))
    yield from _distinct_recipes((written, plan) for idea in ideas if idea for plan in islice(idea.plans, 1))


def with_registers(start: PartialRewrite) -> PartialRewrite:
    """An element that a loop keeps using is always better off in a register."""
    plan = [maybe(CopyToRegisters(array.name)) for array in start.program.arrays]
    return start if untestable_overlaps(original_of(start.kernel)) else follow(start, plan)


def _with_accumulated_axis(nest: PartialRewrite) -> Iterator[PartialRewrite]:
    """Where each row, or each column, has a total that its iterations update with atomics."""
    program = nest.program
    updates = [each for each in accesses(program.body) if each.operation == "atomic"]
    for axis in program.axes if updates and not has_fixed_targets(program, updates) else ():
        with suppress(IllegalStepError):
            yield nest.then(Accumulate(loop_label(program, axis)))


def _with_two_axes(nest: PartialRewrite) -> Iterator[PartialRewrite]:
    """Three leave no dimension of the block to share out a loop along."""
    program = nest.program
    if len(program.axes) == MOST_AXES and loops(point_body(program)):
        with suppress(IllegalStepError):
            yield nest.then(Collapse(loop_label(program, program.axes[0])))


def _with_inner_axis(program: Program) -> list[Program]:
    """The nest; and before it, where its body is a loop that could be parallel too, the nest with that."""
    last = code(point_body(program))[-1:]
    if last and isinstance(last[0], Loop):
        with suppress(IllegalStepError):
            return [made_parallel(program, last[0]), program]
    return [program]


def _nest_ideas(patterns: Patterns, launch: Launch, constraints: Constraints) -> list[Idea | None]:
    if constraints.keep_launch:
        return [staging.within_launch(patterns, launch.block)]
    return [
        *staging.reusing(patterns),
        staging.transposing(patterns),
        staging.blocking(patterns),
        staging.revisiting(patterns),
        *_sharing_ideas(patterns, launch),
        mapping.overlapping(patterns),
        mapping.streaming(patterns),
        mapping.coalesced(patterns),
    ]


def _sharing_ideas(patterns: Patterns, launch: Launch) -> list[Idea | None]:
    lengths = {name: buffer.length for name, buffer in launch.buffers.items()}
    privatizing = sharing.privatizing_steps(patterns, lengths)
    return [
        sharing.collecting(patterns, privatizing),
        sharing.along_rows(patterns, privatizing),
        sharing.down_columns(patterns),
    ]


def _ranked(
    start: PartialRewrite, idea: Idea, savings: Mapping[str, float]
) -> Iterator[tuple[float, PartialRewrite, Plan]]:
    """An idea's later plans wait for the first plans of other ideas, the longer the less it promises."""
    promise = idea.promise * (1 + max((savings.get(kind, 0) for kind in idea.remedies), default=0))
    for position, plan in enumerate(idea.plans, 1):
        yield position / promise, start, plan


def _distinct_recipes(plans: Iterator[tuple[PartialRewrite, Plan]]) -> Iterator[Recipe]:
    seen = set()
    for start, plan in plans:
        try:
            whole, rewritten = complete(start, plan)
        except IllegalStepError:
            continue
        if whole.steps and rewritten not in seen:
            seen.add(rewritten)
            yield Recipe(whole.steps)
