"""Exact LRU stack distances of a stream of accesses to sectored lines."""

import numpy as np
from numpy.typing import NDArray

from mapo.model.native import native

SECTORS = 4
FIRST_TOUCH = 2**31 - 1
UNTOUCHED = -1


def reuse_distances(lines: NDArray[np.int64], masks: NDArray[np.uint8]) -> NDArray[np.int32]:
    """For each access and each sector in its mask, the most lines that a cache can hold and still miss it.

    That is the number of other lines used between two uses of the line. A sector is lost whenever its line
    is, so it takes the largest such number since its own last use.
    """
    distinct, dense = np.unique(lines, return_inverse=True)
    distances = np.full((len(lines), SECTORS), UNTOUCHED, np.int32)
    last_use = np.zeros(len(distinct), np.int32)
    deepest = np.full((len(distinct), SECTORS), FIRST_TOUCH, np.int32)
    _measure(dense, masks, last_use, deepest, np.zeros(len(lines) + 1, np.int32), distances)
    return distances


@native
def _measure(
    lines: NDArray[np.int64],
    masks: NDArray[np.uint8],
    last_use: NDArray[np.int32],
    deepest: NDArray[np.int32],
    tree: NDArray[np.int32],
    distances: NDArray[np.int32],
) -> int:
    """`tree` is a Fenwick tree over time, with a one at each line's latest use."""
    seen = 0
    for index in range(len(lines)):
        line = lines[index]
        distance = FIRST_TOUCH
        if last_use[line]:
            distance = seen - _sum_up_to(tree, last_use[line])
            _add(tree, last_use[line], -1)
        else:
            seen += 1
        last_use[line] = index + 1
        _add(tree, index + 1, 1)
        for sector in range(SECTORS):
            deepest[line, sector] = max(deepest[line, sector], distance)
            if masks[index] >> sector & 1:
                distances[index, sector] = deepest[line, sector]
                deepest[line, sector] = 0
    return seen


def _sum_up_to(tree: NDArray[np.int32], time: int) -> int:
    total = 0
    while time > 0:
        total += tree[time]
        time &= time - 1
    return total


def _add(tree: NDArray[np.int32], time: int, amount: int) -> None:
    while time < len(tree):
        tree[time] += amount
        time += time & -time
