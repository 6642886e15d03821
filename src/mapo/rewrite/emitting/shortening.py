"""Saying in fewer words what the steps wrote for the general case."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial

from mapo.rewrite.ir import (
    Binary,
    Block,
    Constant,
    Declare,
    Element,
    Expression,
    If,
    Loop,
    Name,
    Program,
    Statement,
)
from mapo.rewrite.ir.build import TRUE, all_of, binary, conjuncts, integer, literal_value
from mapo.rewrite.ir.traversal import (
    names_declared,
    names_in,
    names_written,
    replacing,
    rewrite,
    rewrite_block,
    rewrite_statements,
    statements,
    subexpressions,
    with_blocks,
)
from mapo.rewrite.steps.naming import unused_name


def shortened(program: Program, body: Block) -> Block:
    body = _without_unit_dimensions(_without_unit_constants(program, body))
    return _with_fewer_tests(body, frozenset())


def with_named_ends(program: Program, axes: Sequence[Loop], body: Block) -> Block:
    """A range that the author's launch rounded up is worked out once."""
    for axis in axes:
        parts = [part for part in subexpressions(axis.stop) if isinstance(part, Binary)]
        divisors = [part.right for part in parts if part.operator in ("/", "%")]
        if len(parts) > 2 and divisors and all(map(literal_value, divisors)):
            end = Name(unused_name(program, f"{axis.index.name}_count"), axis.stop.type)
            declared = Declare(end.name, end.type, axis.stop, qualifier="const")
            body = (declared, *rewrite_block(body, replacing(axis.stop, end)))
    return body


def _without_unit_constants(program: Program, body: Block) -> Block:
    """`TILE_Z / BLOCK_Z` is `TILE_Z` where a block is one thread deep."""
    ones = {each.name for each in program.constants if not each.line and each.value == integer(1)}

    def rule(part: Expression) -> Expression | None:
        if isinstance(part, Constant) and part.text in ones:
            return integer(1)
        if not isinstance(part, Binary) or not part.type.is_integer:
            return None
        left, right = rewrite(part.left, rule), rewrite(part.right, rule)
        return part if (left, right) == (part.left, part.right) else binary(part.operator, left, right)

    return rewrite_block(body, rule) if ones else body


def _without_unit_dimensions(body: Block) -> Block:
    """A tile of one layer is a plain tile."""
    for array in [each for each in statements(body) if isinstance(each, Declare) and not each.line]:
        kept = [at for at, extent in enumerate(array.shape) if literal_value(extent) != 1]
        if array.qualifier == "__shared__" and 0 < len(kept) < len(array.shape):
            body = _with_dimensions(body, array, kept)
    return body


def _with_dimensions(body: Block, array: Declare, kept: list[int]) -> Block:
    def rule(part: Expression) -> Expression | None:
        if not isinstance(part, Element) or part.array != array.name:
            return None
        return replace(part, subscripts=tuple(rewrite(part.subscripts[at], rule) for at in kept))

    flat = replace(array, shape=tuple(array.shape[at] for at in kept))
    return rewrite_block(rewrite_statements(body, lambda each: (flat,) if each == array else None), rule)


def _with_fewer_tests(block: Block, known: Set[Expression]) -> Block:
    """Of our own tests, none repeats that of a loop around it, and two in a row are one."""
    result: list[Statement] = []
    for statement in block:
        inside = known
        if isinstance(statement, Loop):
            test = binary("<", statement.index, statement.stop)
            changing = names_written(statement.body) | names_declared(statement.body)
            inside = (
                {*known, test}
                if isinstance(statement.stop, Name) and not names_in(test) & changing
                else known
            )
        new = with_blocks(statement, partial(_with_fewer_tests, known=inside))
        if isinstance(new, If) and not new.line and new.condition != TRUE:
            tests = conjuncts(new.condition)
            if set(tests) & known and (left := [test for test in tests if test not in known]):
                new = replace(new, condition=all_of(left))
            match new:
                case If(outer, (If(inner, then, (), line=0),), ()):
                    new = If(all_of([outer, *conjuncts(inner)]), then)
        result.append(new)
    return tuple(result)
