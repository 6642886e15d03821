"""The part of a kernel's gap to its floor that no rule explains. It is put down to the limiter."""

from typing import NamedTuple

from mapo.analysis.accesses import LineTraffic
from mapo.analysis.findings.costly_math import costly_instructions
from mapo.analysis.findings.flaw import AnalyzedLaunch
from mapo.analysis.findings.resources import busiest_line, counts_of
from mapo.analysis.findings.waiting import advice_on_waiting, waits_for_memory
from mapo.analysis.places import Place
from mapo.model.limiters import LIMITERS
from mapo.model.timing import Timing
from mapo.model.traffic import LINE_BYTES, SECTOR_BYTES

_FAR = 1.5  # times the floor
_EXPLAINED = 0.5  # of the gap
_MANY_INSTRUCTIONS = 0.25  # of all
_NEARLY = 0.85
_SOME = 0.1
_CHAINS = "chains"  # in place of the limiter `latency`, where memory is not the cause

_FEWER_BYTES = "Move fewer bytes: use narrower types, or fuse the kernel with the one before or after it."
_L2_FIXES = {
    "load": "Blocks load the same data: give each a larger or squarer tile, so that L1 serves the repeats.",
    "store": "Write each 128-byte line whole and once: collect results in registers or shared memory first.",
    "atomic": "Send fewer atomics: add up what goes to one address in a register or in shared memory first.",
}
_L1_FIXES = {
    "global": "Use each loaded value more often: give each thread several neighbouring outputs.",
    "shared": "Go through shared memory less often: give each thread several elements, and do the steps "
    "among them in registers.",
}
_OF_THE_LAUNCH = {
    "blocks": (
        "small-blocks",
        "Give each block more of the work: more threads, or several elements a thread.",
    ),
    "launch": ("small-launch", "Do more in one launch: merge it with its neighbours, or batch its inputs."),
    "host": ("host-memory", "Copy the data to the GPU's own memory, if it is used more than once."),
}
_FEWER_INSTRUCTIONS = (
    "Share index arithmetic and bounds tests among several elements a thread, and unroll short loops."
)
_FEWER_SPECIALS = "Compute each division, root or exponential once, and convert types in pairs."
_SHORTER_CHAINS = "Give each thread several independent elements or partial results, and use fewer barriers."


class Remainder(NamedTuple):
    kind: str
    place: Place
    message: str
    saving_us: float
    fix: str


class _Advice(NamedTuple):
    kind: str
    place: Place
    fix: str
    detail: str = ""


def remainder(subject: AnalyzedLaunch, timing: Timing, explained_us: float) -> Remainder | None:
    gap_us = timing.time_us - timing.floor_us
    if timing.time_us <= _FAR * timing.floor_us or explained_us >= _EXPLAINED * gap_us:
        return None
    limiter, words = timing.limiter, LIMITERS[timing.limiter]
    if limiter == "latency":
        rival = max(timing.terms_us.keys() - {limiter, "launch"}, key=lambda one: (timing.terms_us[one], one))
        if timing.terms_us[rival] > _NEARLY * timing.terms_us[limiter]:  # shorter waits would gain little
            limiter, words = rival, f"latency and by {LIMITERS[rival]}"
        elif not waits_for_memory(subject, timing):
            limiter, words = _CHAINS, "the latency of instructions that wait for one another"
    advice = _advice(subject, limiter)
    message = (
        f"the kernel takes {timing.time_us / timing.floor_us:,.1f} times its floor, "
        f"and is limited by {words}{advice.detail}"
    )
    return Remainder(advice.kind, advice.place, message, gap_us - explained_us, advice.fix)


def _advice(subject: AnalyzedLaunch, limiter: str) -> _Advice:
    """At the line that asks most of the limiter."""
    if limiter in _OF_THE_LAUNCH:
        kind, fix = _OF_THE_LAUNCH[limiter]
        return _Advice(kind, Place(subject.kernel.line), fix)
    if limiter == "latency":
        return _Advice("latency", *advice_on_waiting(subject))
    if limiter == "atomics":
        fix = "Give each block more of the work, so that fewer atomics meet at one address."
        return _Advice("atomic-contention", subject.busiest("global", "atomic")[0].place, fix)
    if limiter not in ("l1", "l2", "crossbar", "dram") or not subject.groups:
        return _on_instructions(subject, limiter)
    if limiter == "dram":
        fix = "Touch whole 128-byte lines, each once, and keep more loads in flight."
        return _Advice(
            "dram-traffic", max(subject.groups, key=lambda one: one.total("dram_lines")).place, fix
        )
    if limiter == "l1":
        group = max(subject.groups, key=lambda one: one.total("l1_cycles"))
        return _Advice("cache-bound", group.place, _L1_FIXES.get(group.space, _L1_FIXES["global"]))
    group = max(subject.groups, key=lambda one: (_needless_in_l2(subject, one), one.total("l2_sectors")))
    is_needless = _needless_in_l2(subject, group) > _SOME * subject.workload.traffic.total("l2_sectors")
    return _Advice("cache-bound", group.place, _L2_FIXES[group.op] if is_needless else _FEWER_BYTES)


def _needless_in_l2(subject: AnalyzedLaunch, group: LineTraffic) -> float:
    """Sectors past one for each that the array has. A store pays for a whole line, and an atomic is dear."""
    sectors = subject.array_total(group, "l2_sectors")
    if group.space != "global" or group.op == "atomic":
        return sectors
    if group.op == "store":
        sectors = max(sectors, subject.array_total(group, "l2_requests") * LINE_BYTES / SECTOR_BYTES)
    return sectors - subject.sample.spans[group.array] / SECTOR_BYTES


def _on_instructions(subject: AnalyzedLaunch, limiter: str) -> _Advice:
    everything = counts_of(subject, lambda _: True)
    costly = costly_instructions(subject)
    if sum(counts.sum() for counts in costly.values()) > _MANY_INSTRUCTIONS * everything.sum():
        kind, counts = max(costly.items(), key=lambda item: item[1].sum())
        detail = f": {counts.sum() / everything.sum():.0%} of its instructions go to {kind.words}"
        return _Advice("instruction-bound", busiest_line(subject, counts), kind.fix, detail)
    fix = {"special": _FEWER_SPECIALS, _CHAINS: _SHORTER_CHAINS}.get(limiter, _FEWER_INSTRUCTIONS)
    return _Advice("instruction-bound", busiest_line(subject, everything), fix)
