"""The data of the trials on chosen values, the most telling first."""

import dataclasses
import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mapo.launch import BufferSpec
from mapo.verifier.constants import Constants
from mapo.verifier.fields import fields_of
from mapo.verifier.inputs import Number, TrialPlan, Values
from mapo.verifier.patterns import Pattern, with_neighbours

_WHOLE = (-3.0, -2.0, -1.0, 0.0, 0.0, 1.0, 2.0, 3.0)
_HALVES = (-2.5, -1.5, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 1.5, 2.5)
_QUARTERS = tuple(step / 4 for step in range(-8, 9))
# Halfway between two numbers of bfloat16, half and float.
_NARROWING_TIES = tuple(
    sign * (1 + odd * 2.0**-bits) for bits in (8, 11, 24) for odd in (1, 3) for sign in (1, -1)
)
_POWERS = tuple(sign * 2**bits for bits in (7, 8, 15, 16, 24, 31, 32, 63, 64) for sign in (1, -1))
_LIMITS = (*_POWERS, *(power - 1 for power in _POWERS))
_MODERATE = 2**18  # up to here a constant is no cause of overflow, and can be an index
_CONSTANTS_IN_A_TRIAL, _MOST_CONSTANTS = 12, 60
_START_VALUES = 2
_BUFFERS_ALONE = 4
_FEW = 1 / 256

# Exponents, by the largest that a type has. Products of two, three and four overflow at different ones.
_SCALES: Mapping[str, Mapping[int, int]] = {
    "values in the thousands": {16: 8, 128: 10, 1024: 10},
    "values in the billions": {128: 33, 1024: 33},
    "tiny values": {16: -12, 128: -27, 1024: -56},
}
_HUGE = {16: 10, 128: 100, 1024: 900}
_PAST_SQUARES = {128: 70, 1024: 600}
_OCTAVES = 6

_PatternFor = Callable[[np.dtype[Any]], Pattern]  # from the widest floating type in a buffer


