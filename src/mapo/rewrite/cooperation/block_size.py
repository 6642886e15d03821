"""Replaces the block's shape, and the constants that may shape its cooperation, with their values.

What the threads compute is established at these values only, so the output tests every one of them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mapo.rewrite.ir import (
    Block,
    Constant,
    Declare,
    Dimension,
    Expression,
    If,
    Loop,
    Name,
    Program,
    Statement,
)
from mapo.rewrite.ir.accesses import accesses, scoped_statements
from mapo.rewrite.ir.build import TRUE, binary, builtin
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.traversal import (
    expressions,
    names_declared,
    names_written,
    rewrite,
    rewrite_block,
    rewrite_operands,
    substituting,
    visible_after,
    with_blocks,
)
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.symbolic.integers import folded_numbers, is_whole, known_value, number, wrapped_to

_LARGEST_PINNED = 2048  # larger constants are sizes of the problem, and stay symbols
_LARGEST_TILE_ARGUMENT = 64

Shape = Mapping[Dimension, int]


def with_known_block(program: Program, block: Shape, arguments: Mapping[Name, int]) -> Program:
    """`arguments` are those that stand for a size of the block, with their values."""
    known: dict[Expression, Expression] = {}
    for dimension, size in block.items():
        known[builtin("blockDim", dimension)] = number(size, UNSIGNED)
        if size == 1:
            known[builtin("threadIdx", dimension)] = number(0, UNSIGNED)
    pinned: dict[Expression, int] = dict(arguments.items())
    for part in expressions(program.body):
        is_symbol = isinstance(part, Constant) and part.is_named and known_value(part) is None
        if (
            isinstance(part, Constant)
            and is_symbol
            and is_whole(part.type)
            and 0 <= part.value <= _LARGEST_PINNED
        ):
            pinned[part] = int(part.value)
    known |= {each: number(value, each.type) for each, value in pinned.items()}
    tests = [
        binary("==", each, value) for each, value in pinned.items() if format_expression(each) != "warpSize"
    ]
    return replace(program, body=with_numbers_folded(rewrite_block(program.body, known.get))).requiring(
        *tests
    )


def block_arguments(program: Program, block: Shape, values: Mapping[str, int]) -> list[Name]:
    """Those by which threads stride from their own index, and which are the block's size again."""
    steps = {
        name
        for loop, scope in scoped_statements(program.body)
        if isinstance(loop, Loop) and scope.polynomial(loop.start) == Polynomial.of(builtin("threadIdx", "x"))
        for name in scope.polynomial(loop.step).names - names_written(program.body)
    }
    return [each for each in program.scalars if each.name in steps and values.get(each.name) == block["x"]]


def tile_arguments(program: Program, values: Mapping[str, int]) -> dict[Name, int]:
    """Those that lay out shared memory, such as a filter's width, where they are small."""
    shared = {
        each.name for each in program.body if isinstance(each, Declare) and each.qualifier == "__shared__"
    }
    names = {
        name
        for each in accesses(program.body)
        if each.array in shared
        for one in each.subscripts
        for name in one.names
    }
    found = {
        each: values.get(each.name, -1)
        for each in program.scalars
        if each.name in names - names_written(program.body)
    }
    return {each: value for each, value in found.items() if 0 <= value <= _LARGEST_TILE_ARGUMENT}


def with_numbers_folded(body: Block) -> Block:
    """Locals that are numbers are used as such, and branches that numbers decide are taken."""
    changing = names_written(body)

    def fold(block: Block, outer: Mapping[str, Expression]) -> Block:
        known, result = dict(outer), list[Statement]()
        for each in block:
            statement = rewrite_operands(
                each, lambda part: folded_numbers(rewrite(part, substituting(known)))
            )
            if isinstance(statement, Declare) and statement.value and statement.name not in changing:
                value = known_value(statement.value)
                if value is not None and is_whole(statement.type):
                    known[statement.name] = number(wrapped_to(statement.type, value), statement.type)
            statement = with_blocks(statement, lambda inner: fold(inner, known))
            if isinstance(statement, If) and (outcome := known_value(statement.condition)) is not None:
                taken = statement.then if outcome else statement.otherwise
                clashes = visible_after(taken) & names_declared(
                    tuple(one for one in block if one is not each)
                )
                result += [If(TRUE, taken, line=statement.line)] if clashes else taken
            else:
                result.append(statement)
        return tuple(result)

    return fold(body, {})
