"""Saying in fewer words what the steps wrote for the general case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mapo.rewrite.emitting.branches import with_fewer_tests
from mapo.rewrite.ir import (
    Binary,
    Block,
    Constant,
    Declare,
    Element,
    Expression,
    Loop,
    Name,
    Program,
)
from mapo.rewrite.ir.build import binary, integer, literal_value
from mapo.rewrite.ir.traversal import (
    replacing,
    rewrite,
    rewrite_block,
    rewrite_statements,
    statements,
    subexpressions,
)
from mapo.rewrite.steps.naming import unused_name


def shortened(program: Program, body: Block) -> Block:
    body = _without_unit_dimensions(_without_unit_constants(program, body))
    return with_fewer_tests(body)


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
