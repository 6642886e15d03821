"""From a finished ranking to the result that the caller gets."""

import dataclasses
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

from mapo.analysis.analyze import analyze_kernel
from mapo.rewrite.output import rewritten_file
from mapo.search.candidates import Candidate, build_candidate
from mapo.search.ranking import Ranking, cancel
from mapo.search.results import Optimization, RunnerUp, StepGain

_RUNNERS_UP = 5


class Details:
    """What the report says about a winner. Other cores work it out while the winner is being verified."""

    def __init__(self, ranking: Ranking, candidate: Candidate) -> None:
        self.candidate, self.output = candidate, ranking.output_of(candidate)
        self._ranking = ranking
        self.analysis = ranking.workers.submit(analyze_kernel, self.output.kernel)
        self._known_us = {known.proposal: known.time_us for known in ranking.best_first()}
        self._stages = {
            stage: ranking.workers.submit(build_candidate, ranking.original, stage)
            for _, stage in candidate.proposal.stages()
            if stage not in self._known_us
        }

    def cancel(self) -> None:
        cancel([self.analysis, *self._stages.values()])

    def step_gains(self, seconds: float) -> tuple[StepGain, ...]:
        done = futures.wait(self._stages.values(), seconds).done
        times_us = self._known_us | {
            stage: self._ranking.corrected(task.result().kernel, task.result().analysis).time_us
            for stage, task in self._stages.items()
            if task in done and not task.exception()
        }
        return tuple(StepGain(step, times_us.get(stage)) for step, stage in self.candidate.proposal.stages())


def unchanged(ranking: Ranking, notes: Sequence[str]) -> Optimization:
    return Optimization(
        changed=False,
        before=ranking.before,
        after=ranking.before,
        kernel=ranking.original,
        source=ranking.original.source,
        runners_up=_runners_up(ranking, None),
        rejections=tuple(ranking.rejections),
        notes=(*notes, *ranking.notes),
        candidates=ranking.tried,
    )


def changed(ranking: Ranking, details: Details, folder: Path, notes: Sequence[str]) -> Optimization:
    winner = details.output
    output = rewritten_file(ranking.original, winner.proposal.recipe_text, winner.rewritten, folder)
    return dataclasses.replace(
        unchanged(ranking, [*output.notes, *notes]),
        changed=True,
        after=ranking.corrected(winner.kernel, details.analysis.result()),
        kernel=winner.kernel,
        source=output.source,
        recipe=winner.proposal.recipe_text,
        assumptions=output.assumptions,
        verdict=ranking.verdicts[winner.proposal],
        steps=details.step_gains(ranking.budget.seconds_left()),
        runners_up=_runners_up(ranking, details.candidate),
    )


def _runners_up(ranking: Ranking, winner: Candidate | None) -> tuple[RunnerUp, ...]:
    others = [candidate for candidate in ranking.best_first() if candidate is not winner]
    return tuple(
        RunnerUp(one.proposal.recipe_text, one.time_us, one.proposal in ranking.verdicts, one.kernel)
        for one in others[: max(_RUNNERS_UP, len(ranking.verdicts))]
    )
