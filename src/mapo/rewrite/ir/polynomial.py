"""Integer expressions in a normal form, so that `(i + 1) * n` and `n + n * i` are equal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import prod

from mapo.rewrite.ir.build import binary, integer, literal_value, multiply
from mapo.rewrite.ir.expressions import Binary, Cast, Constant, Expression, Macro, Member, Name, Unary
from mapo.rewrite.ir.traversal import names_in, rewrite, with_operands
from mapo.rewrite.ir.types import INT

Monomial = tuple[Expression, ...]
_MOST_TERMS = 256  # past this, a product stays one atom


@dataclass(frozen=True)
class Polynomial:
    """A sum of integer multiples of products of atoms.

    An atom is a name, a named constant, or any expression that is not a sum or a product (`i / 2`, `idx[i]`).
    Arithmetic is taken not to wrap around.
    """

    terms: frozenset[tuple[Monomial, int]] = frozenset()

    @staticmethod
    def of(expression: Expression | int) -> Polynomial:
        if isinstance(expression, int):
            return _collect([((), expression)])
        return _expand(expression) if expression.type.is_integer else _atom(expression)

    def __add__(self, other: Polynomial) -> Polynomial:
        return _collect([*self.terms, *other.terms])

    def __neg__(self) -> Polynomial:
        return _collect((monomial, -factor) for monomial, factor in self.terms)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        return _collect(
            (tuple(sorted(left + right, key=repr)), first * second)
            for left, first in self.terms
            for right, second in other.terms
        )

    def __bool__(self) -> bool:
        return bool(self.terms)

    @property
    def literal(self) -> int | None:
        """The value, if there are no atoms at all."""
        return None if self.atoms else sum(factor for _, factor in self.terms)

    @property
    def atoms(self) -> set[Expression]:
        return {atom for monomial, _ in self.terms for atom in monomial}

    @property
    def names(self) -> set[str]:
        return {name for atom in self.atoms for name in names_in(atom)}

    @property
    def leading(self) -> tuple[Monomial, int]:
        """The term with the most atoms."""
        return max(self.terms, key=lambda term: (len(term[0]), repr(term[0])))

    def value(self, known: Mapping[str, int] | None = None) -> int | None:
        """The value, given those of named constants and of the `known` variables."""
        values: dict[Expression, int] = {}
        for atom in self.atoms:
            if (found := _atom_value(atom, known or {})) is None:
                return None
            values[atom] = found
        return sum(factor * prod(values[atom] for atom in monomial) for monomial, factor in self.terms)

    def stride(self, variable: str) -> Polynomial | None:
        """How much it grows when `variable` grows by one; None unless it is linear in that."""
        terms = []
        for monomial, factor in self.terms:
            holders = [atom for atom in monomial if variable in names_in(atom)]
            if len(holders) > 1 or (holders and not isinstance(holders[0], Name)):
                return None
            if holders:
                terms.append((tuple(atom for atom in monomial if atom not in holders), factor))
        return _collect(terms)

    def divided_by(self, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
        """The quotient, and the remainder: the terms that the divisor's largest term does not divide."""
        leading, scale = divisor.leading
        quotient, remainder = Polynomial(), self
        for _ in range(_MOST_TERMS):
            multiples = _collect(
                (tuple((Counter(monomial) - Counter(leading)).elements()), factor // scale)
                for monomial, factor in remainder.terms
                if factor % scale == 0 and Counter(leading) <= Counter(monomial)
            )
            if not multiples:
                break
            quotient, remainder = quotient + multiples, remainder - multiples * divisor
        return quotient, remainder

    def expression(self) -> Expression:
        """As C, with what is added before what is subtracted and the literal last."""
        total: Expression = integer(0)
        for monomial, factor in sorted(self.terms, key=_reading_order):
            product: Expression = integer(abs(factor))
            for atom in monomial:
                product = multiply(product, atom)
            if factor < 0 and monomial and literal_value(total) == 0:
                total = Unary("-", product, product.type)
            else:
                total = binary("-" if factor < 0 else "+", total, product)
        return total


def normal_form(expression: Expression) -> Expression:
    """With each integer sum as a polynomial, in which what cancels is gone. Only for comparing."""
    if not expression.type.is_integer or expression.type.size < INT.size:
        return with_operands(
            expression.expansion if isinstance(expression, Macro) else expression, normal_form
        )
    value = Polynomial.of(expression)
    atoms = {atom: with_operands(atom, normal_form) for atom in value.atoms}
    return _typeless(Polynomial.of(rewrite(value.expression(), atoms.get)).expression())


def _typeless(expression: Expression) -> Expression:
    """`(int)i / 2` and `i / 2` are one atom."""
    if isinstance(expression, Binary) and expression.type.is_integer:
        return replace(with_operands(expression, _typeless), type=INT)
    return expression


def _reading_order(term: tuple[Monomial, int]) -> tuple[bool, bool, bool, str]:
    monomial, factor = term
    return factor < 0, not monomial, all(isinstance(atom, Constant) for atom in monomial), repr(term)


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: Counter[Monomial] = Counter()
    for monomial, factor in terms:
        sums[monomial] += factor
    return Polynomial(frozenset(term for term in sums.items() if term[1]))


def _atom(expression: Expression) -> Polynomial:
    return _collect([((expression,), 1)])


def _expand(expression: Expression) -> Polynomial:
    match expression:
        case Constant() if not expression.is_named:
            return Polynomial.of(int(expression.value))
        case Macro():
            return Polynomial.of(expression.expansion)
        case Cast() if expression.operand.type.is_integer and expression.type.size >= 4:
            return _expand(expression.operand)
        case Unary(operator="+" | "-"):
            return Polynomial.of(expression.operand) * Polynomial.of(int(expression.operator + "1"))
        case Binary(operator="+"):
            return Polynomial.of(expression.left) + Polynomial.of(expression.right)
        case Binary(operator="-"):
            return Polynomial.of(expression.left) - Polynomial.of(expression.right)
        case Binary(operator="*"):
            left, right = Polynomial.of(expression.left), Polynomial.of(expression.right)
            if len(left.terms) * len(right.terms) <= _MOST_TERMS:
                return left * right
        case Binary(operator="<<") if (shift := literal_value(expression.right)) in range(63):
            return Polynomial.of(expression.left) * Polynomial.of(1 << (shift or 0))
    return _atom(expression)


def _atom_value(atom: Expression, known: Mapping[str, int]) -> int | None:
    match atom:
        case Constant() if atom.type.is_integer:
            return int(atom.value)
        case Name():
            return known.get(atom.name)
        case Member(Name(name), field, _, ()):
            return known.get(f"{name}.{field}")
        case Binary(operator="/" | "%") if atom.type.is_integer:
            left, right = Polynomial.of(atom.left).value(known), Polynomial.of(atom.right).value(known)
            if left is not None and right is not None and left >= 0 and right > 0:
                return left // right if atom.operator == "/" else left % right
    return None
