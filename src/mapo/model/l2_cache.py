"""L2 as native code: sectored, set-associative and write-back, with no fill on a store.

Where L2 has partitions, a line lives in one of them, and an SM reads through its own, which keeps a copy.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapo.model.native import native
from mapo.model.sample import LOAD, STORE, sectors_in, spread

# The columns of a tally. All but the last two count sectors.
SECTORS, MISSES, DRAM_READS, IN_FLIGHT, DIRTIED, READ_LINES, DIRTIED_LINES = range(7)
TALLY_COLUMNS = 7

_TAG, _USED, _VALID, _DIRTY, _FRESH, _READ_AT = range(6)


class L2Cache(NamedTuple):
    partitions: int
    sets: int  # in each partition
    ways: int
    lines: NDArray[np.int64]  # [6, ways in all]; _FRESH is the sectors that were fetched at _READ_AT
    uses: NDArray[np.int64]  # one number

    @property
    def dirty_sectors(self) -> int:
        return int(np.bitwise_count(self.lines[_DIRTY]).sum())

    @property
    def fullness(self) -> float:
        return float((self.lines[_USED] > 0).mean())


class L2Requests(NamedTuple):
    line: NDArray[np.int64]
    mask: NDArray[np.int64]
    kind: NDArray[np.int64]
    partition: NDArray[np.int64]  # the one next to the SM that asks
    moment: NDArray[np.int64]  # positive; requests with the same one are taken to overlap in time
    account: NDArray[np.int64]  # the row of the tally


def empty_l2(partitions: int, sets: int, ways: int) -> L2Cache:
    lines = np.zeros((6, partitions * sets * ways), np.int64)
    lines[_TAG] = np.iinfo(np.int64).min
    return L2Cache(partitions, sets, ways, lines, np.zeros(1, np.int64))


@native
def serve_l2(cache: L2Cache, requests: L2Requests, tally: NDArray[np.int64]) -> int:
    for index in range(len(requests.line)):
        line, mask, kind = requests.line[index], requests.mask[index], requests.kind[index]
        account, moment = requests.account[index], requests.moment[index]
        if not mask:
            continue
        home = spread(~line, cache.partitions)
        near = requests.partition[index] if kind == LOAD else home
        way = _find_way(cache, near, line)
        tally[account, SECTORS] += sectors_in(mask)
        if kind != STORE:
            missing = mask & ~cache.lines[_VALID, way]
            tally[account, MISSES] += sectors_in(missing)
            if missing and near != home:
                late = _read(cache, _find_way(cache, home, line), missing, moment, tally, account)
                _mark_fresh(cache, way, late, moment)
                cache.lines[_VALID, way] |= missing
                mask ^= missing
            _read(cache, way, mask, moment, tally, account)
        if kind != LOAD:
            _write(cache, way, mask, tally, account)
    return 0


def _find_way(cache: L2Cache, partition: int, line: int) -> int:
    first = (partition * cache.sets + spread(line, cache.sets)) * cache.ways
    chosen = first
    for way in range(first, first + cache.ways):
        if cache.lines[_TAG, way] == line:
            chosen = way
            break
        if cache.lines[_USED, way] < cache.lines[_USED, chosen]:
            chosen = way
    if cache.lines[_TAG, chosen] != line:
        for field in range(len(cache.lines)):
            cache.lines[field, chosen] = 0
        cache.lines[_TAG, chosen] = line
    cache.uses[0] += 1
    cache.lines[_USED, chosen] = cache.uses[0]
    return chosen


def _read(cache: L2Cache, way: int, mask: int, moment: int, tally: NDArray[np.int64], account: int) -> int:
    """Returns the sectors that have to wait for DRAM."""
    missing = mask & ~cache.lines[_VALID, way]
    is_fresh = cache.lines[_READ_AT, way] == moment
    in_flight = mask & cache.lines[_FRESH, way] if is_fresh else 0
    tally[account, IN_FLIGHT] += sectors_in(in_flight)
    if missing:
        tally[account, DRAM_READS] += sectors_in(missing)
        tally[account, READ_LINES] += not is_fresh
        _mark_fresh(cache, way, missing, moment)
        cache.lines[_VALID, way] |= missing
    return int(missing | in_flight)


def _mark_fresh(cache: L2Cache, way: int, mask: int, moment: int) -> None:
    if cache.lines[_READ_AT, way] != moment:
        cache.lines[_FRESH, way], cache.lines[_READ_AT, way] = 0, moment
    cache.lines[_FRESH, way] |= mask


def _write(cache: L2Cache, way: int, mask: int, tally: NDArray[np.int64], account: int) -> None:
    clean = mask & ~cache.lines[_DIRTY, way]
    tally[account, DIRTIED] += sectors_in(clean)
    tally[account, DIRTIED_LINES] += cache.lines[_DIRTY, way] == 0
    cache.lines[_DIRTY, way] |= mask
    cache.lines[_VALID, way] |= mask
