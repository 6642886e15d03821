"""Running the last, partial tile of a loop like the others, where the zeros that fill it change nothing."""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.ir import (
    Binary,
    Call,
    Cast,
    Constant,
    Declare,
    Element,
    Expression,
    Loop,
    Macro,
    Name,
    Program,
    Unary,
)
from mapo.rewrite.ir.build import add
from mapo.rewrite.ir.intrinsics import WIDENINGS
from mapo.rewrite.ir.traversal import expressions, loops, names_used, operands
from mapo.rewrite.ir.types import BOOL
from mapo.rewrite.reductions.updates import update_of
from mapo.rewrite.steps.nest import code, offset_in_tile, replaced, tile_of

IS_FINITE = "isfinite"


def run_whole_tiles(program: Program, origin: Name) -> Program:
    """Jams the loops over a staged tile, and lets them run past their end if they only add zeros there."""

    def tile_loops() -> list[Loop]:
        return [
            loop for loop in loops(program.body) if loop.tile and loop.tile.origin == loop.start == origin
        ]

    for position in range(len(tile_loops())):
        inner = tile_loops()[position]
        changed = replace(inner, is_jammed=True)
        if _adds_only_zeros(program, inner):
            changed = replace(changed, stop=add(origin, tile_of(inner).size))
            # Zero times an infinite factor is not zero.
            factors = (part for part in expressions(inner.body) if part in program.scalars)
            program = program.requiring(
                *(Call(IS_FINITE, (each,), BOOL) for each in factors if each.type.kind == "float")
            )
        program = replaced(program, inner, changed)
    return program


def _adds_only_zeros(program: Program, loop: Loop) -> bool:
    body = code(loop.body)
    known: set[Expression] = {
        part
        for part in expressions(body)
        if isinstance(part, Element)
        and not program.array(part.array)
        and offset_in_tile(loop) in part.subscripts
    }
    if names_used(body) & {array.name for array in program.arrays}:
        return False
    for statement in body:
        if isinstance(statement, Declare) and statement.value and _is_zero(program, statement.value, known):
            known.add(Name(statement.name, statement.type))
        elif not (isinstance(statement, Declare) and statement.type.is_integer):
            update = update_of(statement)
            if not update or not isinstance(update.target, Name) or update.operator != "+":
                return False
            if not _is_zero(program, update.operand, known):
                return False
    return True


def _is_zero(program: Program, part: Expression, known: set[Expression]) -> bool:
    rest = [operand for operand in operands(part) if not _is_zero(program, operand, known)]
    match part:
        case Macro() | Cast() | Unary(operator="-") | Binary(operator="+" | "-"):
            return not rest
        case Call() if part.function in WIDENINGS:
            return not rest
        case Binary(operator="*"):
            return len(rest) < 2 and all(
                isinstance(each, Constant) or each in program.scalars for each in rest
            )
    return part in known
