"""The search: rounds of proposals are ranked by the model, and the best that verifies is the result."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mapo.frontends import SourceKernel
from mapo.hardware import hold_contest, local_device
from mapo.llm.chat import Chat
from mapo.progress import Progress
from mapo.rewrite import Constraints, Recipe
from mapo.rewrite.safeguards import original_of
from mapo.search.beam import StrategyProposer
from mapo.search.candidates import Candidate, Proposer, build_candidate
from mapo.search.dialogue.conversation import DEFAULT_ROUNDS, Conversation
from mapo.search.outcome import Details, changed, unchanged
from mapo.search.predictors import Predictor
from mapo.search.ranking import Budget, Ranking
from mapo.search.recipe_proposer import RecipeProposal
from mapo.search.results import Optimization, out_of_time_note
from mapo.workers.pool import open_workers

DEFAULT_BUDGET_SECONDS = 50.0
WORTHWHILE_SPEEDUP = 1.1
_EXPLORING_SHARE = 0.7  # of the budget; the rest is for verifying, which is never cut short
_SHARE_BESIDE_A_MODEL = 0.4
_POLISHING_SHARE = 0.2  # on top of either
_POLISHING_ROUNDS = 3
_BREADTH_WITH_A_FILTER = 3
_SPARE_TRIES = 4  # candidates that may fail verification before the search gives up
_CONTESTANTS = 4


@dataclass(frozen=True)
class SearchRequest:
    constraints: Constraints
    folder: Path  # where the file will be saved
    budget_seconds: float = DEFAULT_BUDGET_SECONDS
    finalists: int = 1  # how many of the best are to be verified
    measure: bool = False  # whether this machine's GPU has the last word
    progress: Progress | None = None
    ray: str | None = None  # the cluster that does the work
    predictor: Predictor | None = None  # a learned model, which corrects the analytical one
    strategy: bool = True  # whether the strategy generator proposes
    chat: Chat | None = None  # the language model that proposes after it
    rounds: int = DEFAULT_ROUNDS  # with that model
    may_defer: bool = True  # whether a launcher may leave small sizes to the original


def search_kernel(kernel: SourceKernel, request: SearchRequest) -> Optimization:
    if request.measure:
        local_device()  # with no GPU, fail now and not after the search
    with _open_ranking(kernel, request) as ranking:
        notes, timed_out = _follow_strategy(ranking, request) if request.strategy else ([], False)
        if request.chat:
            notes += _consult(ranking, request.chat, request)
            timed_out |= not ranking.budget.seconds_left()
        result = _choose(ranking, request, notes, timed_out)
    lead = [out_of_time_note(result.candidates)] * timed_out
    return dataclasses.replace(result, timed_out=timed_out, notes=(*lead, *result.notes))


def _choose(ranking: Ranking, request: SearchRequest, notes: Sequence[str], timed_out: bool) -> Optimization:
    which = "verified rewrite" if request.chat else "rewrite"  # wrong replies have left the ranking
    no_gain = f"No {which}{' tried so far' * timed_out} is predicted to gain {WORTHWHILE_SPEEDUP - 1:.0%}."
    if not (promising := _promising(ranking)):
        if ranking.rejections and not request.chat:
            cause = ranking.rejections[-1].reason.partition("\n")[0]
            notes = [
                f"{len(ranking.rejections)} of {ranking.tried} could not be built or run. The last: {cause}",
                *notes,
            ]
        return unchanged(ranking, notes if timed_out and not ranking.tried else [no_gain, *notes])
    finalists = max(request.finalists, _CONTESTANTS * request.measure)
    tries = promising[: finalists + _SPARE_TRIES]
    # Those may all fail for one reason, which a kernel with the author's launch is unlikely to share.
    tries += [one for one in promising[len(tries) :] if _keeps_launch(ranking, one)][:1]
    best = _verify_best(ranking, tries, finalists)
    if best is None:
        reason = f"No faster kernel passed verification. The last: {ranking.rejections[-1].reason}"
        return unchanged(ranking, [reason, *notes])
    result = _conclude(ranking, best, request, notes)
    # Candidates are ranked by a quick analysis, and the full one may not bear the gain out.
    if not request.measure and result.speedup < WORTHWHILE_SPEEDUP:
        return unchanged(ranking, [no_gain, *notes])
    return result


def replay_recipe(kernel: SourceKernel, recipe: Recipe, request: SearchRequest) -> Optimization:
    """Applies the recipe whatever it gains. If its kernel is wrong, nothing changes; the verdict says why."""
    with _open_ranking(kernel, request) as ranking:
        candidate = build_candidate(kernel, RecipeProposal(recipe, request.constraints))
        ranking.add(candidate)
        verifying, details = ranking.start_verifying(candidate), Details(ranking, candidate)
        verdict = verifying.result()
        if ranking.passes(candidate, verifying):
            return _conclude(ranking, details, request, [])
        return dataclasses.replace(unchanged(ranking, []), recipe=str(recipe), verdict=verdict)


@contextlib.contextmanager
def _open_ranking(kernel: SourceKernel, request: SearchRequest) -> Iterator[Ranking]:
    with open_workers(request.ray) as workers:
        budget = Budget(request.budget_seconds, request.progress)
        yield Ranking(
            kernel,
            workers,
            budget,
            keep_order=request.constraints.keep_order,
            predictor=request.predictor,
            may_defer=request.may_defer,
        )


def _follow_strategy(ranking: Ranking, request: SearchRequest) -> tuple[list[str], bool]:
    """Its notes, and whether it ran out of time."""
    breadth = _BREADTH_WITH_A_FILTER if request.predictor else 1
    proposer = StrategyProposer(ranking.original, request.constraints, ranking.before, breadth)
    share = _SHARE_BESIDE_A_MODEL if request.chat else _EXPLORING_SHARE
    has_ended = _explore(ranking, proposer, share)
    has_ended &= _polish(ranking, proposer, share + _POLISHING_SHARE)
    return list(proposer.notes), not has_ended


def _polish(ranking: Ranking, proposer: StrategyProposer, share: float) -> bool:
    """Whether there was time. The smaller diff wins a tie, so no step stays that gains nothing."""
    for _ in range(_POLISHING_ROUNDS):
        promising = _promising(ranking)
        if promising and not ranking.predict(proposer.propose_polish(promising), share):
            return False
    return True


def _explore(ranking: Ranking, proposer: Proposer, share: float) -> bool:
    """Whether it ended by itself."""
    while proposals := proposer.propose(ranking.best_first()):
        if not ranking.predict(proposals, share):
            return False
    return True


def _consult(ranking: Ranking, chat: Chat, request: SearchRequest) -> list[str]:
    """The model starts from the best kernel that is known to be right."""
    any(_passes(ranking, candidate) for candidate in _promising(ranking)[: 1 + _SPARE_TRIES])
    conversation = Conversation(ranking, chat, request.constraints, request.budget_seconds)
    return conversation.run(request.rounds, is_alone=not request.strategy)


def _promising(ranking: Ranking) -> list[Candidate]:
    """Where none of the file's launches can be changed, only a kernel that keeps them would speed it up."""
    gainers = [one for one in ranking.best_first() if ranking.speedup(one) >= WORTHWHILE_SPEEDUP]
    kept = [one for one in gainers if _keeps_launch(ranking, one)]
    if not 0 < len(kept) < len(gainers) or not original_of(ranking.original).sites.all_stay:
        return gainers
    return [*ranking.best_first(kept), *(one for one in gainers if not _keeps_launch(ranking, one))]


