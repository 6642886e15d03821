"""The trials at other sizes and on other data, the most telling first."""

import dataclasses
import itertools
import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from mapo.launch import BufferSpec, Fill
from mapo.launch.values import integer_range
from mapo.verifier.conditions import StatedConditions
from mapo.verifier.constants import all_constants
from mapo.verifier.execution import Runnable
from mapo.verifier.fields import fields_of
from mapo.verifier.inputs import Inputs, Number, TrialPlan
from mapo.verifier.pointers import optional_pointers
from mapo.verifier.shapes import SizeGoal, odd, realize
from mapo.verifier.sizes import Sizes, free_integers, free_scalars

# How many loads and stores the original's threads may make in one trial.
_SMALL, _MEDIUM, _LARGE = 1_200_000, 5_000_000, 30_000_000

TINY = tuple(map(odd, (5, 3, 7, 11)))
_ODD = tuple(map(odd, (67, 45, 37, 53, 29, 19)))
_FOURS = tuple(SizeGoal(target, 8, 4) for target in (76, 140, 52, 44))
_TWOS = tuple(SizeGoal(target, 4, 2) for target in (42, 70, 38, 58))
_SEVERAL_TILES = tuple(map(odd, (531, 301, 279, 205)))
USUAL_WIDTHS = (8, 16)
_TILE = 128
_WIDEST_TILE, _MOST_UNTILED = 128, 2
_ROUND = (SizeGoal(_TILE, _TILE),)
_NARROW = (SizeGoal(48, 16),)
_SMALLEST = (2, 3, 4)
_SEVERAL_ROUND = tuple(SizeGoal(target, 128) for target in (256, 384, 128, 512))
_LONG = 70_001
_FLAG_VALUES = range(4)
_POINTERS_SHIFTED_ALONE = 8
_WIDE = 100  # past where expf overflows, and where clamps and thresholds usually lie
_MODERATE = 8  # at which long sums and expf stay finite

_FillFor = Callable[[BufferSpec], Fill | None]  # None leaves a buffer as it is


def _floats(low: float, high: float) -> _FillFor:
    def fill(spec: BufferSpec) -> Fill | None:
        is_free = spec.fill.kind == "random" and all(field.is_floating for field in fields_of(spec.dtype))
        return Fill("uniform", low, high) if is_free else None

    return fill


def _integers(bits: int) -> _FillFor:
    def fill(spec: BufferSpec) -> Fill | None:
        if spec.fill.kind != "random" or spec.dtype.kind not in "iu":
            return None
        lowest, highest = integer_range(spec.dtype)
        return Fill("randint", max(lowest, -(2**bits)), min(highest + 1, 2**bits))

    return fill


def _noise(spec: BufferSpec) -> Fill | None:
    if spec.fill.kind == "arange" and spec.dtype.kind in "iu" and spec.length is not None:
        return Fill("permutation")
    return Fill() if spec.fill.kind in ("zeros", "ones", "arange") else None


_FILLS: Mapping[str, tuple[Sequence[SizeGoal], _FillFor]] = {
    "positive values": (_ODD, _floats(0.25, 2)),
    "large values": (_ODD, _floats(-_WIDE, _WIDE)),
    "large negative values": (_ODD, _floats(-2 * _WIDE, -_WIDE)),
    "small values": (_ODD, _floats(-0.125, 0.125)),
    "larger integers": (_ODD, _integers(18)),  # which can still be indices
    "integers of full width": (TINY, _integers(62)),
    "noise for zeros, ones and arange": (_ODD, _noise),
}


