"""Running the author's code under the new launch, whose threads stand in for those of the old one."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mapo.errors import UnsupportedError
from mapo.rewrite.emitting.grid import block_shape, trap_if
from mapo.rewrite.ir import Block, Comment, Expression, Loop, Name, Opaque, Program
from mapo.rewrite.ir.build import integer, negation
from mapo.rewrite.ir.printing import format_block, format_expression
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.safeguards.numbering import block_count, block_number, thread_number
from mapo.rewrite.safeguards.old_launch import always_covers, as_code
from mapo.rewrite.safeguards.original import Original
from mapo.rewrite.safeguards.predicates import Predicate
from mapo.rewrite.safeguards.versions import call_of
from mapo.rewrite.steps.nest import thread_count


def by_old_threads(original: Original, program: Program, covers: Predicate) -> str:
    """Lines of a function's body; none if the old launch is not integer arithmetic."""
    grid, block = map(original.local_name, ("grid", "block"))
    old_block, threads = original.kernel.options.block or (), thread_count(program)
    thread = Name(original.local_name("thread_id"), UNSIGNED)

    def run(place: str, depth: int = 2) -> Block:
        return (call_of(original, "as_written", grid, block, old_block_place(original), place, depth=depth),)

    if tuple(old_block) == block_shape(program):
        body = run("threadIdx")
    elif tuple(old_block) == (str(threads),):
        body = run(f"dim3({format_expression(thread_number(program))}, 0, 0)")
    else:
        inner, count = run(_place(thread.name, block, len(old_block)), 3), _count(block, old_block)
        count = integer(math.prod(map(int, old_block))) if all(map(str.isdecimal, old_block)) else count
        body = (Loop(thread, thread_number(program), count, inner, integer(threads)),)
    loop = over_old_blocks(original, program, covers, body, names_block=True)
    why = Comment("// These threads stand in for those of the old launch.")
    return format_block((why, *loop), original.indent, 1) if loop else ""


def over_old_blocks(
    original: Original, program: Program, covers: Predicate, body: Block, *, names_block: bool
) -> Block | None:
    """`body` for each of them, with `grid` declared and, if it `names_block`, `block`."""
    options = original.kernel.options
    grid, block, number = map(original.local_name, ("grid", "block", "block_id"))
    keeps_grid = program.grid_axis is not None
    try:
        blocks = [GRID_END.name] * keeps_grid + as_code(original, (options.grid or ())[keeps_grid:])
        shapes = [
            f"{grid}({', '.join(blocks)})",
            f"{block}({', '.join(as_code(original, options.block or ()))})",
        ]
    except UnsupportedError:
        return None
    is_tested = not always_covers(original, program.coverage)
    index, count = Name(number, UNSIGNED), _count(grid, options.grid or ())
    return (
        Opaque(f"const dim3 {', '.join(shapes[: 1 + (names_block or is_tested)])};"),
        *[trap_if([negation(covers.holds(grid, block))])] * is_tested,
        Loop(index, block_number(program), count, body, block_count(program)),
    )


def old_block_place(original: Original) -> str:
    """Its `blockIdx`, inside `over_old_blocks`."""
    number, grid = map(original.local_name, ("block_id", "grid"))
    return _place(number, grid, len(original.kernel.options.grid or ()))


def _count(shape: str, extents: Sequence[str]) -> Expression:
    return Name(" * ".join(f"{shape}.{axis}" for axis in DIMENSIONS[: len(extents)]), UNSIGNED)


def _place(number: str, shape: str, dimensions: int) -> str:
    sizes = [f"{shape}.{axis}" for axis in DIMENSIONS[:dimensions]]
    digits = [
        " / ".join([number, *sizes[:at]]) + f" % {each}" * (each != sizes[-1])
        for at, each in enumerate(sizes)
    ]
    return f"dim3({', '.join([*digits, '0', '0'][:3])})"
