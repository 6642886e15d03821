"""The operators, with their identities and the code that merges two partial results.

| Operator | Over |
|---|---|
| `+ * & ^ |`, `max`, `min` | One variable |
| `argmax`, `argmin` | The extreme, and the first position at which it was reached |
| `softmax`, `softmax2` | A maximum, and sums of `exp` or `exp2` of values less that |
| `welford` | A count, a mean and, if there is a third, the sum of squared deviations |
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from mapo.rewrite.ir import Assign, Block, Call, Constant, Expression, If, Select, Type, Unary
from mapo.rewrite.ir.build import add, binary, constant_value, converted, integer, multiply, subtract, zero
from mapo.rewrite.ir.traversal import names_in, subexpressions

IDEMPOTENT = ("max", "min", "&", "|")
EXPONENTIALS = {"softmax": "exp", "softmax2": "exp2"}
_LARGEST = {4: ("3.402823466e+38f", 3.402823466e38), 8: ("1.7976931348623157e+308", 1.7976931348623157e308)}


@dataclass(frozen=True)
class Reduction:
    operator: str
    variables: tuple[Expression, ...]  # names, or elements of an array that `unroll_and_jam` made

    @property
    def names(self) -> set[str]:
        return {name for variable in self.variables for name in names_in(variable)}

    @property
    def restarts(self) -> list[tuple[Expression, Expression]]:
        """What all threads but one must start from. A repeated start does the other variables no harm."""
        if self.operator in ("+", "*", "^"):
            return [(self.variables[0], identity(self.operator, self.variables[0].type))]
        first = {"welford": 0, **dict.fromkeys(EXPONENTIALS, 1)}.get(self.operator, len(self.variables))
        return [(variable, zero(variable.type)) for variable in self.variables[first:]]

    @property
    def reorders_floats(self) -> bool:
        is_exact = self.operator in (*IDEMPOTENT, "argmax", "argmin")
        return not is_exact and any(variable.type.kind == "float" for variable in self.variables)

    @property
    def may_take_either_zero(self) -> bool:
        return self.variables[0].type.kind == "float" and self.operator in ("max", "min", *EXPONENTIALS)

    def merging(self, *others: Expression) -> Block:
        """Takes in another partial result. Only a plain operator reads `others` just once."""
        if self.operator in EXPONENTIALS:
            return self._merging_softmax(others)
        if self.operator == "welford":
            return self._merging_welford(others)
        variable, value = self.variables[0], others[0]
        if self.operator in ("max", "min"):
            return (Assign(variable, extreme(self.operator, variable, value)),)
        if self.operator not in ("argmax", "argmin"):
            return (Assign(variable, value, self.operator),)
        is_better = binary(">" if self.operator == "argmax" else "<", value, variable)
        is_earlier = binary("&&", binary("==", value, variable), binary("<", others[1], self.variables[1]))
        return (If(binary("||", is_better, is_earlier), tuple(map(Assign, self.variables, others))),)

    def _merging_softmax(self, others: tuple[Expression, ...]) -> Block:
        """Only the lower part is rescaled, so that a maximum of infinity is not taken from itself."""
        top, other_top = self.variables[0], others[0]
        function = EXPONENTIALS[self.operator] + "f" * (top.type.spelling == "float")

        def joined(
            low: Expression, low_top: Expression, high: Expression, high_top: Expression
        ) -> Expression:
            factor = Call(function, (subtract(low_top, high_top),), top.type)
            return add(high, multiply(low, factor))

        sums = list(zip(self.variables[1:], others[1:], strict=True))
        rising = tuple(Assign(mine, joined(mine, top, other, other_top)) for mine, other in sums)
        staying = tuple(Assign(mine, joined(other, other_top, mine, top)) for mine, other in sums)
        return (If(binary(">", other_top, top), rising, staying), Assign(top, extreme("max", top, other_top)))

    def _merging_welford(self, others: tuple[Expression, ...]) -> Block:
        seen, mean, *squares = self.variables
        gap = subtract(others[1], mean)
        share = binary("/", converted(others[0], mean.type), add(seen, others[0]))
        between = multiply(multiply(gap, multiply(seen, share)), gap)
        updates = [Assign(each, add(others[2], between), "+") for each in squares]
        updates += [Assign(mean, multiply(gap, share), "+"), Assign(seen, others[0], "+")]
        return (If(binary(">", others[0], 0), tuple(updates)),)


def extreme(which: str, running: Expression, value: Expression) -> Expression:
    """`max` and `min` are not called, as the author may have a macro or a variable of that name."""
    of = running.type
    if of.spelling in ("float", "double"):  # a template's type may also be one that has no fmax
        return Call(f"f{which}f" if of.spelling == "float" else f"f{which}", (running, value), of)
    is_better = binary(">" if which == "max" else "<", value, running)
    if of.kind == "float":  # as in fmax, any number beats a NaN
        is_better = binary("||", is_better, binary("!=", running, running))
    return Select(is_better, value, running, of)


def lowest_finite(of: Type) -> Expression:
    text, value = _LARGEST[of.size]
    return Unary("-", Constant(text, of, value), of)


def identity(combining: str, of: Type) -> Expression:
    """The value that a plain operator leaves others unchanged with."""
    if combining == "*":
        return integer(1)
    if of.kind == "float" and combining in ("max", "min"):
        return Constant("__int_as_float(0x7fffffff)", of, math.nan)  # fmax and fmin ignore a NaN
    if not of.is_integer:
        return zero(of)
    bits = 8 * of.size - (of.kind == "signed")
    highest = Constant(hex(2**bits - 1), of, 2**bits - 1)
    if of.kind != "signed":
        return {"min": highest, "&": highest}.get(combining, zero(of))
    lowest = binary("-", binary("-", converted(integer(0), of), highest), 1)
    return {"max": lowest, "min": highest, "&": integer(-1)}.get(combining, zero(of))


def is_identity(combining: str, value: Expression) -> bool:
    """Of a sum, a product or an exclusive or. A named constant may have another value in another build."""
    is_named = any(isinstance(part, Constant) and part.is_named for part in subexpressions(value))
    return not is_named and constant_value(value) == {"+": 0, "^": 0, "|": 0, "*": 1}.get(combining, math.nan)
