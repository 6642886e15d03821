"""Turns a wish such as "odd, and several tiles long" into sizes that the original can take and afford."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from mapo.verifier.sizes import Size, Sizes

_SHRINK = 0.9
_SMALLEST_SPANNED = 4  # a passive integer below this is a flag or a stride, and no pitch


class Wish(NamedTuple):
    """A value near `target` that leaves `remainder` when divided by `modulus`."""

    target: int
    modulus: int = 1
    remainder: int = 0


def odd(target: int) -> Wish:
    return Wish(target, 2, 1)


def realize(sizes: Sizes, wishes: Mapping[str, Wish], accesses: float) -> dict[str, int]:
    """The largest wishes shrink first, until the original makes no more than about this many accesses."""
    active = [size for size in sizes.sizes if size.power]
    limit = float(max((min(wishes[size.name].target, size.ceiling) for size in active), default=0))
    while True:
        values = {size.name: _at_most(size, wishes[size.name], limit) for size in active}
        values |= {
            size.name: _passive(size, wishes[size.name], active, values)
            for size in sizes.sizes
            if not size.power
        }
        if limit < 1 or sizes.accesses(values) <= max(accesses, sizes.small_accesses):
            return {size.name: values[size.name] for size in sizes.sizes}
        limit *= _SHRINK


def _at_most(size: Size, wish: Wish, limit: float) -> int:
    reach = min(limit, size.ceiling)
    target = wish.target
    if target > reach:
        # Sizes that meet the same limit stay apart, or a mix-up of two would not show.
        target = int(reach) - (wish.target // wish.modulus % 4) * wish.modulus * (reach > 8 * wish.modulus)
    modulus = wish.modulus
    while modulus > max(target, 1):
        modulus //= 2
    wanted = target - (target - wish.remainder) % modulus
    if wish.remainder or size.step > modulus:
        # In units of the step, an odd count is what is left of being odd.
        units = wanted // size.step
        return max(1, units - (size.step > 1 and wish.remainder > 0 and units % 2 == 0)) * size.step
    return max(size.step, wanted - wanted % size.step)


def _passive(size: Size, wish: Wish, active: list[Size], values: Mapping[str, int]) -> int:
    """A pitch stays above each size, and each product of sizes, that it was given at or above."""
    groups = (group for count in (1, 2, 3) for group in itertools.combinations(active, count))
    spans = [
        math.prod(values[member.name] for member in group)
        for group in groups
        if _SMALLEST_SPANNED <= math.prod(member.given for member in group) <= size.given
    ]
    if not spans:
        return _at_most(size, wish, size.given)
    above = max(spans) + 1
    above += (wish.remainder - above) % wish.modulus
    return min(above + -above % size.step, size.ceiling)
