"""The search: rounds of proposals are ranked by the model, and the best that verifies is the result."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from mapo.kernel import Kernel
from mapo.rewrite import Freedoms, Recipe
from mapo.search.candidates import Candidate, Proposer, build_candidate
from mapo.search.outcome import Details, changed, unchanged
from mapo.search.ranking import TIE, Budget, Progress, Ranking
from mapo.search.results import Optimization
from mapo.search.strategy import RecipeProposal, StrategyProposer
from mapo.search.workers import local_workers

DEFAULT_BUDGET_SECONDS = 50.0
WORTHWHILE_SPEEDUP = 1.1
_EXPLORING_SHARE = 0.7  # of the budget; the rest is for verifying, which is never cut short
_SPARE_TRIES = 4  # candidates that may fail verification before the search gives up


def search_kernel(
    kernel: Kernel,
    freedoms: Freedoms,
    *,
    folder: Path,
    budget_seconds: float = DEFAULT_BUDGET_SECONDS,
    finalists: int = 1,
    progress: Progress | None = None,
) -> Optimization:
    """`folder` is where the file will be saved. `finalists` is how many of the best are to be verified."""
    with local_workers() as workers:
        ranking = Ranking(kernel, workers, Budget(budget_seconds, progress), keep_order=freedoms.keep_order)
        proposer = StrategyProposer(kernel, freedoms)
        notes = list(proposer.notes)
        if not _explore(ranking, proposer):
            notes.append("The search ran out of time; a larger --budget may find a faster kernel.")
        promising = [one for one in ranking.best_first() if ranking.speedup(one) >= WORTHWHILE_SPEEDUP]
        if not promising:
            return unchanged(
                ranking, [f"No rewrite is predicted to gain {WORTHWHILE_SPEEDUP - 1:.0%}.", *notes]
            )
        winner = _verify_best(ranking, promising[: finalists + _SPARE_TRIES], finalists)
        if winner is None:
            reason = (
                f"No faster kernel passed verification. The last one tried: {ranking.rejections[-1].reason}"
            )
            return unchanged(ranking, [reason, *notes])
        return changed(ranking, winner, folder, notes)


def replay_recipe(
    kernel: Kernel, recipe: Recipe, freedoms: Freedoms, *, folder: Path, progress: Progress | None = None
) -> Optimization:
    """Applies the recipe whatever it gains. If its kernel is wrong, nothing changes; the verdict says why."""
    candidate = build_candidate(kernel, RecipeProposal(recipe, freedoms))
    with local_workers() as workers:
        budget = Budget(DEFAULT_BUDGET_SECONDS, progress)
        ranking = Ranking(kernel, workers, budget, keep_order=freedoms.keep_order)
        ranking.add(candidate)
        verifying, details = ranking.start_verifying(candidate), Details(ranking, candidate)
        verdict = verifying.result()
        if ranking.passes(candidate, verifying):
            return changed(ranking, details, folder, [])
        return dataclasses.replace(unchanged(ranking, []), recipe=str(recipe), verdict=verdict)


def _explore(ranking: Ranking, proposer: Proposer) -> bool:
    """Whether it ended by itself: at the roofline, with nothing left to try, or with a round of no gain."""
    while ranking.best_us > TIE * ranking.before.floor_us:
        earlier_us = ranking.best_us
        if not ranking.predict(proposer.propose(ranking.best_first()), _EXPLORING_SHARE):
            return False
        if earlier_us < TIE * ranking.best_us:
            break
    return True


def _verify_best(ranking: Ranking, candidates: Sequence[Candidate], finalists: int) -> Details | None:
    """The first that passes. Those after it are verified until `finalists` have passed."""
    remaining = iter(candidates)
    for candidate in remaining:
        verifying, details = ranking.start_verifying(candidate), Details(ranking, candidate)
        if ranking.passes(candidate, verifying):
            break
        details.cancel()
    else:
        return None
    for candidate in remaining:
        if len(ranking.verdicts) < finalists:
            ranking.passes(candidate, ranking.start_verifying(candidate))
    return details
