"""Index arithmetic that is moved from one thread to another: its normal form, and proofs about it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set

from mapo.rewrite.cooperation.block_size import Shape
from mapo.rewrite.dependences.formulas import System
from mapo.rewrite.ir import (
    Binary,
    Call,
    Cast,
    Element,
    Expression,
    Loop,
    Macro,
    Name,
    Program,
    Select,
    Type,
    Unary,
)
from mapo.rewrite.ir.accesses import Scope
from mapo.rewrite.ir.build import (
    OPPOSITES,
    add,
    all_of,
    binary,
    builtin,
    constant_value,
    converted,
    is_builtin,
    multiply,
    negation,
    subtract,
    widened,
)
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.ir.margins import ONE, at_value, margin
from mapo.rewrite.ir.polynomial import Polynomial, normal_form
from mapo.rewrite.ir.traversal import (
    names_in,
    names_written,
    operands,
    rewrite,
    subexpressions,
    with_operands,
)
from mapo.rewrite.ir.types import BOOL, INT, LONG, common_type
from mapo.rewrite.steps.nest import reads_memory
from mapo.rewrite.symbolic.integers import known_value

_LARGEST_ODD_PITCH = 2**16


def signed_form(expression: Expression, scope: Scope) -> Expression:
    """With each integer sum as the true number that it stands for, in the author's variables."""
    if not expression.type.is_integer or expression.type.size < INT.size:
        node = expression.expansion if isinstance(expression, Macro) else expression
        return with_operands(node, lambda each: signed_form(each, scope))
    value = _in_variables(Polynomial.of(expression), scope.definitions)
    indices = {
        *scope.definitions,
        *(loop.index.name for loop in scope.loops),
        *filter(is_builtin, value.names),
    }
    atoms = {
        atom: _signed(with_operands(atom, lambda each: signed_form(each, scope))) for atom in value.atoms
    }
    result = _retyped(rewrite(_rows_first(value, indices), atoms.get))
    wide = [each for each in subexpressions(expression) if _may_exceed_int(each)]
    if not wide:
        return result
    return widened(result) if any(map(_is_multiple, wide)) else _with_wide_rows(result)


def _is_multiple(part: Expression) -> bool:
    match part:
        case Binary("*"):
            return not all(map(names_in, operands(part)))
    return isinstance(part, Binary) and part.operator == "<<"


def _with_wide_rows(value: Expression) -> Expression:
    """`(long long)(tile * 16 + i) * n`: the row's own number fitted an int, as the author wrote it."""
    if isinstance(value, Unary):
        return widened(value)
    if not isinstance(value, Binary) or value.operator not in ("+", "-", "*", "/"):
        return value
    left, right = map(_with_wide_rows, operands(value))
    is_narrow = common_type(left.type, right.type).size < LONG.size
    is_row = value.operator == "*" and is_narrow and not _is_multiple(value)
    return binary(value.operator, Cast(left, LONG) if is_row else left, right)


def _may_exceed_int(part: Expression) -> bool:
    """An unsigned `row * n` reaches twice as far as an int."""
    is_product = isinstance(part, Binary) and part.operator == "*" and all(map(names_in, operands(part)))
    return part.type.is_integer and (
        part.type.size > INT.size or (is_product and part.type.kind == "unsigned")
    )


def with_indices_as(form: Callable[[Expression], Expression], value: Expression) -> Expression:
    """Arithmetic on loaded values keeps its casts and its order, since data may wrap around."""
    if not reads_memory(value):
        return form(value)

    def operand(part: Expression) -> Expression:
        found = with_indices_as(form, part)
        return found if isinstance(value, Element) else converted(found, part.type)

    return (
        with_indices_as(form, value.expansion) if isinstance(value, Macro) else with_operands(value, operand)
    )


def converts_data(test: Expression) -> bool:
    """Whether it has a cast that a normal form would drop, although it may change a loaded value."""
    casts = (each for each in subexpressions(test) if isinstance(each, Cast) and each.type.is_integer)
    return any(
        each.operand.type.is_integer and each.operand.type.size >= INT.size and reads_memory(each)
        for each in casts
    )


