"""Recognises a reduction over a tuple by what one iteration of a loop does to its variables.

The iteration is run on symbols. Whatever does not depend on the tuple is data, and gets random values. An
operator fits if on every sample the iteration either does just what that operator does, or does nothing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mapo.rewrite.ir import Binary, Block, Cast, Name, Type
from mapo.rewrite.ir.traversal import (
    dependent_names,
    names_declared,
)
from mapo.rewrite.reductions.operators import Reduction
from mapo.rewrite.symbolic.lockstep import NotFollowedError
from mapo.rewrite.symbolic.one_thread import OneThread
from mapo.rewrite.symbolic.sampling import TRIALS, Samples, agree, sampled
from mapo.rewrite.symbolic.terms import Term, terms_under

_MOST_VARIABLES = 12
_MOST_GUARDS = 3


def tuple_reductions(body: Block, carried: Sequence[Name], index: Name) -> list[Reduction]:
    """Those that account for some of the variables. Nothing else in the body depends on their values."""
    try:
        iteration = _Iteration(body, carried, index)
        found: list[Reduction] = []
        for first in carried if len(carried) <= _MOST_VARIABLES else ():
            for data in iteration.data:
                rest = [each for each in carried if not any(each in one.variables for one in found)]
                if first in rest and (reduction := iteration.led_by(first, data, rest)):
                    found.append(reduction)
    except NotFollowedError:
        return []
    return found


class _Iteration:
    def __init__(self, body: Block, carried: Sequence[Name], index: Name) -> None:
        following = dependent_names(body, {each.name for each in carried})
        if following - names_declared(body) - {each.name for each in carried}:
            raise NotFollowedError("the running values are used")
        thread = OneThread(following)
        self._before = {each: thread.terms.of(each, origin=0) for each in carried}
        self._index = thread.terms.of(index, origin=0)
        thread.run(body, [0])
        self._after = {each: thread.terms.as_term(thread.values_of(each)[0], each.type) for each in carried}
        moving = set(self._before.values())
        for term in terms_under(self._after.values()):
            # `exp(x - top)` just after `top = x` is no data.
            is_zero = (
                isinstance(term.node, Binary) and term.node.operator == "-" and len({*term.operands}) == 1
            )
            if is_zero or moving.intersection(term.operands):
                moving.add(term)
        leaves = terms_under(self._after.values(), lambda term: term not in moving)
        self.data = [term for term in leaves if term not in moving and term.constant is None]
        if sum(term.type.kind == "bool" for term in self.data) > _MOST_GUARDS:
            raise NotFollowedError("the samples would miss some of its paths")
        random = np.random.default_rng(0)
        self._inputs = {term: _random(random, term.type) for term in (*self._before.values(), *self.data)}

    def led_by(self, first: Name, data: Term, candidates: Sequence[Name]) -> Reduction | None:
        """The reduction of `data` whose extreme or mean is `first`."""
        if data.type.kind in ("bool", "other"):
            return None
        others = [each for each in candidates if each != first]
        return (
            self._located(first, data, others)
            or self._softmax(first, data, others)
            or self._welford(first, data, others)
        )

    def _run(self, variables: Sequence[Name], changed: Mapping[Term, Samples]) -> list[Samples]:
        return sampled([self._after[each] for each in variables], {**self._inputs, **changed})

    def _fits(
        self, expected: Mapping[Name, Samples], changed: Mapping[Term, Samples], is_run: NDArray[np.bool_]
    ) -> bool:
        inputs = {**self._inputs, **changed}
        found = self._run(list(expected), changed)
        return bool(is_run.any()) and all(
            agree(value, np.where(is_run, new, inputs[self._before[variable]])).all()
            for value, (variable, new) in zip(found, expected.items(), strict=True)
        )

    def _old(self, variable: Name) -> Samples:
        return self._inputs[self._before[variable]]

    def _takes(self, variable: Name, data: Term, start: float) -> NDArray[np.bool_]:
        """The samples in which a guard lets an extreme see the data."""
        (found,) = self._run([variable], {self._before[variable]: np.full(TRIALS, start)})
        return agree(found, self._inputs[data])

    def _located(self, best: Name, data: Term, others: Sequence[Name]) -> Reduction | None:
        """With `>=`, a tie with the starting value could not be told from no update."""
        casts = [
            each for each in self.data if isinstance(each.node, Cast) and each.operands == (self._index,)
        ]
        place = next(iter(casts), self._index)
        if data.type != best.type or place not in self.data or place is data:
            return None
        old, values = self._old(best), self._inputs[data].copy()
        values[::4] = old[::4]
        values[1::8] = np.nan if best.type.kind == "float" else values[1::8]
        for name, sign in (("argmax", 1), ("argmin", -1)):
            is_run = self._takes(best, data, -sign * 1000)
            for at in (
                each for each in others if each.type.is_integer and each.type.size >= self._index.type.size
            ):
                places, before = self._inputs[place], self._old(at) - 10 * (at.type.kind == "signed")
                states = [(old, before), *((each, before) for each in self._marks(best))]
                states += [(old, each) for each in self._marks(at)]
                # A tie may also go to the lower position outright, as it does when parts are merged.
                for takes_ties in (False, True):
                    for top, first in states:
                        wins = (sign * values > sign * top) | (
                            takes_ties & (values == top) & (places < first)
                        )
                        expected = {best: np.where(wins, values, top), at: np.where(wins, places, first)}
                        changed = {data: values, self._before[best]: top, self._before[at]: first}
                        if not self._fits(expected, changed, is_run):
                            break
                    else:
                        return Reduction(name, (best, at))
        return None

    def _marks(self, variable: Name) -> list[Samples]:
        """Values that may mean "none yet", as in `best == -1 || value < best`, which chance would miss."""
        found = [self._inputs[each] for each in self.data if each.type.kind not in ("bool", "other")]
        for term in terms_under(self._after.values(), self.data.__contains__):
            if term.constant is not None:
                found += [np.full(TRIALS, sign * float(term.constant)) for sign in (1, -1)]
            elif term.type.kind == "bool" and term.operands == (self._before[variable],) * 2:
                found.append(np.full(TRIALS, np.nan))
        return list(map(np.trunc, found)) if variable.type.is_integer else found

    def _softmax(self, top: Name, data: Term, others: Sequence[Name]) -> Reduction | None:
        if top.type.kind != "float" or data.type != top.type:
            return None
        old, values = self._old(top), self._inputs[data].copy()
        values[::4] = old[::4]
        higher, is_run = np.maximum(old, values), self._takes(top, data, -1000)
        for name, power in (("softmax", np.exp), ("softmax2", np.exp2)):
            plain, weighted = list[Name](), list[Name]()
            for total in (each for each in others if each.type.kind == "float"):
                start = {data: values, self._before[top]: values, self._before[total]: np.zeros(TRIALS)}
                alone = {self._before[each]: np.zeros(TRIALS) for each in others}
                (weight,) = self._run([total], alone | start)
                expected = self._old(total) * power(old - higher) + weight * power(values - higher)
                if self._fits({top: higher, total: expected}, {data: values}, is_run):
                    (plain if (weight[is_run] == 1).all() else weighted).append(total)
            if plain:
                return Reduction(name, (top, *plain, *weighted))
        return None

    def _welford(self, mean: Name, data: Term, others: Sequence[Name]) -> Reduction | None:
        for seen in others if mean.type.kind == "float" else ():
            counts = np.arange(TRIALS, dtype=np.float64) % 7
            changed, gap = {self._before[seen]: counts}, self._inputs[data] - self._old(mean)
            is_run = self._run([seen], changed)[0] == counts + 1
            if not self._fits(
                {seen: counts + 1, mean: self._old(mean) + gap / (counts + 1)}, changed, is_run
            ):
                continue
            growth = gap * gap * counts / (counts + 1)
            squares = [
                each for each in others if self._fits({each: self._old(each) + growth}, changed, is_run)
            ]
            return Reduction("welford", (seen, mean, *squares[:1]))
        return None


def _random(random: np.random.Generator, of: Type) -> Samples:
    if of.kind == "bool":
        return (random.random(TRIALS) < 0.6).astype(np.float64)
    if of.is_integer:  # often 0, as it may serve as a condition
        return np.maximum(random.integers(-20, 50, TRIALS), 0).astype(np.float64)
    return random.normal(0, 3, TRIALS)
