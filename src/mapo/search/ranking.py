"""The state of one search: the candidates so far, their verdicts, and what was rejected and why."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import replace
from time import monotonic
from typing import Any

from mapo.analysis import Analysis
from mapo.analysis.analyze import analyze_kernel
from mapo.frontends import SourceKernel
from mapo.progress import Progress
from mapo.search.candidates import Candidate, Proposal, analyze_draft, build_candidate
from mapo.search.predictors import FEWEST_EMULATED, Predictor, corrected_like, inspect_proposal, shortlist
from mapo.search.results import Rejection
from mapo.search.small_sizes import deferring_small_sizes
from mapo.search.verifying import verify_candidate
from mapo.verifier import Verdict, require_sound
from mapo.workers.pool import Result, Workers, describe_failure

TIE = 1.03  # the model cannot tell times this close apart
_COMPILING_SHARE = 0.6


class Budget:
    def __init__(self, seconds: float, progress: Progress | None) -> None:
        self._start, self._seconds, self._progress = monotonic(), seconds, progress

    def seconds_left(self, share: float = 1) -> float:
        return max(self._start + share * self._seconds - monotonic(), 0)

    def part_of(self, share: float, part: float) -> float:
        """The share of the budget that is spent when `part` of what is left of `share` is."""
        return share - (1 - part) * self.seconds_left(share) / self._seconds

    def report(self, activity: str) -> None:
        if self._progress:
            self._progress(activity, 1 - self.seconds_left() / self._seconds)


class Ranking:
    def __init__(
        self,
        original: SourceKernel,
        workers: Workers,
        budget: Budget,
        *,
        keep_order: bool,
        predictor: Predictor | None = None,
        may_defer: bool = True,
    ) -> None:
        """Raises KernelFaultError if the original races or faults: there is nothing to be equivalent to."""
        self.original, self.workers, self.budget = original, workers, budget
        self.verdicts: dict[Proposal, Verdict] = {}
        self.rejections: list[Rejection] = []
        self._candidates: list[Candidate] = []
        self._outputs: dict[Proposal, Candidate] = {}
        self._passed_over = 0
        self._keep_order, self._predictor, self._may_defer = keep_order, predictor, may_defer
        budget.report("Analysing the original")
        soundness = workers.submit(require_sound, original)
        analysis = workers.submit(analyze_kernel, original)
        soundness.result()
        self.before: Analysis = analysis.result()
        if predictor:
            self.before = predictor.correct(original, self.before)

    @property
    def tried(self) -> int:
        return len(self._candidates) + len(self.rejections) + self._passed_over

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._passed_over:
            notes.append(
                f"The learned filter passed over {self._passed_over} candidates without emulating them."
            )
        if self._predictor and not self.before.learned:
            notes.append(f"No time is corrected; for the original, {self.before.warnings[-1]}.")
        return notes

    @property
    def best_us(self) -> float:
        return min([self.before.time_us, *(candidate.time_us for candidate in self._candidates)])

    def corrected(self, kernel: SourceKernel, analysis: Analysis) -> Analysis:
        return corrected_like(self._predictor, self.before, kernel, analysis) if self._predictor else analysis

    def speedup(self, candidate: Candidate) -> float:
        return self.before.time_us / candidate.time_us

    def best_first(self, among: Iterable[Candidate] | None = None) -> list[Candidate]:
        """By predicted time; but of those that tie for first, the one with the smallest diff leads.

        One that keeps the order of sums comes before any that does not.
        """
        by_time = sorted(
            self._candidates if among is None else among, key=lambda candidate: candidate.cautious_us
        )
        tied = [candidate for candidate in by_time if candidate.cautious_us <= TIE * by_time[0].cautious_us]
        tied.sort(key=lambda one: (one.rewritten.reorders_floats, one.lines_changed_from(self.original)))
        return tied + by_time[len(tied) :]

    def add(self, candidate: Candidate) -> None:
        time_us = self.corrected(candidate.kernel, candidate.analysis).time_us
        self._candidates.append(replace(candidate, time_us=time_us))

    def predict(self, proposals: Sequence[Proposal], share_of_budget: float) -> bool:
        """Adds the proposals' candidates, and says whether there was time for all of them."""
        submit, predictor = self.workers.submit, self._predictor
        compiling = {}
        if predictor and len(proposals) > FEWEST_EMULATED:
            compiling = {one: submit(inspect_proposal, predictor, self.original, one) for one in proposals}
            # Compiling gets only part of the time that is left: a candidate counts once it is emulated.
            inspected = list(self._results(compiling, self.budget.part_of(share_of_budget, _COMPILING_SHARE)))
            drafts = shortlist(predictor, inspected)
            self._passed_over += len(inspected) - len(drafts)
            tasks = {draft.proposal: submit(analyze_draft, draft) for draft in drafts}
        else:
            tasks = {one: submit(build_candidate, self.original, one) for one in proposals}
        for candidate in self._results(tasks, share_of_budget):
            self.add(candidate)
        started: list[futures.Future[Any]] = [*compiling.values(), *tasks.values()]
        return not any(task.cancelled() for task in started)

    def _results(self, tasks: Mapping[Proposal, futures.Future[Result]], share: float) -> Iterator[Result]:
        """Of the tasks that end within that share of the budget. One that fails becomes a rejection."""
        for proposal, task in tasks.items():
            best = self.before.time_us / self.best_us
            self.budget.report(f"Searching: {self.tried} candidates, the best predicted at {best:.2f}x")
            if futures.wait([task], self.budget.seconds_left(share)).not_done:
                cancel(list(tasks.values()))
            if task.cancelled():
                continue
            if error := task.exception():
                self._reject(proposal, describe_failure(error))
            else:
                yield task.result()

    def output_of(self, candidate: Candidate) -> Candidate:
        """As it would be written, which may leave small sizes to the original. That is what is verified."""
        if self._may_defer and candidate.proposal not in self._outputs:
            self._outputs[candidate.proposal] = deferring_small_sizes(self.original, candidate, self.workers)
        return self._outputs.get(candidate.proposal, candidate)

    def start_verifying(self, candidate: Candidate) -> futures.Future[Verdict]:
        self.budget.report(f"Verifying: a candidate predicted at {self.speedup(candidate):.2f}x")
        output = self.output_of(candidate)
        return self.workers.submit(verify_candidate, self.original, self.before, output, self._keep_order)

    def passes(self, candidate: Candidate, verifying: futures.Future[Verdict]) -> bool:
        """Waits for the verdict. A candidate that fails, or that cannot be decided, leaves the ranking."""
        if error := verifying.exception():
            self._reject(candidate.proposal, describe_failure(error))
        elif not verifying.result().equivalent:
            self._reject(candidate.proposal, f"not equivalent: {verifying.result().reason}")
        else:
            self.verdicts[candidate.proposal] = verifying.result()
            return True
        self._candidates = [other for other in self._candidates if other is not candidate]
        return False

    def _reject(self, proposal: Proposal, reason: str) -> None:
        self.rejections.append(Rejection(proposal.recipe_text, reason))


def cancel(tasks: Sequence[futures.Future[Any]]) -> None:
    for task in reversed(tasks):  # from the back, so that a freed worker finds nothing to start
        task.cancel()
