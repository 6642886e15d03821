"""Which differences rounding can explain.

A candidate's value passes if the original gets as far from its own when every floating input moves by the
relative error that the original's arithmetic makes anyway. That is measured element by element, so it
follows the data's scale and any cancellation, and nothing that the candidate does can widen it.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapo.verifier.baseline import Baseline
from mapo.verifier.execution import Indices, Memory, gather
from mapo.verifier.fields import Field

_NUDGED_RUNS = 16  # at most; each explains all but a few percent of what is left of honest differences
_HOPELESS = 32  # so many differences, of which a run explains none, are no bad luck
_COARSE_NUDGE = 2.0**-6
_COARSE_RUNS = 3
_ONE_SIGN = 8
_GROSS = 1 / 16
_OUTPUTS_PER_TIE = 1000
_LARGEST_TYPICAL = 100


@dataclass(frozen=True)
class Suspects:
    """Elements of one field of a buffer on which the kernels differ."""

    name: str
    field: Field
    elements: Indices
    expected: NDArray[Any]
    got: NDArray[Any]

    def __len__(self) -> int:
        return self.elements.size

    @property
    def magnitude(self) -> NDArray[np.float64]:
        return np.abs(self.expected.astype(np.float64))

    def where(self, keep: NDArray[np.bool_]) -> Suspects:
        return dataclasses.replace(
            self, elements=self.elements[keep], expected=self.expected[keep], got=self.got[keep]
        )

    def values_in(self, memory: Memory) -> NDArray[Any]:
        return self.field.numbers(gather(memory.contents, self.name, self.elements))

    def distance(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """From the original's values; NaN where either is no finite float, so that no bound holds."""
        if not self.field.is_floating:
            return np.full(len(self), np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            distance = np.abs(np.subtract(values, self.expected, dtype=np.float64))
        return np.where(np.isfinite(distance), distance, np.nan)


def beyond_own_rounding(baseline: Baseline, suspects: Suspects) -> Suspects:
    """The cheap test, which needs no further run and settles all but the elements with cancellation."""
    return suspects.where(~(suspects.distance(suspects.got) <= _allowance(baseline, suspects)))


def beyond_notice(baseline: Baseline, suspects: Suspects) -> Suspects:
    """On extreme data a formula saturates, as `1 + tanh(x)` does, where an equal one keeps a tiny tail.

    Those differ by less than the last place of a typical output. A mask such as -1e30 is not typical.
    """
    if not suspects.field.is_floating or not baseline.rounding(suspects.name).scatter:
        return suspects
    typical = min(baseline.outputs(suspects.name).typical(suspects.field), _LARGEST_TYPICAL)
    return suspects.where(~(suspects.distance(suspects.got) <= suspects.field.epsilon * typical))


def unexplained(baseline: Baseline, groups: list[Suspects]) -> Suspects | None:
    """Of what the cheap test left, the first group that nudging the inputs does not explain either."""
    for group in groups:
        gross = group.where(_is_gross(baseline, group))
        if not baseline.rounding(group.name).scatter:
            return group
        if len(gross) > 1 + baseline.outputs(group.name).count // _OUTPUTS_PER_TIE:
            return gross
    for scatter in sorted({baseline.rounding(group.name).scatter for group in groups}):
        alike = [group for group in groups if baseline.rounding(group.name).scatter == scatter]
        for group in _beyond_nudges(baseline, alike, scatter):
            if left := _beyond_drift(baseline, group):
                return left
    return None


def _allowance(baseline: Baseline, suspects: Suspects) -> NDArray[np.float64]:
    rounding, field = baseline.rounding(suspects.name), suspects.field
    if not rounding.scatter or not field.is_floating:
        return np.zeros(len(suspects))
    magnitude = suspects.magnitude
    scale = magnitude
    if rounding.converts_integers or not baseline.nudger.moves_everything:
        # Terms that cannot be nudged may cancel unseen, so the buffer's usual size stands in for theirs.
        scale = np.maximum(magnitude, baseline.outputs(suspects.name).typical(field))
    return rounding.scatter * scale + field.epsilon * magnitude + field.underflow


def _is_gross(baseline: Baseline, suspects: Suspects) -> NDArray[np.bool_]:
    """Differences that only a near tie in a comparison can excuse, and near ties are rare."""
    if not suspects.field.is_floating:
        return np.ones(len(suspects), bool)
    scale = np.maximum(suspects.magnitude, baseline.outputs(suspects.name).typical(suspects.field))
    return np.logical_not(suspects.distance(suspects.got) <= _GROSS * scale)


def _beyond_nudges(baseline: Baseline, groups: list[Suspects], scatter: float) -> list[Suspects]:
    size = max(scatter, baseline.nudger.finest)
    for key in range(_NUDGED_RUNS):
        memory = baseline.rerun(
            baseline.nudger.nudged(size, key), [(group.name, group.elements) for group in groups]
        )
        if memory is None:
            break
        before = sum(map(len, groups))
        groups = [left for group in groups if (left := _beyond(baseline, group, memory, scatter / size))]
        del memory  # before the next is made
        if not groups or sum(map(len, groups)) == before >= _HOPELESS:
            break
    return groups


def _beyond(baseline: Baseline, suspects: Suspects, nudged: Memory, gain: float) -> Suspects:
    """An integer, a NaN or an infinity must be the very value that the original gives on nudged inputs."""
    values = suspects.values_in(nudged)
    is_same = (values == suspects.got) | ((values != values) & (suspects.got != suspects.got))
    bound = _allowance(baseline, suspects) + gain * suspects.distance(values)
    return suspects.where(~((is_same & (gain == 1)) | (suspects.distance(suspects.got) <= bound)))


def _beyond_drift(baseline: Baseline, suspects: Suspects) -> Suspects:
    """In a long sum of terms of one sign, roundings can all go one way, and no nudge shows that.

    Such a sum is many times the spread that a coarse nudge gives it; a signed sum is about as large as that.
    """
    magnitude = suspects.magnitude
    is_drift = suspects.distance(suspects.got) <= baseline.rounding(suspects.name).drift * magnitude
    for key in range(_COARSE_RUNS):
        if not is_drift.all():
            break
        inputs = baseline.nudger.nudged(_COARSE_NUDGE, key, scalars=False)
        memory = baseline.rerun(inputs, [(suspects.name, suspects.elements)])
        if memory is None:
            return suspects
        is_drift &= _ONE_SIGN * suspects.distance(suspects.values_in(memory)) <= _COARSE_NUDGE * magnitude
    return suspects.where(~is_drift)
