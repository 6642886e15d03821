"""Declaring variables where they get their values, which shows that they carry nothing between iterations."""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.ir import Assign, Block, Declare, If, Loop, Name, Opaque, Statement
from mapo.rewrite.ir.traversal import blocks, names_in, names_used, operands, statements, with_blocks


def localized(block: Block) -> Block:
    """`float t; for (...) { t = a[i]; ... }`   ->   `for (...) { float t = a[i]; ... }`"""
    if any(isinstance(each, Opaque) and each.jumps for each in statements(block)):
        return block  # a goto may not cross an initializer
    for declared in [statement for statement in block if isinstance(statement, Declare)]:
        if declared.value is None and not declared.shape and not declared.qualifier:
            position = next(number for number, statement in enumerate(block) if statement is declared)
            moved = _declared_in(block[position + 1 :], declared)
            block = block if moved is None else block[:position] + moved
    return tuple(with_blocks(statement, localized) for statement in block)


def _declared_in(block: Block, declared: Declare) -> Block | None:
    """The block with its own declaration of the variable, if no value comes in from before."""
    name = declared.name
    using = [position for position, statement in enumerate(block) if name in names_used((statement,))]
    if not using:
        return block
    first = block[using[0]]
    if isinstance(first, Assign) and first.target == Name(name, declared.type) and not first.operator:
        if name in names_in(first.value):
            return None
        return (
            *block[: using[0]],
            replace(declared, value=first.value, line=first.line),
            *block[using[0] + 1 :],
        )
    result: list[Statement] = list(block)
    for position in using:
        statement = block[position]
        if not isinstance(statement, If | Loop) or any(
            name in names_in(each) for each in operands(statement)
        ):
            return None
        if any(_declared_in(inner, declared) is None for inner in blocks(statement)):
            return None
        result[position] = with_blocks(statement, lambda inner: _declared_in(inner, declared) or ())
    return tuple(result)
