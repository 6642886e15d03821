"""How well predictions agree with measurements: errors, rank correlation and order."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

CLEAR_DIFFERENCE = 1.2  # two times closer than this have no order worth predicting

Pairs = Sequence[tuple[float, float]]  # (predicted, measured)


@dataclass(frozen=True)
class Errors:
    """Absolute errors: in percent of the measurement, or in points where that is a percentage itself."""

    rows: int
    mean: float
    median: float
    worst: float
    unit: str  # "%" or "points"


def errors_of(pairs: Pairs, *, in_points: bool = False) -> Errors | None:
    """Where 0 was measured, anything else counts as 100% wrong."""
    if not pairs:
        return None
    predicted, measured = np.array(pairs, dtype=np.float64).T
    errors = np.abs(predicted - measured)
    if not in_points:
        errors = 100 * np.divide(errors, measured, out=np.sign(errors), where=measured > 0)
    unit = "points" if in_points else "%"
    return Errors(len(pairs), float(errors.mean()), float(np.median(errors)), float(errors.max()), unit)


def rank_correlation(pairs: Pairs) -> float | None:
    """Spearman's. None where one side has no order."""
    ranks = [_ranks(side) for side in zip(*pairs, strict=True)]
    if not ranks or any(np.ptp(side) == 0 for side in ranks):
        return None
    return float(np.asarray(np.corrcoef(ranks))[0, 1])


def ordered_rightly(pairs: Pairs) -> tuple[int, int]:
    """Of every two rows whose measured times clearly differ: how many are predicted in order, of how many."""
    by_measurement = sorted(pairs, key=lambda pair: pair[1])
    outcomes = [
        slow[0] > fast[0]
        for fast, slow in itertools.combinations(by_measurement, 2)
        if slow[1] > CLEAR_DIFFERENCE * fast[1]
    ]
    return sum(outcomes), len(outcomes)


def _ranks(values: Sequence[float]) -> NDArray[np.float64]:
    _, position, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(ties) - (ties - 1) / 2)[position])