class DataPlans:
    """Plans with no sizes yet. `buffers` are those that are made up, and `inputs` those that are read.

    Data is also compared with `scalars`, which are the arguments that these trials will have.
    """

    def __init__(
        self,
        buffers: Mapping[str, BufferSpec],
        inputs: Collection[str],
        scalars: Mapping[str, Number],
        ours: Constants,
        theirs: Constants,
    ) -> None:
        self._buffers, self._read, self._scalars = buffers, inputs, scalars
        floating = [name for name, spec in buffers.items() if _widest_float(spec) is not None]
        self._inputs = [name for name in floating if name in inputs][:_BUFFERS_ALONE]
        has_same_range = ours.narrows_to_half == theirs.narrows_to_half
        self.is_polynomial = ours.is_polynomial and theirs.is_polynomial and has_same_range
        self._disputed = sorted(ours.floats ^ theirs.floats, key=abs)
        self._floats = [*self._disputed, *sorted(ours.floats & theirs.floats, key=abs)]
        self._rounds = ours.rounds_to_whole or theirs.rounds_to_whole
        # A kernel that scales in another way may round to the other side, and be right.
        shared = ours.scalings & theirs.scalings
        scaled = [*sorted(ours.scaled ^ theirs.scaled), *sorted(ours.scaled & theirs.scaled)]
        self._scaled = [
            float(one.value) for one in scaled if one[:2] in shared and abs(one.value) <= _MODERATE
        ]
        self._integers = [
            *sorted(ours.integers ^ theirs.integers, key=abs, reverse=True),
            *sorted(ours.integers & theirs.integers, key=abs, reverse=True),
        ]

    def plans(self, *, finite: bool) -> list[TrialPlan]:
        plans = [self.whole_numbers()]
        if not self.is_polynomial:
            plans += self._thresholds()
        if not finite:
            plans += self._not_finite()
        plans += self._integer_plans()
        plans += self._magnitudes()
        return [plan for plan in plans if plan.fills]

    @staticmethod
    def depends_on_tiles(plan: TrialPlan) -> bool:
        """A tie, or a masked stretch, may be mishandled only within one thread's or one tile's share."""
        return plan.values == "whole" or plan.purpose.endswith("masked with -inf")

    def whole_numbers(self) -> TrialPlan:
        return self._plan("small whole numbers", "whole", lambda _: Pattern(_WHOLE))

    def signs(self) -> TrialPlan:
        """Millions of these, or of their products, have an exact sum."""
        return self._plan("the given sizes, with only 1 and -1", "whole", lambda _: Pattern((1.0, -1.0)))

    def equal_terms(self) -> TrialPlan:
        """Their rounding errors do not cancel."""
        return self._plan("equal terms in a long sum", "extreme", lambda _: Pattern((1.1,), (1,)))

    def cancelling_terms(self) -> Iterator[TrialPlan]:
        """Any three in a row add up to the small one, which a `float` sum loses. Their factors are all 1."""
        terms = Pattern((2.0**26, 1.25, -(2.0**26)), in_turn=True)
        return self._among_ones("terms of {} that cancel", "extreme", _always(terms))

    def few_nans(self) -> TrialPlan:
        return self._plan("a few NaNs", "nans", lambda _: Pattern((math.nan,), share=_FEW))

    def near_integer(self, value: int) -> TrialPlan:
        return self._plan("", "extreme", _always(Pattern(integers=tuple(range(value - 2, value + 3)))))

    def _thresholds(self) -> Iterator[TrialPlan]:
        def near(constants: list[float], *others: float) -> _PatternFor:
            signed = [sign * constant for constant in constants for sign in (1, -1)]
            return lambda dtype: Pattern((*constants, *with_neighbours(signed, dtype), *others), share=1 / 2)

        moderate = [constant for constant in self._floats if abs(constant) <= _MODERATE]
        yield self._plan(
            "the kernels' constants, and halves", "ties", near(moderate[:_CONSTANTS_IN_A_TRIAL], *_HALVES)
        )
        for start in range(_CONSTANTS_IN_A_TRIAL, min(len(moderate), _MOST_CONSTANTS), _CONSTANTS_IN_A_TRIAL):
            yield self._plan(
                "more of the kernels' constants",
                "ties",
                near(moderate[start : start + _CONSTANTS_IN_A_TRIAL]),
            )
        if floats := {name: value for name, value in self._scalars.items() if isinstance(value, float)}:
            plan = self._plan("values equal to the scalars", "ties", near([*floats.values()]))
            yield dataclasses.replace(plan, scalars=floats)
            # Sums, products and quotients of these are exact, so they too land on thresholds.
            multiples = [one * factor for one in moderate[:_CONSTANTS_IN_A_TRIAL] for factor in (1 / 2, 2)]
            plan = self._plan(
                "quarters, and scalars of a half", "ties", _always(Pattern((*_QUARTERS, *multiples)))
            )
            yield dataclasses.replace(plan, scalars=dict.fromkeys(floats, 1 / 2))
        # For a sum of squares. Those up to 3 are among the small whole numbers.
        roots = [one**0.5 for one in moderate if one > 3**2 and one**0.5 % 1 == 0]
        if scaled := [*roots, *self._scaled][:_CONSTANTS_IN_A_TRIAL] + [0.5, 1.0] * self._rounds:
            yield self._plan(
                "values on the edge of a comparison or a rounding",
                "ties",
                near(scaled, *[0.0] * len(scaled) * 2),
            )
        if self._rounds:
            yield self._plan("values with one bit of fraction, or none", "scaled", _last_fractions)
        others = [one for one in self._disputed if one not in moderate[:_MOST_CONSTANTS]]
        if others:
            yield self._plan("constants of one kernel only", "ties", near(others[-_CONSTANTS_IN_A_TRIAL:]))
        yield from self._each_alone("huge negative values", _powers(_HUGE, -1))

    def _not_finite(self) -> Iterator[TrialPlan]:
        yield self.few_nans()
        if 0 in self._disputed:  # a product with zero that only one kernel skips
            yield self._plan(
                "zeros and a few NaNs", "nans", _always(Pattern((math.nan, *[0.0] * 31), share=1 / 2))
            )
        for name in [] if self.is_polynomial else self._inputs:
            yield self._plan(f"{name} masked with -inf", "infinities", _patches(-math.inf), name)
            yield self._plan(f"NaNs in {name}", "nans", _patches(math.nan), name)
        yield self._plan(
            "a few infinities", "infinities", lambda _: Pattern((math.inf, -math.inf), share=_FEW)
        )
        if not self.is_polynomial:
            yield self._plan("patches of inf", "infinities", _patches(math.inf))
            for infinity in (-math.inf, math.inf):
                yield self._plan(f"only {infinity}", "infinities", _always(Pattern((infinity,))))

    def _magnitudes(self) -> Iterator[TrialPlan]:
        draw = random.Random(0)
        mixed = (
            tuple(draw.choice((-1, 1)) * 2 ** draw.uniform(-12, 12) for _ in range(251)) + 2 * _NARROWING_TIES
        )
        offset = tuple(draw.uniform(1000, 1002) for _ in range(251))
        yield self._plan("mixed magnitudes", "extreme", _always(Pattern(mixed)))
        yield self._plan("values close together, far from zero", "extreme", _always(Pattern(offset)))
        if self.is_polynomial:
            return
        yield self._plan("zeros", "ties", _always(Pattern((0.0,))))
        yield from self._each_alone("huge values", _powers(_HUGE, 1))
        yield from self._each_alone("values whose squares overflow", _powers(_PAST_SQUARES, 1, -1))
        for purpose, exponents in _SCALES.items():
            yield self._plan(purpose, "scaled", _powers(exponents, 1, -1))
        for start in [one for one in self._disputed if abs(one) > 2**10][-_START_VALUES:]:
            exponent = min(math.frexp(start)[1], 1023)
            past = math.copysign(2.0**exponent, start)
            yield self._plan(f"values past {start:g}", "scaled", _always(Pattern((1.125 * start, past))))
            roots = _powers(dict.fromkeys(_HUGE, (exponent - _OCTAVES) // 2), 1, -1)
            yield self._plan(f"values whose squares pass {abs(start):g}", "scaled", roots)
        # With one sign and factors of 1, whether a sum overflows does not depend on its order.
        yield from self._among_ones("{} near the largest number", "largest", _quarter_of_the_range)

    def _integer_plans(self) -> Iterator[TrialPlan]:
        near = [constant + step for constant in self._integers[:_CONSTANTS_IN_A_TRIAL] for step in (-1, 0, 1)]
        draw = random.Random(0)
        wide = [(2**bits + draw.getrandbits(bits - 1)) for bits in (6, 14, 30, 61) for _ in range(32)]
        scalars = [one for one in self._scalars.values() if isinstance(one, int)]
        # PTX writes a constant with a sign or without, whatever the type.
        wrapped = {
            one % 2**bits - top
            for one in near
            for bits in (8, 16, 32, 64)
            for top in (0, 2**bits)
            if one < 0 or one.bit_length() == bits
        }
        sets = {
            "the kernels' integer constants": [0, 1, *(one for one in near if 0 <= one <= _MODERATE)],
            # A marker, such as a label of -100, is allowed where its neighbours are no valid index.
            "negative markers": [one for one in (*scalars, *self._integers) if -_MODERATE <= one < 0],
            "integers equal to the scalars": [
                one + step for one in scalars if one > 0 for step in (-1, 0, 1)
            ],
            "negative integers, and the limits of types": [-2, -1, 0, 1, *near, *_LIMITS, *sorted(wrapped)],
        }
        for purpose, values in sets.items():
            yield self._plan(purpose, "extreme", _always(Pattern(integers=tuple(values), share=1 / 2)))
        for purpose, sign in (("only large integers", 1), ("only large negative integers", -1)):
            fills = {name: _widest(wide, sign, spec) for name, spec in self._buffers.items()}
            yield TrialPlan(
                purpose, fills={name: one for name, one in fills.items() if one}, values="extreme"
            )
        fills = {name: _neighbours(spec) for name, spec in self._buffers.items() if name in self._read}
        purpose = "every byte, and large integers close together"
        yield TrialPlan(purpose, fills={name: one for name, one in fills.items() if one}, values="extreme")

    def _each_alone(self, purpose: str, pattern_for: _PatternFor) -> Iterator[TrialPlan]:
        """Were two buffers huge, the mere order of a product would decide whether it overflows."""
        return (self._plan(f"{purpose} in {name}", "scaled", pattern_for, name) for name in self._inputs)

    def _among_ones(self, purpose: str, values: Values, pattern_for: _PatternFor) -> Iterator[TrialPlan]:
        """For each input whose stated range has room for the whole pattern."""
        ones = self._plan("", values, _always(Pattern((1.0,)))).fills
        for name in self._inputs:
            plan = self._plan(purpose.format(name), values, pattern_for, name)
            if plan.fills.get(name) == pattern_for(np.dtype(_widest_float(self._buffers[name]))):
                yield dataclasses.replace(plan, fills={**ones, **plan.fills})

    def _plan(self, purpose: str, values: Values, pattern_for: _PatternFor, only: str = "") -> TrialPlan:
        fills = {}
        for name, spec in self._buffers.items():
            widest = _widest_float(spec)
            pattern = pattern_for(np.dtype(np.float32) if widest is None else widest)
            if values not in ("infinities", "nans"):
                pattern = _within_fill(pattern, spec)
            if only in ("", name) and pattern.fits(spec.dtype):
                fills[name] = pattern
        return TrialPlan(purpose, fills=fills, values=values)


def _always(pattern: Pattern) -> _PatternFor:
    return lambda _: pattern


def _patches(value: float) -> _PatternFor:
    return _always(Pattern((value,), share=None))


def _powers(exponents: Mapping[int, int], *signs: int) -> _PatternFor:
    """Powers of two: a product with one is exact, so it does not matter which products a compiler fuses."""

    def pattern(dtype: np.dtype[Any]) -> Pattern:
        least = exponents.get(np.finfo(dtype if dtype.kind == "f" else np.float32).maxexp)
        octaves = () if least is None else range(least, least + _OCTAVES)
        return Pattern(tuple(sign * 2.0**exponent for exponent in octaves for sign in signs))

    return pattern


def _quarter_of_the_range(dtype: np.dtype[Any]) -> Pattern:
    """Each is finite, and a sum of four is not."""
    return Pattern((2.0 ** (np.finfo(dtype if dtype.kind == "f" else np.float32).maxexp - 2),))


def _widest(values: Iterable[int], sign: int, spec: BufferSpec) -> Pattern | None:
    """Those near the end of the range of a buffer of integers. An unsigned one has its top bit set."""
    if spec.fill.kind != "random" or spec.dtype.kind not in "iu":
        return None
    bits = 8 * spec.dtype.itemsize
    start = 2**bits if spec.dtype.kind == "u" and sign < 0 else 0
    return Pattern(integers=tuple(start + sign * one for one in values if bits - 3 < one.bit_length() < bits))


def _neighbours(spec: BufferSpec) -> Pattern | None:
    """As floats, the wide ones would all be equal."""
    if spec.fill.kind != "random" or spec.dtype.kind not in "iu":
        return None
    start = 2 ** (8 * spec.dtype.itemsize - 3)
    return Pattern(integers=tuple(range(-128, 256) if spec.dtype.itemsize == 1 else range(start, start + 4)))


def _last_fractions(dtype: np.dtype[Any]) -> Pattern:
    """Adding a half, or a large number, no longer rounds these."""
    bits = np.finfo(dtype).nmant if dtype.kind == "f" else 7
    sizes = (2.0 ** (bits - 1) + 0.5, 2.0 ** (bits - 1) + 1, 2.0**bits + 1, 2.0**bits + 3)
    return Pattern(tuple(sign * size for size in sizes for sign in (1, -1)))


def _within_fill(pattern: Pattern, spec: BufferSpec) -> Pattern:
    """A stated range is kept to."""
    if spec.fill.kind == "random":
        return pattern
    low, high = spec.fill.low, spec.fill.high
    floats = [
        one for one in pattern.floats if low <= one < high and (spec.fill.kind == "uniform" or one % 1 == 0)
    ]
    if pattern.floats == _WHOLE and spec.fill.kind == "uniform" and len({*floats}) < 3:
        floats = [low + (high - low) * part / 4 for part in range(4)]  # for the ties, at least
    integers = [one for one in pattern.integers if low <= one < high]
    return dataclasses.replace(pattern, floats=tuple(floats), integers=tuple(integers))


def _widest_float(spec: BufferSpec) -> np.dtype[Any] | None:
    floating = (field.dtype for field in fields_of(spec.dtype) if field.is_floating)
    return max(floating, key=lambda dtype: dtype.itemsize, default=None)
