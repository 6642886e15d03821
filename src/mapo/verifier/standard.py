"""Where the original sets no standard: it overflows, makes a NaN of its own, or gives rounding noise."""

import dataclasses
import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mapo.verifier.baseline import OriginalResult
from mapo.verifier.execution import Memory
from mapo.verifier.fields import fields_of
from mapo.verifier.patterns import floats_as
from mapo.verifier.suspects import Suspects
from mapo.verifier.tolerance import allowance, is_gross, same

_HEADROOM, _HALF_HEADROOM, _HALF_STORE_HEADROOM = 2**10, 2**5, 2**-8  # below the largest number
_NOISY = 2.0**-10
_AMPLIFIED = 16  # times what the roundings themselves can add up to
_NOISE_MARGIN = 4
_ROUNDING_MARGIN = 2
_MOST_DRIFT = 2.0**-10


def beyond_overflow(baseline: OriginalResult, suspects: Suspects) -> Suspects:
    """On ordinary data every result counts, and so does a NaN that the inputs hold."""
    values, expected = baseline.inputs.values, suspects.expected
    if values == "ordinary" or not suspects.field.is_floating:
        return suspects
    if values == "largest":  # nearly any other way to compute overflows here
        return suspects.where(np.isfinite(expected) & np.isfinite(suspects.got))
    if not baseline.rounding(suspects.name).scatter:
        return suspects  # a conversion overflows in the same way however it is written
    is_moot = np.isnan(expected) & (values != "nans")
    if baseline.original.arithmetic.has_running_product:  # whose order decides whether a part overflows
        is_moot |= ~np.isnan(expected) & (~np.isfinite(suspects.got) | (values in ("scaled", "extreme")))
    if values == "infinities":
        # Whether a sum with an infinity ends as one or as NaN follows from its form, as in Welford's mean.
        is_moot |= np.isinf(expected) & np.isnan(suspects.got) & baseline.makes_nan
    elif values in ("scaled", "extreme"):  # on others an infinity comes of dividing by zero
        is_moot |= np.isinf(expected)
        is_moot |= ~np.isfinite(suspects.got) & _is_near_overflow(baseline, suspects)
    return suspects.where(~is_moot)


def _is_near_overflow(baseline: OriginalResult, suspects: Suspects) -> NDArray[np.bool_]:
    """Then the order of a sum or a product decides. A half that is only stored needs little room."""
    headroom: float = _HEADROOM
    if suspects.field.dtype == np.float16:
        headroom = _HALF_HEADROOM if baseline.original.arithmetic.is_narrow else 1 + _HALF_STORE_HEADROOM
    scale = np.fmax(suspects.magnitude, baseline.outputs(suspects.name).typical(suspects.field))
    return np.asarray(scale > float(np.finfo(suspects.expected.dtype).max) / headroom)


def beyond_noise(baseline: OriginalResult, suspects: Suspects) -> tuple[Suspects, int]:
    """The original runs again, rounding up and then down. Also counts its results that are mostly noise."""
    rounding = baseline.rounding(suspects.name)
    if not rounding.scatter:
        return suspects, 0
    spread, is_unstable = np.zeros(len(suspects)), np.zeros(len(suspects), bool)
    for memory in baseline.directed_runs([(suspects.name, suspects.elements)]):
        values = suspects.values_in(memory)
        distance = suspects.distance(values)
        is_unstable |= np.isnan(distance) & ~same(values, suspects.expected)
        spread = np.fmax(spread, distance)
    is_noise = spread > max(_NOISY, _AMPLIFIED * rounding.drift) * suspects.magnitude
    is_chosen = baseline.inputs.values != "ordinary" and rounding.drift < _MOST_DRIFT
    margin = np.where(is_noise, _NOISE_MARGIN, _ROUNDING_MARGIN * is_chosen)
    is_explained = suspects.distance(suspects.got) <= allowance(baseline, suspects) + margin * spread
    if baseline.inputs.values in ("scaled", "largest", "extreme"):
        is_unstable |= _overflowed_unseen(baseline, suspects)
    is_chaos = is_noise & is_explained & is_gross(baseline, suspects)
    return suspects.where(~(is_explained | is_unstable)), int(is_chaos.sum())


def _overflowed_unseen(baseline: OriginalResult, suspects: Suspects) -> NDArray[np.bool_]:
    """`x / (1 + exp(-x))` and `x * rsqrt(squares)` are finite though a part of them is not."""
    memory = baseline.rerun(
        baseline.inputs, [(suspects.name, suspects.elements)], baseline.original.saturating
    )
    return ~same(suspects.expected if memory is None else suspects.values_in(memory), suspects.expected)


def beyond_order_of_nan(baseline: OriginalResult, suspects: Suspects) -> Suspects:
    """`if (x[i] > x[best]) best = i` passes over every NaN but a first one, which nothing then beats.

    Such an original has no one rule for NaN, so a candidate's position may pass over the first one too.
    """
    if baseline.inputs.values != "nans" or suspects.field.is_floating:
        return suspects
    least, greatest = (_with_nan_as(baseline, value) for value in (-math.inf, math.inf))
    if least is None or greatest is None:
        return suspects
    span = baseline.memory.touched(suspects.name)
    own = suspects.field.numbers(baseline.memory.contents(suspects.name, *span))
    for wins, loses in ((greatest, least), (least, greatest)):
        is_accident = (suspects.values_in(wins) == suspects.expected) & (
            suspects.values_in(loses) == suspects.got
        )
        winning, losing = (
            suspects.field.numbers(one.contents(suspects.name, *span)) for one in (wins, loses)
        )
        if is_accident.all() and ((own == losing) & (own != winning)).any():
            return suspects.where(~is_accident)
    return suspects


@dataclasses.dataclass(frozen=True)
class _WithoutNan:
    memory: Memory
    name: str
    value: float

    def __getitem__(self, part: slice) -> NDArray[Any]:
        elements = self.memory.initial(self.name, part.start, part.stop).copy()
        for field in fields_of(elements.dtype):
            if field.is_floating:
                field.view(elements)[np.isnan(field.numbers(elements))] = floats_as([self.value], field.dtype)
        return elements


def _with_nan_as(baseline: OriginalResult, value: float) -> Memory | None:
    buffers = {
        name: dataclasses.replace(spec, data=cast(Any, _WithoutNan(baseline.memory, name, value)))
        for name, spec in baseline.inputs.launch.buffers.items()
    }
    return baseline.rerun(baseline.inputs.with_buffers(buffers))
