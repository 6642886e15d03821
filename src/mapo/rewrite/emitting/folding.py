"""Writing a folded kernel out: between two barriers, a thread runs several of the old threads in turn."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from mapo.launch import Dim3
from mapo.rewrite.emitting.fission import Fission, Phase
from mapo.rewrite.emitting.tidying import tidied
from mapo.rewrite.ir import (
    Barrier,
    Block,
    Declare,
    Expression,
    If,
    Jump,
    Loop,
    Name,
    Opaque,
    PerThread,
    Program,
    Statement,
)
from mapo.rewrite.ir.build import add, binary, builtin, integer, multiply
from mapo.rewrite.ir.spreading import spreading
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import names_declared, rewrite_block, rewrite_statements, substituting
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.normalize.returns import without_returns
from mapo.rewrite.normalize.versions import single_assignments
from mapo.rewrite.refusals import InexpressibleError
from mapo.rewrite.steps.cudaize import add_dimension
from mapo.rewrite.steps.fold import check_foldable
from mapo.rewrite.steps.legality import refusal
from mapo.rewrite.steps.naming import define, fresh_variable, names_taken
from mapo.rewrite.steps.nest import synchronization
from mapo.rewrite.symbolic.integers import number

_BARE = re.compile(r"(typedef|using|static_assert|extern\s+__shared__)\b")


def folded(program: Program, old_block: Dim3) -> Program:
    assert program.folding is not None
    along, factor = program.folding
    if (threads := getattr(old_block, along)) % factor:
        raise refusal(program, f"{factor} does not divide the {threads} threads along {along}")
    for dimension, count in zip(DIMENSIONS, old_block, strict=True):
        if count > 1:
            program, _ = add_dimension(program, dimension, count // factor if dimension == along else count)
    program, items = define(program, "ITEMS", factor)
    program, item = fresh_variable(program, "item")
    program, thread = fresh_variable(program, f"thread_{along}", UNSIGNED)
    place = add(builtin("threadIdx", along), multiply(item, dict(program.block)[along]))

    def wrap(phase: Phase) -> Block:
        position = Declare(thread.name, thread.type, place, qualifier="const")
        body = (position, *spreading(phase.body, phase.spread, (item,)))
        return (Loop(item, integer(0), items, body, unroll=0),)

    as_before = {
        f"threadIdx.{along}": thread,
        f"blockDim.{along}": multiply(builtin("blockDim", along), items),
    }
    return replace(program, body=_in_turns(program, as_before, wrap, items, thread))


def in_another_block(program: Program, old_block: Dim3, threads: int) -> Block:
    """One old block's work, for a block of that many threads. As a fallback, it is not unrolled."""
    code = tuple(each for each in program.body if not is_bare_declaration(each))
    check_foldable(replace(program, body=code))
    with suppress(InexpressibleError):  # a barrier does not wait for a thread that has returned
        program = replace(program, body=without_returns(program.body))
    program, item = fresh_variable(program, "item")
    program, own = fresh_variable(program, "own_thread", UNSIGNED)
    program, thread = fresh_variable(program, "thread", UNSIGNED)
    items = integer(-(-old_block.size // threads))
    as_before, below = dict[str, Expression](), 1
    for dimension, count in zip(DIMENSIONS, old_block, strict=True):
        digit = binary("/", thread, below)
        as_before[f"threadIdx.{dimension}"] = (
            binary("%", digit, count) if below * count < old_block.size or count == 1 else digit
        )
        as_before[f"blockDim.{dimension}"] = number(count, UNSIGNED)
        below *= count

    def wrap(phase: Phase) -> Block:
        body = spreading(phase.body, phase.spread, (item,))
        body = (If(binary("<", thread, old_block.size), body),) if old_block.size % threads else body
        position = Declare(thread.name, thread.type, add(multiply(item, threads), own), qualifier="const")
        return (Loop(item, integer(0), items, (position, *body), unroll=1),)

    x, y, z = (builtin("threadIdx", dimension) for dimension in DIMENSIONS)
    row = add(multiply(z, builtin("blockDim", "y")), y)
    first = Declare(own.name, own.type, add(multiply(row, builtin("blockDim", "x")), x), qualifier="const")
    return tidied((first, *_in_turns(program, as_before, wrap, items, thread)))


def is_bare_declaration(statement: Statement) -> bool:
    """Text that only names a type or the dynamic shared memory."""
    return isinstance(statement, Opaque) and not statement.reads and bool(_BARE.match(statement.text))


def _in_turns(
    program: Program,
    as_before: Mapping[str, Expression],
    wrap: Callable[[Phase], Block],
    items: Expression,
    thread: Name,
) -> Block:
    # An index that is set again can be computed where it is needed, instead of becoming an array.
    body = single_assignments(program.body, names_taken(program))
    program = replace(program, reserved=program.reserved | names_declared(body))
    body = rewrite_block(_without_late_returns(body), substituting(as_before))
    body = rewrite_statements(body, _once_a_thread)
    follows = {thread.name: frozenset({thread.name})}
    for dimension in DIMENSIONS:
        follows[f"threadIdx.{dimension}"] = frozenset({f"threadIdx.{dimension}"})
        follows |= {f"{name}.{dimension}": frozenset() for name in ("blockIdx", "blockDim", "gridDim")}
    return Fission(program, wrap, (items,), follows, frozenset({thread.name})).of(body)


def _without_late_returns(body: Block) -> Block:
    """After the last barrier, a return need only skip the rest of its own thread's work."""
    end = max((end for end, statement in enumerate(body, 1) if synchronization((statement,))), default=0)
    with suppress(InexpressibleError):
        return body[:end] + without_returns(body[end:])
    return body


def _once_a_thread(statement: Statement) -> Block | None:
    """Fission refuses a return unless the whole block takes it."""
    is_shared = isinstance(statement, Declare) and statement.qualifier == "__shared__"
    is_joint = isinstance(statement, Barrier) or statement == Jump("return")
    return (PerThread((statement,)),) if is_shared or is_joint or is_bare_declaration(statement) else None
