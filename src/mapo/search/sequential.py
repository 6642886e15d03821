"""Sequential C: it becomes plain kernels, the search improves each, and all of them are verified together."""

import dataclasses
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice

from mapo.analysis.analyze import analyze_kernel
from mapo.errors import InputError, UndecidedError
from mapo.frontends import SourceKernel, read_kernel_text, with_source
from mapo.frontends.c import redefined
from mapo.frontends.cuda.nesting import refusing_recursion
from mapo.pipeline import Pipeline
from mapo.rewrite import Constraints
from mapo.rewrite.lifting.geometry import integer_arguments
from mapo.rewrite.sequential import (
    LoopedPipeline,
    Parallelized,
    Stage,
    as_the_launcher_allows,
    kernels_file,
    launches,
    parallelize,
    stage_options,
    with_launcher,
)
from mapo.search.loop import SearchRequest
from mapo.search.results import Optimization
from mapo.search.totals import total_optimization
from mapo.verifier import Verdict, verify_pipelines

_COUNTED_LAUNCHES = 1_000_000
_LARGE_SIZE = 64
_HOPELESS_SIZE = 512
_ALIAS_DEPTH = 4

Improve = Callable[[SourceKernel, SearchRequest], Optimization]
"""Searches, or replays a recipe."""


@dataclass(frozen=True)
class _Use:
    count: int  # of launches, at the given sizes
    indices: Mapping[str, int]  # the host's, in the middle one


def optimize_function(original: SourceKernel, request: SearchRequest, improve: Improve) -> Optimization:
    """`before` is the plain kernels, with a thread for each iteration; the C itself is not timed."""
    with refusing_recursion(original.location):
        plan = parallelize(original, request.constraints)
    uses = _uses(original, plan)
    indices = {stage: use.indices for stage, use in uses.items()}
    source = kernels_file(original, plan, indices, request.folder)
    deadline = time.monotonic() + request.budget_seconds
    results: dict[Stage, Optimization] = {}
    for position, stage in enumerate(plan.stages):
        options = stage_options(original, stage, indices[stage])
        named = options if len(plan.stages) > 1 else dataclasses.replace(options, kernel=None)
        kernel = read_kernel_text(source, named)
        if stage.launch.axes:
            waiting = sum(bool(later.launch.axes) for later in plan.stages[position:])
            seconds = max(
                (deadline - time.monotonic()) / waiting, request.budget_seconds / len(plan.stages) / 2
            )
            # The function's own launcher knows of one kernel a stage.
            result = improve(kernel, dataclasses.replace(request, budget_seconds=seconds, may_defer=False))
        else:
            result = _left_alone(kernel)
        results[stage] = result
        if result.failed:
            return result
        source = result.source
    pipeline = LoopedPipeline(
        as_the_launcher_allows(original), tuple(one.kernel for one in results.values()), plan=plan
    )
    weighted = [(uses[stage].count, result) for stage, result in results.items()]
    is_one_launch = [count for count, _ in weighted] == [1]
    whole = weighted[0][1] if is_one_launch else total_optimization(original.name, weighted)
    lead, rest = whole.notes[: whole.timed_out], whole.notes[whole.timed_out :]
    return dataclasses.replace(
        whole,
        changed=True,
        source=with_launcher(source, pipeline),
        assumptions=tuple(dict.fromkeys((*plan.assumptions, *whole.assumptions))),
        verdict=_verify(pipeline, request.constraints),
        pipeline=pipeline,
        notes=(*lead, *plan.notes, *rest, f"The host calls launch_{original.name}, at the end of the file."),
    )


def _left_alone(kernel: SourceKernel) -> Optimization:
    analysis = analyze_kernel(kernel)
    return Optimization(False, analysis, analysis, kernel, kernel.source)


def _uses(original: SourceKernel, plan: Parallelized) -> dict[Stage, _Use]:
    values = integer_arguments(original)
    counts = Counter(launch for launch, _ in islice(launches(plan.schedule, values), _COUNTED_LAUNCHES + 1))
    if counts.total() > _COUNTED_LAUNCHES:
        raise InputError(f"these sizes would take over {_COUNTED_LAUNCHES:,} launches", original.location)
    uses = {}
    for stage in plan.stages:
        own = (given for launch, given in launches(plan.schedule, values) if launch is stage.launch)
        middle = next(islice(own, counts[stage.launch] // 2, None), None)
        if middle is None:
            location = dataclasses.replace(original.location, line=stage.launch.line)
            raise InputError("this loop never runs at the given sizes; give larger ones with --arg", location)
        uses[stage] = _Use(
            counts[stage.launch], {loop.index.name: middle[loop.index.name] for loop in stage.loops}
        )
    return uses


def _verify(pipeline: LoopedPipeline, constraints: Constraints) -> Verdict:
    """Where macros fix sizes that one thread cannot get through, both sides get smaller ones."""
    original, plan = with_source(pipeline.interface), pipeline.plan
    macros = _large_macros(original, plan)
    if max(macros.values(), default=0) <= _HOPELESS_SIZE:
        try:
            return _verify_as_given(pipeline, constraints)
        except UndecidedError:
            if not macros:
                raise
    # Sizes keep their order, since one may be the pitch for another.
    ranks = sorted(set(macros.values()))
    smaller = {name: min(size, _LARGE_SIZE + 3 + 4 * ranks.index(size)) for name, size in macros.items()}
    shrunk = redefined(original, smaller)
    if _large_macros(shrunk, plan) != smaller:  # a header has the last word
        return _verify_as_given(pipeline, constraints)
    constants = {name: value for name, value in shrunk.launch_names().items() if isinstance(value, int)}
    kernels = tuple(redefined(with_source(kernel), smaller) for kernel in pipeline.kernels)
    verdict = _verify_as_given(LoopedPipeline(shrunk, kernels, plan=plan, constants=constants), constraints)
    setting = " ".join(f"{name}={size}" for name, size in smaller.items())
    return dataclasses.replace(verdict, reason=f"{verdict.reason}, with {setting}")


def _verify_as_given(pipeline: Pipeline, constraints: Constraints) -> Verdict:
    verdict = verify_pipelines(pipeline.interface, pipeline, exact=constraints.keep_order)
    return dataclasses.replace(verdict, reason=f"against the C run in order, {verdict.reason}")


def _large_macros(original: SourceKernel, plan: Parallelized) -> dict[str, int]:
    """The plain numbers behind the function's sizes."""
    assert original.c_function is not None
    texts, names = {**original.options.defines, **original.signature.constants}, set(plan.sizes)
    for _ in range(_ALIAS_DEPTH):
        names |= {word for name in names for word in re.findall(r"\w+", texts.get(name, ""))}
    given = {name: texts.get(name, "").strip("() ") for name in sorted(names & original.c_function.macros)}
    return {name: int(text) for name, text in given.items() if text.isdecimal() and int(text) >= _LARGE_SIZE}
