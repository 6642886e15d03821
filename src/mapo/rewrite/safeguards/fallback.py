"""The author's body as a device function, and the function that runs it where the rewrite is not right."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from mapo.rewrite.emitting.grid import trap_if
from mapo.rewrite.ir import Block, Comment, Expression, If, Name, Opaque
from mapo.rewrite.ir.build import TRUE, any_of, binary, negation
from mapo.rewrite.ir.printing import format_block, wrapped
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.safeguards.launcher import is_instance
from mapo.rewrite.safeguards.original import Original
from mapo.rewrite.safeguards.predicates import SHAPES, Predicate, returning_false_if
from mapo.rewrite.safeguards.versions import statement_of

ON_DEVICE = "static inline __device__"
POSITIONS = (*SHAPES, "blockIdx", "threadIdx")
MARK_BYTES = 1


def as_written(original: Original, *, takes_positions: bool, is_inlined: bool) -> str:
    """Parameters called `threadIdx` and so on let any thread stand in for any of the old launch."""
    body, first = original.body, [f"dim3 {name}" for name in POSITIONS] * takes_positions
    if takes_positions and is_inlined and original.helpers_read_positions:
        body = f"{{\n{format_block(original.lifted.as_written.body, original.indent, 1)}}}"
    head = original.signature.head(f"{ON_DEVICE} void", original.name_for("as_written"), *first, ending=" ")
    return "\n".join(["// The original code.", *head]) + f"{body}\n"


def is_new_launch(original: Original, test: Expression, *, is_marked_in_shared: bool) -> str:
    indent, lines = original.indent, []
    if is_marked_in_shared:
        size = original.local_name("dynamic_bytes")
        lines = [
            indent + line
            for line in (*reading_dynamic_bytes(size), f"if ({size} != {MARK_BYTES}) return false;")
        ]
    lines += wrapped(indent, 1, "return ", test, ";")
    head = f"{ON_DEVICE} bool {original.name_for('is_new_launch')}() {{"
    return "\n".join(["// No launch that was meant for the original looks like this.", head, *lines, "}\n"])


def reading_dynamic_bytes(name: str) -> list[str]:
    return [f"unsigned {name};", f'asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"({name}));']


def lacks_shared_mark(name: str) -> tuple[Block, Expression]:
    """The statements that read the launch's dynamic shared memory into `name`, and the test of it."""
    why = Comment("// A byte of dynamic shared memory marks the new launch.")
    return (why, *map(Opaque, reading_dynamic_bytes(name))), binary("!=", Name(name, UNSIGNED), MARK_BYTES)


def falls_back(
    original: Original,
    is_old_launch: Sequence[Expression],
    under_old_launch: Block,
    applies: Predicate,
    stand_in: str,
    *,
    is_marked_in_shared: bool,
    pins_instance: bool,
) -> str:
    """The lines `stand_in` do the original's work under the new launch. With none, a failed test traps."""
    indent, body = original.indent, Block()
    if is_marked_in_shared:
        body, unmarked = lacks_shared_mark(original.local_name("dynamic_bytes"))
        is_old_launch = [unmarked, *is_old_launch]
    body += (If(any_of(is_old_launch), (*under_old_launch, statement_of("return true"))),)
    test, did_not = applies.holds(), f"{indent}return false;\n"
    explanation = format_block(applies.explanation, indent, 1)
    if not stand_in and not pins_instance:
        trap = format_block((trap_if([negation(test)]),) if test != TRUE else (), indent, 1)
        rest = explanation + trap + did_not
    else:
        rest = did_not if test == TRUE else explanation + returning_false_if(test, indent)
        if pins_instance:
            inside = textwrap.indent(rest, indent)
            rest = f"{indent}if constexpr ({is_instance(original)}) {{\n{inside}{indent}}}\n"
        rest += (stand_in or f"{indent}__trap();\n") + f"{indent}return true;\n"
    comment = "// Runs the original code under an old launch, or where a test fails. Says whether it did."
    head = original.signature.head(f"{ON_DEVICE} bool", original.name_for("falls_back"))
    return "\n".join([comment, *head, *original.local_names, f"{format_block(body, indent, 1)}{rest}}}\n"])
