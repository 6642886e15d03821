"""Recovers two axes from one index that `/` and `%` take apart.

parallel for at in [0, m * n)           parallel for row in [0, m)
  int row = at / n;                ->     parallel for col in [0, n)
  int col = at % n;                         const int at = row * n + col;
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from mapo.rewrite.ir import Binary, Block, Cast, Declare, Expression, Loop, Name, Statement
from mapo.rewrite.ir.accesses import Scope, scoped_statements
from mapo.rewrite.ir.build import add, as_wide_as, binary, converted, literal_value, multiply
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import (
    Rule,
    names_declared,
    names_used,
    names_written,
    operands,
    rewrite_block,
    rewrite_operands,
    subexpressions,
    with_blocks,
)
from mapo.rewrite.ir.values import integer_value
from mapo.rewrite.lifting.axes import MOST_AXES

_SHORTEST_ROW = 16  # shorter rows would leave most of a warp idle


def unflattened(loops: list[Loop], body: Block, values: Mapping[str, int]) -> tuple[list[Loop], Block]:
    """`loops` are the axes, innermost first and without their bodies."""
    for position, loop in enumerate(loops if len(loops) < MOST_AXES else ()):
        for length in sorted(
            _row_lengths(loop, body, values), key=lambda each: integer_value(each, values) or 0
        ):
            rows, remainder = Polynomial.of(loop.stop).divided_by(Polynomial.of(length))
            is_long = position > 0 or (integer_value(length, values) or 0) >= _SHORTEST_ROW
            if literal_value(loop.start) == 0 and not remainder and is_long and rows.literal != 1:
                row, column, body = _split(loop.index, Polynomial.of(length), body)
                inner = replace(loop, index=column, stop=length, launched=None)
                outer = replace(loop, index=row, stop=as_wide_as(row, rows.expression()), launched=None)
                return unflattened([*loops[:position], inner, outer, *loops[position + 1 :]], body, values)
    return loops, body


def _row_lengths(loop: Loop, body: Block, values: Mapping[str, int]) -> Iterator[Expression]:
    for statement, scope in scoped_statements(body):
        for part in (part for operand in operands(statement) for part in subexpressions(operand)):
            if _divides(part, loop.index, scope):
                assert isinstance(part, Binary)
                if integer_value(length := scope.resolve(part.right), values):
                    yield length


def _divides(part: Expression, index: Name, scope: Scope) -> bool:
    if not isinstance(part, Binary) or part.operator not in ("/", "%") or not part.type.is_integer:
        return False
    return scope.polynomial(part.left) == Polynomial.of(index)


def _split(flat: Name, length: Polynomial, body: Block) -> tuple[Name, Name, Block]:
    taken = names_used(body) | names_declared(body)
    row, column = (Name(free_name(f"{flat.name}_{part}", taken), flat.type) for part in ("row", "column"))
    scopes = {id(statement): scope for statement, scope in scoped_statements(body)}

    def simplified(part: Expression, scope: Scope) -> Expression | None:
        if not _divides(part, flat, scope):
            return None
        assert isinstance(part, Binary)
        rows, remainder = scope.polynomial(part.right).divided_by(length)
        if remainder:
            return None
        if rows.literal == 1:
            return converted(row if part.operator == "/" else column, part.type)
        among_rows = binary(part.operator, row, rows.expression())
        whole = among_rows if part.operator == "/" else add(multiply(among_rows, length.expression()), column)
        return converted(whole, part.type)

    def changed(statement: Statement) -> Statement:
        scope = scopes[id(statement)]
        inner = with_blocks(statement, lambda block: tuple(map(changed, block)))
        return rewrite_operands(inner, lambda part: simplified(part, scope))

    number = add(multiply(row, length.expression()), column)
    body = (Declare(flat.name, flat.type, number, qualifier="const"), *map(changed, body))
    row, body = _under_authors_name(row, body)
    column, body = _under_authors_name(column, body)
    return row, column, body


def _under_authors_name(index: Name, body: Block) -> tuple[Name, Block]:
    """The last local that only copies the index takes its place."""
    changing = names_written(body)
    for statement, scope in reversed(list(scoped_statements(body))):
        if not isinstance(statement, Declare) or statement.value is None or statement.name in changing:
            continue
        rest = tuple(each for each in body if each is not statement)
        is_wide = statement.type.is_integer and statement.type.size >= 4
        is_copy = scope.polynomial(statement.value) == Polynomial.of(index)
        if is_wide and is_copy and statement.name not in names_declared(rest):
            named = Name(statement.name, statement.type)
            return named, rewrite_block(rest, _replacing(index, named))
    return index, body


def _replacing(old: Name, new: Name) -> Rule:
    def rule(part: Expression) -> Expression | None:
        is_old = part == old or (isinstance(part, Cast) and part.operand == old)
        return converted(new, part.type) if is_old else None

    return rule
