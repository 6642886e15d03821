"""Recognises the merging of tuples across a team, by its results on sampled inputs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import suppress
from itertools import permutations

import numpy as np

from mapo.rewrite.cooperation.inputs import Version, source_of
from mapo.rewrite.cooperation.teams import Team
from mapo.rewrite.reductions.operators import EXPONENTIALS
from mapo.rewrite.symbolic.lockstep import NotFollowedError
from mapo.rewrite.symbolic.sampling import TRIALS, Samples, agree, sampled
from mapo.rewrite.symbolic.terms import UNDEFINED, Term, terms_under

# What each variable of a tuple ends as. Equal names are equal values, whichever operator gives them.
COMPONENTS = {
    "argmax": ("max", "argmax"),
    "argmin": ("min", "argmin"),
    "softmax": ("max", "softmax"),
    "softmax2": ("max", "softmax2"),
    "welford": ("+", "mean", "squares"),
}

_WITHOUT_TIES = 0.9  # of the samples that are not made to have any
_Sources = Mapping[Version, int]  # with the threads whose values of each are used


class PartialMerges:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._sources: dict[Term, _Sources] = {UNDEFINED: {}}
        self._inputs: list[Term] = []
        self._samples: dict[tuple[str, tuple[Version, ...]], tuple[list[Samples], dict[Term, Samples]]] = {}
        self._expected: dict[Hashable, list[Samples]] = {}
        self.has_own_ties = False  # a position was found, but of equal values not always the first

    def of(self, term: Term) -> tuple[str, tuple[Version, ...], Version, int] | None:
        """The operator, its tuple, the one of those whose result the term is, and the team."""
        sources = self._sources_of(term)
        threads = next(iter(sources.values()), 0)
        is_whole = all(each == self._team.mates[threads.bit_length() - 1] for each in sources.values())
        if not 1 <= len(sources) <= 3 or not is_whole or any(each.is_uniform for each in sources):
            return None
        for name in COMPONENTS:
            for versions in (each for each in permutations(sources) if _has_types(name, each)):
                with suppress(NotFollowedError):
                    if own := self._matching(term, name, versions, threads):
                        return name, versions, own, threads
        return None

    def _sources_of(self, term: Term) -> _Sources:
        for each in terms_under([term], self._sources.__contains__):
            if each in self._sources:
                continue
            found = dict([source_of(each)] if each.is_input else [])
            self._inputs += [each] * each.is_input
            for operand in each.operands:
                for version, threads in self._sources[operand].items():
                    found[version] = found.get(version, 0) | threads
            self._sources[each] = found
        return self._sources[term]

    def _matching(self, term: Term, name: str, versions: tuple[Version, ...], threads: int) -> Version | None:
        if (name, versions) not in self._samples:
            self._samples[name, versions] = _random_parts(name, len(self._team.mates)), {}
        parts, values = self._samples[name, versions]
        for each in self._inputs:
            version, owner = source_of(each)
            if each not in values and version in versions:
                values[each] = parts[versions.index(version)][owner.bit_length() - 1]
        if (name, threads) not in self._expected:
            members = [at for at in range(threads.bit_length()) if threads >> at & 1]
            self._expected[name, threads] = _merged(name, [part[members] for part in parts])
        (found,) = sampled([term], values)
        # Where parts are empty, a merge that divides 0 by 0 sets no standard.
        is_excused = np.isnan(found) & (np.arange(TRIALS) % 2 == 1) & (name == "welford")
        for version, expected in zip(versions, self._expected[name, threads], strict=False):
            if version.variable.type == term.type and (agree(found, expected) | is_excused).all():
                return version
        if name in ("argmax", "argmin"):
            self.has_own_ties |= agree(found, self._expected[name, threads][1])[::2].mean() > _WITHOUT_TIES
        return None


def _has_types(name: str, versions: tuple[Version, ...]) -> bool:
    kinds = [each.variable.type.kind for each in versions]
    if name == "welford":
        return kinds[0] != "other" and set(kinds[1:]) <= {"float"}
    return len(kinds) == 2 and (
        kinds == ["float"] * 2 if name in EXPONENTIALS else versions[1].variable.type.is_integer
    )


def _random_parts(name: str, threads: int) -> list[Samples]:
    """For each variable, a row for each thread. Half of the trials have ties, or parts that are empty."""
    random, shape = np.random.default_rng(0), (threads, TRIALS)
    is_odd = np.arange(TRIALS) % 2 == 1
    spread, positive = random.normal(0, 3, shape), random.uniform(0.1, 5, shape)
    if name == "welford":
        is_used = ~is_odd | (random.random(shape) < 0.7) | (np.arange(threads)[:, None] % 2 == 0)
        return [np.ceil(positive) * is_used, spread * is_used, positive * is_used]
    tied = np.round(np.clip(spread, -2, 2))
    if name in EXPONENTIALS:
        return [np.where(is_odd, tied, spread), positive]
    return [
        np.where(is_odd, tied, np.round(spread * 1000)),
        random.integers(0, 10**6, shape).astype(np.float64),
    ]


def _merged(name: str, parts: list[Samples]) -> list[Samples]:
    first, second, *rest = parts
    if name == "welford":
        mean = (first * second).sum(0) / first.sum(0)
        return [first.sum(0), mean, (rest[0] + first * (second - mean) ** 2).sum(0)]
    top = first.min(0) if name == "argmin" else first.max(0)
    if name in EXPONENTIALS:
        return [top, (second * getattr(np, EXPONENTIALS[name])(first - top)).sum(0)]
    return [top, np.where(first == top, second, np.inf).min(0)]
