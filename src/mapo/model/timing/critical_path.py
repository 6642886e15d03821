"""How often the slowest warp of a thread block runs each basic block of the SASS."""

from collections import defaultdict

from mapo.compiler import ptx
from mapo.model.timing.workload import Workload


def loop_entries(workload: Workload) -> dict[int, float]:
    """By header, how often warps come into a loop from outside, over the launch."""
    flow = workload.sass.flow
    loops = {loop.header: loop for loop in flow.loops}
    arrivals: dict[int, float] = defaultdict(float)
    for index, block in enumerate(flow.blocks):
        for successor in block.successors:
            if successor in loops and index not in loops[successor].blocks:
                arrivals[successor] += workload.sass_counts[block.start]
    counts = {header: float(workload.sass_counts[flow.blocks[header].start]) for header in loops}
    return {header: min(arrivals[header], count) or count for header, count in counts.items()}


def slowest_warp_runs(workload: Workload, blocks: float) -> list[float]:
    """By basic block. What one warp does before a barrier or the end, the whole thread block waits for.

    So a final sum by warp 0 counts in full, while a loop that half of the warps skip is no shorter for it.
    """
    flow, entries = workload.sass.flow, loop_entries(workload)
    counts = [float(workload.sass_counts[block.start]) for block in flow.blocks]
    barriers = {
        flow.block_of[index] for index, one in enumerate(workload.sass.instructions) if one.opcode == "BAR"
    }
    header_runs: dict[int, float] = {}

    def runs(count: float, loop: ptx.Loop | None) -> float:
        if loop is None:
            return max(min(count / blocks, 1), count / blocks / workload.warps_per_block)
        if not barriers.isdisjoint(loop.blocks):
            return min(count / blocks, header_runs[loop.header])
        return header_runs[loop.header] * count / (counts[loop.header] or 1)

    around: dict[int, ptx.Loop] = {}
    for loop in flow.loops:
        trips = counts[loop.header] / (entries[loop.header] or 1)
        header_runs[loop.header] = trips * runs(entries[loop.header], around.get(loop.header))
        around |= dict.fromkeys(loop.blocks, loop)
    return [runs(count, around.get(block)) for block, count in enumerate(counts)]
