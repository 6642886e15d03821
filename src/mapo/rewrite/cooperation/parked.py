"""Takes away a row that each thread parks in an array, shared or its own, between its passes over it.

for (c ...) kept[c] = x[c];                        for (c ...) {}
for (c ...) kept[c] = exp(kept[c] - top);    ->    for (c ...) {}
for (c ...) y[c] = kept[c] / total;                for (c ...) y[c] = exp(x[c] - top) / total;
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import replace

from mapo.rewrite.cooperation.signs import is_shared
from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Block,
    Declare,
    Element,
    Evaluate,
    Expression,
    If,
    Loop,
    Name,
    Opaque,
    Program,
    Select,
    Shuffle,
    Statement,
    While,
)
from mapo.rewrite.ir.accesses import accesses, can_jump
from mapo.rewrite.ir.build import assigned_value, converted, zero
from mapo.rewrite.ir.polynomial import normal_form
from mapo.rewrite.ir.traversal import (
    blocks,
    expressions,
    names_declared,
    names_in,
    names_used,
    names_written,
    operands,
    replacing,
    rewrite,
    rewrite_block,
    rewrite_operands,
    statements,
    subexpressions,
    substituting,
    with_blocks,
)
from mapo.rewrite.normalize.dead_code import without_dead_code
from mapo.rewrite.normalize.inductions import iteration_number, without_counters
from mapo.rewrite.steps.fuse import have_same_range
from mapo.rewrite.steps.nest import is_written
from mapo.rewrite.symbolic.lockstep import NotFollowedError

_PLACE = "the index"


def without_parked_rows(program: Program) -> Program:
    arrays = [each for each in statements(program.body) if isinstance(each, Declare)]
    for declared in (each for each in arrays if is_shared(each) or len(each.shape) == 1):
        if (body := _without(program, without_counters(program.body), declared, is_fresh=False)) is not None:
            program = replace(
                program, body=without_dead_code(body), relaxes_order=True
            ).with_distinct_buffers()
    return program


def _without(program: Program, block: Block, declared: Declare, *, is_fresh: bool) -> Block | None:
    """`is_fresh`: it is a thread's own, and holds nothing from an earlier run of the block."""
    array = declared.name
    is_fresh |= declared in block and not is_shared(declared)
    users = [at for at, each in enumerate(block) if array in names_used((each,))]
    if len(users) == 1 and isinstance(holder := block[users[0]], Loop | If) and not any(blocks(holder)[1:]):
        inside = (
            None
            if array in names_used(tuple(map(Evaluate, operands(holder))))
            else _without(program, blocks(holder)[0], declared, is_fresh=is_fresh and isinstance(holder, If))
        )
        new = with_blocks(holder, lambda body: body and (inside or ()))
        return None if inside is None else (*block[: users[0]], new, *block[users[0] + 1 :])
    passes = [each for at in users if isinstance(each := block[at], Loop)]
    if len(passes) < max(2, len(users)) or not all(have_same_range(passes[0], each) for each in passes):
        return None
    if not _is_own_place(passes, declared):
        return None
    branches = (each for each in statements(tuple(passes)) if isinstance(each, If))
    if not is_fresh and array in names_written(tuple(branches)):
        return None
    if set().union(*map(names_in, operands(passes[0]))) & names_written(program.body):
        return None
    result, held, since = list(block), None, 0
    for at, loop in zip(users, passes, strict=True):
        read = set[str]() if held is None else names_in(held)
        if read & (names_written(block[since : at + 1]) | names_declared((loop,))) or any(
            program.array(each) and is_written(program, each) for each in read
        ):
            return None
        body, stored = _pass(loop, array, held)
        if body is None:
            return None
        result[at] = replace(loop, body=body)
        if stored is not None:
            held, since = stored, at
    return tuple(result)


def _pass(loop: Loop, array: str, held: Expression | None) -> tuple[Block | None, Expression | None]:
    """The body without the array, and what it leaves there in terms of `_PLACE`, if it stores."""
    cells = {part for part in expressions(loop.body) if isinstance(part, Element) and part.array == array}
    if (
        len(cells) != 1
        or can_jump(loop.body)
        or any(isinstance(each, Opaque) for each in statements(loop.body))
    ):
        return None, None
    (cell,) = cells
    before = held and rewrite(held, substituting({_PLACE: loop.index}))
    try:
        body, after = _forwarded(loop.body, cell, before, {}, names_written(loop.body))
    except NotFollowedError:
        return None, None
    if after is None or after is before:
        return body, None
    is_portable = not (
        names_in(after) & (names_declared(loop.body) | names_written(loop.body)) or _has_effects(after)
    )
    return (body if is_portable else None), rewrite(
        after, replacing(loop.index, Name(_PLACE, loop.index.type))
    )


def _forwarded(
    block: Block, cell: Element, held: Expression | None, outer: Mapping[str, Expression], changing: Set[str]
) -> tuple[Block, Expression | None]:
    """`held` is the cell's value before the block, and `outer` those of the loop's locals."""
    body, local = list[Statement](), dict(outer)
    for statement in block:
        is_store = isinstance(statement, Assign) and statement.target == cell
        if isinstance(statement, Assign) and is_store:
            statement = Evaluate(converted(assigned_value(statement), cell.type))
        statement = rewrite_operands(statement, replacing(cell, held or cell))
        if isinstance(statement, Loop | While) and cell.array not in names_written((statement,)):
            (statement,) = rewrite_block((statement,), replacing(cell, held or cell))
        elif isinstance(statement, If):
            (then, first), (otherwise, second) = (
                _forwarded(side, cell, held, local, changing) for side in blocks(statement)
            )
            if first is not held or second is not held:
                if names_in(statement.condition) & changing:
                    raise NotFollowedError(f"{cell.array} cannot be computed again")
                # What was never stored is not defined, and no load is made for it.
                sides = (each or zero(cell.type) for each in (first, second))
                held = Select(
                    rewrite(statement.condition, substituting(local)), next(sides), next(sides), cell.type
                )
            statement = replace(statement, then=then, otherwise=otherwise)
        if cell.array in names_used((statement,)):
            raise NotFollowedError(f"{cell.array} is read before it is set")
        if isinstance(statement, Declare) and statement.value and statement.name not in changing:
            local[statement.name] = converted(rewrite(statement.value, substituting(local)), statement.type)
        if is_store:
            held = rewrite(next(operands(statement)), substituting(local))
            if names_in(held) & changing or _has_effects(held):
                raise NotFollowedError(f"{cell.array} cannot be computed again")
        else:
            body.append(statement)
    return tuple(body), held


def _is_own_place(passes: list[Loop], declared: Declare) -> bool:
    """Whether the subscript is always the index or, in a thread's own array, the number of the iteration."""

    def is_always(place: Callable[[Loop], Expression]) -> bool:
        return all(
            [*map(normal_form, access.element.subscripts)] == [normal_form(place(loop))]
            for loop in passes
            for access in accesses(loop.body)
            if access.array == declared.name
        )

    return is_always(lambda loop: loop.index) or (not is_shared(declared) and is_always(iteration_number))


def _has_effects(value: Expression) -> bool:
    return any(isinstance(part, Atomic | Shuffle) for part in subexpressions(value))