def _is_hash(part: Expression) -> bool:
    """A product that is meant to wrap around."""
    if not isinstance(part, Binary) or (part.operator, part.type.kind) != ("*", "unsigned"):
        return False
    factors = (int(constant_value(each) or 0) for each in operands(part))
    return any(each > _LARGEST_ODD_PITCH and each % 2 for each in factors)


def _rows_first(value: Polynomial, indices: Set[str]) -> Expression:
    """`(y + dy) * n + x`, as people write it."""
    pitches = Counter(
        atom for atoms, _ in value.terms if len(atoms) > 1 for atom in atoms if not names_in(atom) & indices
    )
    if not pitches:
        return value.expression()
    pitch = max(pitches, key=lambda atom: (pitches[atom], repr(atom)))
    rows, rest = value.divided_by(Polynomial.of(pitch))
    return add(multiply(_rows_first(rows, indices), pitch), _rows_first(rest, indices))


def _signed(atom: Expression) -> Expression:
    if isinstance(atom, Name) and atom.type.kind == "unsigned":
        return Cast(atom, INT if is_builtin(atom.name) else LONG)
    if isinstance(atom, Call) and intrinsic(atom.function).computes in ("min", "max"):
        of = common_type(*(each.type for each in atom.arguments))
        return Call(atom.function, tuple(converted(each, of) for each in atom.arguments), of)
    return _retyped(atom)


def _retyped(expression: Expression) -> Expression:
    if (
        isinstance(expression, Binary)
        and expression.type.is_integer
        and expression.operator not in ("<<", ">>")
    ):
        return binary(expression.operator, _retyped(expression.left), _retyped(expression.right))
    if isinstance(expression, Unary) and expression.operator == "-":
        operand = _retyped(expression.operand)
        return Unary("-", operand, common_type(operand.type, INT))
    return expression


def _in_variables(value: Polynomial, definitions: Mapping[str, Expression]) -> Polynomial:
    """Only those that number the threads of the whole launch."""
    for name, definition in definitions.items():
        own = Polynomial.of(definition)
        digits = sorted(each for each in own.names if each.startswith(("threadIdx", "blockIdx")))
        if (
            len(digits) < 2
            or own.stride(digits[-1]) != Polynomial.of(1)
            or not all(map(is_builtin, own.names))
        ):
            continue
        if stride := value.stride(digits[-1]):
            shorter = value + stride * (Polynomial.of(Name(name, definition.type)) - own)
            value = value if shorter.names & set(digits) else shorter
    return value


def unsigned_operands(expression: Expression) -> Iterator[Expression]:
    """The values that must not be negative, for it to mean what its signed form does."""
    for part in subexpressions(expression):
        is_ordering = isinstance(part, Binary) and part.operator in ("<", "<=", ">", ">=", "/", "%", ">>")
        sides = list(operands(part))
        if isinstance(part, Cast) and is_widened_difference(part.operand, part.type):
            yield part.operand
        if is_ordering or (isinstance(part, Call) and part.type.is_integer):
            yield from (
                sides
                if any(each.type.kind == "unsigned" for each in sides)
                and all(each.type.is_integer for each in sides)
                else ()
            )


def is_widened_difference(value: Expression, to: Type) -> bool:
    """As in `long i = threadIdx.x - 1`, which is not -1 in the first thread."""
    is_widened = value.type.kind == "unsigned" and (
        to.size > value.type.size >= INT.size or to.kind == "float"
    )
    return is_widened and not reads_memory(value) and any(by < 0 for _, by in Polynomial.of(value).terms)


def loop_facts(loops: Iterable[Loop], scope: Scope) -> list[Expression]:
    facts = []
    for loop in loops:
        start, step = converted(scope.resolve(loop.start), loop.index.type), known_value(loop.step) or 1
        facts += [binary(">=", loop.index, start), binary("<", loop.index, scope.resolve(loop.stop))]
        facts += [binary("==", binary("%", subtract(loop.index, start), step), 0)] * (step > 1)
    return facts