def _keeps_launch(ranking: Ranking, candidate: Candidate) -> bool:
    old, new = ranking.original.options, candidate.rewritten
    return (old.grid, old.block, old.shared) == (new.grid, new.block, new.shared)


def _passes(ranking: Ranking, candidate: Candidate) -> bool:
    is_known = candidate.proposal in ranking.verdicts
    return is_known or ranking.passes(candidate, ranking.start_verifying(candidate))


def _verify_best(ranking: Ranking, candidates: Sequence[Candidate], finalists: int) -> Details | None:
    """The first that passes. Those after it are verified until `finalists` have passed."""
    remaining = iter(candidates)
    for candidate in remaining:
        verifying = None if candidate.proposal in ranking.verdicts else ranking.start_verifying(candidate)
        details = Details(ranking, candidate)
        if verifying is None or ranking.passes(candidate, verifying):
            break
        details.cancel()
    else:
        return _best_known(ranking)
    passed = 1
    for candidate in remaining:
        passed += passed < finalists and _passes(ranking, candidate)
    return details


def _best_known(ranking: Ranking) -> Details | None:
    known = [one for one in _promising(ranking) if one.proposal in ranking.verdicts]
    return Details(ranking, known[0]) if known else None


def _conclude(ranking: Ranking, best: Details, request: SearchRequest, notes: Sequence[str]) -> Optimization:
    if not request.measure:
        return changed(ranking, best, request.folder, notes)
    verified = [one for one in _promising(ranking) if one.proposal in ranking.verdicts] or [best.candidate]
    contest = hold_contest(ranking.original, [one.kernel for one in verified], request.progress)
    if contest.winner is None:
        result = unchanged(ranking, [f"No candidate was measured to be faster on {contest.device}.", *notes])
    else:
        winner = verified[contest.winner]
        details = best if winner is best.candidate else Details(ranking, winner)
        result = changed(ranking, details, request.folder, notes)
    return dataclasses.replace(result, contest=contest)
