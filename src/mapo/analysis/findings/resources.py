"""Flaws in what a kernel asks of an SM: registers, blocks and the kind of arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mapo.analysis.findings.flaw import AnalyzedLaunch, Flaw
from mapo.analysis.places import Place
from mapo.compiler import SassInstruction
from mapo.gpus import WARP_SIZE
from mapo.launch.values import scalar_types
from mapo.model.occupancy import occupancy
from mapo.model.traffic import BlockKind

_LOW_OCCUPANCY = 0.5  # or less
_USUAL_BLOCK = 256
_OCCUPANCY_FIXES = {
    "registers": "Use fewer registers: unroll less, or cap them with __launch_bounds__.",
    "shared memory": "Use smaller tiles, or more threads a block for the same shared memory.",
    "blocks": "Use larger blocks, of 128 to 256 threads.",
    "warps": "Use a block size that divides an SM's threads, such as 256.",
}


def local_memory(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    needs, arrays = subject.recording.compiled.assembled, subject.busiest("local")
    counts = counts_of(subject, lambda instruction: instruction.opcode in ("LDL", "STL"))
    if not counts.any():
        return
    without = subject.changed(arrays, lambda row: row.scaled(0))
    without = replace(without, sass_counts=without.sass_counts - counts)
    if needs.spill_store_bytes:
        message = f"with {needs.registers} registers, a thread spills {needs.spill_store_bytes} bytes"
        fix = "Keep fewer values alive: unroll less, shrink the register tile, or relax __launch_bounds__."
        yield Flaw("spills", busiest_line(subject, counts), message, fix, without, is_certain=True)
    elif subject.busiest("local", "load") or not arrays:  # printf's arguments are only stored there
        message = (
            f"a thread keeps {needs.local_bytes} bytes in local memory, which is as slow as global memory"
        )
        fix = "An array stays in registers if every index is a constant: unroll the loops over it."
        yield Flaw("local-memory", busiest_line(subject, counts), message, fix, without, is_certain=True)


def too_few_blocks(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    workload, sms = subject.workload, subject.gpu.sms
    blocks = workload.traffic.working_blocks or workload.blocks
    room = sms * workload.occupancy.blocks_per_sm
    if blocks > room * _LOW_OCCUPANCY:
        return
    executed, counts = workload.traffic.executed, workload.sass_counts
    even = BlockKind(executed, ((executed.sum() / room, float(room)),))
    traffic = replace(workload.traffic, heavy=even, light=None, working_blocks=room)
    if 2 * counts[subject.in_memory_loop].sum() > counts.sum():
        # The new blocks share out the trips, and each runs all the code around the loops.
        counts = np.where(subject.in_memory_loop, counts, counts * room / blocks)
        fix = "Use more blocks, and share out each thread's loop among a warp, a block or several blocks."
    elif workload.warps_per_block > 1:
        fix = "Use more blocks: make them smaller, or give each thread less of the work."
    else:
        fix = "Give the launch more to do: batch independent problems, or share each among more threads."
    yield Flaw(
        "too-few-blocks",
        Place(subject.kernel.line),
        f"the work is done by {blocks:,.0f} of the {room:,} blocks that {sms} SMs can run at once",
        fix,
        replace(workload, blocks=room, traffic=traffic, sass_counts=counts),
    )


def small_blocks(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    workload, threads = subject.workload, subject.recording.launch.block.size
    if 2 * threads < _USUAL_BLOCK:
        yield Flaw(
            "small-blocks",
            Place(subject.kernel.line),
            f"starting {workload.blocks:,} blocks of {threads} threads takes much of the time",
            _OCCUPANCY_FIXES["blocks"],
            replace(workload, blocks=max(workload.blocks * threads // _USUAL_BLOCK, 1)),
        )


def low_occupancy(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    workload, gpu = subject.workload, subject.gpu
    now = workload.occupancy
    if now.fraction <= _LOW_OCCUPANCY:
        most_warps = gpu.limits.threads_per_sm // WARP_SIZE
        full = replace(
            occupancy(gpu, subject.recording.launch.block.size, 0, 0),
            blocks_per_sm=max(most_warps // workload.warps_per_block, now.blocks_per_sm),
            warps_per_sm=most_warps,
        )
        yield Flaw(
            "low-occupancy",
            Place(subject.kernel.line),
            f"an SM holds {now.warps_per_sm} of {most_warps} warps, limited by {now.limiter}: "
            "too few to hide latency",
            _OCCUPANCY_FIXES[now.limiter],
            replace(workload, occupancy=full),
        )


def accidental_fp64(subject: AnalyzedLaunch) -> Iterator[Flaw]:
    kernel = subject.kernel
    dtypes = [item.dtype for item in kernel.parameters] + [item.dtype for item in kernel.variables]
    dtypes += kernel.pointers.values()
    counts = counts_of(subject, _is_fp64)
    if counts.any() and not any(np.dtype(np.float64) in scalar_types(dtype) for dtype in dtypes):
        yield Flaw(
            "fp64",
            busiest_line(subject, counts),
            f"no argument is a double, yet {counts.sum() / subject.workload.sass_counts.sum():.0%} of the "
            "instructions are in double precision",
            "Write 0.5f for 0.5, and call the float functions, such as sqrtf and expf.",
            replace(subject.workload, sass_counts=subject.workload.sass_counts - counts),
            is_certain=True,
        )


def _is_fp64(instruction: SassInstruction) -> bool:
    return instruction.opcode in ("DADD", "DMUL", "DFMA", "DSETP") or "F64" in instruction.modifiers


def counts_of(subject: AnalyzedLaunch, is_wanted: Callable[[SassInstruction], bool]) -> NDArray[np.float64]:
    workload = subject.workload
    return np.where(list(map(is_wanted, workload.sass.instructions)), workload.sass_counts, 0.0)


def busiest_line(subject: AnalyzedLaunch, counts: NDArray[np.float64]) -> Place:
    totals: dict[Place, float] = defaultdict(float)
    for instruction, count in zip(subject.workload.sass.instructions, counts, strict=True):
        site = instruction.site
        totals[Place(subject.kernel.line) if site is None else subject.places[site]] += count
    return max(totals, key=totals.__getitem__)