def launch_facts(block: Shape) -> list[Expression]:
    return [binary("<", builtin("threadIdx", dimension), size) for dimension, size in block.items()]


def is_possible(facts: Iterable[Expression]) -> bool:
    """False only where isl proves that they cannot all hold. Comparisons are taken to be of true numbers."""
    system = System()
    return system.is_satisfiable([system.condition(_as_true_numbers(fact)) for fact in facts])


def follows(goal: Expression, facts: Sequence[Expression]) -> bool:
    return not is_possible([*facts, negation(goal)])


def holds_in_loops(test: Expression, scope: Scope) -> bool:
    """As `row * n + col < rows * n` does, which isl cannot multiply out."""
    slack = margin(test)
    counting = [
        each for each in scope.loops if known_value(each.start) == 0 and each.index.type.kind == "signed"
    ]
    lengths = [scope.polynomial(each.stop) for each in counting]  # all positive here
    for loop, length in reversed(list(zip(counting, lengths, strict=True))):
        stride = slack.stride(loop.index.name) if slack else None
        if slack and stride and (-stride in lengths or (stride.literal or 0) < 0):
            slack = at_value(slack, loop.index, length - ONE)
    return slack is not None and slack.literal is not None and slack.literal >= 0


def simplified(value: Expression, facts: Sequence[Expression]) -> Expression:
    """Without the clamps, wraps and choices that the facts decide."""
    value = with_operands(
        value.expansion if isinstance(value, Macro) else value, lambda each: simplified(each, facts)
    )
    options: list[tuple[Expression, Expression]] = []
    match value:
        case Select(test, then, otherwise):
            options = [(test, then), (negation(test), otherwise)]
        case Call(function, (left, right)) if value.type.is_integer and intrinsic(function).computes in (
            "min",
            "max",
        ):
            order = "<=" if intrinsic(function).computes == "min" else ">="
            options = [(binary(order, left, right), left), (binary(order, right, left), right)]
        case Binary("%", left, right) if value.type.is_integer:
            rests = (left, subtract(left, right))
            options = [(all_of([binary(">=", each, 0), binary("<", each, right)]), each) for each in rests]
    return next((converted(each, value.type) for test, each in options if follows(test, facts)), value)


def _as_true_numbers(fact: Expression) -> Expression:
    if (
        isinstance(fact, Binary)
        and fact.operator in OPPOSITES
        and fact.left.type.is_integer
        and fact.right.type.is_integer
    ):
        return binary(fact.operator, *(Cast(normal_form(each), LONG) for each in (fact.left, fact.right)))
    return with_operands(fact, _as_true_numbers) if fact.type == BOOL else fact


class Knowledge:
    """What holds at a kernel's statements. An unsigned comparison counts once its sides cannot wrap."""

    def __init__(self, program: Program, block: Shape, on_grid: Sequence[Expression] = ()) -> None:
        self._scalars, self.launch = program.scalars, [*launch_facts(block), *on_grid]
        self._changing = names_written(program.body)
        self.requirements: list[Expression] = []

    def at(self, scope: Scope) -> list[Expression]:
        facts = list(self.launch)
        for fact in (*loop_facts(scope.loops, scope), *scope.conditions):
            if not names_in(fact) & self._changing and self.is_faithful(fact, facts):
                facts.append(fact)
        return facts

    def is_faithful(self, expression: Expression, facts: Sequence[Expression]) -> bool:
        if any(map(_is_hash, subexpressions(expression))):
            return False
        for side in unsigned_operands(expression):
            if not follows(binary(">=", side, 0), facts):
                sizes = [binary(">=", each, 0) for each in self._scalars if each.name in names_in(side)]
                if not follows(binary(">=", side, 0), [*facts, *sizes]):
                    return False
                self.requirements += sizes
        return True
