"""Turning ideas into an ordered list of legal recipes."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import merge
from itertools import islice

from mapo.gpus import Gpu
from mapo.kernel import Kernel, Launch, resolve_launch
from mapo.rewrite.applying import Draft
from mapo.rewrite.lifting import lift
from mapo.rewrite.primitives.legality import IllegalStepError
from mapo.rewrite.recipe import Recipe
from mapo.rewrite.results import Freedoms, Strategies
from mapo.rewrite.strategy import in_place, mapping, sharing, staging
from mapo.rewrite.strategy.drafting import Idea, Plan, complete, follow, maybe
from mapo.rewrite.strategy.patterns import Patterns

MOST_RECIPES = 24


def derive_recipes(kernel: Kernel, gpu: Gpu, freedoms: Freedoms) -> Strategies:
    lifted = lift(kernel)
    notes = list(lifted.notes)
    written = _with_registers(Draft.of(kernel, freedoms, as_nest=False))
    program = written.program
    ideas = [
        (written, idea)
        for idea in (in_place.unconflicted(program), in_place.promised(program), in_place.widened(program))
    ]
    if lifted.nest and not freedoms.keep_launch:
        nest = _with_registers(Draft.of(kernel, freedoms, as_nest=True))
        launch = resolve_launch(kernel)
        sizes = {name: int(value) for name, value in launch.scalars.items() if value.dtype.kind in "iu"}
        patterns = Patterns(nest.program, gpu, sizes)
        ideas += [(nest, idea) for idea in _nest_ideas(patterns, launch)]
    queues = [_ranked(draft, idea) for draft, idea in ideas if idea]
    drafts = ((draft, plan) for _, draft, plan in merge(*queues, key=lambda entry: entry[0]))
    return Strategies(tuple(islice(_distinct_recipes(drafts), MOST_RECIPES)), tuple(notes))


def _with_registers(draft: Draft) -> Draft:
    """An element that a loop keeps using is always better off in a register."""
    return follow(
        draft,
        [
            maybe(f"copy_to_registers {array.name}")
            for array in draft.program.arrays
            if array.name.isidentifier()
        ],
    )


def _nest_ideas(patterns: Patterns, launch: Launch) -> list[Idea | None]:
    lengths = {name: buffer.length for name, buffer in launch.buffers.items()}
    privatizing = sharing.privatizing_steps(patterns, lengths)
    return [
        *staging.reusing(patterns),
        staging.transposing(patterns),
        sharing.collecting(patterns, privatizing),
        sharing.along_rows(patterns, privatizing),
        sharing.down_columns(patterns),
        mapping.overlapping(patterns),
        mapping.streaming(patterns),
        mapping.coalesced(patterns),
    ]


def _ranked(draft: Draft, idea: Idea) -> Iterator[tuple[float, Draft, Plan]]:
    """An idea's later plans wait for the first plans of other ideas, the longer the less it promises."""
    for position, plan in enumerate(idea.plans, 1):
        yield position / idea.promise, draft, plan


def _distinct_recipes(plans: Iterator[tuple[Draft, Plan]]) -> Iterator[Recipe]:
    seen = set()
    for start, plan in plans:
        try:
            draft, rewritten = complete(start, plan)
        except IllegalStepError:
            continue
        if draft.steps and rewritten not in seen:
            seen.add(rewritten)
            yield Recipe(draft.steps)
