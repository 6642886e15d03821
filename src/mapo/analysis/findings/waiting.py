"""Why a kernel has too few loads in flight, and what would give it more."""

from dataclasses import replace

import numpy as np

from mapo.analysis.findings.flaw import AnalyzedLaunch
from mapo.analysis.findings.thin_threads import has_loop_of_tiles
from mapo.analysis.places import Place
from mapo.model.timing import Timing, predict_time

_MOSTLY_WAITING = 0.3  # of the latency is spent waiting for L2 and DRAM


def waits_for_memory(subject: AnalyzedLaunch, timing: Timing) -> bool:
    loads = subject.busiest("global", "load")
    at_once = subject.changed(loads, lambda row: replace(row, waits_for_l2=0, waits_for_dram=0))
    left_us = predict_time(subject.gpu, at_once, subject.kernel.options.clock_mhz).terms_us["latency"]
    return left_us < (1 - _MOSTLY_WAITING) * timing.terms_us["latency"]


def advice_on_waiting(subject: AnalyzedLaunch) -> tuple[Place, str]:
    group = max(
        subject.busiest("global", "load"),
        key=lambda group: sum(
            row.requests * (row.waits_for_l2 + 2 * row.waits_for_dram) for row in group.rows.values()
        ),
    )
    if has_loop_of_tiles(subject):
        fix = "Load the next step's values into registers before the barrier, so that they arrive meanwhile."
    elif 2 * _share_of_busy_warps(subject) <= 1:
        fix = (
            "Half of the warps or more touch no global memory: use smaller blocks, or give each several rows."
        )
    elif _loads_after_barriers(subject):
        fix = "Load before the first barrier what is needed after it, or keep what was loaded in registers."
    elif not subject.is_looped(group):
        fix = "Give each thread several elements, and load them all before it uses the first."
    else:
        fix = "Unroll the loop, and load for several trips before using the first."
        is_read_only = all(
            subject.recording.sampled.trace.sites[row.site].read_only for row in group.rows.values()
        )
        if not is_read_only and any(map(subject.is_looped, subject.busiest("global", "store"))):
            fix += " Loads can pass stores only if the pointers are __restrict__."
    return group.place, fix


def _loads_after_barriers(subject: AnalyzedLaunch) -> bool:
    instructions, counts = subject.workload.sass.instructions, subject.workload.sass_counts
    order = [instructions[at].opcode for at in np.flatnonzero(counts)]
    loads = [at for at, opcode in enumerate(order) if opcode == "LDG"]
    return bool(loads) and "BAR" in order[loads[0] : loads[-1]]


def _share_of_busy_warps(subject: AnalyzedLaunch) -> float:
    templates = subject.sample.templates
    requests = np.diff(np.concatenate([[0], np.cumsum(templates.row >= 0)])[templates.warp_starts])
    busy = (requests > 0).reshape(-1, templates.warps).mean(axis=1)
    return float(busy.max(initial=0) or 1)
