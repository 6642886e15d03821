"""One request that a warp really made, to stand for all those of a line."""

import numpy as np

from mapo.analysis.accesses import LineTraffic
from mapo.analysis.evidence import WarpRequest
from mapo.analysis.prediction import Recording
from mapo.model.coalescing import active_lanes, request_costs
from mapo.model.traffic import LINE_BYTES, SiteTraffic
from mapo.trace import BARRIER, Trace

_MOST_COMPARED = 128  # requests of one access


def typical_request(recording: Recording, group: LineTraffic) -> WarpRequest | None:
    """Of the line's busiest instruction that the trace holds."""
    trace, grid = recording.sampled.trace, recording.launch.grid
    for row in sorted(group.rows.values(), key=lambda row: -row.transactions):
        if request := _nearest_to_mean(trace, row, grid):
            return request
    return None


def _nearest_to_mean(trace: Trace, row: SiteTraffic, grid: tuple[int, int, int]) -> WarpRequest | None:
    events = np.flatnonzero(trace.site == row.site)
    events = events[trace.pattern[events] != BARRIER]
    is_array = np.array([(one.name, one.space) == (row.array, row.space) for one in trace.regions])
    events = events[is_array[trace.region_indices(trace.base[events])]]
    if not len(events):
        return None
    events = events[np.linspace(0, len(events) - 1, min(len(events), _MOST_COMPARED), dtype=int)]
    patterns = trace.pattern[events]
    addresses = (trace.base[events, None] + trace.offsets[patterns]) & -row.width  # as they are counted
    active = active_lanes(trace.masks[patterns])
    costs = request_costs(row.space, row.op, row.width, addresses, active)
    distances = sum(
        abs(costs[name] * row.requests / getattr(row, name) - 1)
        for name in ("transactions", "ideal", "lanes")
    )
    best = int(np.argmin(distances))
    start = trace.regions[trace.region_indices(trace.base[events])[best]].start
    block, warp = divmod(
        int(np.searchsorted(trace.warp_starts, events[best], "right")) - 1, trace.warps_per_block
    )
    return WarpRequest(
        block=tuple(map(int, np.unravel_index(trace.blocks[block], grid, order="F"))),
        warp=warp,
        width=row.width,
        offsets=tuple(
            int(at - start) if on else None for at, on in zip(addresses[best], active[best], strict=True)
        ),
        phase=int(start % LINE_BYTES),
        transactions=int(costs["transactions"][best]),
        ideal=int(costs["ideal"][best]),
    )
