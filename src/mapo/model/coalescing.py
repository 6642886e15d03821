"""What a warp's request costs, from its addresses alone. These counts are exact."""

import numpy as np
from numpy.typing import NDArray

from mapo.model.banks import WAVEFRONT_BYTES, WORD_BYTES, wavefronts
from mapo.model.traffic import LINE_BYTES, SECTOR_BYTES
from mapo.trace import WARP_SIZE

TAGS_A_CYCLE = 4
_LANES = np.arange(WARP_SIZE)

Costs = dict[str, NDArray[np.int64]]  # by field of SiteTraffic, one number a request


def active_lanes(masks: NDArray[np.uint32]) -> NDArray[np.bool_]:
    return (masks[:, None] >> _LANES & 1).astype(bool)


def request_costs(
    space: str, op: str, width: int, addresses: NDArray[np.int64], active: NDArray[np.bool_]
) -> Costs:
    """`addresses` has a row of lanes for each request. Inactive lanes repeat an active lane's address."""
    costs = _COSTS_BY_SPACE[space](width, addresses, active)
    costs["requests"] = np.ones(len(addresses), np.int64)
    costs["lanes"] = active.sum(axis=1)
    if op == "atomic":
        costs["atomic_conflicts"] = _most_on_one_address(addresses, active) - 1
    return costs


def _global_costs(width: int, addresses: NDArray[np.int64], active: NDArray[np.bool_]) -> Costs:
    ordered = np.sort(addresses, axis=1)
    lines = _distinct(ordered // LINE_BYTES)
    taken, fewest = wavefronts(addresses, active, width, pairs_lanes=False)
    return {
        "transactions": _distinct(ordered // SECTOR_BYTES),
        "ideal": -(-_distinct(ordered) * width // SECTOR_BYTES),
        "lines": lines,
        "l1_cycles": np.maximum(taken, -(-lines // TAGS_A_CYCLE)),
        "bank_conflicts": taken - fewest,
    }


def _shared_costs(width: int, addresses: NDArray[np.int64], active: NDArray[np.bool_]) -> Costs:
    taken, fewest = wavefronts(addresses, active, width, pairs_lanes=True)
    return {
        "transactions": taken,
        "ideal": -(-_distinct(np.sort(addresses, axis=1)) * width // WAVEFRONT_BYTES),
        "l1_cycles": taken,
        "bank_conflicts": taken - fewest,
    }


def _local_costs(width: int, addresses: NDArray[np.int64], active: NDArray[np.bool_]) -> Costs:
    """Local memory is interleaved: the same word of all 32 threads fills one line."""
    lanes = np.where(active, _LANES, active.argmax(axis=1)[:, None])
    interleaved = addresses // WORD_BYTES * LINE_BYTES + lanes * WORD_BYTES
    words = max(width // WORD_BYTES, 1)
    return {name: cost * words for name, cost in _global_costs(WORD_BYTES, interleaved, active).items()}


def _constant_costs(width: int, addresses: NDArray[np.int64], active: NDArray[np.bool_]) -> Costs:
    """The constant cache serves one address at a time."""
    distinct = _distinct(np.sort(addresses, axis=1))
    return {"transactions": distinct, "ideal": np.ones_like(distinct)}


_COSTS_BY_SPACE = {
    "global": _global_costs,
    "shared": _shared_costs,
    "local": _local_costs,
    "constant": _constant_costs,
}


def _distinct(ordered: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.asarray(1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1))


def _most_on_one_address(addresses: NDArray[np.int64], active: NDArray[np.bool_]) -> NDArray[np.int64]:
    ordered = np.sort(np.where(active, addresses, addresses.max(initial=0) + 1 + _LANES), axis=1)
    starts_run = np.diff(ordered, axis=1, prepend=ordered[:, :1] - 1) != 0
    run_start = np.maximum.accumulate(np.where(starts_run, _LANES, 0), axis=1)
    return np.asarray((_LANES - run_start).max(axis=1) + 1)