class Planner:
    def __init__(self, original: Runnable, given: Inputs, sizes: Sizes) -> None:
        kernel = original.kernel
        self.original, self.kernel, self.sizes = original, kernel, sizes
        self.constants = all_constants(original, kernel)
        self.read_only = {one.name for one in kernel.parameters if one.is_const}
        self.conditions = StatedConditions(
            kernel, free_scalars(kernel, given), {size.name: size.step for size in sizes.sizes}
        )
        self.active = [size for size in sizes.sizes if size.power]
        self.buffers = given.launch.buffers
        self.integers = free_integers(kernel, given)
        self.floats = {
            name: value for name, value in free_scalars(kernel, given).items() if isinstance(value, float)
        }
        self.pointers = [
            name for name in kernel.pointers if name in self.buffers and not self.buffers[name].is_null
        ]
        self._optional = [
            name for part in original.parts for name in optional_pointers(part) if name in self.buffers
        ]

    def resized(self, widths: Collection[int] = USUAL_WIDTHS) -> list[TrialPlan]:
        """`widths` are the bytes that the candidate's accesses move."""
        shapes = (
            self._small(),
            self._tiles(),
            self._alignments(widths),
            self._edges(),
            self._near_tiles(widths),
        )
        return self.seeded(itertools.chain(*shapes, self._data(), self.long()))

    def many_blocks(self) -> TrialPlan:
        return self.conditions.fitted(self.plan("many blocks", (odd(_LONG),)))

    def other_values(self) -> TrialPlan:
        """The given sizes, with nothing else as it was given."""
        wider = _floats(-_MODERATE, _MODERATE)
        fills = {
            name: fill
            for name, spec in self.buffers.items()
            if spec.data is None and (fill := _noise(spec) or wider(spec))
        }
        return self.seeded([TrialPlan("the given sizes, with other values", fills=fills, values="extreme")])[
            0
        ]

    def towards_given(self) -> list[TrialPlan]:
        """Trials that share a size with a launch that is too large to run whole, to take its paths."""
        plans = []
        for size in self.active:
            for others in (TINY, _ROUND):
                goals = self._goals(others) | {size.name: SizeGoal(size.given)}
                scalars = realize(self.sizes, goals, _LARGE)
                if scalars[size.name] == size.given:
                    plans.append(TrialPlan(f"{size.name} as given", scalars))
        # An original with tiles of its own makes so many accesses that the other trials shrink below a tile.
        plans.append(self.plan("one large tile", _ROUND, math.inf))
        # Beside a batch, or another size that has no tiles, even that one is too large.
        for size in (
            sorted(self.active, key=lambda each: each.given)[:_MOST_UNTILED] if self.active[2:] else ()
        ):
            goals = {
                each.name: SizeGoal(1 if each is size else min(each.given, _WIDEST_TILE))
                for each in self.active
            }
            plans.append(
                TrialPlan(f"one large tile, with the least {size.name}", realize(self.sizes, goals, math.inf))
            )
        return self.seeded(plans)

    def _small(self) -> Iterator[TrialPlan]:
        yield self.plan("odd sizes", _ODD)
        yield self.plan("below one tile", TINY)
        yield self.plan("multiples of four", _FOURS)

    def _tiles(self) -> Iterator[TrialPlan]:
        yield self.plan("several tiles", _SEVERAL_TILES, _MEDIUM * 2)
        yield self.plan("several whole tiles", _SEVERAL_ROUND, _LARGE)
        for halvings in range(1, 32):
            scalars = {size.name: max(size.step, size.given >> halvings) for size in self.sizes.sizes}
            if self.sizes.accesses(scalars) <= _SMALL:
                yield TrialPlan("the given proportions", scalars)
                break

    def long(self) -> Iterator[TrialPlan]:
        for size in self.active:
            yield self.plan(f"{size.name} long", TINY, _MEDIUM, {size.name: odd(_LONG)})

    def _data(self) -> Iterator[TrialPlan]:
        base = self.plan("", _ODD)
        made_up = {name: spec for name, spec in self.buffers.items() if spec.data is None}
        for purpose, (cycle, fill_for) in _FILLS.items():
            if fills := {name: fill for name, spec in made_up.items() if (fill := fill_for(spec))}:
                yield TrialPlan(purpose, self.plan("", cycle).scalars, fills=fills, values="extreme")
        for name in self.floats:
            for value in (0.0, 1.0, -0.7):
                yield TrialPlan(f"{name} at {value:g}", {**base.scalars, name: value}, values="extreme")
        for name in self._optional:
            purpose = f"{name} {'not null' if self.buffers[name].is_null else 'null'}"
            yield TrialPlan(purpose, base.scalars, toggled=name)
        counts = {size.name for size in self.active if size.is_count}
        for name, given in self.integers.items():
            if given <= _FLAG_VALUES[-1] and name not in counts:
                for value in sorted({*_FLAG_VALUES, given - 1} - {given, -1}):
                    yield TrialPlan(f"{name} at {value}", {**base.scalars, name: value})

    def _edges(self) -> Iterator[TrialPlan]:
        for size in self.active:
            yield self.plan(f"{size.name} at its least", _ODD[::-1], _SMALL, {size.name: SizeGoal(1)})
        yield self.plan("even sizes", _TWOS)
        others = _ROUND if len(self.active) < 3 else (SizeGoal(_TILE // 2, _TILE // 2),)
        for size in self.sizes.sizes:
            # It stays one past a whole tile if it has to shrink, and has a tile that touches no edge if not.
            past = SizeGoal(2 * _TILE + 1, _TILE, 1)
            yield self.plan(f"only {size.name} odd", others, _MEDIUM, {size.name: past})
        for value in _SMALLEST:
            yield self.plan(f"every size at {value}", (SizeGoal(value),))

    def _near_tiles(self, widths: Collection[int]) -> Iterator[TrialPlan]:
        """One size just misses a fast path's test, which the others meet; or has tiles that touch no edge."""
        halves = sorted({half for name in self.pointers for half in self.half_vectors(name, widths)} - {1})
        for size in self.sizes.sizes:
            for half in halves:
                goal = SizeGoal(_TILE + half, 2 * half, half)
                yield self.plan(f"only {size.name} off by {half}", _ROUND, _MEDIUM, {size.name: goal})
        for size in self.active:
            short = SizeGoal(_TILE - 1, _TILE, _TILE - 1)
            yield self.plan(f"{size.name} one short of a tile", _ROUND, _MEDIUM, {size.name: short})
            # Whole vectors, so that a fast path runs; and a last tile that is not whole.
            inner = SizeGoal(4 * _TILE + 4, _TILE, 4)
            yield self.plan(f"inner tiles along {size.name}", _NARROW, 2 * _MEDIUM, {size.name: inner})

    def _alignments(self, widths: Collection[int]) -> Iterator[TrialPlan]:
        """One at a time and by half a vector, for a kernel that tests a pointer too weakly, or forgets it."""
        base = self.plan("one whole tile", _ROUND, _MEDIUM)
        if self.kernel.options.assumed.aligned:
            yield base
            return
        for first, name in enumerate(self.pointers[:_POINTERS_SHIFTED_ALONE]):
            shifted = self.pointers[first::_POINTERS_SHIFTED_ALONE]
            for half in self.half_vectors(name, widths):
                purpose = f"{name} off by {half} element{'s' * (half > 1)}"
                yield dataclasses.replace(base, purpose=purpose, offsets=dict.fromkeys(shifted, half))
        for plan in (base, self.plan("many blocks", (odd(_LONG),), _SMALL / 4)):
            purpose = f"{plan.purpose}, off by one element"
            yield dataclasses.replace(plan, purpose=purpose, offsets=dict.fromkeys(self.pointers, 1))

    def half_vectors(self, pointer: str, widths: Collection[int]) -> list[int]:
        """In elements. Those of 12 bytes, say, have every alignment within a few."""
        size = self.buffers[pointer].dtype.itemsize
        return sorted({width // 2 // (size & -size) for width in widths} - {0})

    def plan(
        self,
        purpose: str,
        cycle: Sequence[SizeGoal],
        accesses: float = _SMALL,
        special: Mapping[str, SizeGoal] | None = None,
    ) -> TrialPlan:
        if not self.sizes.sizes:
            return TrialPlan("other values")
        return TrialPlan(purpose, realize(self.sizes, {**self._goals(cycle), **(special or {})}, accesses))

    def _goals(self, cycle: Sequence[SizeGoal]) -> dict[str, SizeGoal]:
        """The largest size takes the first goal, so that a row number usually stays below the rows."""
        in_order = sorted(self.sizes.sizes, key=lambda size: (not size.power, -size.given))
        return {size.name: goal for size, goal in zip(in_order, itertools.cycle(cycle))}

    def seeded(self, plans: Iterable[TrialPlan]) -> list[TrialPlan]:
        """Each distinct plan with a seed of its own, and floating scalars drawn around the given ones."""
        distinct: list[TrialPlan] = []
        for plan in plans:
            if all(dataclasses.replace(plan, purpose=other.purpose) != other for other in distinct):
                distinct.append(plan)
        seeded = []
        for seed, plan in enumerate(distinct, start=1):
            draw = random.Random(seed)
            floats: dict[str, Number] = {
                name: (value or 1.0) * draw.uniform(0.5, 1.5) for name, value in self.floats.items()
            }
            drawn = dataclasses.replace(plan, scalars={**floats, **plan.scalars}, seed=seed)
            seeded.append(self.conditions.fitted(drawn))
        return seeded
