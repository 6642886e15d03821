"""Sequential C: it becomes plain kernels, the search improves each, and all of them are verified together."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mapo.analysis import Analysis, analyze_kernel
from mapo.errors import InputError, UndecidedError
from mapo.kernel import Kernel, LaunchOptions, SourceFile, read_kernel_text
from mapo.rewrite import Freedoms
from mapo.rewrite.lifting.geometry import integer_arguments
from mapo.rewrite.sequential import (
    Parallelized,
    Stage,
    kernels_file,
    launches,
    parallelize,
    stage_options,
    with_launcher,
)
from mapo.search.results import Optimization, StepGain
from mapo.verifier import Verdict, verify_sequence

_COUNTED_LAUNCHES = 1_000_000

Improve = Callable[[Kernel, float], Optimization]
"""Searches or replays a recipe for one kernel, within a share of the budget."""


@dataclass(frozen=True)
class _Use:
    count: int  # of launches, at the given sizes
    indices: Mapping[str, int]  # the host's, in the middle one


def optimize_function(original: Kernel, freedoms: Freedoms, improve: Improve, *, folder: Path) -> Optimization:
    """`before` is the plain kernels, with a thread for each iteration; the C itself is not timed."""
    plan = parallelize(original, freedoms)
    uses = _uses(original, plan)
    source = kernels_file(original, plan, {stage: use.indices for stage, use in uses.items()}, folder)
    results: dict[Stage, Optimization] = {}
    parallel = sum(bool(stage.launch.axes) for stage in plan.stages)
    for stage in plan.stages:
        kernel = read_kernel_text(source, stage_options(original, stage, uses[stage].indices))
        if len(plan.stages) == 1:
            kernel = dataclasses.replace(kernel, options=dataclasses.replace(kernel.options, kernel=None))
        result = results[stage] = improve(kernel, 1 / parallel) if stage.launch.axes else _left_alone(kernel)
        if result.failed:
            return result
        source = result.source
    kernels = {stage: result.kernel for stage, result in results.items()}
    source = with_launcher(source, original, plan, kernels)
    verdict = _verify(original, plan, kernels, exact=freedoms.keep_order)
    weighted = [(uses[stage].count, result) for stage, result in results.items()]
    whole = weighted[0][1] if [count for count, _ in weighted] == [1] else _together(original.name, weighted)
    notes = (*plan.notes, *whole.notes, f"The host calls launch_{original.name}, at the end of the file.")
    assumptions = tuple(dict.fromkeys((*plan.assumptions, *whole.assumptions)))
    return dataclasses.replace(whole, changed=True, source=source, assumptions=assumptions, verdict=verdict, notes=notes)


def _left_alone(kernel: Kernel) -> Optimization:
    analysis = analyze_kernel(kernel)
    return Optimization(False, analysis, analysis, kernel, kernel.source)


def _uses(original: Kernel, plan: Parallelized) -> dict[Stage, _Use]:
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
        uses[stage] = _Use(counts[stage.launch], {loop.index.name: middle[loop.index.name] for loop in stage.loops})
    return uses


def _verify(original: Kernel, plan: Parallelized, kernels: Mapping[Stage, Kernel], *, exact: bool) -> Verdict:
    def sequence(scalars: Mapping[str, int | float]) -> Iterator[tuple[Kernel, Mapping[str, int]]]:
        integers = {name: value for name, value in scalars.items() if isinstance(value, int)}
        for launch, values in launches(plan.schedule, integers):
            yield kernels[plan.stage_of(launch)], values

    verdict = verify_sequence(original, sequence, exact=exact)
    return dataclasses.replace(verdict, reason=f"against the C run in order, {verdict.reason}")


def _together(name: str, weighted: list[tuple[int, Optimization]]) -> Optimization:
    """Times and counts are summed over all launches."""
    before = _summed(name, [(count, result.before) for count, result in weighted])
    steps, recipes, notes, total = [], [], [], before.time_us
    for count, result in weighted:
        own, others = result.kernel.name, total - count * result.before.time_us
        steps += [StepGain(f"{own}: {gain.step}", gain.time_us and others + count * gain.time_us) for gain in result.steps]
        recipes += [f"# {own}\n{result.recipe}"] if result.recipe else []
        notes.append(f"{own} is launched {count:,} time{'s' * (count > 1)}, at a predicted {result.after.time_us:.1f} us each.")
        notes += [f"{own}: {note}" for note in result.notes]
        total = others + count * result.after.time_us
    longest = max(weighted, key=lambda entry: entry[0] * entry[1].after.time_us)[1]
    return dataclasses.replace(
        longest,
        before=before,
        after=_summed(name, [(count, result.after) for count, result in weighted]),
        recipe="\n".join(recipes),
        assumptions=tuple(each for _, result in weighted for each in result.assumptions),
        steps=tuple(steps),
        runners_up=(),
        rejections=tuple(each for _, result in weighted for each in result.rejections),
        notes=tuple(notes),
        candidates=sum(result.candidates for _, result in weighted),
    )


def _summed(name: str, weighted: list[tuple[int, Analysis]]) -> Analysis:
    """What cannot be added up, such as the limiter and the launch, is that of the kernel that takes longest."""

    def total(figure: Callable[[Analysis], float]) -> float:
        return sum(count * figure(analysis) for count, analysis in weighted)

    longest = max(weighted, key=lambda entry: entry[0] * entry[1].time_us)[1]
    summable = {key for _, analysis in weighted for key in analysis.metrics if key.endswith(".sum")}
    accesses = (
        dataclasses.replace(one, requests=count * one.requests, transactions=count * one.transactions, ideal=count * one.ideal)
        for count, analysis in weighted
        for one in analysis.accesses
    )
    return dataclasses.replace(
        longest,
        kernel=name,
        sampled=any(analysis.sampled for _, analysis in weighted),
        time_us=total(lambda analysis: analysis.time_us),
        floor_us=total(lambda analysis: analysis.floor_us),
        time_band_us=(total(lambda each: each.time_band_us[0]), total(lambda each: each.time_band_us[1])),
        metrics={key: sum(count * each.metrics.get(key, 0) for count, each in weighted) for key in sorted(summable)},
        accesses=tuple(accesses),
        findings=tuple(finding for _, analysis in weighted for finding in analysis.findings),
    )
