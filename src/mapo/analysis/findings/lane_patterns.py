"""Why a request takes more sectors than it needs, from where its lanes lie. Each cause has its own remedy."""

from typing import NamedTuple

import numpy as np

from mapo.analysis.accesses import LineTraffic
from mapo.analysis.evidence import WarpRequest
from mapo.analysis.findings.flaw import AnalyzedLaunch
from mapo.analysis.typical_request import typical_request
from mapo.gpus import WARP_SIZE
from mapo.model.traffic import SECTOR_BYTES

_MOST_STEPS = 4  # different distances between neighbouring lanes, in a pattern that is still regular
_WALK = 3  # requests a warp

_FIX_STRIDED = (
    "Let threadIdx.x run along the contiguous index: exchange the thread axes, give each row to a warp, "
    "or pass a tile through shared memory."
)
_FIX_STRIDED_IN_ONE_DIMENSION = (
    "Let neighbouring threads take neighbouring elements: run a warp along the contiguous index, "
    "or pass a tile through shared memory."
)
_FIX_FIELDS = "Keep each field in an array of its own, or move whole elements with one vector access."
_FIX_GAPS = "Move a thread's adjacent elements with one vector access, or keep them in separate arrays."
_FIX_EDGES = "Use wider tiles, so that the ends of rows are a smaller part of what a block moves."
_FIX_NARROW_BLOCK = "Make the block 32 threads wide, so that a warp stays in one row."
_FIX_SCATTERED = "Sort or group the indices, so that neighbouring threads use neighbouring elements."
_FIX_STRETCHES = "Give each row to a warp or to a few lanes, and let them take its elements side by side."
_FIX_PICKED = "Pack the elements that are used, or pick them in a kernel that reads the others anyway."
_FIX_BULK = "Make the row pitch, and the rows that are copied, multiples of 32 bytes."
_FIX_MISALIGNED = "Pad the row pitch to a multiple of 32 bytes, or start each warp on such a boundary."


class Cause(NamedTuple):
    words: str
    fix: str
    kind: str = "uncoalesced"
    is_waste: bool = True  # lanes that share each element move little, however few sectors would do


_MISALIGNED = Cause("its bytes do not start on a 32-byte boundary", _FIX_MISALIGNED, "misaligned")


def cause_of(subject: AnalyzedLaunch, group: LineTraffic) -> Cause:
    recording, block = subject.recording, subject.recording.launch.block
    site = max(group.rows.values(), key=lambda row: row.transactions).site
    if "bulk" in recording.compiled.module.instructions[site].modifiers:
        return Cause("the rows of its bulk copy start or end inside sectors", _FIX_BULK)
    if not (request := typical_request(recording, group)):
        return Cause("its lanes are far apart", _strided_fix(subject))
    lanes, offsets = np.array([(at, one) for at, one in enumerate(request.offsets) if one is not None]).T
    if len(lanes) == 1:
        return _MISALIGNED
    is_in_row = np.diff((request.warp * WARP_SIZE + lanes) // block.x) == 0
    steps = np.diff(offsets) // np.diff(lanes)
    values, counts = np.unique(steps[is_in_row] if is_in_row.any() else steps, return_counts=True)
    step = abs(int(values[counts.argmax()]))
    is_strided = step > request.width and 2 * counts.max() > counts.sum()
    if site in recording.flow.gathers and len(values) > 1 and not is_strided:
        if steps.min() <= request.width:
            return Cause("loaded values scatter its lanes", _FIX_SCATTERED)
        if group.total("requests") >= _WALK * subject.workload.blocks * subject.workload.warps_per_block:
            return Cause("each lane walks along a row of its own", _FIX_STRETCHES)
        return Cause("loaded values pick elements that lie far apart", _FIX_PICKED)
    if _is_tile_edge(subject, group):
        return Cause("its lanes lie along the edge of a tile, in different rows", _FIX_EDGES)
    if len(values) > _MOST_STEPS and not is_strided:
        if steps.min() > request.width:
            return Cause("its lanes are far apart", _strided_fix(subject))
        return Cause("its lanes are scattered", _FIX_SCATTERED)
    if step <= request.width:
        spans_rows = len(values) == 1 and is_in_row.any() and not is_in_row.all()
        return _in_runs(subject, request, step, spans_rows)
    buffer = recording.launch.buffers.get(group.array)
    if buffer and buffer.dtype.itemsize == step:
        return Cause(f"each lane takes a part of an element of {step} bytes", _FIX_FIELDS)
    if step <= SECTOR_BYTES:
        return Cause("it skips bytes between one lane and the next", _FIX_GAPS)
    return Cause(f"neighbouring lanes are {step:,} bytes apart", _strided_fix(subject))


def is_scattered_by_data(subject: AnalyzedLaunch, group: LineTraffic) -> bool:
    """A loaded value that is the same for all lanes leaves their pattern regular."""
    is_gather = any(row.site in subject.recording.flow.gathers for row in group.rows.values())
    request = typical_request(subject.recording, group) if is_gather else None
    offsets = [one for one in request.offsets if one is not None] if request else []
    return len(set(np.diff(offsets))) > _MOST_STEPS


def _in_runs(subject: AnalyzedLaunch, request: WarpRequest, step: int, spans_rows: bool) -> Cause:
    """Most neighbours take adjacent elements, or the same one."""
    offsets = np.unique([one for one in request.offsets if one is not None])
    starts = offsets[np.diff(offsets, prepend=-np.inf) > request.width]
    is_long = len(offsets) * request.width >= SECTOR_BYTES * len(starts)
    if len(starts) == 1 or (is_long and ((starts + request.phase) % SECTOR_BYTES).any()):
        return _MISALIGNED
    apart = f"groups of lanes are {starts[1] - starts[0]:,} bytes apart"
    return Cause(apart, _FIX_NARROW_BLOCK if spans_rows else _strided_fix(subject), is_waste=step > 0)


def _is_tile_edge(subject: AnalyzedLaunch, group: LineTraffic) -> bool:
    """A kernel that stages tiles moves most of the array's elements on other lines, in whole sectors."""
    others = (one for one in subject.busiest("global") if one.array == group.array)
    inner = sum(one.total("lanes") for one in others if not _is_spread(one))
    return (
        bool(subject.busiest("shared", "store")) and _is_spread(group) and inner >= 2 * group.total("lanes")
    )


def _is_spread(group: LineTraffic) -> bool:
    """More than a start inside a sector can explain."""
    return group.total("transactions") > 2 * group.total("ideal")


def _strided_fix(subject: AnalyzedLaunch) -> str:
    launch = subject.recording.launch
    has_axes = launch.block.size > launch.block.x or launch.grid.size > launch.grid.x
    return _FIX_STRIDED if has_axes else _FIX_STRIDED_IN_ONE_DIMENSION
