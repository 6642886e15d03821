"""Making expressions, with the folding that keeps generated code readable."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce

from mapo.rewrite.ir.expressions import Binary, Call, Cast, Constant, Expression, Macro, Name, Unary
from mapo.rewrite.ir.statements import Assign
from mapo.rewrite.ir.traversal import names_in, rewrite
from mapo.rewrite.ir.types import BOOL, INT, LONG, UNSIGNED, Type, common_type

TRUE = Constant("true", BOOL, 1)
FALSE = Constant("false", BOOL, 0)
OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
_FOLDS: dict[str, Callable[[int, int], int]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def integer(value: int) -> Constant:
    return Constant(str(value), INT if abs(value) < 2**31 else LONG, value)


def builtin(variable: str, dimension: str) -> Name:
    """`builtin("threadIdx", "x")`"""
    return Name(f"{variable}.{dimension}", UNSIGNED)


def is_builtin(name: str) -> bool:
    return name.startswith(("threadIdx.", "blockIdx.", "blockDim.", "gridDim."))


def literal_value(expression: Expression) -> int | None:
    """The value of a plain integer literal."""
    if isinstance(expression, Constant) and not expression.is_named and expression.type.is_integer:
        return int(expression.value)
    return None


def binary(symbol: str, left: Expression | int, right: Expression | int) -> Expression:
    """`left symbol right`, with integer literals folded and the likes of `+ 0` and `* 1` dropped."""
    left = integer(left) if isinstance(left, int) else left
    right = integer(right) if isinstance(right, int) else right
    if symbol in OPPOSITES or symbol in ("&&", "||"):
        return Binary(symbol, left, right, BOOL)
    result = common_type(left.type, right.type)
    folded = _fold(symbol, left, right) if result.is_integer else None
    if folded is not None and common_type(folded.type, INT) == result:
        return folded
    return Binary(symbol, left, right, result)


def _fold(symbol: str, left: Expression, right: Expression) -> Expression | None:
    first, second = literal_value(left), literal_value(right)
    if first is not None and second is not None and symbol in _FOLDS:
        return integer(_FOLDS[symbol](first, second))
    if (symbol, second) in (("+", 0), ("-", 0), ("*", 1), ("/", 1)):
        return left
    if (symbol, first) in (("+", 0), ("*", 1)):
        return right
    if (symbol == "*" and 0 in (first, second)) or (symbol, second) == ("%", 1):
        return integer(0)
    if symbol in ("+", "-") and isinstance(right, Unary) and (right.operator, right.type) == ("-", INT):
        return binary("-" if symbol == "+" else "+", left, right.operand)
    if symbol == "+" and isinstance(right, Binary) and right.operator == "+":
        # Regrouping must not move a sum into a narrower type.
        is_one_width = left.type.size == right.left.type.size == right.type.size
        return binary("+", binary("+", left, right.left), right.right) if is_one_width else None
    if symbol not in ("+", "-") or second is None or right.type != INT:
        return None
    addend = second if symbol == "+" else -second
    if isinstance(left, Binary) and left.operator in ("+", "-") and left.right.type == INT:
        earlier = literal_value(left.right)
        if earlier is not None:
            return binary("+", left.left, addend + (earlier if left.operator == "+" else -earlier))
    return binary("-" if addend < 0 else "+", left, abs(addend)) if second < 0 else None


def substituted(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    """With variables replaced, and the integer arithmetic around them folded again."""

    def rule(part: Expression) -> Expression | None:
        if not names_in(part) & values.keys():
            return part
        if isinstance(part, Binary) and part.type.is_integer:
            return binary(part.operator, rewrite(part.left, rule), rewrite(part.right, rule))
        return values.get(part.name) if isinstance(part, Name) else None

    return rewrite(expression, rule)


def zero(of: Type) -> Expression:
    if of.kind == "other":
        return Call(of.spelling, (), of)
    return Constant({"float": "0.0f", "double": "0.0"}.get(of.spelling, "0"), of, 0)


def add(first: Expression | int, *rest: Expression | int) -> Expression:
    start = binary("+", first, 0) if isinstance(first, int) or first.type.is_integer else first
    return reduce(lambda total, term: binary("+", total, term), rest, start)


def subtract(left: Expression | int, right: Expression | int) -> Expression:
    return binary("-", left, right)


def multiply(left: Expression | int, right: Expression | int) -> Expression:
    return binary("*", left, right)


def converted(expression: Expression, to: Type) -> Expression:
    return expression if expression.type == to else Cast(expression, to)


def widened(expression: Expression) -> Expression:
    """With its products in 64 bits, for arithmetic that has lost the author's casts."""
    if isinstance(expression, Unary) and expression.operator == "-":
        operand = widened(expression.operand)
        return Unary("-", operand, common_type(operand.type, INT))
    if not isinstance(expression, Binary) or expression.operator not in ("+", "-", "*", "/"):
        return expression
    left, right = widened(expression.left), widened(expression.right)
    if expression.operator == "*" and common_type(left.type, right.type).size < LONG.size:
        left, right = (Cast(right, LONG), left) if literal_value(left) else (Cast(left, LONG), right)
    return binary(expression.operator, left, right)


