"""Running the author's code under the new launch, whose threads stand in for those of the old one."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mapo.errors import UnsupportedError
from mapo.rewrite.emitting.grid import block_shape, trap_if
from mapo.rewrite.ir import Block, Comment, Dimension, Expression, Loop, Name, Opaque, Program
from mapo.rewrite.ir.build import integer, negation
from mapo.rewrite.ir.printing import format_block, format_expression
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
        return (
            call_of(
                original, "as_written", grid, block, old_block_place(original, program), place, depth=depth
            ),
        )

    if tuple(old_block) == block_shape(program):
        body = run("threadIdx")
    elif tuple(old_block) == (str(threads),):
        body = run(f"dim3({format_expression(thread_number(program))}, 0, 0)")
    else:
        inner, count = (
            run(_place(thread.name, block, DIMENSIONS[: len(old_block)]), 3),
            _count(block, DIMENSIONS[: len(old_block)]),
        )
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
    kept = {*program.planes, *"x" * (program.grid_axis is not None)}
    old = dict(zip(DIMENSIONS, options.grid or (), strict=False))
    try:
        blocks = [
            f"gridDim.{each}" if each in kept else as_code(original, [old.get(each, "1")])[0]
            for each in DIMENSIONS
            if each <= max({*old, *kept})
        ]
        shapes = [
            f"{grid}({', '.join(blocks)})",
            f"{block}({', '.join(as_code(original, options.block or ()))})",
        ]
    except UnsupportedError:
        return None
    is_tested = not always_covers(original, program.coverage)
    index, count = Name(number, UNSIGNED), _count(grid, _numbered(original, program))
    return (
        Opaque(f"const dim3 {', '.join(shapes[: 1 + (names_block or is_tested)])};"),
        *[trap_if([negation(covers.holds(grid, block))])] * is_tested,
        Loop(index, block_number(program), count, body, block_count(program)),
    )


def old_block_place(original: Original, program: Program) -> str:
    """Its `blockIdx`, inside `over_old_blocks`."""
    number, grid = map(original.local_name, ("block_id", "grid"))
    return _place(number, grid, _numbered(original, program), program.planes)


def _numbered(original: Original, program: Program) -> list[Dimension]:
    """The old grid's dimensions that the loop runs over. A block stays in its own plane."""
    return [
        each for each in DIMENSIONS[: len(original.kernel.options.grid or ())] if each not in program.planes
    ]


def _count(shape: str, dimensions: Sequence[Dimension]) -> Expression:
    return Name(" * ".join(f"{shape}.{each}" for each in dimensions), UNSIGNED)


def _place(number: str, shape: str, dimensions: Sequence[Dimension], planes: Sequence[Dimension] = ()) -> str:
    sizes = [f"{shape}.{each}" for each in dimensions]
    digits = {each: f"blockIdx.{each}" for each in planes}
    for at, each in enumerate(dimensions):
        digits[each] = " / ".join([number, *sizes[:at]]) + f" % {sizes[at]}" * (each != dimensions[-1])
    return f"dim3({', '.join(digits.get(each, '0') for each in DIMENSIONS)})"
