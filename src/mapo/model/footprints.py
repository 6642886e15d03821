"""The lines that each template block asks of L2, and from them a sample of every block's lines."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapo.model.native import native
from mapo.model.sample import MOST_LINES, Sample, Templates, request_lines, spread
from mapo.model.traffic import LINE_BYTES, SECTOR_BYTES
from mapo.trace import BARRIER

PROGRESS_BITS = 16
_SECTORS = LINE_BYTES // SECTOR_BYTES
_WHOLE_LINE = 2**_SECTORS - 1
_LINE, _FLOW, _MASK, _PROGRESS, _SLICE, _TEMPLATE = range(6)
_FIRST_ROOM = 2**16
_LOOKUPS_A_CALL = 50_000_000


class Accesses(NamedTuple):
    block: NDArray[np.int64]
    flow: NDArray[np.int64]
    line: NDArray[np.int64]  # divided by the sampling period
    mask: NDArray[np.int64]
    progress: NDArray[np.int64]  # how far through its block, in PROGRESS_BITS bits


@dataclass(frozen=True, eq=False)
class Footprints:
    """A flow is the requests of one kind to one array that move alike from block to block.

    A block's life is cut into slices, and a line counts once for each flow and slice: its repeats within
    a slice cannot reach DRAM, whether L1 or L2 serves them.
    """

    entries: NDArray[np.int64]  # [lines, 6]
    strides: NDArray[np.int64]  # [flows, 3]

    def sizes(self, templates: int) -> NDArray[np.int64]:
        return np.bincount(self.entries[:, _TEMPLATE], minlength=templates)


def measure_footprints(
    templates: Templates, flow_of_row: NDArray[np.int64], strides: NDArray[np.int64], slices: int
) -> Footprints:
    count, room = len(templates.block_starts) - 1, _FIRST_ROOM
    lines, masks = np.zeros((2, MOST_LINES), np.int64)
    parts, done = [], 0
    while done < count:
        entries, table = np.empty((room, 6), np.int64), np.full(2 * room, -1, np.int32)
        stopped_at = np.array([done])
        used = _collect(templates, flow_of_row, slices, stopped_at, entries, table, lines, masks)
        parts.append(entries[:used])
        room *= 4 if stopped_at[0] == done else 1
        done = int(stopped_at[0])
    return Footprints(np.concatenate(parts), strides)


@native
def _collect(
    templates: Templates,
    flow_of_row: NDArray[np.int64],
    slices: int,
    position: NDArray[np.int64],
    entries: NDArray[np.int64],
    table: NDArray[np.int32],
    lines: NDArray[np.int64],
    masks: NDArray[np.int64],
) -> int:
    """Takes whole templates from `position` on until `entries` is full, and returns how many it holds."""
    used = lookups = 0
    for template in range(position[0], (len(templates.warp_starts) - 1) // templates.warps):
        first = used
        for warp in range(template * templates.warps, (template + 1) * templates.warps):
            start, stop = templates.warp_starts[warp], templates.warp_starts[warp + 1]
            pace = (1 << PROGRESS_BITS) / max(stop - start, 1)
            for event in range(start, stop):
                if templates.row[event] == BARRIER:
                    continue
                if used + MOST_LINES > len(entries):
                    return first
                flow, progress = flow_of_row[templates.row[event]], int((event - start) * pace)
                for index in range(request_lines(templates, event, 0, lines, masks)):
                    key = lines[index], flow, progress * slices >> PROGRESS_BITS, template
                    used = _note(entries, table, used, key, masks[index], progress)
                    lookups += 1
        position[0] = template + 1
        if lookups > _LOOKUPS_A_CALL:
            break
    return used


def _note(
    entries: NDArray[np.int64],
    table: NDArray[np.int32],
    used: int,
    key: tuple[int, int, int, int],
    mask: int,
    progress: int,
) -> int:
    line, flow, part, template = key
    slot = spread(line + (flow << 34) + (part << 44) + template * 0x2545F491, len(table))
    while table[slot] >= 0:
        at = table[slot]
        if (entries[at, _LINE], entries[at, _FLOW], entries[at, _SLICE], entries[at, _TEMPLATE]) == key:
            entries[at, _MASK] |= mask
            entries[at, _PROGRESS] = min(entries[at, _PROGRESS], progress)
            return used
        slot = (slot + 1) & (len(table) - 1)
    table[slot] = used
    entries[used, _LINE], entries[used, _FLOW], entries[used, _SLICE], entries[used, _TEMPLATE] = key
    entries[used, _MASK], entries[used, _PROGRESS] = mask, progress
    return used + 1


class LineSampler:
    """Gives any blocks' accesses to the lines whose number is a multiple of `period`.

    Template lines are sorted by their remainder, so the work is in proportion to the lines that are kept.
    """

    def __init__(self, sample: Sample, footprints: Footprints, period: int) -> None:
        self._sample, self._strides, self._period = sample, footprints.strides, period
        entries = footprints.entries
        keys = self._key(entries[:, _TEMPLATE], entries[:, _FLOW], entries[:, _LINE])
        order = np.argsort(keys, kind="stable")
        self._keys, starts = np.unique(keys[order], return_index=True)
        self._starts = np.append(starts, len(order))
        self._line, self._mask, self._progress = (entries[order, name] for name in (_LINE, _MASK, _PROGRESS))

    def accesses(self, start: int, stop: int) -> Accesses:
        flows = len(self._strides)
        sectors = (self._sample.places[start:stop] @ self._strides.T).ravel() // SECTOR_BYTES
        # A shift by part of a line moves some sectors into the next line.
        pair = np.concatenate([np.arange(len(sectors)), np.flatnonzero(sectors % _SECTORS)])
        spills = np.arange(len(pair)) >= len(sectors)
        block, flow = np.divmod(pair + start * flows, flows)
        lines_on, sectors_on = np.divmod(sectors[pair], _SECTORS)
        lines_on += spills

        keys = self._key(self._sample.follows[block], flow, -lines_on)
        bucket = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        found = np.where(self._keys[bucket] == keys, self._starts[bucket + 1] - self._starts[bucket], 0)
        owner = np.repeat(np.arange(len(pair)), found)
        entry = np.arange(len(owner)) + (self._starts[bucket] - np.cumsum(found) + found)[owner]
        mask = self._mask[entry] << sectors_on[owner] >> (spills * _SECTORS)[owner] & _WHOLE_LINE
        line = (self._line[entry] + lines_on[owner]) // self._period
        return Accesses(block[owner], flow[owner], line, mask, self._progress[entry])

    def _key(
        self, template: NDArray[np.int64], flow: NDArray[np.int64], line: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        return (template * len(self._strides) + flow) * self._period + line % self._period
