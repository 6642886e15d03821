"""How many passes, or wavefronts, a request takes through the 32 four-byte banks of L1 and shared memory."""

import numpy as np
from numpy.typing import NDArray

from mapo.trace import WARP_SIZE

WORD_BYTES = 4
WAVEFRONT_BYTES = 128
_LANES = np.arange(WARP_SIZE)
_INACTIVE = -1


def wavefronts(
    addresses: NDArray[np.int64], active: NDArray[np.bool_], width: int, *, pairs_lanes: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each request, a row of lanes: its wavefronts, and the fewest that its lanes could take.

    Eight-byte lanes are served half a warp at a time and sixteen-byte lanes a quarter. Shared memory
    (`pairs_lanes`) serves twice as many at once where neighbouring lanes ask for the same address.
    """
    unit = max(width, WORD_BYTES)
    banks = WAVEFRONT_BYTES // unit
    units = np.where(active, addresses // unit, _INACTIVE)
    passes = _passes(units, banks, lanes_at_once=banks)
    taken, fewest = passes.sum(axis=1), (passes > 0).sum(axis=1)
    if pairs_lanes and banks < WARP_SIZE:
        paired = _agree(units, _LANES ^ 1) | _agree(units, _LANES ^ 2)
        passes = _passes(units[paired], banks, lanes_at_once=2 * banks)
        taken[paired], fewest[paired] = passes.sum(axis=1), (passes > 0).sum(axis=1)
    return taken, fewest


def _agree(units: NDArray[np.int64], partners: NDArray[np.int64]) -> NDArray[np.bool_]:
    other = units[:, partners]
    return np.asarray(((units == other) | (units == _INACTIVE) | (other == _INACTIVE)).all(axis=1))


def _passes(units: NDArray[np.int64], banks: int, lanes_at_once: int) -> NDArray[np.int64]:
    """For each group of lanes, the most distinct units that it asks of one bank."""
    groups = np.sort(units.reshape(-1, lanes_at_once), axis=1)
    is_new = np.diff(groups, axis=1, prepend=_INACTIVE) != 0
    cells = np.arange(len(groups))[:, None] * banks + (groups & (banks - 1))
    load = np.bincount(cells[is_new], minlength=len(groups) * banks)
    return np.asarray(load.reshape(len(units), WARP_SIZE // lanes_at_once, banks).max(axis=2))
