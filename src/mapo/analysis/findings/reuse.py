"""Flaws across requests: data that is moved more than once."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mapo.analysis.accesses import LineTraffic
from mapo.analysis.findings.flaw import VERBS, AnalyzedLaunch, Flaw, told_together
from mapo.model.sample import Sample
from mapo.model.traffic import DRAM_COUNTS, REQUEST_COUNTS, SECTOR_BYTES, SiteTraffic

_REPEATS = 3
_REGISTER_REUSE = 4  # how often a small register tile uses each value that it loads
_REFETCHES = 1.5
_MOSTLY = 0.9
_SPREAD = 4  # times the ideal sectors

_REPEAT_FIXES = {
    "store": "Keep the running value in a local variable, and store it once after the loop.",
    "load": "Load the value once into a local variable, or mark the pointers __restrict__.",
}
_FIX_PASSES = "Keep the elements in registers or shared memory from one pass over them to the next."


def repeated_accesses(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    for op, fix in _REPEAT_FIXES.items():
        groups = ((group, repeats(subject.sample, group)) for group in subject.busiest("global", op))
        for group, times, elsewhere in told_together((one for one in groups if one[1] >= _REPEATS), round):
            yield Flaw(
                f"repeated-{op}",
                group.place,
                f"a thread {VERBS[op]} the same element of `{group.array}` {times:,.0f} times{elsewhere}",
                _FIX_PASSES if _makes_passes(subject.sample, group) else fix,
                subject.changed([group], partial(_less_often, times)),
                is_certain=op == "store",
            )


def _typical_requests(sample: Sample, group: LineTraffic, warps: int) -> NDArray[np.intp]:
    """The group's events in the first warps of the template that does most of the work."""
    if not len(sample.follows):
        return np.zeros(0, np.intp)
    templates = sample.templates
    first = int(np.bincount(sample.follows, sample.work).argmax()) * templates.warps
    starts = templates.warp_starts[first : first + templates.warps + 1]
    events = starts[0] + np.flatnonzero(np.isin(templates.row[starts[0] : starts[-1]], list(group.rows)))
    if len(events):
        last = min(np.searchsorted(starts, events[0], side="right") - 1 + warps, templates.warps)
        events = events[events < starts[last]]
    return np.asarray(events)


def repeats(sample: Sample, group: LineTraffic) -> float:
    events = _typical_requests(sample, group, warps=1)
    distinct = np.unique(
        sample.templates.address[events] ^ sample.templates.shape[events].astype(np.int64) << 44
    )
    return len(events) / max(len(distinct), 1)


def _makes_passes(sample: Sample, group: LineTraffic) -> bool:
    """An instruction goes on to other elements before it comes back to one."""
    events = _typical_requests(sample, group, warps=1)
    rows, addresses = sample.templates.row[events], sample.templates.address[events]
    own = addresses[rows == np.bincount(rows).argmax()]
    return bool(2 * np.count_nonzero(np.diff(own)) > len(own))


def _less_often(times: float, row: SiteTraffic) -> SiteTraffic:
    """Fewer requests fetch the same data, so more of them have to wait for it."""
    if row.op != "load":
        return row.scaled(1 / times, (*REQUEST_COUNTS, "l1_hits", "l2_sectors", "l2_requests"))
    waits = max(row.waits_for_l2 + row.waits_for_dram, 1 / times)
    fewer = row.scaled(1 / times, (*REQUEST_COUNTS, "l1_hits", "l1_hits_in_flight"))
    return fewer.scaled(1 / waits, ("waits_for_l2", "waits_for_dram"))


def missed_reuse(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    for space, uses_of, fix in (
        (
            "global",
            _global_uses,
            "Stage a tile in shared memory, and let each thread compute several outputs.",
        ),
        (
            "shared",
            _shared_uses,
            "Let each thread compute neighbouring outputs from values held in registers.",
        ),
    ):
        by_line = defaultdict(list)
        for group in subject.busiest(space, "load"):
            if (uses := uses_of(subject, group)) >= _REGISTER_REUSE:
                by_line[group.place].append((group, uses))
        for place, found in by_line.items():
            groups = [group for group, _ in found]
            arrays = " and ".join(f"`{group.array}` {uses:,.0f} times" for group, uses in found)
            without = subject.changed(groups, partial(_less_often, _REGISTER_REUSE))
            yield Flaw("missed-reuse", place, f"a block loads each element of {space} {arrays}", fix, without)


def _global_uses(subject: AnalyzedLaunch, group: LineTraffic) -> float:
    """How many different threads of a block load an element, on average."""
    templates = subject.sample.templates
    events = _typical_requests(subject.sample, group, templates.warps)
    stored = (one for one in subject.busiest("global", "store") if one.array == group.array)
    # A line that stores as often as it loads updates each thread's own elements.
    updates = sum(one.total("requests") for one in stored if one.place == group.place)
    if not len(events) or updates >= _MOSTLY * group.total("requests"):
        return 0.0
    kinds = np.unique(templates.address[events] << 20 | templates.shape[events] % 2**20, return_index=True)[1]
    address, shape = templates.address[events[kinds]], templates.shape[events[kinds]]
    counts = np.diff(templates.run_starts)[shape]
    runs = np.arange(counts.sum()) + np.repeat(
        templates.run_starts[shape] - np.cumsum(counts) + counts, counts
    )
    firsts, lasts = np.sort(templates.runs[runs] + np.repeat(address, counts)[:, None], axis=0).T
    distinct_bytes = np.minimum(lasts + 1, np.append(firsts[1:], lasts[-1] + 1)).sum() - firsts.sum()
    a_request = sum(row.lanes * row.width for row in group.rows.values()) / group.total("requests")
    return float(len(events) * a_request / distinct_bytes / repeats(subject.sample, group))


def _shared_uses(subject: AnalyzedLaunch, group: LineTraffic) -> float:
    stores = (other for other in subject.busiest("shared", "store") if other.array == group.array)
    stored = sum(row.lanes * row.width for other in stores for row in other.rows.values())
    return sum(row.lanes * row.width for row in group.rows.values()) / stored if stored else 0.0


def refetches(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    loads = subject.busiest("global", "load")
    for array in dict.fromkeys(group.array for group in loads):
        groups = [group for group in loads if group.array == array]
        fetched = subject.array_total(groups[0], "dram_read_sectors") * SECTOR_BYTES
        # Lanes that lie apart fetch sectors again too, and coalescing them is the remedy for that.
        sectors, ideal = (subject.array_total(groups[0], field) for field in ("transactions", "ideal"))
        if (times := fetched / subject.sample.spans[array]) >= _REFETCHES and sectors < _SPREAD * ideal:
            yield Flaw(
                "refetched",
                groups[0].place,
                f"`{array}` comes from DRAM {times:,.1f} times: L2 has dropped it before its next use",
                "Use larger tiles, or order the blocks so that those that share data run together.",
                subject.changed(groups, partial(SiteTraffic.scaled, factor=1 / times, fields=DRAM_COUNTS)),
            )
