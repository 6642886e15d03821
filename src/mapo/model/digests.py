"""One pass over a trace that tells its blocks apart, and finds where each first uses each instruction."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapo.model.native import native
from mapo.trace import BARRIER, Trace

_MIXER = 0x1E3779B97F4A7C15


class Digests(NamedTuple):
    """Hashes are sums over a warp's events, so they do not see order."""

    work: NDArray[np.int64]  # [blocks]: of the instruction counts, and each request's site and lanes
    addresses: NDArray[np.int64]  # [blocks]: of those and each request's address
    first_events: NDArray[np.int64]  # [blocks, instructions]; -1 for none


def digest_blocks(trace: Trace, shifts: NDArray[np.int64] | None = None) -> Digests:
    """`shifts`, by block and instruction, are taken off the addresses first."""
    first = np.full(trace.executed.shape, -1)
    sums = np.zeros((2, len(trace.warp_starts) - 1), np.int64)
    shifts = np.zeros_like(first) if shifts is None else np.ascontiguousarray(shifts)
    _scan(
        trace.warp_starts, trace.site, trace.pattern, trace.base, trace.warps_per_block, shifts, sums, first
    )
    factors = np.random.default_rng(0).integers(2**62, size=trace.warps_per_block + len(first[0]))
    by_warp, by_instruction = np.split(factors, [trace.warps_per_block])
    work, addresses = sums.reshape(2, len(trace.blocks), -1) @ by_warp + trace.executed @ by_instruction
    return Digests(work, addresses, first)


@native
def _scan(
    warp_starts: NDArray[np.int64],
    sites: NDArray[np.int32],
    patterns: NDArray[np.int32],
    bases: NDArray[np.int64],
    warps: int,
    shifts: NDArray[np.int64],
    sums: NDArray[np.int64],
    first: NDArray[np.int64],
) -> int:
    for warp in range(len(warp_starts) - 1):
        block = warp // warps
        for event in range(warp_starts[warp], warp_starts[warp + 1]):
            site = sites[event]
            if patterns[event] != BARRIER:
                mixed = ((site << 32) + patterns[event] + 1) * _MIXER
                mixed = (mixed ^ (mixed >> 29)) * _MIXER
                sums[0, warp] += mixed ^ (mixed >> 32)
                mixed = (mixed + bases[event] - shifts[block, site]) * _MIXER
                mixed = (mixed ^ (mixed >> 29)) * _MIXER
                sums[1, warp] += mixed ^ (mixed >> 32)
                if first[block, site] < 0:
                    first[block, site] = event
    return 0
