"""Takes away the threads of a block that were only there to load a tile's halo.

if (threadIdx.x >= 2 && threadIdx.x < 30) ...    ->    a block of 28, with threadIdx.x + 2 for threadIdx.x
"""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.cooperation.block_size import Shape
from mapo.rewrite.cooperation.teams import Lanes
from mapo.rewrite.ir import Block, Expression, If, Statement
from mapo.rewrite.ir.accesses import scope_of
from mapo.rewrite.ir.build import add, all_of, builtin, conjuncts
from mapo.rewrite.ir.spine import spine
from mapo.rewrite.ir.traversal import names_in, replace_statement, replacing, rewrite_block
from mapo.rewrite.symbolic.integers import known_value


def without_idle_threads(body: Block, block: Shape) -> tuple[Block, Shape] | None:
    """Of threads that each stand alone. None if every one of them may have work."""
    smaller = dict(block)
    for dimension, size in block.items():
        threads = Lanes(builtin("threadIdx", dimension), size)
        working = set(range(size))
        while found := _test_of_place(body, threads):
            guard, test, passing = found
            working &= passing
            rest = all_of(each for each in conjuncts(guard.condition) if each is not test)
            body = replace_statement(body, guard, (replace(guard, condition=rest),))
        if not working or max(working) - min(working) + 1 != len(working):
            return None
        body = rewrite_block(body, replacing(threads.index, add(threads.index, min(working))))
        smaller[dimension] = len(working)
    return None if smaller == block else (body, smaller)


def _test_of_place(body: Block, threads: Lanes) -> tuple[If, Expression, set[int]] | None:
    """One that all the work is under, with the threads that pass it."""
    guard: Statement
    for guard in spine(body):
        for test in conjuncts(guard.condition) if isinstance(guard, If) else ():
            resolved = scope_of(body, guard).resolve(test)
            if isinstance(guard, If) and names_in(resolved) == {threads.index.name}:
                outcomes = [known_value(threads.at(each, resolved)) for each in range(threads.count)]
                if None not in outcomes:
                    return guard, test, {each for each, passes in enumerate(outcomes) if passes}
    return None
