"""The order in which basic blocks are laid out, which is also the order in which diverged lanes run."""

from collections import Counter
from collections.abc import Collection

from mapo.compiler import ptx


def layout_order(flow: ptx.ControlFlow, wanted: Collection[int]) -> list[int | ptx.Loop]:
    """Every block after all that lead to it, and a loop's blocks together, followed by the loop itself.

    Lanes that go round a loop wait at that last entry for the others, so none runs an iteration ahead.
    """
    loops = {loop.header: loop for loop in flow.loops}
    forward = {
        block: [
            target
            for target in flow.blocks[block].successors
            if target not in loops or block not in loops[target].blocks
        ]
        for block in wanted
    }
    awaited = Counter(target for targets in forward.values() for target in targets)
    ready = {block for block in wanted if not awaited[block]}
    order: list[int | ptx.Loop] = []
    unplaced = [set(wanted)]  # in all, then in each loop that has been opened
    open_loops: list[ptx.Loop] = []
    while unplaced[0]:
        # Nothing is ready in a cycle with several entries, where any order is still correct.
        block = min(ready & unplaced[-1] or unplaced[-1])
        order.append(block)
        ready.discard(block)
        if block in loops:
            open_loops.append(loops[block])
            unplaced.append(unplaced[0] & loops[block].blocks)
        for blocks in unplaced:
            blocks.discard(block)
        for target in forward[block]:
            awaited[target] -= 1
            if not awaited[target]:
                ready.add(target)
        while open_loops and not unplaced[-1]:
            order.append(open_loops.pop())
            unplaced.pop()
    return order
