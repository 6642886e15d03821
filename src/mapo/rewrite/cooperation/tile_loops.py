"""Has the loop over tiles count from 0, with everything that moves along with it as a formula.

for (a = first, b = 0; a < first + k; a += 16, b += 16 * n)      ->      for (a = 0; a < k; a += 16)
    ... A[a] ... B[b]                                                        ... A[first + a] ... B[a * n]
"""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.cooperation.signs import cooperates
from mapo.rewrite.ir import Assign, Barrier, Block, Declare, If, Jump, Loop, Name, Opaque, Statement
from mapo.rewrite.ir.accesses import Scope, scoped_statements
from mapo.rewrite.ir.build import add, binary, builtin, converted, integer, is_builtin, minimum, negation
from mapo.rewrite.ir.margins import margin
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.traversal import (
    copied,
    names_in,
    names_used,
    names_written,
    operands,
    replacing,
    rewrite_block,
    rewrite_statements,
    statements,
    subexpressions,
)
from mapo.rewrite.ir.types import INT
from mapo.rewrite.normalize.inductions import without_inductions
from mapo.rewrite.steps.nest import code, reads_memory
from mapo.rewrite.symbolic.integers import known_value


def with_plain_tile_loops(body: Block) -> Block:
    body = copied(rewrite_statements(_with_strides_from_lanes(copied(body)), _without_break))
    scopes = {id(statement): scope for statement, scope in scoped_statements(body)}

    def rule(loop: Statement) -> Block | None:
        if not isinstance(loop, Loop) or Barrier() not in statements(loop.body):
            return None
        inside = tuple(_with_plain_amount(each, scopes[id(each)]) for each in loop.body)
        return (_from_zero(replace(loop, body=inside), scopes[id(loop)]),)

    return without_inductions(rewrite_statements(body, rule))


def _with_strides_from_lanes(body: Block) -> Block:
    """`for (at = 0; at < n; at += 256) { c = at + t; if (c >= n) break; ... }` as a loop over `c`."""
    scopes = {id(statement): scope for statement, scope in scoped_statements(body)}

    def rule(loop: Statement) -> Block | None:
        if not isinstance(loop, Loop):
            return None
        match code(loop.body):
            case [
                Declare(name, of, value) as first,
                If(test, (Jump("break" | "continue"),), ()) as guard,
                *_,
            ] if value:
                index, rest = (
                    Name(name, of),
                    tuple(each for each in loop.body if each is not first and each is not guard),
                )
            case _:
                return None
        lane = scopes[id(guard)].polynomial(value) - Polynomial.of(loop.index)
        is_plain = of == loop.index.type == loop.stop.type == INT and known_value(loop.start) == 0
        is_own = (
            name not in names_written(rest)
            and loop.index.name not in names_used(rest)
            and not cooperates(rest)
        )
        if (
            is_plain
            and is_own
            and lane == Polynomial.of(builtin("threadIdx", "x"))
            and test == binary(">=", index, loop.stop)
        ):
            return (replace(loop, index=index, start=converted(lane.expression(), INT), body=rest),)
        return None

    return rewrite_statements(body, rule)


def _without_break(loop: Statement) -> Block | None:
    """`if (first + j >= n) break;` at the top of a loop is its end."""
    match loop:
        case Loop(index, _, stop, (If(test, (Jump("break"),), ()), *rest)) if stop.type == INT:
            slack = margin(negation(test))
            is_plain = all(part.type == INT for side in operands(test) for part in subexpressions(side))
            if slack is not None and is_plain and slack.stride(index.name) == Polynomial.of(-1):
                limit = (slack + Polynomial.of(index) + Polynomial.of(1)).expression()
                if not reads_memory(limit) and not names_in(limit) & names_written(loop.body):
                    return (replace(loop, stop=minimum(stop, limit), body=tuple(rest)),)
    return None


def _with_plain_amount(statement: Statement, scope: Scope) -> Statement:
    is_advance = (
        isinstance(statement, Assign) and statement.operator == "+" and statement.target.type.is_integer
    )
    if (
        isinstance(statement, Assign)
        and is_advance
        and not reads_memory(amount := scope.resolve(statement.value))
    ):
        return replace(statement, value=amount)
    return statement


def _from_zero(loop: Loop, scope: Scope) -> Loop:
    start, length = scope.polynomial(loop.start), scope.polynomial(loop.stop) - scope.polynomial(loop.start)
    is_signed = loop.index.type == loop.stop.type == INT and all(each.type == INT for each in length.atoms)
    if not is_signed or not any(map(is_builtin, start.names)) or any(map(is_builtin, length.names)):
        return loop
    if names_in(loop.start) & names_written(loop.body) or any(
        isinstance(each, Opaque) for each in statements(loop.body)
    ):
        return loop
    moved = replacing(loop.index, add(converted(loop.start, INT), loop.index))
    return replace(loop, start=integer(0), stop=length.expression(), body=rewrite_block(loop.body, moved))
