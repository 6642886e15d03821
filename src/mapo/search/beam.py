"""The strategy as a proposer: a beam of the best recipes, each changed where its limiter points."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, cycle, islice

from mapo.analysis.result import Analysis
from mapo.frontends import SourceKernel
from mapo.rewrite import Constraints, Recipe
from mapo.rewrite.applying import binds_loops
from mapo.rewrite.output import as_launched
from mapo.rewrite.steps import Step
from mapo.search.candidates import Candidate
from mapo.search.ranking import TIE
from mapo.search.recipe_proposer import RecipeProposal
from mapo.search.strategy import (
    derived_in_turn,
    moves_from,
    notes_on,
    small_edits,
    sound_result,
    without_each_hint,
)
from mapo.search.strategy.moves import HINTS

_FIRST_ROUND = 2
_LATER_ROUND = 4
_MOST_ROUNDS = 4
_RIVAL = 1.25  # times the best; a recipe of another kind that comes this close stays in the beam
_HOPELESS, _MOST_HOPELESS = 2, 3  # times the best, and how many of those end the deriving
_SETTLED, _FAR = 1.05, 1.3  # times the least that the kernel's data and arithmetic allow
_SUSTAINED = 1.25  # times the floor: what DRAM may take for the bytes that must move, at a rate it can hold


def headroom(analysis: Analysis) -> float:
    """By what factor any rewrite could still speed it up, as far as the model knows."""
    launch_us = analysis.terms_us["launch"]
    floor_us = analysis.floor_us - launch_us
    return analysis.time_us / (
        launch_us + max(floor_us, min(analysis.terms_us["dram"], _SUSTAINED * floor_us))
    )


class StrategyProposer:
    def __init__(
        self, kernel: SourceKernel, constraints: Constraints, before: Analysis, breadth: int = 1
    ) -> None:
        """`breadth` multiplies the size of each round."""
        self._kernel, self._constraints = as_launched(kernel), constraints
        self._before, self._breadth = before, breadth
        savings = {each.kind: each.saving_us / before.time_us for each in reversed(before.findings)}
        self._derived = derived_in_turn(self._kernel, kernel.gpu, constraints, savings)
        self._small_edits = small_edits(self._kernel, constraints)
        self._seen: set[Recipe] = set()
        self._bests_us: list[float] = []  # before each round
        self.notes = notes_on(self._kernel)

    def propose(self, ranked: Sequence[Candidate]) -> list[RecipeProposal]:
        gainers = [one for one in ranked if TIE * one.analysis.time_us < self._before.time_us]
        best = gainers[0].analysis if gainers else self._before
        self._bests_us.append(min((one.cautious_us for one in ranked), default=math.inf))
        if self._has_ended(best):
            return []
        is_near = bool(gainers) and headroom(best) <= _FAR
        size = self._breadth * (_LATER_ROUND if self._seen and not is_near else _FIRST_ROUND)
        hopeful = [one for one in ranked if one.analysis.time_us < _HOPELESS * best.time_us]
        leader, *rivals = [self._moves(one) for one in _beam(gainers or hopeful)] or [iter(())]
        # Derived recipes come in the order of their promise, so after some hopeless ones no better will.
        others = [*rivals, *[self._derived] * (not is_near and len(ranked) - len(hopeful) < _MOST_HOPELESS)]
        sources = [leader, *others, leader, *others[-1:]] if gainers else [self._derived, leader]
        sources[:0] = [self._small_edits] * (bool(self._seen) and not gainers)
        chosen: list[Recipe] = []
        for source in islice(cycle(sources), len(sources) * size):
            if len(chosen) < size:
                chosen += islice(self._fresh(source), 1)
        return [RecipeProposal(recipe, self._constraints) for recipe in chosen]

    def propose_polish(self, ranked: Sequence[Candidate]) -> list[RecipeProposal]:
        """Smaller changes that may tie with the best: edits in place, and its recipe without each hint.

        A hint stays if leaving it out has been seen to cost time.
        """
        best = ranked[0].proposal
        if not isinstance(best, RecipeProposal):
            return []
        times_us = {
            one.proposal.recipe: one.cautious_us for one in ranked if isinstance(one.proposal, RecipeProposal)
        }
        needed = {
            hint
            for recipe, time_us in times_us.items()
            for hint, shorter in without_each_hint(recipe)
            if shorter in self._seen and times_us.get(shorter, math.inf) > TIE * time_us
        }
        recipes = self._sound(
            shorter for hint, shorter in without_each_hint(best.recipe) if hint not in needed
        )
        edits = self._small_edits if binds_loops(best.recipe) else ()
        return [RecipeProposal(each, self._constraints) for each in self._fresh(chain(edits, recipes))]

    def _has_ended(self, best: Analysis) -> bool:
        """Far from the floor, it takes two rounds without a gain."""
        if headroom(best) <= _SETTLED and best.limiter in ("dram", "launch"):
            return True
        times_us, patience = self._bests_us, 2 if headroom(best) > _FAR else 1
        is_stuck = len(times_us) > patience and times_us[-1 - patience] < TIE * times_us[-1]
        return is_stuck or len(times_us) > _MOST_ROUNDS

    def _moves(self, candidate: Candidate) -> Iterator[Recipe]:
        if not isinstance(candidate.proposal, RecipeProposal):
            return iter(())
        recipe = candidate.proposal.recipe
        return self._sound(moves_from(self._kernel, recipe, candidate.analysis, candidate.spills), recipe)

    def _sound(self, recipes: Iterable[Recipe], unlike: Recipe | None = None) -> Iterator[Recipe]:
        """Without those that give the same code as `unlike`."""
        result = partial(sound_result, self._kernel, self._kernel.gpu, self._constraints)
        same = unlike and result(unlike)
        yield from (each for each in recipes if each not in self._seen and result(each) not in (None, same))

    def _fresh(self, recipes: Iterator[Recipe]) -> Iterator[Recipe]:
        for recipe in recipes:
            if recipe not in self._seen:
                self._seen.add(recipe)
                yield recipe


def _beam(ranked: Sequence[Candidate]) -> list[Candidate]:
    """The best, and the best of another kind if that comes close."""
    near = (one for one in ranked if one.cautious_us <= _RIVAL * ranked[0].cautious_us)
    return [*ranked[:1], *islice((one for one in near if _kind(one) != _kind(ranked[0])), 1)]


def _kind(candidate: Candidate) -> tuple[bool, set[type[Step]]]:
    steps = candidate.proposal.recipe.steps if isinstance(candidate.proposal, RecipeProposal) else ()
    return candidate.spills, {type(step) for step in steps if not isinstance(step, HINTS)}
