"""Decides which blocks to run, and makes a sample of the launch from them. docs/model.md has the method."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mapo.analysis.effort import USUAL, Effort
from mapo.analysis.recorder import Recorder
from mapo.analysis.survey import Survey
from mapo.emulator import Device
from mapo.errors import UndecidedError
from mapo.kernel import Launch
from mapo.model.counting import Counter
from mapo.model.motion import Grid, Motion, fit_motion, places_of
from mapo.model.sample import Sample
from mapo.model.sample_building import Stretch, Totals, build_sample
from mapo.model.templates import TemplateSet
from mapo.model.traffic import SiteTraffic
from mapo.trace import WARP_SIZE

EVENTS_A_BLOCK = 2_000_000
EXACT_EVENTS_A_BLOCK = 8_000_000
_TEMPLATE_EVENTS = 4_000_000  # past this, further blocks are counted but the caches do not see them
_IRREGULAR_SHARE = 0.01
_UNCERTAIN_SHARE = 0.1

_NOT_LINEAR = (
    "low confidence in cache and DRAM traffic: addresses are not linear in the block's index, so the caches "
    "saw only {run:,} consecutive blocks of {blocks:,}"
)
_UNEVEN = "low confidence in the counts: blocks differ, and only {run:,} of {blocks:,} could be run"
_TRUNCATED = (
    "low confidence: a block makes over {events:,} requests; later ones are scaled from the earlier, "
    "and an instruction that only runs later is missing"
)


@dataclass(frozen=True, eq=False)
class Sampled:
    sample: Sample
    blocks_run: int
    is_exact: bool  # whether every request was counted
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class MachineAccesses:
    """How SASS differs from PTX. They are functions, so that disassembly can run beside emulation."""

    widths: Callable[[], Mapping[int, int]]
    shares: Callable[[NDArray[np.float64]], Mapping[int, float]]


def sample_launch(
    new_device: Callable[[], Device], launch: Launch, machine: MachineAccesses, effort: Effort
) -> Sampled:
    return _Sampler(new_device, launch, machine, effort).sample()


class _Sampler:
    def __init__(
        self, new_device: Callable[[], Device], launch: Launch, machine: MachineAccesses, effort: Effort
    ) -> None:
        self._new_device, self._machine, self._effort = new_device, machine, effort
        self._grid: Grid = launch.grid
        self._blocks, self._warps = launch.grid.size, -(-launch.block.size // WARP_SIZE)
        self._events = EXACT_EVENTS_A_BLOCK if effort.is_exact else EVENTS_A_BLOCK
        self._recorders: list[Recorder] = []

    def sample(self) -> Sampled:
        if self._blocks == 1:
            return self._in_order(None, None)
        try:
            budget = min(self._effort.emulation, USUAL.emulation)
            survey = Survey(self._recorder(), self._grid, budget, self._effort.probes)
        except UndecidedError:  # a block may be waiting for an earlier one, which a survey never runs
            return self._in_order(None, None)
        motion = fit_motion(survey.traces, survey.weights(), self._grid)
        if len(survey.probes) < self._blocks and survey.launch_cost <= self._effort.emulation:
            return self._in_order(survey, motion)
        return self._from_survey(survey, motion)

    def _recorder(self) -> Recorder:
        self._recorders.append(Recorder(self._new_device(), self._events // self._warps))
        return self._recorders[-1]

    def _in_order(self, survey: Survey | None, motion: Motion | None) -> Sampled:
        """Every block where a survey found that affordable; otherwise as many as the budget allows."""
        budget = self._effort.emulation if survey is None else math.inf
        counter = Counter(self._machine.widths())
        stretch, totals = self._run_stretch(0, budget, motion, survey.dearest if survey else 0, counter)
        run = self._recorders[-1].blocks_run
        rows = [row.scaled(self._blocks / run) for row in counter.rows()]
        warnings = [_UNEVEN.format(run=run, blocks=self._blocks)] * (run < self._blocks)
        return self._finish(rows, totals.scaled(self._blocks / run), stretch, run == self._blocks, warnings)

    def _run_stretch(
        self, start: int, budget: float, motion: Motion | None, dearest: float, counter: Counter | None
    ) -> tuple[Stretch, Totals]:
        templates, follows, totals = None, [], Totals()
        for trace in self._recorder().run_in_order(start, self._blocks, budget, dearest):
            totals.add(trace, np.ones(len(trace.blocks)))
            if counter:
                counter.add(trace)
            templates = templates or TemplateSet(motion or Motion.still(self._grid, trace))
            if templates.events < _TEMPLATE_EVENTS and trace.blocks[0] < start + self._effort.stretch:
                follows.append(templates.add(trace))
        assert templates is not None
        numbers = np.concatenate(follows)
        return Stretch(templates, places_of(start + np.arange(len(numbers)), self._grid), numbers), totals

    def _from_survey(self, survey: Survey, motion: Motion) -> Sampled:
        weights, templates = survey.weights(), TemplateSet(motion)
        follows = np.concatenate([templates.add(trace) for trace in survey.traces])
        trace, totals = templates.trace(), Totals()
        totals.add(trace, np.bincount(follows, weights))
        counter = Counter(self._machine.widths())
        is_whole = len(survey.probes) == self._blocks
        if is_whole:
            for probed in survey.traces:
                counter.add(probed)
        else:
            counter.add_for_grid(trace, np.bincount(follows, weights), motion)
        rows = list(counter.rows())

        warnings = []
        if survey.uncertainty() > _UNCERTAIN_SHARE and not is_whole:
            warnings.append(_UNEVEN.format(run=len(survey.probes), blocks=self._blocks))
        start = self._first_working_block(survey)
        if is_whole or (survey.sees_motion and not _is_irregular(rows, motion)):
            places = places_of(np.arange(start, min(start + self._effort.stretch, self._blocks)), self._grid)
            return self._finish(
                rows,
                totals,
                Stretch(templates, places, follows[survey.typical_probes(places)]),
                is_whole,
                warnings,
            )
        stretch, _ = self._run_stretch(start, self._effort.emulation, motion, survey.dearest, None)
        warnings.append(_NOT_LINEAR.format(run=len(stretch.follows), blocks=self._blocks))
        probes = Stretch(templates, places_of(trace.blocks, self._grid), np.arange(len(trace.blocks)))
        return self._finish(
            rows, totals, stretch, False, warnings, build_sample(rows, totals, probes, {}).spans
        )

    def _first_working_block(self, survey: Survey) -> int:
        """Where the caches' stretch starts: at 0, unless that leaves it little to see."""
        blocks = np.concatenate([trace.blocks for trace in survey.traces])
        costs = np.array([probe.cost for probe in survey.probes.values()])
        first = int(blocks[costs >= survey.dearest / 100].min())
        return first if first > self._effort.stretch // 2 else 0

    def _finish(
        self,
        rows: list[SiteTraffic],
        totals: Totals,
        stretch: Stretch,
        is_whole: bool,
        warnings: list[str],
        known_spans: Mapping[str, int] | None = None,
    ) -> Sampled:
        truncated = any(recorder.truncated for recorder in self._recorders)
        if truncated:
            rows = _up_to_executed(rows, totals.executed)
            warnings.append(_TRUNCATED.format(events=self._events))
        shares = self._machine.shares(totals.executed)
        rows = [row if row.space == "global" else row.scaled(shares.get(row.site, 1)) for row in rows]
        sample = build_sample([row for row in rows if row.requests], totals, stretch, known_spans or {})
        run = min(sum(recorder.blocks_run for recorder in self._recorders), self._blocks)
        return Sampled(sample, run, is_whole and not truncated, tuple(warnings))


def _is_irregular(rows: list[SiteTraffic], motion: Motion) -> bool:
    sectors = {True: 0.0, False: 0.0}
    for row in rows:
        sectors[row.site in motion.irregular] += row.transactions * (row.space == "global")
    return sectors[True] > _IRREGULAR_SHARE * sectors[False]


def _up_to_executed(rows: list[SiteTraffic], executed: NDArray[np.float64]) -> list[SiteTraffic]:
    recorded = np.bincount([row.site for row in rows], [row.requests for row in rows])
    return [row.scaled(executed[row.site] / recorded[row.site]) for row in rows if row.requests]
