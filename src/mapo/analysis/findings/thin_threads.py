"""Flaws of threads that each do too little: narrow accesses, and more barriers than data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mapo.analysis.accesses import LineTraffic
from mapo.analysis.findings.costly_math import INDEX_DIVISIONS, costly_instructions
from mapo.analysis.findings.flaw import VERBS, AnalyzedLaunch, Flaw
from mapo.analysis.findings.resources import busiest_line, counts_of
from mapo.analysis.findings.reuse import repeats
from mapo.model.timing import Workload
from mapo.model.traffic import LINE_BYTES, REQUEST_COUNTS, SECTOR_BYTES, BlockKind, SiteTraffic

_VECTOR_BYTES = 16
_ADJACENT = 0.9  # of the bytes in a request's sectors are used, and none by two lanes
_MANY_BARRIERS = 4  # a block
_BYTES_A_BARRIER = 32  # that a thread should load for each
_MOST_MERGED = 32
_ARITHMETIC = (
    "FADD",
    "FMUL",
    "FFMA",
    "FMNMX",
    "MUFU",
    "F2F",
    "HADD2",
    "HMUL2",
    "HFMA2",
    "DADD",
    "DMUL",
    "DFMA",
)


def narrow_accesses(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    groups = [group for group in subject.busiest("global") if _is_narrow(group)]
    everything = sum(group.total("transactions") for group in subject.busiest("global"))
    if (
        not groups
        or _barriers(subject) >= _MANY_BARRIERS
        or 2 * sum(group.total("transactions") for group in groups) < everything
    ):
        return
    first, width = groups[0], max(row.width for row in groups[0].rows.values())
    count = _VECTOR_BYTES // width
    in_vectors = subject.changed(groups, lambda row: _merged(row, min(count, _VECTOR_BYTES // row.width)))
    arithmetic = counts_of(subject, lambda instruction: instruction.opcode in _ARITHMETIC)
    for kind, costly in costly_instructions(subject).items():
        arithmetic = arithmetic if kind == INDEX_DIVISIONS else np.maximum(arithmetic, costly)
    counts, is_looped = in_vectors.sass_counts, subject.in_any(subject.loops)
    if subject.is_looped(first) and not _walks_down_columns(subject):
        without = replace(
            in_vectors, sass_counts=np.maximum(np.where(is_looped, counts / count, counts), arithmetic)
        )
    else:
        without = _with_fewer_blocks(in_vectors, count)
        work = np.where(is_looped, counts, arithmetic)  # which no element shares with another
        without = replace(without, sass_counts=np.maximum(without.sass_counts, work))
    yield Flaw(
        "narrow-access",
        first.place,
        f"a thread {VERBS[first.op]} `{first.array}` {width} byte{'s' * (width > 1)} at a time, "
        "so few bytes are in flight and each costs an instruction",
        f"Give each thread {count} adjacent elements, and move them with one 16-byte access.",
        without,
    )


def frequent_barriers(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    workload, barriers = subject.workload, _barriers(subject)
    loads = subject.busiest("global", "load")
    threads = workload.blocks * subject.recording.launch.block.size
    loaded = sum(row.lanes * row.width for group in loads for row in group.rows.values()) / threads
    if (
        barriers < _MANY_BARRIERS
        or not 0 < loaded < _BYTES_A_BARRIER * barriers
        or has_loop_of_tiles(subject)
        # In a sort or a butterfly every thread works at every step, and nothing can be combined first.
        or workload.traffic.total("lanes", "shared", "load") >= barriers * threads
    ):
        return
    count = min(_BYTES_A_BARRIER * barriers / loaded, _MOST_MERGED, max(workload.blocks / subject.gpu.sms, 1))
    per_block = [group for group in subject.groups if group.space == "shared" or group.op == "atomic"]
    fewer = subject.changed(
        per_block, lambda row: row.scaled(1 / count, (*REQUEST_COUNTS, "l2_sectors", "l2_requests"))
    )
    yield Flaw(
        "barriers",
        busiest_line(subject, counts_of(subject, lambda instruction: instruction.opcode == "BAR")),
        f"a block waits at {barriers:.0f} barriers for every {loaded:.3g} bytes that a thread loads",
        "Let each thread combine many elements in a register first, then reduce within warps by shuffles.",
        _with_fewer_blocks(fewer, count),
    )


def _is_narrow(group: LineTraffic) -> bool:
    moved = sum(row.lanes * row.width for row in group.rows.values())
    is_adjacent = _ADJACENT < moved / (SECTOR_BYTES * group.total("transactions")) <= 1 / _ADJACENT
    return (
        group.op != "atomic"
        and is_adjacent
        and all(row.width < _VECTOR_BYTES // 2 for row in group.rows.values())
    )


def _walks_down_columns(subject: AnalyzedLaunch) -> bool:
    """A vector then takes the place of several threads, and not of several trips.

    Each thread stores a result of its own after the loop, or all threads read one new value in each trip.
    """
    groups = subject.busiest("global")
    has_results = any(_is_narrow(one) and one.op == "store" and not subject.is_looped(one) for one in groups)
    return has_results or any(
        one.total("ideal") <= one.total("requests")
        and one.op == "load"
        and not _is_narrow(one)
        and 2 * one.total("requests") >= groups[0].total("requests")
        and repeats(subject.sample, one) < 2
        for one in groups
    )


def _barriers(subject: AnalyzedLaunch) -> float:
    """That a block passes."""
    workload = subject.workload
    passed = counts_of(subject, lambda instruction: instruction.opcode == "BAR").sum()
    return float(passed / workload.blocks / workload.warps_per_block)


def has_loop_of_tiles(subject: AnalyzedLaunch) -> bool:
    """One with barriers and loads in it: such a kernel works tile by tile, and reduces nothing there."""
    barriers, loads = subject.blocks_with("BAR"), subject.blocks_with("LDG", "LDGSTS")
    return any(loop & barriers and loop & loads for loop in subject.loops)


def _merged(row: SiteTraffic, count: int) -> SiteTraffic:
    lines = row.transactions * SECTOR_BYTES / LINE_BYTES
    wide = row.scaled(1 / count, ("requests", "lanes"))
    return replace(
        wide, width=row.width * count, lines=lines, l1_cycles=lines, l2_requests=min(row.l2_requests, lines)
    )


def _with_fewer_blocks(workload: Workload, factor: float) -> Workload:
    """Each block moves the data of several, with all its loads in flight together."""

    def fewer(kind: BlockKind) -> BlockKind:
        work = tuple((work, count / factor) for work, count in kind.work)
        return replace(kind, work=work)

    traffic = replace(
        workload.traffic,
        heavy=fewer(workload.traffic.heavy),
        light=workload.traffic.light and fewer(workload.traffic.light),
        working_blocks=workload.traffic.working_blocks / factor,
        hottest_atomic=workload.traffic.hottest_atomic / factor,
    )
    blocks = max(round(workload.blocks / factor), 1)
    return replace(workload, blocks=blocks, traffic=traffic, sass_counts=workload.sass_counts / factor)
