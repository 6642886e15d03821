"""The fallback of a kernel whose threads worked together.

The author's code runs under the author's launch. Under the new one its barriers would not fit the block, so
the computation that was recovered from it runs instead, as plain loops. Those are not right for buffers that
overlap if they load later than the author did; then each thread takes the turns of several of the old ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from mapo.errors import UnsupportedError
from mapo.rewrite.emitting.folding import in_another_block
from mapo.rewrite.emitting.grid import trap_if
from mapo.rewrite.ir import (
    Barrier,
    Block,
    Comment,
    Declare,
    If,
    Jump,
    Loop,
    Name,
    Opaque,
    Program,
    Statement,
)
from mapo.rewrite.ir.build import TRUE, add, all_of, binary, converted, multiply, negation
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import names_declared, names_used, rewrite_statements, statements
from mapo.rewrite.ir.types import LONG
from mapo.rewrite.safeguards.conditions import Conditions
from mapo.rewrite.safeguards.fallback import ON_DEVICE, reading_dynamic_bytes
from mapo.rewrite.safeguards.marks import Mark, mark_for
from mapo.rewrite.safeguards.numbering import block_count, block_number, thread_number
from mapo.rewrite.safeguards.old_launch import as_code
from mapo.rewrite.safeguards.original import Original
from mapo.rewrite.safeguards.overlap import Test
from mapo.rewrite.safeguards.portable import defined_first
from mapo.rewrite.safeguards.predicates import Predicate
from mapo.rewrite.safeguards.standing_in import old_block_place, over_old_blocks
from mapo.rewrite.safeguards.versions import call_of, in_this_build, statement_of
from mapo.rewrite.steps.legality import IllegalStepError, refusal
from mapo.rewrite.steps.nest import check_shared_size, shared_bytes, thread_count

_MOST_DYNAMIC_BYTES = 8192  # that the new launch carries for its fallback


@dataclass(frozen=True)
class StandIn:
    """The lines that do the original's work under the new launch."""

    lines: str = ""
    functions: tuple[str, ...] = ()  # that they call
    shared: str | None = None  # the dynamic shared memory that the new launch must have for them


def plain_stand_in(fast: Conditions, covers: Predicate) -> StandIn:
    original, program, nest = fast.original, fast.program, fast.original.lifted.nest
    assert nest is not None
    conditions = _conditions(original, nest)
    if (conditions is None or conditions.on_buffers) and (turns := _by_old_blocks(original, program, covers)):
        return turns
    if conditions is None or not _asks_less(conditions, fast):
        return StandIn()
    holds = conditions.predicate("can_run_plainly", "the plain computation", is_shared=False)
    tests = [trap_if([negation(holds.holds())])] * (holds.holds() != TRUE)
    why = Comment(
        "// The original's barriers do not fit this block, so what it computes runs as plain loops."
    )
    lines = format_block((why, *tests, *_loops(nest, program, original)), original.indent, 1)
    text = in_this_build(conditions, lines, (statement_of("__trap()"),))
    return StandIn(text, tuple(holds.definitions()))


def _asks_less(plain: Conditions, fast: Conditions) -> bool:
    """Whether it is right anywhere that the rewrite is not, short of sizes that barely fit an int."""
    sizes = set(fast.on_sizes) - set(fast.original.headroom(as_nest=True))
    return bool(fast.on_buffers or {*fast.on_scalars, *sizes} - {*plain.on_scalars, *plain.on_sizes})


