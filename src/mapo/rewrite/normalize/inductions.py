"""Writes an offset that grows with a loop as a function of the loop's index.

int at = col;                        int at = col;
for (row = 0; ...) {                 for (row = 0; ...) {
    sum += a[at];            ->          sum += a[at + row * n];
    at += n;                         }
}
"""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.ir import (
    Assign,
    Binary,
    Block,
    Element,
    Expression,
    Jump,
    Loop,
    Name,
    Opaque,
    Statement,
    While,
)
from mapo.rewrite.ir.build import add, binary, converted, literal_value, multiply, subtract
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.traversal import (
    blocks,
    names_declared,
    names_in,
    names_used,
    names_written,
    rewrite_block,
    statements,
    subexpressions,
    substituting,
    visible_after,
    with_blocks,
)
from mapo.rewrite.normalize.locals import first_use, value_after


def without_inductions(block: Block, dying: frozenset[str] = frozenset()) -> Block:
    """`dying` are the locals of outer blocks whose values are not needed after this one."""
    result: list[Statement] = []
    for position, statement in enumerate(block):
        if not blocks(statement):
            result.append(statement)
            continue
        ending = frozenset((dying | visible_after(block[:position])) - names_used(block[position + 1 :]))
        if isinstance(statement, Loop):
            loop = replace(statement, body=without_inductions(statement.body))
            for name in sorted(ending & names_written(loop.body)):
                loop = _closed(loop, name) or loop
            result.append(loop)
        elif isinstance(statement, While):
            result.append(with_blocks(statement, without_inductions))
        else:
            result.append(with_blocks(statement, lambda inner: without_inductions(inner, ending)))  # noqa: B023
    return tuple(result)


def iteration_number(loop: Loop) -> Expression:
    return binary("/", subtract(loop.index, loop.start), loop.step)


def without_counters(block: Block) -> Block:
    """`for (i = t, j = 0; i < n; i += 256, ++j)` with `j` as the number of the iteration."""
    result = [with_blocks(each, without_counters) for each in block]
    for at, loop in enumerate(block):
        if not isinstance(loop, Loop) or not loop.body or not isinstance(last := loop.body[-1], Assign):
            continue
        counter, operator, amount = _change(last) or (None, "", last.value)
        start = counter and value_after(block[:at], counter)
        if not counter or not start or (literal_value(start), operator, literal_value(amount)) != (0, "+", 1):
            continue
        own = result[at]
        assert isinstance(own, Loop)
        is_own = counter.name in visible_after(block[:at]) and counter.name not in names_written(
            own.body[:-1]
        )
        is_hidden = any(_hinders(each, counter.name) for each in statements(own.body))
        if is_own and not is_hidden and first_use(block[at + 1 :], counter.name) != "read":
            number = converted(iteration_number(own), counter.type)
            result[at] = replace(own, body=rewrite_block(own.body[:-1], substituting({counter.name: number})))
    return tuple(result)


def _closed(loop: Loop, name: str) -> Loop | None:
    (position, update), *others = (
        (at, each) for at, each in enumerate(loop.body) if name in names_written((each,))
    )
    if others or not isinstance(update, Assign) or (change := _change(update)) is None:
        return None
    variable, operator, amount = change
    is_invariant = not names_in(amount) & (names_written(loop.body) | names_declared((loop,)))
    if not is_invariant or any(isinstance(part, Element) for part in subexpressions(amount)):
        return None
    if any(_hinders(statement, name) for statement in statements(loop.body)):
        return None
    counted = converted(subtract(loop.index, loop.start), variable.type)
    if literal_value(loop.step) == 1:
        before, after = (multiply(each, amount) for each in (counted, add(counted, 1)))
    else:
        rate, rest = Polynomial.of(amount).divided_by(Polynomial.of(loop.step))
        if rest:
            return None
        before = multiply(counted, rate.expression())
        after = add(before, amount)
    parts = ((loop.body[:position], before), (loop.body[position + 1 :], after))
    first, second = (
        rewrite_block(part, substituting({name: converted(binary(operator, variable, moved), variable.type)}))
        for part, moved in parts
    )
    return replace(loop, body=first + second)


def _change(update: Assign) -> tuple[Name, str, Expression] | None:
    target, operator, amount = update.target, update.operator, update.value
    if not operator and isinstance(amount, Binary) and amount.left == target:
        operator, amount = amount.operator, amount.right
    if not isinstance(target, Name) or not target.type.is_integer or target.type.size < 4:
        return None
    return (target, operator, amount) if operator in ("+", "-") and amount.type.is_integer else None


def _hinders(statement: Statement, name: str) -> bool:
    if isinstance(statement, Opaque):
        return statement.jumps or name in statement.reads
    return statement == Jump("continue")