def as_wide_as(index: Name, expression: Expression) -> Expression:
    return widened(expression) if index.type.size == LONG.size else expression


def minimum(left: Expression, right: Expression) -> Expression:
    """CUDA's `min`, which has no overloads for mixed widths."""
    result = common_type(left.type, right.type)
    return Call("min", (converted(left, result), converted(right, result)), result)


def all_of(conditions: Iterable[Expression]) -> Expression:
    distinct = [condition for condition in dict.fromkeys(conditions) if condition != TRUE]
    return reduce(lambda left, right: binary("&&", left, right), distinct) if distinct else TRUE


def any_of(conditions: Iterable[Expression]) -> Expression:
    """Of at least one condition."""
    return reduce(lambda left, right: binary("||", left, right), dict.fromkeys(conditions))


def conjuncts(condition: Expression) -> list[Expression]:
    if isinstance(condition, Macro):
        return conjuncts(condition.expansion)
    if isinstance(condition, Binary) and condition.operator == "&&":
        return conjuncts(condition.left) + conjuncts(condition.right)
    return [] if condition == TRUE else [condition]


def negation(condition: Expression) -> Expression:
    if isinstance(condition, Unary) and condition.operator == "!":
        return condition.operand
    if isinstance(condition, Binary):
        if condition.operator in ("&&", "||"):
            other = "||" if condition.operator == "&&" else "&&"
            return binary(other, negation(condition.left), negation(condition.right))
        # With a NaN, a comparison and its opposite are both false.
        if (
            condition.operator in OPPOSITES
            and common_type(condition.left.type, condition.right.type).is_integer
        ):
            return binary(OPPOSITES[condition.operator], condition.left, condition.right)
    return Unary("!", condition, BOOL)


def assigned_value(assignment: Assign) -> Expression:
    """`x + y` for `x += y`."""
    target, value = assignment.target, assignment.value
    if not assignment.operator:
        return value
    of = common_type(target.type, INT if assignment.operator in ("<<", ">>") else value.type)
    return Binary(assignment.operator, target, value, of)


def constant_value(expression: Expression) -> float | None:
    """Of a constant, with any sign and casts."""
    match expression:
        case Constant() if expression.type.kind != "other":
            return expression.value
        case Macro(expansion=inner) | Unary("+", inner):
            return constant_value(inner)
        case Cast(inner) if (value := constant_value(inner)) is not None:
            return value if expression.type.kind == "float" or value in (0, 1) else None
        case Call(function, (inner,)) if function.startswith(("__float2half", "__float2bfloat16")):
            is_scalar = "2_" not in function
            return value if is_scalar and (value := constant_value(inner)) in (0, 1) else None
        case Unary("-", inner) if (value := constant_value(inner)) is not None:
            return -value
    return None


def may_be_redefined(constant: Expression) -> bool:
    """Whether another build can give it another `constant_value`."""
    match constant:
        case Macro(expansion=inner) | Unary(operand=inner) | Cast(operand=inner) | Call(_, (inner,)):
            return may_be_redefined(inner)
    return isinstance(constant, Constant) and constant.is_named and constant.text not in ("true", "false")


def constructed(of: Type, values: Iterable[Expression]) -> Call:
    """A struct from the values of its fields."""
    fields = tuple(converted(value, each) for value, (_, each) in zip(values, of.fields, strict=True))
    return Call(f"{of.spelling}{{}}", fields, of)
