"""Comparing and selecting."""

import operator
from collections.abc import Callable

from mapo.emulator.instructions.bits import LOGIC
from mapo.emulator.instructions.formats import FORMATS, read_float
from mapo.emulator.instructions.forms import Slots
from mapo.emulator.instructions.handler import Op, plain_type, semantics
from mapo.emulator.native import BOOL, F32, LANES, Value, constant, interleave, select, shuffle

_RELATIONS: dict[str, Callable[[Value, Value], Value]] = {
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": lambda a, b: (a < b) | (a > b) if a.type.kind == "f" else a != b,
    "lo": lambda a, b: a.unsigned < b,
    "ls": lambda a, b: a.unsigned <= b,
    "hi": lambda a, b: a.unsigned > b,
    "hs": lambda a, b: a.unsigned >= b,
    # These also hold if either number is a NaN.
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "nan": lambda a, b: a.is_nan | b.is_nan,
    "num": lambda a, b: ~(a.is_nan | b.is_nan),
}


def _number(op: Op, operand: Slots) -> Value:
    name = op.types[-1]
    return read_float(op, operand, FORMATS[name]) if name in FORMATS else op.read(operand, plain_type(name))


def _compare(op: Op) -> tuple[list[Value], int]:
    """The outcome and its opposite, or the outcomes of a packed pair; and how many numbers were compared."""
    holds = _RELATIONS[op.required(_RELATIONS)](_number(op, op.operands[1]), _number(op, op.operands[2]))
    packed = holds.type.lanes // LANES
    both = [shuffle(range(half, 2 * LANES, 2), holds) for half in (0, 1)] if packed > 1 else [holds, ~holds]
    if logic := op.choice(LOGIC):
        both = [LOGIC[logic](outcome, op.read(op.operands[3], BOOL)) for outcome in both]
    return both, packed


@semantics("setp")
def set_predicate(op: Op) -> None:
    op.result(*_compare(op)[0])


@semantics("set")
def set_number(op: Op) -> None:
    outcomes, packed = _compare(op)
    if format := FORMATS.get(op.types[0]):
        true = format.narrow(constant(1.0, F32))
    else:
        true = constant(-1, op.type.sized(op.type.bits // packed))
    op.result(select(interleave(outcomes[:packed]), true, 0))


@semantics("selp")
def select_by_predicate(op: Op) -> None:
    first, second = (op.read(operand, op.type) for operand in op.operands[1:3])
    op.result(select(op.read(op.operands[3], BOOL), first, second))


@semantics("slct")
def select_by_sign(op: Op) -> None:
    first, second = (op.read(operand, op.type) for operand in op.operands[1:3])
    op.result(select(_number(op, op.operands[3]) >= 0, first, second))
