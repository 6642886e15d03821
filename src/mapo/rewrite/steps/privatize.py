"""Collecting a block's atomic updates before they go to global memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated

from mapo.gpus import WARP_SIZE
from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Barrier,
    Block,
    Declare,
    Element,
    Evaluate,
    Expression,
    If,
    Loop,
    Name,
    PerThread,
    Program,
    Statement,
)
from mapo.rewrite.ir.accesses import ArrayAccess
from mapo.rewrite.ir.build import add, binary, converted, integer, multiply
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.ir.traversal import names_in, rewrite_statements, subexpressions
from mapo.rewrite.ir.types import SIZE, UNSIGNED
from mapo.rewrite.reductions.operators import Reduction, identity
from mapo.rewrite.steps.combining import across_block
from mapo.rewrite.steps.legality import refusal
from mapo.rewrite.steps.naming import base_name, define, fresh, fresh_variable, helper_variable
from mapo.rewrite.steps.nest import (
    accesses_to,
    block_threads,
    bound_axes,
    check_shared_size,
    point_body,
    require_lifted,
    thread_count,
    thread_number,
    with_point_body,
    with_preparation,
)
from mapo.rewrite.steps.step import ArrayName, Step, usual

_MOST_FIXED_TARGETS = 8


@dataclass(frozen=True)
class Privatize(Step):
    """Has each block update a copy of its own, and add that to `array` at the end.

    With a few fixed targets, each copy is a register of each thread, and the block reduces those:

        atomicAdd(total, x[i]);     ->     part += x[i];  ...  if (thread == 0) atomicAdd(total, all parts);

    With `size`, the first `size` elements get a copy in shared memory, and any others are updated as before.
    With `copies`, neighbouring threads update different copies, which lie in different banks.
    """

    command = "privatize"
    array: ArrayName
    _: KW_ONLY
    size: Annotated[int, usual(0, 64, 256, 1024, 4096)] = 0
    copies: Annotated[int, usual(1, 8, 32)] = 1

    def apply(self, program: Program) -> Program:
        bound_axes(program)
        updates = atomic_updates(program, self.array)
        program = (
            _in_shared(program, updates, self.size, self.copies)
            if self.size
            else _in_registers(program, updates)
        ).with_distinct_buffers()
        if updates[0].place.type.kind == "float":
            program = program.with_reordered_sums()
        return check_shared_size(program)


def atomic_updates(program: Program, array: str) -> list[ArrayAccess]:
    """Refuses unless one kind of atomic, whose result is dropped, is all that touches the array."""
    found = accesses_to(program, array)
    require_lifted(program, array)
    for access in found:
        statement = access.statement
        atomic = statement.value if isinstance(statement, Evaluate) else None
        if not isinstance(atomic, Atomic) or atomic.target is not access.place or access.scope.is_per_thread:
            raise refusal(program, f"line {statement.line} needs the value of {array}", statement)
        is_plain = atomic.type.kind != "other" and atomic.type.size >= 4 and not access.fields
        is_alike = atomic.function == atomic_of(found[0]).function and access.array == array
        has_effects = any(isinstance(part, Atomic) for part in list(subexpressions(atomic))[1:])
        if not intrinsic(atomic.function).combines or not is_plain or not is_alike or has_effects:
            raise refusal(
                program, f"the {atomic.function} on line {statement.line} cannot be regrouped", statement
            )
    return found


def has_fixed_targets(program: Program, updates: list[ArrayAccess]) -> bool:
    """Whether they go to a few elements that are the same for all threads."""
    known = {scalar.name for scalar in program.scalars} | {updates[0].array}
    is_fixed = all(names_in(each.scope.resolve(each.place)) <= known for each in updates)
    return is_fixed and len({update.subscripts for update in updates}) <= _MOST_FIXED_TARGETS


def atomic_of(update: ArrayAccess) -> Atomic:
    assert isinstance(update.statement, Evaluate) and isinstance(update.statement.value, Atomic)
    return update.statement.value


def reduction_for(atomic: Atomic, variable: Name) -> Reduction:
    combining = intrinsic(atomic.function).combines
    assert combining is not None
    return Reduction(combining, (variable,))


def _redirected(program: Program, updates: list[ArrayAccess], new: Callable[[ArrayAccess], Block]) -> Block:
    by_statement = {id(update.statement): update for update in updates}

    def rule(statement: Statement) -> Block | None:
        return new(by_statement[id(statement)]) if id(statement) in by_statement else None

    return rewrite_statements(point_body(program), rule)


def _in_registers(program: Program, updates: list[ArrayAccess]) -> Program:
    first = updates[0]
    if not has_fixed_targets(program, updates):
        reason = (
            f"line {first.statement.line} updates many elements of {first.array}: say how many, as size=256"
        )
        raise refusal(program, reason, first.statement)
    if thread_count(program) % WARP_SIZE:
        raise refusal(program, "the block is not a whole number of warps")
    while left := [each for each in accesses_to(program, first.array) if not each.scope.is_per_thread]:
        program = _in_one_register(program, [each for each in left if each.subscripts == left[0].subscripts])
    return program


def _in_one_register(program: Program, updates: list[ArrayAccess]) -> Program:
    first, atomic = updates[0], atomic_of(updates[0])
    program, variable = fresh_variable(program, f"{base_name(first.array)}_part", first.place.type)
    part = reduction_for(atomic, variable)
    neutral = identity(part.operator, variable.type)
    body = _redirected(
        program,
        updates,
        lambda update: part.merging(converted(atomic_of(update).arguments[0], variable.type)),
    )
    program, threads = block_threads(program)
    thread = thread_number(program)
    program, combine, gather = across_block(program, [part], thread, threads)
    update = Evaluate(replace(atomic, target=first.scope.resolve(first.place), arguments=(variable,)))
    ending = If(binary("==", thread, 0), (*gather, If(binary("!=", variable, neutral), (update,))))
    start = PerThread((Declare(variable.name, variable.type, neutral),))
    return with_point_body(program, (start, *body, PerThread((*combine, ending))))


def _in_shared(program: Program, updates: list[ArrayAccess], size: int, copies: int) -> Program:
    first, atomic = updates[0], atomic_of(updates[0])
    if min(size, copies) < 1 or len(first.subscripts) != 1:
        raise refusal(program, "it needs positive numbers, and an array of one dimension", first.statement)
    of, base, thread = first.place.type, base_name(first.array), thread_number(program)
    program, length = define(program, f"{base.upper()}_SIZE", size)
    program, count = (
        define(program, f"{base.upper()}_COPIES", copies) if copies > 1 else (program, integer(1))
    )
    program, table = fresh(program, f"{base}_copy")

    def entry(index: Expression, copy: Expression) -> Element:
        return Element(table, (add(multiply(index, count), binary("%", copy, count)),), of)

    def redirect(update: ArrayAccess) -> Block:
        (index,) = update.element.subscripts
        local = Evaluate(replace(atomic_of(update), target=entry(index, thread)))
        if index.type.kind == "unsigned" and 256**index.type.size <= size:
            return (local,)
        is_copied = binary("<", converted(index, SIZE if index.type.size > 4 else UNSIGNED), length)
        return (If(is_copied, (local,), (update.statement,)),)

    body = _redirected(program, updates, redirect)
    program, threads = block_threads(program)
    program, total = fresh_variable(program, f"{base}_part", of)
    slot, copy = helper_variable(program, "slot"), helper_variable(program, "part")
    part = reduction_for(atomic, total)
    neutral, entries = identity(part.operator, of), multiply(length, count)
    clear = Loop(slot, thread, entries, (Assign(Element(table, (slot,), of), neutral),), threads)
    gather: Block = (Declare(total.name, of, entry(slot, slot)),)
    if copies > 1:  # each thread starts at another copy, and so in another bank
        gather += (Loop(copy, integer(1), count, part.merging(entry(slot, add(slot, copy)))),)
    update = Evaluate(replace(atomic, target=Element(first.array, (slot,), of), arguments=(total,)))
    flush = Loop(slot, thread, length, (*gather, If(binary("!=", total, neutral), (update,))), threads)
    declared = Declare(table, of, shape=(entries,), qualifier="__shared__")
    return with_point_body(
        program, (*with_preparation(body, (declared, clear)), PerThread((Barrier(), flush)))
    )
