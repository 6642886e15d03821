"""How large a subscript can get in a whole launch, in terms of the kernel's parameters.

for i in [0, m), j in [0, n):  if (j + 1 < n) a[i * n + j + 1]        ->        m * n - 1

Indices are eliminated innermost first, each through one of the facts that bound it. Any fact gives a true
bound, and the one that is tightest at the given launch is kept.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from mapo.rewrite.ir.accesses import Scope
from mapo.rewrite.ir.build import binary, builtin, conjuncts, literal_value, negation, widened
from mapo.rewrite.ir.expressions import Binary, Call, Expression, Name, Select
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.ranges import least_of
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import names_in, subexpressions
from mapo.rewrite.ir.values import integer_value

_MOST_STEPS = 2000  # for one bound
_ZERO, _ONE = Polynomial(), Polynomial.of(1)
_SIZES = {"blockIdx": "gridDim", "threadIdx": "blockDim"}

Facts = tuple[Polynomial, ...]  # each is at least 0


class UnboundedError(Exception):
    """The value depends on loaded data, or on arithmetic that is not followed."""


class Bounds:
    """`values` are those of what is fixed for a launch. Facts that name anything `changing` are ignored."""

    def __init__(self, values: Mapping[str, int], changing: Set[str]) -> None:
        self._values, self._changing = values, changing
        self._order: list[str] = []
        self._steps = 0
        self._relied: dict[Expression, int] = {}  # the least value of each

    def greatest(self, value: Polynomial, scope: Scope) -> list[Polynomial]:
        """The value is at most the greatest of these, wherever the `conditions` hold."""
        positions = [builtin(name, dimension) for name in _SIZES for dimension in DIMENSIONS]
        self._order = [each.name for each in (*positions, *(loop.index for loop in scope.loops))]
        self._steps = 0
        facts = [fact for each in positions for fact in _within_launch(each)]
        for loop in scope.loops:
            start, stop, step = (scope.polynomial(each) for each in (loop.start, loop.stop, loop.step))
            facts += [Polynomial.of(loop.index) - start, stop - _ONE - Polynomial.of(loop.index)]
            ends = map(Polynomial.of, least_of(scope.resolve(loop.stop)))
            facts += [each - _ONE - Polynomial.of(loop.index) for each in ends]
            if step != _ONE and all(map(self._is_fixed, start.atoms | stop.atoms | step.atoms)):
                facts.append(start + step * _quotient(stop - _ONE - start, step) - Polynomial.of(loop.index))
        for condition in scope.conditions:
            facts += _facts_of(condition, facts)
        usable = tuple(fact for fact in facts if not fact.names & self._changing)
        return self.without_lesser(self._greatest(value, usable))

    @property
    def conditions(self) -> list[Expression]:
        """On the parameters: the bounds that were found so far rest on them."""
        ordered = sorted(self._relied.items(), key=lambda entry: self._rank(entry[0]))
        return [binary(">=", atom, least) for atom, least in ordered]

    def without_lesser(self, bounds: Iterable[Polynomial]) -> list[Polynomial]:
        kept: list[Polynomial] = []
        for bound in sorted(set(bounds), key=lambda each: (-self._value(each), len(each.terms), repr(each))):
            if not any(self.is_never_negative(other - bound) for other in kept):
                kept.append(bound)
        return kept

    def is_never_negative(self, value: Polynomial) -> bool:
        """Given that each fixed number stays at least 0, or at least 1, as it is at the given launch."""
        for highest_floor in (0, 1):
            floors = {atom: min(self._value(Polynomial.of(atom)), highest_floor) for atom in value.atoms}
            if min(floors.values(), default=0) >= 0 and all(
                by > 0 for _, by in _shifted(value, floors).terms
            ):
                for atom, floor in floors.items():
                    if floor or not _is_unsigned(atom):
                        self._relied[atom] = max(floor, self._relied.get(atom, 0))
                return True
        return False

    def _greatest(self, value: Polynomial, facts: Facts) -> list[Polynomial]:
        self._steps += 1
        atom = max(self._varying(value), key=self._rank, default=None)
        if atom is None:
            return [value]
        factor, rest = value.divided_by(Polynomial.of(atom))
        if self._steps > _MOST_STEPS or self._varying(factor) or names_in(atom) & self._changing:
            raise UnboundedError
        if cases := _cases(atom, facts):
            return [
                bound
                for case, known in cases
                for bound in self._greatest(rest + factor * case, (*facts, *known))
            ]
        sign = self._sign(factor)
        found = []
        for limit in self._limits(atom, sign, (*facts, *self._definition(atom, facts))):
            try:
                found.append(self._greatest(rest + factor * limit, facts))
            except UnboundedError:
                continue
        if not found:
            raise UnboundedError
        return min(found, key=lambda bounds: (max(map(self._value, bounds)), len(repr(bounds))))

    def _sign(self, factor: Polynomial) -> int:
        sign = -1 if self._value(factor) < 0 else 1
        magnitude = factor * Polynomial.of(sign)
        if not self.is_never_negative(magnitude):
            self._relied.setdefault(widened(magnitude.expression()), 0)
        return sign

    def _limits(self, atom: Expression, sign: int, facts: Facts) -> Iterator[Polynomial]:
        """From above for a positive sign, and otherwise from below; only in terms of what is further out."""
        for fact in dict.fromkeys(facts):
            slope, rest = fact.divided_by(Polynomial.of(atom))
            others = self._varying(rest)
            if sign * (slope.literal or 0) >= 0 or any(self._rank(one) >= self._rank(atom) for one in others):
                continue
            scale = Polynomial.of(abs(slope.literal or 0))
            if scale == _ONE or not others:
                yield Polynomial.of(sign) * (rest if scale == _ONE else _quotient(rest, scale))

    def _definition(self, atom: Expression, facts: Facts) -> Facts:
        """What a quotient, a remainder or a masked value lies between."""
        if not isinstance(atom, Binary) or atom.operator not in ("/", "%", ">>", "&"):
            return ()
        own, left, right = Polynomial.of(atom), Polynomial.of(atom.left), Polynomial.of(atom.right)
        if atom.operator == ">>":
            shift = literal_value(atom.right) or 0
            right = Polynomial.of(1 << shift) if 0 < shift < 63 else _ZERO
        if self._varying(right) or not self.is_never_negative(right - _ONE):
            return ()
        if atom.operator == "&":
            return own, right - own
        try:
            is_positive = all(map(self.is_never_negative, (-each for each in self._greatest(-left, facts))))
        except UnboundedError:
            is_positive = False
        if atom.operator == "%":
            return own if is_positive or _is_unsigned(atom) else own + right - _ONE, right - _ONE - own
        tops = self.without_lesser(self._greatest(left, facts)) if is_positive else []
        return (own, _quotient(tops[0], right) - own) if len(tops) == 1 else ()

    def _is_fixed(self, atom: Expression) -> bool:
        return integer_value(atom, self._values) is not None and not names_in(atom) & self._changing

    def _varying(self, value: Polynomial) -> list[Expression]:
        return [atom for atom in value.atoms if not self._is_fixed(atom)]

    def _rank(self, atom: Expression) -> tuple[int, int, str]:
        position = self._order.index(atom.name) if isinstance(atom, Name) and atom.name in self._order else 99
        return sum(1 for _ in subexpressions(atom)), position, repr(atom)

    def _value(self, value: Polynomial) -> int:
        return integer_value(value.expression(), self._values) or 0


def _cases(atom: Expression, facts: Facts) -> list[tuple[Polynomial, Facts]]:
    """The values that a choice can have, each with what holds if it does."""
    match atom:
        case Select(condition, then, otherwise):
            sides = ((then, condition), (otherwise, negation(condition)))
            return [(Polynomial.of(side), _facts_of(test, facts)) for side, test in sides]
        case Call("min" | "max" as function, (left, right)):
            first, second = Polynomial.of(left), Polynomial.of(right)
            gap = second - first if function == "min" else first - second
            return [(first, (gap,)), (second, (-gap,))]
    return []


def _facts_of(condition: Expression, known: Sequence[Polynomial]) -> Facts:
    found: list[Polynomial] = []
    for part in conjuncts(condition):
        test = binary("!=", part, 0) if part.type.is_integer else part
        if not isinstance(test, Binary) or not (test.left.type.is_integer and test.right.type.is_integer):
            continue
        gap = Polynomial.of(test.right) - Polynomial.of(test.left)
        # Not being at an end of its range, it is one further in.
        inside = [side - _ONE for side in (gap, -gap) if side in (*known, *found) or _is_a_count(side)]
        by_operator = {"<": [gap - _ONE], "<=": [gap], ">": [-gap - _ONE], ">=": [-gap], "==": [gap, -gap]}
        found += inside if test.operator == "!=" else by_operator.get(test.operator, [])
    return tuple(found)


def _is_a_count(value: Polynomial) -> bool:
    return all(factor > 0 and all(map(_is_unsigned, atoms)) for atoms, factor in value.terms)


def _within_launch(position: Name) -> Facts:
    variable, _, dimension = position.name.partition(".")
    size = Polynomial.of(builtin(_SIZES[variable], dimension))
    return Polynomial.of(position), size - _ONE - Polynomial.of(position)


def _quotient(top: Polynomial, bottom: Polynomial) -> Polynomial:
    """Rounded towards zero, which is no less than rounded down."""
    whole, remainder = top.divided_by(bottom)
    if not remainder:
        return whole
    return Polynomial.of(binary("/", widened(top.expression()), widened(bottom.expression())))


def _shifted(value: Polynomial, floors: Mapping[Expression, int]) -> Polynomial:
    """With each atom standing for its excess over its floor."""
    total = _ZERO
    for monomial, factor in value.terms:
        term = Polynomial.of(factor)
        for atom in monomial:
            term *= Polynomial.of(atom) + Polynomial.of(floors[atom])
        total += term
    return total


def _is_unsigned(atom: Expression) -> bool:
    return atom.type.kind == "unsigned"
