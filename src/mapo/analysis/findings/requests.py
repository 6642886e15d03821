"""Flaws within one request: lanes that lie far apart, or that collide."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mapo.analysis.accesses import LineTraffic
from mapo.analysis.findings.flaw import VERBS, AnalyzedLaunch, Flaw, told_together
from mapo.analysis.findings.lane_patterns import cause_of, is_scattered_by_data
from mapo.model.traffic import DRAM_COUNTS, LINE_BYTES, SECTOR_BYTES, SiteTraffic

_WASTEFUL = 1.5  # times the ideal
_MISALIGNED = 1.1
_SECTORS_A_LINE = LINE_BYTES // SECTOR_BYTES
_LIBRARY_TABLES = "__cudart"  # of functions such as `sin`, which the user cannot change

_FIX_BANKS = "Pad the rows, or swizzle the index, until a warp's lanes fall in different banks."
_FIX_BANKS_BY_DATA = (
    "Padding cannot help where data picks the banks. If there is room, give each lane a copy."
)


def uncoalesced(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    wasteful = (
        (group, cause_of(subject, group))
        for group in subject.busiest("global")
        if group.total("transactions") >= _MISALIGNED * group.total("ideal")
        and not group.array.startswith(_LIBRARY_TABLES)
    )
    for group, cause, elsewhere in told_together(wasteful, lambda cause: cause.fix):
        requests, sectors, ideal = (group.total(field) for field in ("requests", "transactions", "ideal"))
        message = (
            f"a warp {VERBS[group.op]} `{group.array}` in {sectors / requests:.3g} sectors where "
            f"{ideal / requests:.3g} would do{elsewhere}: {cause.words}"
        )
        # Bytes that this line skips are not wasted below L1 if another line uses them.
        needed = subject.array_total(group, "ideal")
        from_dram = sum(subject.array_total(group, f"dram_{way}_sectors") for way in ("read", "write"))
        l2_share = needed / max(subject.array_total(group, "l2_sectors"), needed)
        without = subject.changed([group], partial(_coalesced, l2_share, needed / max(from_dram, needed)))
        is_certain = cause.is_waste and sectors >= _WASTEFUL * ideal
        yield Flaw(cause.kind, group.place, message, cause.fix, without, is_certain)


def _coalesced(l2_share: float, dram_share: float, row: SiteTraffic) -> SiteTraffic:
    lines = max(row.ideal / _SECTORS_A_LINE, row.requests)
    l2_sectors = row.l2_sectors * l2_share if row.op == "load" else row.ideal
    row = row.scaled(dram_share, DRAM_COUNTS)
    return replace(
        row,
        transactions=row.ideal,
        lines=lines,
        l1_cycles=min(lines, row.l1_cycles),
        bank_conflicts=0.0,
        l2_sectors=l2_sectors,
        l2_requests=min(row.l2_requests, l2_sectors * lines / row.ideal),
        dram_lines=(row.dram_read_sectors + row.dram_write_sectors) / _SECTORS_A_LINE,
    )


def bank_conflicts(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    conflicted = (
        (group, _FIX_BANKS_BY_DATA if is_scattered_by_data(subject, group) else _FIX_BANKS)
        for group in subject.busiest("shared")
        if group.total("transactions") > _MISALIGNED * _fewest_wavefronts(group)
    )
    for group, fix, elsewhere in told_together(conflicted):
        requests, wavefronts = group.total("requests"), group.total("transactions")
        fewest = _fewest_wavefronts(group)
        yield Flaw(
            "bank-conflict",
            group.place,
            f"a warp {VERBS[group.op]} shared `{group.array}` in {wavefronts / requests:.3g} wavefronts "
            f"where {fewest / requests:.3g} would do{elsewhere}: lanes ask one bank for different words",
            fix,
            subject.changed([group], _without_conflicts),
            is_certain=wavefronts >= _WASTEFUL * fewest,
        )


def _fewest_wavefronts(group: LineTraffic) -> float:
    return group.total("transactions") - group.total("bank_conflicts")


def _without_conflicts(row: SiteTraffic) -> SiteTraffic:
    fewest = row.transactions - row.bank_conflicts
    return replace(row, transactions=fewest, l1_cycles=fewest, bank_conflicts=0.0)


def divergent_constants(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    for group in subject.busiest("constant"):
        addresses = group.total("transactions") / group.total("requests")
        if addresses >= _WASTEFUL:
            yield Flaw(
                "divergent-constant",
                group.place,
                f"a warp reads {addresses:.3g} different addresses of constant `{group.array}`, "
                "which are served one after another",
                "Keep a table that threads index differently in shared or global memory.",
                subject.changed([group], lambda row: replace(row, transactions=row.requests)),
                is_certain=True,
            )


def atomic_contention(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    for group in subject.busiest("global", "atomic") + subject.busiest("shared", "atomic"):
        lanes = 1 + group.total("atomic_conflicts") / group.total("requests")
        without = subject.changed([group], lambda row: replace(row, atomic_conflicts=0.0))
        causes = [f"{lanes:.3g} lanes of a warp meet at one address"] * (lanes >= _WASTEFUL)
        if group.space == "global":
            meeting = (
                subject.array_total(group, "transactions") * SECTOR_BYTES / subject.sample.spans[group.array]
            )
            causes += [f"{meeting:,.0f} requests meet at each sector"] * (meeting >= subject.gpu.sms)
            once_a_block = min(without.traffic.hottest_atomic, without.traffic.working_blocks)
            at_a_word = min(without.traffic.hottest_word, once_a_block)
            at_a_slice = without.traffic.hottest_slice * once_a_block / (without.traffic.hottest_atomic or 1)
            calmer = replace(
                without.traffic, hottest_atomic=once_a_block, hottest_word=at_a_word, hottest_slice=at_a_slice
            )
            without = replace(without, traffic=calmer)
        if causes:
            yield Flaw(
                "atomic-contention",
                group.place,
                f"atomics on `{group.array}` take turns: {', and '.join(causes)}",
                "Combine values in the warp or in shared memory first, and send one atomic from each block.",
                without,
            )
