"""C's integer arithmetic, on numbers that are known."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from mapo.rewrite.ir import Binary, Call, Cast, Constant, Expression, Macro, Select, Type, Unary
from mapo.rewrite.ir.build import FALSE, OPPOSITES, TRUE, converted, integer, literal_value
from mapo.rewrite.ir.traversal import has_atomic, operands, with_operands
from mapo.rewrite.ir.types import BOOL, UNSIGNED, common_type

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: abs(left) // abs(right) * (-1 if left * right < 0 else 1),
    "%": lambda left, right: abs(left) % abs(right) * (-1 if left < 0 else 1),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": min,
    "max": max,
}


def is_whole(of: Type) -> bool:
    return of.is_integer or of.kind == "bool"


def wrapped_to(of: Type, value: int) -> int:
    if of.kind == "bool":
        return int(value != 0)
    half = 1 << (8 * of.size - 1)
    return value % (2 * half) if of.kind == "unsigned" else (value + half) % (2 * half) - half


def computed(node: Expression, values: Sequence[int]) -> int | None:
    """Of a node whose operands have these values. None where that is undefined, or no integer."""
    if not is_whole(node.type):
        return None
    result: int | None = None
    match node:
        case Cast() | Macro():
            result = values[0]
        case Unary(operator="+" | "-" | "~" | "!"):
            result = {"+": values[0], "-": -values[0], "~": ~values[0], "!": not values[0]}[node.operator]
        case Binary(operator="&&" | "||"):
            result = all(values) if node.operator == "&&" else any(values)
        case Binary(operator="<<" | ">>") if 0 <= values[1] < 8 * node.type.size:
            result = values[0] << values[1] if node.operator == "<<" else values[0] >> values[1]
        case Binary(name, left, right) | Call(name, (left, right)) if name in _OPERATIONS:
            common = common_type(left.type, right.type)
            if values[1] or name not in ("/", "%"):
                result = _OPERATIONS[name](wrapped_to(common, values[0]), wrapped_to(common, values[1]))
    return None if result is None else wrapped_to(node.type, result)


def number(value: int, of: Type) -> Expression:
    """A literal of that type."""
    if of.kind == "bool":
        return TRUE if value else FALSE
    return Constant(f"{value}u", of, value) if of == UNSIGNED else converted(integer(value), of)


def known_value(expression: Expression) -> int | None:
    """Of what `number` makes."""
    if isinstance(expression, Cast) and is_whole(expression.type):
        inner = known_value(expression.operand)
        return None if inner is None else wrapped_to(expression.type, inner)
    if isinstance(expression, Constant) and expression.text in ("true", "false"):
        return int(expression.value)
    return literal_value(expression)


def folded_numbers(expression: Expression) -> Expression:
    """With arithmetic and choices on literals worked out, in the types that C gives them."""
    node = with_operands(expression, folded_numbers)
    if isinstance(node, Macro):
        return node if node is expression else node.expansion
    if isinstance(node, Cast):
        node = without_idle_cast(node)
    if isinstance(node, Binary) and node.operator in OPPOSITES and node.left.type.is_integer:
        node = replace(node, right=_whole_quotient(node.right) or node.right)
    values = [known_value(each) for each in operands(node)]
    known = [value for value in values if value is not None]
    if values and len(known) == len(values) and (value := computed(node, known)) is not None:
        return number(value, node.type) if abs(value) < 2**31 or node.type == UNSIGNED else node
    if isinstance(node, Select) and values[0] is not None:
        return converted(node.then if values[0] else node.otherwise, node.type)
    return _without_idle_operand(node, *values) if isinstance(node, Binary) and known else node


def without_idle_cast(expression: Expression) -> Expression:
    """`(int)(unsigned)i`, for an int."""
    match expression:
        case Cast(Cast(operand, between), outer) if operand.type == outer and between.size == outer.size:
            return operand if outer.is_integer and between.is_integer else expression
    return expression


def _whole_quotient(value: Expression) -> Expression | None:
    """Of `256 / 32.f`, which an index compares with as it does with 8."""
    if not isinstance(value, Binary) or value.operator != "/" or value.type.kind != "float":
        return None
    top, bottom = known_value(value.left), value.right
    is_exact = (
        top
        and isinstance(bottom, Constant)
        and not bottom.is_named
        and bottom.value >= 1
        and top % bottom.value == 0
    )
    return (
        integer(int(top // bottom.value))
        if top and isinstance(bottom, Constant) and is_exact and 0 < top < 2**24
        else None
    )


def _without_idle_operand(node: Binary, *values: int | None) -> Expression:
    value, other = (values[1], node.left) if values[0] is None else (values[0], node.right)
    if has_atomic(other) or not is_whole(node.type):
        return node
    if node.operator in ("&&", "||"):
        decides = bool(value) == (node.operator == "||")
        return number(value or 0, BOOL) if decides else converted(other, BOOL)
    if (node.operator, value) == ("*", 0):
        return number(0, node.type)
    is_idle = (node.operator, value) in (("+", 0), ("*", 1)) or (node.operator, values[1]) in (
        ("-", 0),
        ("/", 1),
    )
    return converted(other, node.type) if is_idle else node
