"""Turns a tree that steps around the missing data into one that adds zeros for it.

if (i < n) s[t] = x[i];                                    s[t] = i < n ? x[i] : 0;
for (h ...) if (t < h && i + h < n) s[t] += s[t + h];  ->  for (h ...) if (t < h) s[t] += s[t + h];

Values only move down, so the cells past the end stay neutral, and the first cell ends as it did.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from mapo.rewrite.cooperation.signs import is_shared
from mapo.rewrite.ir import (
    Assign,
    Block,
    Declare,
    Expression,
    If,
    Loop,
    Name,
    Program,
    Select,
    Statement,
)
from mapo.rewrite.ir.accesses import ArrayAccess, accesses, scope_of
from mapo.rewrite.ir.build import all_of, binary, builtin, conjuncts, constant_value, converted
from mapo.rewrite.ir.margins import ONE, margin
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.traversal import (
    copied,
    names_written,
    replacing,
    rewrite_operands,
    rewrite_statements,
    statements,
)
from mapo.rewrite.normalize.locals import value_after
from mapo.rewrite.reductions.operators import identity, is_identity
from mapo.rewrite.reductions.updates import update_of
from mapo.rewrite.steps.nest import code, reads_memory

_ENDS = {"max": -math.inf, "min": math.inf}
_THREAD = Polynomial.of(builtin("threadIdx", "x"))


def with_padded_trees(program: Program) -> Program:
    for name in (each.name for each in program.body if isinstance(each, Declare) and is_shared(each)):
        program = _padded(replace(program, body=copied(program.body)), name) or program
    return program


def _padded(program: Program, array: str) -> Program | None:
    body = program.body
    found = [each for each in accesses(body) if each.array == array]
    stores = [each for each in found if each.operation != "read"]
    if len(stores) < 2 or found[0] is not stores[0] or stores[0].subscripts != (_THREAD,):
        return None
    masks = [next(_masks(body, each, found), None) for each in stores[1:]]
    kinds = {each and each[2:] for each in masks}
    steps = {id(each[0]): each[1] for each in masks if each}
    in_steps = {id(one) for each in masks if each for one in statements((each[0],))}
    is_first_read = all(_is_first_cell(each) for each in found[1:] if id(each.statement) not in in_steps)
    if len(kinds) != 1 or not (kind := kinds.pop()) or not is_first_read:
        return None
    count, operator = kind
    steady = {each.name for each in program.scalars} - names_written(body)
    if reads_memory(count.expression()) or not all(
        name in steady or name.startswith("blockIdx.") for name in count.names
    ):
        return None
    fill = _padded_fill(body, stores[0], count, operator)
    if fill is None:
        return None

    def rule(statement: Statement) -> Block | None:
        if isinstance(statement, If) and id(statement) in steps:
            rest = (each for each in conjuncts(statement.condition) if each is not steps[id(statement)])
            return (replace(statement, condition=all_of(rest)),)
        return fill[1:] if statement is fill[0] else None

    return replace(program, body=rewrite_statements(body, rule))


def _is_first_cell(read: ArrayAccess) -> bool:
    is_first_thread = binary("==", builtin("threadIdx", "x"), 0) in read.scope.conditions
    return read.subscripts == (Polynomial(),) or (is_first_thread and read.subscripts == (_THREAD,))


def _masks(
    body: Block, store: ArrayAccess, found: list[ArrayAccess]
) -> Iterator[tuple[If, Expression, Polynomial, str]]:
    """The branch around the step, its test that the other cell is below a count, that, and the operator."""
    branches = (each for each in statements(body) if isinstance(each, If) and not each.otherwise)
    branch = next((each for each in branches if [*map(id, code(each.then))] == [id(store.statement)]), None)
    others = [
        each for each in found if each.statement is store.statement and each.subscripts != store.subscripts
    ]
    if branch is None or len(others) != 1 or any(each.statement is branch for each in found):
        return
    other, source = Name("the other cell", store.element.type), others[0].flat_index
    update = update_of(rewrite_operands(store.statement, replacing(others[0].element, other)))
    if update is None or update.operand != other or update.operator not in ("+", "max", "min"):
        return
    distance = source - store.flat_index
    for test in conjuncts(branch.condition) if distance and all(by > 0 for _, by in distance.terms) else ():
        slack = margin(store.scope.resolve(test))
        if slack is not None and (count := slack + source + ONE).names and not count.names & source.names:
            yield branch, test, count, update.operator


def _padded_fill(body: Block, store: ArrayAccess, count: Polynomial, operator: str) -> Block | None:
    """The statement that fills the cells, and one that also leaves those from `count` on neutral."""
    fill = store.statement
    if not isinstance(fill, Assign) or fill.operator or fill.target.type.kind == "other":
        return None

    def is_mask(test: Expression) -> bool:
        return margin(store.scope.resolve(test)) == count - _THREAD - ONE

    for at, outer in enumerate(body):
        if outer is fill and isinstance(value := fill.value, Select) and is_mask(value.condition):
            # An infinity would win against data that are all NaN.
            return (fill, fill) if is_identity(operator, value.otherwise) else None
        if outer is fill and isinstance(value := fill.value, Name):
            return (fill, fill) if _stays_neutral(value, body[:at], count, operator) else None
        if isinstance(outer, If) and not outer.otherwise and [*map(id, code(outer.then))] == [id(fill)]:
            of = fill.target.type
            padded = Select(
                outer.condition, converted(fill.value, of), converted(identity(operator, of), of), of
            )
            return (outer, replace(fill, value=padded)) if is_mask(outer.condition) else None
    return None


def _stays_neutral(part: Name, before: Block, count: Polynomial, operator: str) -> bool:
    """In the threads from `count` on, because the one loop that changes it has nothing for them."""
    writers = [at for at, each in enumerate(before) if part.name in names_written((each,))]
    if not writers or not isinstance(loop := before[writers[-1]], Loop):
        return False
    start, scope = value_after(before[: writers[-1]], part), scope_of(before, loop)
    is_own = (scope.polynomial(loop.start), scope.polynomial(loop.stop)) == (_THREAD, count)
    return is_own and start is not None and _is_neutral(start, operator)


def _is_neutral(value: Expression, operator: str) -> bool:
    return is_identity(operator, value) or constant_value(value) == _ENDS.get(operator, math.nan)
