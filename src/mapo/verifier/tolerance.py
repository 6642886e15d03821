"""Which differences rounding can explain.

A candidate's value passes if the original gets as far from its own when every floating input moves by the
relative error that the original's arithmetic makes anyway. That is measured element by element, so it
follows the data's scale and any cancellation, and nothing that the candidate does can widen it.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapo.verifier.baseline import OriginalResult
from mapo.verifier.drift import beyond_directed_sums, beyond_drift, true_values
from mapo.verifier.execution import Memory
from mapo.verifier.suspects import Suspects

LONG_SUM_DRIFT = 2.0**-12  # of 8192 floats, past which one term can hide in the tolerance
_NUDGED_RUNS = 16  # at most; each explains all but a few percent of what is left of honest differences
_HOPELESS = 32  # so many differences, of which a run explains none, are no bad luck,
_FEWEST_RUNS = 5  # unless they all come of one sum, as those of a normalized row do
_REDRAWN_MARGIN = 4
_ON_THRESHOLDS = ("whole", "ties")  # kinds of data
_GROSS = 1 / 16
_OUTPUTS_PER_TIE = 1000
_LARGEST_TYPICAL = 100
_MOST_LAST_PLACES = 4


def beyond_own_rounding(baseline: OriginalResult, suspects: Suspects) -> Suspects:
    """The cheap test, which needs no further run and settles all but the elements with cancellation."""
    return suspects.where(~(suspects.distance(suspects.got) <= allowance(baseline, suspects)))


def beyond_notice(baseline: OriginalResult, suspects: Suspects) -> Suspects:
    """On extreme data a formula saturates, as `1 + tanh(x)` does, where an equal one keeps a tiny tail.

    Those differ by less than the last few places of a typical output. A mask such as -1e30 is not typical.
    """
    if not suspects.field.is_floating or not (scatter := baseline.rounding(suspects.name).scatter):
        return suspects
    field, typical = suspects.field, baseline.outputs(suspects.name).typical(suspects.field)
    if baseline.inputs.values == "extreme" and suspects.name in baseline.usual:
        usual = baseline.usual[suspects.name].typical(field)
        typical = usual if typical < field.epsilon * usual else typical  # every output is in the tail
    is_wide = baseline.inputs.values == "extreme" and not baseline.original.arithmetic.is_narrow
    share = min(max(field.epsilon, scatter * is_wide), _MOST_LAST_PLACES * field.epsilon)
    return suspects.where(~(suspects.distance(suspects.got) <= share * min(typical, _LARGEST_TYPICAL)))


def off_by_a_term(baseline: OriginalResult, suspects: Suspects) -> Suspects:
    """Whole numbers add up exactly in any order. Where the original rounded nothing, none may be lost."""
    if baseline.rounding(suspects.name).drift < LONG_SUM_DRIFT:
        return suspects.where(np.zeros(len(suspects), bool))
    is_whole = (np.floor(suspects.magnitude) == suspects.magnitude) & (
        suspects.field.epsilon * suspects.magnitude <= 2
    )
    left = suspects.where(is_whole & (suspects.distance(suspects.got) >= 1 / 2))
    for memory in baseline.directed_runs([(left.name, left.elements)]) if left else ():
        if not (left := left.where(left.values_in(memory) == left.expected)):
            return left
    if left and baseline.original.compiled.module.has_global_atomics:  # which always round to nearest
        left = left.where(np.asarray(true_values(baseline, left) == left.expected))
    return left


def unexplained(baseline: OriginalResult, groups: list[Suspects]) -> Suspects | None:
    """Of what the cheap test left, the first group that nudging the inputs does not explain either."""
    groups = [
        left for one in groups if (left := beyond_directed_sums(baseline, one, allowance(baseline, one)))
    ]
    groups = [left for one in groups if (left := _beyond_double_rounding(baseline, one))]
    for group in groups:
        gross = group.where(is_gross(baseline, group))
        if not baseline.rounding(group.name).scatter:
            return group
        ties = 1 + baseline.outputs(group.name).count // _OUTPUTS_PER_TIE
        if len(gross) > ties and baseline.inputs.values not in (
            "scaled",
            "largest",
        ):  # where near ties are everywhere
            return gross
    for scatter in sorted({baseline.rounding(group.name).scatter for group in groups}):
        alike = [group for group in groups if baseline.rounding(group.name).scatter == scatter]
        if any(baseline.rounding(group.name).drift > LONG_SUM_DRIFT for group in alike):  # runs are dear here
            alike = _beyond_nudges(baseline, alike, scatter, range(1))
            alike = [left for one in alike if (left := beyond_drift(baseline, one, allowance(baseline, one)))]
        for group in _beyond_nudges(baseline, alike, scatter, range(_NUDGED_RUNS * bool(alike))):
            left = beyond_drift(baseline, group, allowance(baseline, group))
            if left and (left := _beyond_inner_cancellation(baseline, left)):
                return left
    return None


def _beyond_inner_cancellation(baseline: OriginalResult, suspects: Suspects) -> Suspects:
    """`mean(x * x) - mean(x) ** 2` can round far worse than its inputs' errors would explain.

    Moving the inputs by their last place draws those roundings again. For a stable formula, four times
    what that does is within what the larger moves have already allowed.
    """
    rounding, last_place = baseline.rounding(suspects.name), baseline.nudger.finest
    is_rare = len(suspects) < _HOPELESS + baseline.outputs(suspects.name).count // _OUTPUTS_PER_TIE
    is_close = not is_gross(baseline, suspects).any() and baseline.inputs.values not in _ON_THRESHOLDS
    if not (is_rare and is_close and 0 < _REDRAWN_MARGIN * last_place <= rounding.scatter):
        return suspects
    for key in range(_NUDGED_RUNS // 2):
        inputs = baseline.nudger.nudged(last_place, key)
        run = baseline.rerun(inputs, [(suspects.name, suspects.elements)])
        if run is None or not (suspects := _beyond(baseline, suspects, [run], _REDRAWN_MARGIN)):
            break
    return suspects


def _beyond_double_rounding(baseline: OriginalResult, suspects: Suspects) -> Suspects:
    """A value on a tie between two 16-bit numbers may go to either, and the next rounding adds to that."""
    outputs, field = baseline.outputs(suspects.name), suspects.field
    is_rare = len(suspects) <= 1 + outputs.count // _OUTPUTS_PER_TIE
    if not (baseline.original.arithmetic.narrows_twice and is_rare and field.is_floating):
        return suspects
    last_place = field.epsilon * np.maximum(suspects.magnitude, outputs.typical(field))
    return suspects.where(~(suspects.distance(suspects.got) <= allowance(baseline, suspects) + last_place))


def allowance(baseline: OriginalResult, suspects: Suspects) -> NDArray[np.float64]:
    rounding, field = baseline.rounding(suspects.name), suspects.field
    if not rounding.scatter or not field.is_floating:
        return np.zeros(len(suspects))
    magnitude = suspects.magnitude
    scale = magnitude
    if rounding.converts_integers or not baseline.nudger.moves_everything:
        # Terms that cannot be nudged may cancel unseen, so the buffer's usual size stands in for theirs.
        scale = np.maximum(magnitude, baseline.outputs(suspects.name).typical(field))
    return rounding.scatter * scale + field.epsilon * magnitude + field.underflow


def is_gross(baseline: OriginalResult, suspects: Suspects) -> NDArray[np.bool_]:
    """Differences that only a near tie in a comparison can excuse, and near ties are rare."""
    if not suspects.field.is_floating:
        return np.ones(len(suspects), bool)
    scale = np.maximum(suspects.magnitude, baseline.outputs(suspects.name).typical(suspects.field))
    return np.logical_not(suspects.distance(suspects.got) <= _GROSS * scale)


def _beyond_nudges(
    baseline: OriginalResult, groups: list[Suspects], scatter: float, keys: range
) -> list[Suspects]:
    size = max(scatter, baseline.nudger.finest)
    # Values that were put on a threshold cross it when nudged. Two nudges the same way are on one side of it.
    sizes = (size, 2 * size) if baseline.inputs.values in _ON_THRESHOLDS else (size,)
    for key in keys:
        wanted = [(group.name, group.elements) for group in groups]
        runs = [run for one in sizes if (run := baseline.rerun(baseline.nudger.nudged(one, key), wanted))]
        if len(runs) < len(sizes):
            break
        before = sum(map(len, groups))
        groups = [left for group in groups if (left := _beyond(baseline, group, runs, scatter / size))]
        del runs  # before the next are made
        if not groups or (key + 1 >= _FEWEST_RUNS and sum(map(len, groups)) == before >= _HOPELESS):
            break
    return groups


def _beyond(baseline: OriginalResult, suspects: Suspects, nudged: list[Memory], gain: float) -> Suspects:
    """An integer, a NaN or an infinity must be the very value that the original gives on nudged inputs."""
    values, *further = (suspects.values_in(memory) for memory in nudged)
    is_same = same(values, suspects.got) & (gain == 1 and not further)
    start = dataclasses.replace(suspects, expected=further[0]) if further else suspects
    bound = allowance(baseline, suspects) + gain * start.distance(values)
    return suspects.where(~(is_same | (suspects.distance(suspects.got) <= bound)))


def same(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((left == right) | ((left != left) & (right != right)))
