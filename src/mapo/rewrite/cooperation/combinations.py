"""Says what a thread holds after an exchange: a reduction over its whole team, or a formula of such."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mapo.rewrite.cooperation.inputs import Version, source_of
from mapo.rewrite.cooperation.merges import COMPONENTS, PartialMerges
from mapo.rewrite.cooperation.teams import Team
from mapo.rewrite.ir import Binary, Call, Declare, Element, Expression, Name, Reduce, Select, Type
from mapo.rewrite.ir.build import binary
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.reductions.operators import IDEMPOTENT, extreme, is_identity
from mapo.rewrite.symbolic.integers import number
from mapo.rewrite.symbolic.lockstep import NotFollowedError
from mapo.rewrite.symbolic.terms import UNDEFINED, Term, Value, terms_under

_DEEPEST_FORMULA = 150
_MOST_VERSIONS = 8
_ANY_THREAD = -1  # as a set of bits


@dataclass(frozen=True)
class _Fold:
    """The values of some versions in some threads, and perhaps constants, under one plain operator."""

    operator: str | None
    threads: Mapping[Version, int]
    constants: frozenset[Term] = frozenset()
    compares: bool = False


@dataclass
class _Needed:
    operator: str
    results: dict[Version, Name]
    needs_numbers: bool = False


class Combinations:
    def __init__(self, team: Team, new_name: Callable[[str], str]) -> None:
        self._team, self._new_name = team, new_name
        self.merges = PartialMerges(team)
        self._folds: dict[Term, _Fold | None] = {}
        self._needed: list[_Needed] = []
        self._results: dict[tuple[str, Version], Name] = {}
        self.moves_loads = False

    def formula(self, values: Sequence[Value], threads: Sequence[int], of: Type) -> Expression:
        """One expression that has each thread's value there. The reductions that it names are noted."""
        memory: dict[Term, tuple[Expression, int]] = {}
        found: list[Expression] = []
        for value, thread in zip(values, threads, strict=True):
            expression, valid = (
                (number(value, of), _ANY_THREAD)
                if isinstance(value, int)
                else self._formula(value, memory, 0)
            )
            if not valid >> thread & 1 or (found and expression is not found[-1] and expression != found[-1]):
                raise NotFollowedError("threads hold different parts of a result")
            found = [expression]
        return found[0]

    def place_reductions(self) -> None:
        for needed in self._needed:
            versions = list(needed.results)
            last = max(versions, key=lambda version: version.born)
            if last.after is None or any(version.died <= last.born for version in versions):
                raise NotFollowedError(f"only some threads have a part of {last.variable.name}")
            parts, results = tuple(each.variable for each in versions), tuple(needed.results.values())
            last.after += [Declare(each.name, each.type) for each in results]
            last.after.append(Reduce(needed.operator, parts, results, needed.needs_numbers))

    def _formula(
        self, term: Term, memory: dict[Term, tuple[Expression, int]], depth: int
    ) -> tuple[Expression, int]:
        """With the threads in which the expression has the term's value."""
        if term not in memory:
            memory[term] = term.node, 0
            if term is not UNDEFINED and depth < _DEEPEST_FORMULA:
                memory[term] = self._reduced(term) or self._rebuilt(term, memory, depth)
            if not memory[term][1] and (merged := self.merges.of(term)):
                name, versions, own, threads = merged
                memory[term] = self._result(name, versions, own), threads
        return memory[term]

    def _rebuilt(
        self, term: Term, memory: dict[Term, tuple[Expression, int]], depth: int
    ) -> tuple[Expression, int]:
        valid = _ANY_THREAD
        if term.is_input:
            version, threads = source_of(term)
            valid = threads if version.died == math.inf else 0
        for operand in term.operands:
            if not (valid := valid & self._formula(operand, memory, depth + 1)[1]):
                return term.node, 0
        self.moves_loads |= isinstance(term.node, Element)
        return term.expression(lambda operand: memory[operand][0]), valid

    def _reduced(self, term: Term) -> tuple[Expression, int] | None:
        for each in terms_under([term], self._folds.__contains__):
            if each not in self._folds:
                self._folds[each] = self._fold(each)
        fold = self._folds[term]
        if not fold or not fold.operator or len(set(fold.threads.values())) != 1:
            return None
        versions = sorted(fold.threads, key=lambda version: version.born)
        threads = fold.threads[versions[0]]
        if threads != self._team.mates[threads.bit_length() - 1]:
            return None
        total, *others = (self._result(fold.operator, [each], each, fold.compares) for each in versions)
        whole: Expression = total
        for other in (*others, *sorted((each.expression() for each in fold.constants), key=repr)):
            is_extreme = fold.operator in ("max", "min")
            whole = (
                extreme(fold.operator, whole, other) if is_extreme else binary(fold.operator, whole, other)
            )
        return whole, threads

    def _fold(self, term: Term) -> _Fold | None:
        if term.constant is not None:
            return _Fold(None, {}, frozenset([term]))
        if term.is_input and term is not UNDEFINED:
            source, threads = source_of(term)
            return None if source.is_uniform else _Fold(None, {source: threads})
        combining = _operator(term)
        left, right = (self._folds[each] for each in term.operands[-2:]) if combining else (None, None)
        if not combining or not left or not right or not {left.operator, right.operator} <= {None, combining}:
            return None
        both = dict(left.threads)
        for version, threads in right.threads.items():
            if both.get(version, 0) & threads and combining not in IDEMPOTENT:  # it is counted twice
                return None
            both[version] = both.get(version, 0) | threads
        if len(both) > _MOST_VERSIONS or any(version.variable.type != term.type for version in both):
            return None
        constants = frozenset(
            each for each in left.constants | right.constants if not is_identity(combining, each.expression())
        )
        if constants and (
            combining not in ("max", "min") or any(math.isnan(each.constant or 0) for each in constants)
        ):
            return None
        compares = isinstance(term.node, Select) and term.type.kind == "float"
        return _Fold(combining, both, constants, compares or left.compares or right.compares)

    def _result(self, name: str, versions: Sequence[Version], own: Version, compares: bool = False) -> Name:
        """A maximum that is also part of a softmax, say, is computed once."""
        keys = list(zip(COMPONENTS.get(name, (name,)), versions, strict=False))
        for key in keys:
            if key not in self._results:
                self._results[key] = Name(self._new_name(key[1].variable.name), key[1].variable.type)
        results = {version: self._results[part, version] for part, version in keys}
        needed = _Needed(name, results, compares or name in ("argmax", "argmin"))
        for other in [each for each in self._needed if set(each.results.values()) & set(results.values())]:
            self._needed.remove(other)
            if len(other.results) > 1 < len(results) and other.operator != needed.operator:
                raise NotFollowedError(f"{own.variable.name} is combined in two ways")
            wider, narrower = sorted(
                (other, needed), key=lambda each: (-len(each.results), each.operator in COMPONENTS)
            )
            needed = _Needed(
                wider.operator, wider.results | narrower.results, other.needs_numbers or needed.needs_numbers
            )
        self._needed.append(needed)
        return results[own]


def _operator(term: Term) -> str | None:
    if term.type.kind in ("other", "bool"):
        return None
    match term.node:
        case Binary("+" | "*" | "&" | "|" | "^" as name):
            return name
        case Call(name, (_, _)) if intrinsic(name).computes in ("max", "min"):
            return intrinsic(name).computes
        case Select():
            test, then, otherwise = term.operands
            if isinstance(test.node, Binary) and test.node.operator in ("<", "<=", ">", ">="):
                is_greater = (test.node.operator[0] == ">") == (test.operands[0] is then)
                return ("max" if is_greater else "min") if set(test.operands) == {then, otherwise} else None
    return None
