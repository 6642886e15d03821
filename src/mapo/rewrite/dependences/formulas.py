"""Integer formulas for isl. What is not linear becomes an unknown of its own, which only adds solutions."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import islpy

from mapo.rewrite.ir import Binary, Call, Constant, Expression, Macro, Name, Unary
from mapo.rewrite.ir.build import OPPOSITES, negation
from mapo.rewrite.ir.polynomial import Monomial, Polynomial
from mapo.rewrite.ir.types import common_type

TRUE = "0 = 0"
_OPERATION_LIMIT = 300_000  # isl's steps for one question, which is then answered with "perhaps"
_PITCH_DEPTH = 3
_RELATIONS = {"==": "="}


def all_hold(formulas: Iterable[str]) -> str:
    return "(" + " and ".join([TRUE, *(each for each in formulas if each != TRUE)]) + ")"


def one_holds(formulas: Iterable[str]) -> str:
    return "(" + " or ".join(formulas) + ")"


class System:
    """Formulas over one set of unknowns, one for each product of atoms."""

    def __init__(self) -> None:
        self._unknowns: dict[Monomial, str] = {}
        self._definitions: list[str] = []

    def is_satisfiable(self, formulas: Iterable[str]) -> bool:
        body = all_hold([*formulas, *self._definitions])
        return _has_points(f"{{ [{', '.join(self._unknowns.values())}] : {body} }}")

    def term(self, value: Polynomial) -> str:
        terms = sorted(value.terms, key=repr)
        products = (f"{factor}*{self._unknown(atoms)}" if atoms else str(factor) for atoms, factor in terms)
        return "(" + " + ".join(["0", *products]) + ")"

    def relation(self, left: Polynomial, operator: str, right: Polynomial) -> str:
        return f"{self.term(left - right)} {_RELATIONS.get(operator, operator)} 0"

    def is_multiple(self, value: Polynomial, of: int) -> str:
        return f"{self.term(value)} mod {of} = 0"

    def condition(self, test: Expression) -> str:
        """A formula that holds wherever the test does."""
        match test:
            case Macro():
                return self.condition(test.expansion)
            case Unary(operator="!") if isinstance(opposite := negation(test.operand), Binary):
                return self.condition(opposite)
            case Binary(operator="&&" | "||"):
                combine = all_hold if test.operator == "&&" else one_holds
                return combine(map(self.condition, (test.left, test.right)))
            case Binary() if test.operator in OPPOSITES and _is_faithful(test):
                return self.relation(Polynomial.of(test.left), test.operator, Polynomial.of(test.right))
        return TRUE

    def is_zero(self, value: Polynomial, indices: set[str], depth: int = _PITCH_DEPTH) -> str:
        """A formula that holds wherever `value` is 0, and takes `row * pitch + column` apart.

        With `value = rows * pitch + rest`, either `rest` spans two pitches or `rows` is -1, 0 or 1.
        So `a[i * n + j]` acts as two subscripts just where the bounds keep j within a row.
        """
        as_a_whole = f"{self.term(value)} = 0"
        pitch = next(iter(pitches(value, indices)), None)
        if pitch is None or not depth:
            return as_a_whole
        rows, rest = value.divided_by(pitch)
        near = [
            all_hold(
                self.is_zero(part, indices, depth - 1)
                for part in (rows - Polynomial.of(count), rest + pitch * Polynomial.of(count))
            )
            for count in (-1, 0, 1)
        ]
        twice = pitch * Polynomial.of(2)
        far = [self.relation(rest, ">=", twice), self.relation(rest, "<=", -twice)]
        is_size = all(isinstance(atom, Constant) for atom in pitch.atoms) and (pitch.value() or 0) > 0
        is_area = len(pitch.terms) == 1 and len(pitch.atoms) > 1  # so positive where its sides are
        unless = [f"{self.term(Polynomial.of(each))} <= 0" for each in sorted(pitch.atoms, key=repr)]
        positive = (
            one_holds([f"{self.term(pitch)} > 0", *unless * (not is_size)]) if is_size or is_area else TRUE
        )
        return all_hold([as_a_whole, positive, one_holds(near + far)])

    def _unknown(self, atoms: Monomial) -> str:
        if atoms not in self._unknowns:
            name = self._unknowns[atoms] = f"u{len(self._unknowns)}"
            if len(atoms) == 1:
                self._definitions.append(self._definition(name, atoms[0]))
        return self._unknowns[atoms]

    def _definition(self, name: str, atom: Expression) -> str:
        match atom:
            case Call(function="min" | "max", arguments=(left, right)) if atom.type.is_integer:
                first, second = self.term(Polynomial.of(left)), self.term(Polynomial.of(right))
                return f"{name} = {atom.function}({first}, {second})"
            case Binary(operator="/" | "%") if atom.type.is_integer and not _may_wrap(
                atom.left, atom.type.kind
            ):
                dividend, divisor = self.term(Polynomial.of(atom.left)), Polynomial.of(atom.right).literal
                if divisor is not None and divisor > 0:
                    part = "floor({0}/{1})" if atom.operator == "/" else "({0} mod {1})"
                    above = f"{dividend} >= 0 and {name} = {part.format(dividend, divisor)}"
                    below = f"{dividend} < 0 and -{name} = {part.format(f'(-{dividend})', divisor)}"
                    return one_holds([above, below])
            case Name() if atom.type.kind == "unsigned":
                return f"{name} >= 0"
        return TRUE


def pitches(value: Polynomial, indices: set[str]) -> list[Polynomial]:
    """The strides of the indices that are symbols rather than numbers, simplest first."""
    found = set()
    for index in indices & value.names:
        if (stride := value.stride(index)) and stride.atoms and not stride.names & indices:
            found.add(-stride if stride.leading[1] < 0 else stride)
    return sorted(
        found, key=lambda each: (max(len(atoms) for atoms, _ in each.terms), repr(each.expression()))
    )


def _may_wrap(operand: Expression, compared_as: str) -> bool:
    value = Polynomial.of(operand)
    may_be_negative = any(factor < 0 for _, factor in value.terms) or any(
        atom.type.kind == "signed" and not isinstance(atom, Constant) for atom in value.atoms
    )
    return may_be_negative and "unsigned" in (compared_as, operand.type.kind)


def _is_faithful(test: Binary) -> bool:
    """Whether a comparison of machine integers implies that of the true ones. Wrapping only enlarges."""
    compared = common_type(test.left.type, test.right.type)
    greater = {"<": [test.right], "<=": [test.right], ">": [test.left], ">=": [test.left]}
    sides = greater.get(test.operator, [test.left, test.right])
    return compared.is_integer and not any(_may_wrap(side, compared.kind) for side in sides)


@functools.lru_cache(maxsize=4096)
def _has_points(text: str) -> bool:
    context = islpy.Context()
    context.set_max_operations(_OPERATION_LIMIT)
    try:
        return not islpy.Set.read_from_str(context, text).is_empty()
    except islpy.Error:
        return True
