"""DRDA's L1: a sectored, set-associative, write-through cache with a clock, MSHRs and line reservation.

The functions are native code. A valid sector hits, and waits if its fill is still on the way. An absent one
needs a way that no fill has reserved and a free MSHR; without either, the request stalls the pipeline.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapo.model.sample import sectors_in, spread

# The columns of a tally, which has a row for each row of the traffic.
REQUESTS, SECTORS, HITS, HITS_IN_FLIGHT, MISSED_LINES, WAITS, NO_FREE_LINE, NO_FREE_MSHR = range(8)
TALLY_COLUMNS = 8

_CLOCK, _USES, _NEXT_MSHR, _PORT_FREE = range(4)
_HINTS = 4096


class L1Cache(NamedTuple):
    sets: int
    ways: int
    sector_cycles: int  # for one sector to cross between the SM and L2
    tags: NDArray[np.int64]  # this and the next four have one entry a way
    valid: NDArray[np.int64]  # sector masks
    pending: NDArray[np.int64]  # the sectors that arrive at `filled`
    filled: NDArray[np.int64]
    used: NDArray[np.int64]
    hints: NDArray[np.int64]  # where a line was last seen, which saves searching its set
    mshrs: NDArray[np.int64]  # a ring of the times at which each is free
    state: NDArray[np.int64]
    tally: NDArray[np.int64]


def empty_l1(lines: int, ways: int, mshrs: int, sector_cycles: int, tally: NDArray[np.int64]) -> L1Cache:
    ways = min(ways, lines)
    tags = np.full(lines, np.iinfo(np.int64).min)
    valid, pending, filled, used = np.zeros((4, lines), np.int64)
    hints, ring, state = (np.zeros(size, np.int64) for size in (_HINTS, mshrs, 4))
    return L1Cache(
        lines // ways, ways, sector_cycles, tags, valid, pending, filled, used, hints, ring, state, tally
    )


def now(cache: L1Cache) -> int:
    return int(cache.state[_CLOCK])


def wait_until(cache: L1Cache, time: int) -> None:
    cache.state[_CLOCK] = max(cache.state[_CLOCK], time)


def find_way(cache: L1Cache, row: int, line: int) -> int:
    """The way that holds a line, which is taken from the least recently used line if need be."""
    hint = (line ^ (line >> 12) ^ (line >> 5)) & (_HINTS - 1)
    way = cache.hints[hint]
    if cache.tags[way] != line:
        way = _search_set(cache, row, line)
        cache.hints[hint] = way
    cache.state[_USES] += 1
    cache.used[way] = cache.state[_USES]
    return int(way)


def _search_set(cache: L1Cache, row: int, line: int) -> int:
    first = spread(line, cache.sets) * cache.ways
    victim, soonest = -1, first
    for way in range(first, first + cache.ways):
        if cache.tags[way] == line:
            return way
        if cache.filled[way] < cache.filled[soonest]:
            soonest = way
        if cache.filled[way] <= now(cache) and (victim < 0 or cache.used[way] < cache.used[victim]):
            victim = way
    if victim < 0:
        cache.tally[row, NO_FREE_LINE] += 1
        victim = soonest
        wait_until(cache, cache.filled[victim])
    cache.tags[victim], cache.valid[victim], cache.pending[victim] = line, 0, 0
    return victim


def load(cache: L1Cache, row: int, way: int, mask: int, latency: int) -> int:
    """Returns when the sectors are all there, or 0 if they are already."""
    if cache.filled[way] <= now(cache):
        cache.pending[way] = 0
    missing = mask & ~cache.valid[way]
    cache.tally[row, HITS] += sectors_in(mask ^ missing)
    cache.tally[row, HITS_IN_FLIGHT] += sectors_in(mask & cache.pending[way])
    if missing:
        cache.filled[way] = max(cache.filled[way], fetch(cache, row, missing, latency))
        cache.valid[way] |= missing
        cache.pending[way] |= missing
    return int(cache.filled[way]) if mask & cache.pending[way] else 0


def store(cache: L1Cache, row: int, way: int, mask: int) -> None:
    cache.tally[row, HITS] += sectors_in(mask & cache.valid[way])
    cache.valid[way] |= mask
    wait_until(cache, now(cache) + sectors_in(mask) * cache.sector_cycles - 1)


def fetch(cache: L1Cache, row: int, mask: int, latency: int) -> int:
    """Asks L2 for some sectors of a line, and returns when they arrive."""
    mshr = cache.state[_NEXT_MSHR]
    if cache.mshrs[mshr] > now(cache):
        cache.tally[row, NO_FREE_MSHR] += 1
        wait_until(cache, cache.mshrs[mshr])
    start = max(cache.state[_PORT_FREE], now(cache))
    cache.state[_PORT_FREE] = start + sectors_in(mask) * cache.sector_cycles
    cache.mshrs[mshr] = cache.state[_PORT_FREE] + latency
    cache.state[_NEXT_MSHR] = mshr + 1 if mshr + 1 < len(cache.mshrs) else 0
    cache.tally[row, MISSED_LINES] += 1
    return int(cache.mshrs[mshr])