def _by_old_blocks(original: Original, program: Program, covers: Predicate) -> StandIn | None:
    signature, indent = original.signature, original.indent
    written = replace(original.lifted.as_written, reserved=program.authors_words)
    turn = (
        call_of(original, "old_block", original.local_name("grid"), old_block_place(original, program)),
        Barrier(),
    )
    if not (loop := over_old_blocks(original, program, covers, turn, names_block=False)):
        return None
    try:
        if program.one_block is None:
            body, needs = in_another_block(written, original.launch.block, thread_count(program)), []
        else:
            is_later = binary("!=", thread_number(program), 0)
            body = (If(is_later, (Jump("return"),)), *_rolled(program.one_block))
            needs = defined_first(program, (original.lifted.nest or program).requirements)
        shared, has_room = _dynamic_memory(original, program, body)
    except (IllegalStepError, UnsupportedError):
        return None
    body = (*has_room, *body)
    conditions = Conditions(
        original, original.buffers(as_nest=True), written, (), (), (), bool(signature.template)
    )
    if needs := [*needs, *original.frozen_constants]:
        body = (trap_if([negation(all_of(needs))]), *body)
    text = in_this_build(conditions, format_block(body, indent, 1), (statement_of("__trap()"),))
    head = signature.head(
        f"{ON_DEVICE} void", original.name_for("old_block"), "dim3 gridDim", "dim3 blockIdx"
    )
    comment = "// One block of the original, for a block of another size."
    return StandIn(format_block(loop, indent, 1), ("\n".join([comment, *head, f"{text}}}\n"]),), shared)


def _dynamic_memory(original: Original, program: Program, body: Block) -> tuple[str | None, Block]:
    """The size for the new launch, and the test that it is enough. Raises IllegalStepError."""
    if not any(isinstance(each, Opaque) and "__shared__" in each.text for each in statements(body)):
        return None, ()
    needed, given = original.kernel.options.shared, original.launch.shared_bytes
    if not needed or given > _MOST_DYNAMIC_BYTES or mark_for(program) is Mark.SHARED:
        raise refusal(program, "the new launch cannot carry the original's dynamic shared memory")
    is_fixed, name = needed.isdecimal(), original.local_name("dynamic_bytes")
    most = given if is_fixed else max(given, min(4 * given, _MOST_DYNAMIC_BYTES))
    check_shared_size(program, most + shared_bytes(original.lifted.as_written))
    lacks = binary("<", Name(name, LONG), Name(f"({as_code(original, (needed,))[0]})", LONG))
    test: Block = (*map(Opaque, reading_dynamic_bytes(name)), trap_if([lacks]))
    return needed if is_fixed else f"min({needed},{most})", test


def _conditions(original: Original, nest: Program) -> Conditions | None:
    """None if they cannot be tested before it starts."""
    buffers = original.buffers(as_nest=True)
    is_tested = nest.needs_distinct_buffers and not original.kernel.options.assumed.distinct
    pairs = list(buffers.pairs()) if is_tested else []
    if any(buffers.extent(each) is None for pair in pairs for each in pair):
        return None
    tests = tuple((pair, Test.TRIED if buffers.is_elementwise(pair) else Test.RANGES) for pair in pairs)
    on_scalars = (*nest.requirements, *original.frozen_constants)
    on_sizes = tuple(original.on_constants)
    return Conditions(original, buffers, nest, on_scalars, on_sizes, tests, bool(original.signature.template))


def _loops(nest: Program, program: Program, original: Original) -> Block:
    """The threads of the new launch share out the outermost loop."""
    taken = names_declared(nest.body) | names_used(nest.body)
    first, at = (Name(free_name(original.local_name(each), taken), LONG) for each in ("first", "at"))
    outer, threads = nest.axes[0], thread_count(program)
    number = add(multiply(converted(block_number(program), LONG), threads), thread_number(program))
    body = (Declare(outer.index.name, outer.index.type, at, qualifier="const"), *_rolled(outer.body))
    step = multiply(converted(block_count(program), LONG), threads)
    return (
        Declare(first.name, LONG, number, qualifier="const"),
        Loop(at, add(outer.start, first), converted(outer.stop, LONG), body, step, unroll=1),
    )


def _rolled(block: Block) -> Block:
    """Short code, which takes few registers from the fast path."""

    def rule(statement: Statement) -> Block | None:
        if not isinstance(statement, Loop):
            return () if isinstance(statement, Comment) else None
        return (replace(statement, unroll=1, body=_rolled(statement.body)),)

    return rewrite_statements(block, rule)
