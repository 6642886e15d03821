"""Which differences from a reference rounding can explain.

The reference runs again in double precision, for the true values, and on inputs that are moved by a rounding
error's worth. So the tolerance follows each element's own scale and cancellation. It depends on the types of
the data and on the length of sums, so a kernel cannot widen it by computing in fewer bits.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapo.errors import InputError
from mapo.launch.floats import as_numbers, epsilon_of, is_floating, rounded_to, underflow_of
from mapo.references.angles import scaled_angles
from mapo.references.data import Contents
from mapo.references.function import Arguments, Results

_NARROW = 2.0**-12  # from this epsilon on, sums are expected in a wider type
_FLOAT_EPSILON = 2.0**-23
_FEWEST_LAST_PLACES = 32  # CUDA's approximate functions lose some
_MARGIN = 8  # times the square root of a sum's length
_MOST_DRIFT = 2.0**-12
_EXACT_SUMS = 2**18
_NUDGED_RUNS = 12
_PRODUCT_ERROR = 4  # last places of a position times a frequency
_LARGEST_MOVED = 2**19  # twice that error leaves a smaller integer the nearest one
_HOPELESS = 32  # so many differences, of which a run explains none, are no bad luck,
_FEWEST_RUNS = 5  # unless they all come of one sum, as those of a normalized row do
_FEWEST_FOR_A_MEAN = 64
_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Agreement:
    compared: int
    difference: str = ""


class Standard:
    """What the reference gives on one trial's arguments. `epsilon` is for TF32, which no data has."""

    def __init__(
        self,
        compute: Callable[[Arguments], Results],
        arguments: Arguments,
        contents: Contents,
        epsilon: float = 0,
        global_names: dict[str, Any] | None = None,
    ) -> None:
        self._compute, self._arguments, self._values = compute, arguments, contents.values
        self._is_huge, self._varies_integers = contents.is_huge, bool(contents.integers)
        self._global_names = global_names or {}
        self.results = compute(arguments)
        arrays = {name: one for name, one in arguments.items() if isinstance(one, np.ndarray)}
        self._floats = {name: one for name, one in arrays.items() if is_floating(one.dtype)}
        self._epsilon = max(
            [epsilon, *(epsilon_of(one.dtype) for one in self._floats.values() if one.itemsize > 1)]
        )
        self._longest = max((extent for one in arrays.values() for extent in one.shape), default=1)
        self._largest = max((one.size for one in arrays.values()), default=1)
        self.typical: dict[str, float] = {}  # the median size of each result that has been compared

    def compare(
        self, name: str, stored: NDArray[Any], usual: Mapping[str, float] | None, drift: float = math.inf
    ) -> Agreement:
        """`usual` is `typical` of the trial on the given data, or None in that trial.

        `drift` is what the kernel's roundings for one result could add up to, where that is known.
        """
        got = as_numbers(stored)
        expected = np.asarray(self.results[name]).reshape(got.shape)
        is_wide = is_floating(stored.dtype) and stored.itemsize > 1
        epsilon = max(self._epsilon, epsilon_of(stored.dtype) if is_wide else 0) or _FLOAT_EPSILON
        scatter = self._scatter(epsilon, got.size, drift)
        with np.errstate(all="ignore"):
            if is_floating(stored.dtype):
                counts, wrong, bias = self._compare_floats(name, got, expected, stored.dtype, usual, scatter)
            else:
                counts, wrong, bias = *self._compare_integers(name, got, expected, scatter), ""
        if not wrong.any():
            return Agreement(int(counts.sum()), bias)
        index = np.unravel_index(np.argmax(wrong), wrong.shape)
        element = f"{name}[{', '.join(map(str, index))}]" if index else name
        share = f"{wrong.sum():,} of {wrong.size:,} differ"
        return Agreement(
            0, f"{element} is {got[index]!s}, and the reference gives {expected[index]!s} ({share})"
        )

    def _compare_floats(
        self,
        name: str,
        got: Any,
        expected: Any,
        dtype: np.dtype[Any],
        usual: Mapping[str, float] | None,
        scatter: float,
    ) -> tuple[Any, Any, str]:
        true = self._shaped(self._wide_results, name, expected).astype(np.float64)
        is_finite = np.isfinite(expected) & np.isfinite(as_numbers(rounded_to(true, dtype)))
        counts = is_finite | (usual is None)
        if self._values == "nans" and np.isnan(expected).any():  # it only passes them on, as it happens to
            counts = np.zeros(got.shape, bool)
        if self._is_huge:  # but a result at the end of its type's range was meant to stop there
            counts &= np.isfinite(got) | ~np.isfinite(as_numbers(rounded_to(true * (1 + 1 / 64), dtype)))
        sizes = np.abs(true[is_finite & (true != 0)])
        typical = float(np.median(sizes)) if sizes.size else 0.0
        self.typical[name] = typical
        if self._values != "ordinary":  # a formula may saturate, as 1 + tanh(x) does
            typical = max(typical, (usual or {}).get(name, 0))
        allowance = (scatter + epsilon_of(dtype)) * np.abs(true) + scatter * typical + underflow_of(dtype)
        allowance += np.abs(expected - true)
        if (
            self._values == "whole"
            and max(self._epsilon, epsilon_of(dtype)) < _NARROW
            and (true == np.rint(true))[is_finite].all()
        ):
            allowance = np.where(np.abs(true) < _EXACT_SUMS, np.minimum(allowance, 1 / 2), allowance)
        error = np.abs(got - true)
        is_same = (
            (got == expected)
            | (np.isnan(got) & np.isnan(expected))
            | (got == as_numbers(rounded_to(true, dtype)))
        )
        wrong = counts & ~is_same & ~(error <= allowance)
        for one, other in self._moved_products(dtype) if wrong.any() else ():
            moved = np.abs(self._shaped(one, name, true) - self._shaped(other, name, true))
            allowance = allowance + 2 * np.where(np.isfinite(moved), moved, 0)
            wrong &= ~(error <= allowance)
        for key in range(_NUDGED_RUNS):
            if not (before := wrong.sum()):
                break
            moved = np.abs(self._shaped(self._nudged(scatter, key, self._has_ties), name, true) - true)
            wrong &= ~(error <= allowance + 2 * np.where(np.isfinite(moved), moved, 0))
            if key + 1 >= _FEWEST_RUNS and wrong.sum() == before >= _HOPELESS:
                break
        is_telling = self._values == "ordinary" and dtype.itemsize == 2
        bias = _bias(name, got[is_finite], true[is_finite], scatter, dtype) if is_telling else ""
        return counts, wrong, bias

    def _compare_integers(self, name: str, got: Any, expected: Any, scatter: float) -> tuple[Any, Any]:
        """One that comes of floats may be what slightly other inputs give. A byte may be a rounded tie."""
        counts = np.full(got.shape, self._values not in ("nans", "infinities")) & np.isfinite(expected)
        if (self._is_huge or self._varies_integers) and got.dtype.kind in "iu":
            counts &= (np.iinfo(got.dtype).min <= expected) & (expected <= np.iinfo(got.dtype).max)
        wrong = counts & (got != expected)
        if wrong.any() and self._floats:
            wrong &= got != self._shaped(self._wide_results, name, expected)
        keeps_ties = self._has_ties and not (got.dtype.kind in "iu" and got.itemsize == 1)
        for key in range(2 * _NUDGED_RUNS if self._floats else 0):
            if not wrong.any():
                break
            nudged = self._nudged(scatter, key, keeps_ties)
            wrong &= got != self._shaped(nudged, name, expected)
        return counts, wrong

    @property
    def _has_ties(self) -> bool:
        return self._values in ("whole", "ties")

    def _scatter(self, epsilon: float, results: int, drift: float) -> float:
        """The relative error of right code. No sum is taken to be longer than the shapes allow."""
        if epsilon >= _NARROW:
            return epsilon
        terms = min(max(self._longest, self._largest / max(results, 1)), 4 * drift / epsilon)
        places = max(_FEWEST_LAST_PLACES, _MARGIN * math.sqrt(terms))
        return max(places * epsilon, min(terms * epsilon / 4, _MOST_DRIFT))

    @functools.cached_property
    def _wide_results(self) -> Results:
        return self._attempt(self._wide_floats) if self._floats else {}

    @property
    def _wide_floats(self) -> dict[str, NDArray[Any]]:
        return {name: as_numbers(one).astype(np.float64) for name, one in self._floats.items()}

    def _nudged(self, size: float, key: int, keeps_ties: bool) -> Results:
        """Equal numbers move the same way. Those that were put on a threshold must not cross it."""
        if keeps_ties or not self._floats:
            return {}
        floats = {}
        for name, array in self._floats.items():
            numbers = as_numbers(array).astype(np.float64)
            moved = numbers * (1 + size * _directions(numbers, key))
            floats[name] = moved if self._wide_results else rounded_to(moved, array.dtype)
        return self._attempt(floats)

    def _moved_products(self, dtype: np.dtype[Any]) -> Iterator[tuple[Results, Results]]:
        """Pairs of results a rounding error apart, in what no floating input moves: integers and angles.

        Both of a pair lie past the exact value, so that a comparison with an integer goes the same way.
        """
        floats = self._wide_floats if self._wide_results else self._floats
        error = _PRODUCT_ERROR * min(max(self._epsilon, epsilon_of(dtype)), _FLOAT_EPSILON)
        pairs: list[list[Results]] = []
        for name, one in self._arguments.items():
            if isinstance(one, np.ndarray) and one.dtype.kind in "iu":
                step = np.where(np.abs(one) < _LARGEST_MOVED, one * error, 0)
                pairs.append([self._attempt({**floats, name: one + times * step}) for times in (1, 2)])
        pairs.append([])
        for times in (1, 2):
            with scaled_angles(1 + times * error, self._global_names):
                pairs[-1].append(self._attempt(floats))
        return ((one, other) for one, other in pairs if one and other)

    def _attempt(self, floats: Mapping[str, NDArray[Any]]) -> Results:
        """Nothing where the reference takes only its own types, as one that closes over weights does."""
        try:
            return self._compute({**self._arguments, **floats})
        except InputError:
            return {}

    @staticmethod
    def _shaped(results: Results, name: str, otherwise: NDArray[Any]) -> NDArray[Any]:
        result = results.get(name)
        return (
            otherwise if result is None or result.size != otherwise.size else result.reshape(otherwise.shape)
        )


def _directions(numbers: NDArray[np.float64], key: int) -> NDArray[np.float64]:
    bits = np.abs(numbers).view(np.uint64)
    multiplier = np.random.default_rng(key).integers(2**62, dtype=np.uint64) | np.uint64(1)
    return np.where((bits ^ bits >> np.uint64(29)) * multiplier >> np.uint64(63), -1.0, 1.0)


def _bias(name: str, got: Any, true: Any, epsilon: float, dtype: np.dtype[Any]) -> str:
    """In 16 bits a wrong constant hides within a few roundings. But those go either way, and it does not."""
    is_normal = np.abs(true) > underflow_of(dtype) / epsilon
    if is_normal.sum() < _FEWEST_FOR_A_MEAN:
        return ""
    got, true = got[is_normal], true[is_normal]
    errors = (got - true) * np.sign(true) / np.abs(true).mean()
    if not abs(errors.mean()) > epsilon + _STANDARD_ERRORS * errors.std() / math.sqrt(errors.size):
        return ""
    word = "large" if errors.mean() > 0 else "small"
    return f"{name} is on average {abs(errors.mean()):.2%} too {word}, which is more than rounding explains"
