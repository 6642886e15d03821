"""Finds the indices that number a launch's threads, and puts them in the place of `threadIdx` and its kin."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, product

from mapo.rewrite.cooperation.arithmetic import is_widened_difference, signed_form
from mapo.rewrite.ir import Block, Declare, Expression, If, Loop, Name, Opaque, Program, Statement
from mapo.rewrite.ir.accesses import Scope, can_jump, scoped_statements
from mapo.rewrite.ir.build import binary, builtin, converted, integer, is_builtin
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.spine import spine
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import (
    names_declared,
    names_in,
    names_used,
    names_written,
    operands,
    rewrite,
    rewrite_operands,
    statements,
    subexpressions,
    substituting,
    with_blocks,
)
from mapo.rewrite.ir.types import LONG, UNSIGNED
from mapo.rewrite.lifting.frame import is_large
from mapo.rewrite.lifting.geometry import DIGITS, LaunchGeometry, span
from mapo.rewrite.normalize.returns import without_returns
from mapo.rewrite.refusals import InexpressibleError, LiftError
from mapo.rewrite.symbolic.integers import without_idle_cast

MOST_AXES = 3
_MOST_CANDIDATES = 16


@dataclass(frozen=True, eq=False)
class Axis:
    """An index that takes each value from `offset` on in exactly one thread, for fixed other digits."""

    index: Name
    digits: tuple[str, ...]  # the least significant first
    number: Polynomial  # its value, in digits
    offset: Polynomial
    source: Declare | Loop | None  # a loop strides over the launch; None where the author gave it no name
    step: Polynomial | None = None  # of such a loop

    @property
    def is_strided(self) -> bool:
        return isinstance(self.source, Loop)

    @property
    def is_block_of_grid(self) -> bool:
        return self.digits == ("blockIdx.x",) and not self.offset and not self.is_strided


def partitions(program: Program, geometry: LaunchGeometry) -> Iterator[tuple[Axis, ...]]:
    """The ways to share out the digits that the kernel reads, innermost axis first; fewest axes first."""
    needed = sorted(names_used(program.body) & set(DIGITS) - program.parameters)
    best: dict[tuple[tuple[str, ...], bool], Axis] = {}
    for axis in (*_named(program, geometry), *_unnamed(program, geometry)):
        best.setdefault((axis.digits, axis.is_strided), axis)
    candidates = sorted(
        best.values(), key=lambda axis: (not axis.is_strided, not axis.source, -len(axis.digits))
    )
    for count in range(1, len(program.free_dimensions) + 1):
        for chosen in combinations(candidates[:_MOST_CANDIDATES], count):
            if sorted(digit for axis in chosen for digit in axis.digits) == needed:
                yield tuple(sorted(chosen, key=lambda axis: DIGITS.index(axis.digits[0])))


def _named(program: Program, geometry: LaunchGeometry) -> list[Axis]:
    """The author's own indices; those that guards test come first."""
    scalars, changing = {scalar.name for scalar in program.scalars}, names_written(program.body)
    declared = Counter(name for each in statements(program.body) for name in _own_names(each))
    on_spine = {id(statement): statement for statement in spine(program.body)}
    found = []
    for statement, scope in scoped_statements(program.body):
        if not all(id(loop) in on_spine for loop in scope.loops):
            continue
        if isinstance(statement, Declare) and statement.value and statement.name not in changing:
            index, number = Name(statement.name, statement.type), scope.polynomial(statement.value)
            if declared[index.name] == 1 and (axis := axis_of(index, number, statement, scalars, geometry)):
                found.append(axis)
        elif isinstance(statement, Loop) and id(statement) in on_spine:
            axis = axis_of(statement.index, scope.polynomial(statement.start), statement, scalars, geometry)
            if axis and geometry.are_equal(step := scope.polynomial(statement.step), span(axis.digits)):
                found.append(replace(axis, step=step))
    guarded = {
        name for each in on_spine.values() if isinstance(each, If) for name in names_in(each.condition)
    }
    return sorted(found, key=lambda axis: axis.index.name not in guarded)


def _unnamed(program: Program, geometry: LaunchGeometry) -> Iterator[Axis]:
    numbers = [
        scope.polynomial(part)
        for statement, scope in scoped_statements(program.body)
        for operand in operands(statement)
        for part in subexpressions(operand)
        if part.type.is_integer
    ]
    for across, dimension in product(DIMENSIONS, repeat=2):
        if across != dimension and not program.is_recovered:
            continue
        size = integer(geometry.block[dimension]) if program.is_recovered else builtin("blockDim", dimension)
        block = binary("*", builtin("blockIdx", across), size)
        numbers.append(Polynomial.of(binary("+", block, builtin("threadIdx", dimension))))
    taken = names_used(program.body) | names_declared(program.body)
    taken |= {each.name for each in program.scalars} | {each.name for each in program.arrays}
    for number in dict.fromkeys(numbers):
        axis = axis_of(Name("", UNSIGNED), number, None, set(), geometry)
        if axis and not axis.offset:
            yield replace(axis, index=Name(free_name(axis.digits[0].replace("Idx.", "_"), taken), UNSIGNED))


def _own_names(statement: Statement) -> set[str]:
    return names_declared((with_blocks(statement, lambda _: ()),))


def axis_of(
    index: Name,
    number: Polynomial,
    source: Declare | Loop | None,
    scalars: set[str],
    geometry: LaunchGeometry,
) -> Axis | None:
    strides = {digit: number.stride(digit) for digit in DIGITS if digit in number.names}
    offset = Polynomial(frozenset(term for term in number.terms if not _reads_digits(*term[0])))
    may_wrap = index.type.kind == "unsigned" and any(factor < 0 for _, factor in offset.terms)
    if isinstance(source, Declare) and source.value:
        may_wrap |= is_widened_difference(source.value, index.type)
    if not index.type.is_integer or index.type.size < 4 or not offset.names <= scalars or may_wrap:
        return None
    digits: list[str] = []
    while strides:
        below = span(digits)
        fitting = [digit for digit, stride in strides.items() if stride and geometry.are_equal(stride, below)]
        if not fitting:
            return None
        digits.append(min(fitting, key=lambda digit: geometry.threads([digit]) > 1))
        del strides[digits[-1]]
    return Axis(index, tuple(digits), number, offset, source) if digits else None


def _reads_digits(*expressions: Expression) -> bool:
    return any(name in DIGITS for expression in expressions for name in names_in(expression))


def in_terms_of(axes: tuple[Axis, ...], program: Program, *, keeps_grid: bool) -> Block:
    """The body for one value of each axis. A strided loop becomes a guard. See `Program.grid_axis`."""
    return _Replacer(axes, program, keeps_grid).block(program.body, {})


class _Replacer:
    def __init__(self, axes: tuple[Axis, ...], program: Program, keeps_grid: bool) -> None:
        self._axes = axes
        self._program = program
        self._changing = names_written(program.body)
        self._known = set(filter(is_builtin, program.parameters)) | ({GRID_END.name} if keeps_grid else set())

    def block(self, block: Block, dropped: Mapping[str, Expression]) -> Block:
        """`dropped` are the locals that mean nothing without the launch, with their values."""
        result: list[Statement] = []
        for statement in block:
            is_source = any(statement is axis.source for axis in self._axes)
            if isinstance(statement, Loop) and is_source:
                statement = self._as_guard(statement)
            elif is_source:
                continue
            if isinstance(statement, Opaque):
                remaining = statement.reads & dropped.keys() or set(filter(is_builtin, statement.reads))
            else:
                statement = rewrite_operands(statement, lambda part: self._replaced(part, dropped))  # noqa: B023
                remaining = {
                    name for each in operands(statement) for name in names_in(each) if is_builtin(name)
                } - self._known
            if remaining and (value := self._steady_value(statement)):
                assert isinstance(statement, Declare)
                dropped = {**dropped, statement.name: value}
            elif remaining:
                message = f"{min(remaining)} is used other than to number the threads"
                raise LiftError(message, self._program.location(statement.line))
            else:
                result.append(with_blocks(statement, lambda inner: self.block(inner, dropped)))  # noqa: B023
        return tuple(result)

    def _steady_value(self, statement: Statement) -> Expression | None:
        if not isinstance(statement, Declare) or statement.value is None or not statement.type.is_integer:
            return None
        if {statement.name, *names_in(statement.value)} & self._changing or is_large(statement.value):
            return None
        return converted(statement.value, statement.type)

    def _as_guard(self, loop: Loop) -> If:
        location = self._program.location(loop.line)
        arrays = {array.name for array in self._program.arrays}
        if carried := names_written(loop.body) - names_declared(loop.body) - arrays:
            raise LiftError(
                f"each thread carries {min(carried)} from one {loop.index.name} to the next", location
            )
        try:
            body = without_returns(loop.body, "continue")
        except InexpressibleError as reason:
            raise LiftError(f"of {reason}", location) from None
        if can_jump(body):
            raise LiftError(f"a thread can leave the loop over {loop.index.name} early", location)
        return If(binary("<", loop.index, loop.stop), body, line=loop.line)

    def _replaced(self, expression: Expression, dropped: Mapping[str, Expression]) -> Expression:
        return self._converted(rewrite(expression, substituting(dropped)))

    def _has_digits(self, expression: Expression) -> bool:
        return not (names_in(expression) - self._known).isdisjoint(DIGITS)

    def _converted(self, expression: Expression) -> Expression:
        """The smallest parts that can be written without digits are."""
        if not self._has_digits(expression):
            return expression
        whole = expression
        expression = rewrite(whole, lambda part: None if part is whole else self._converted(part))
        if not self._has_digits(expression) or not expression.type.is_integer:
            return without_idle_cast(expression)
        number = Polynomial.of(expression)
        for axis in self._axes:
            if not axis.is_strided and (stride := number.stride(axis.digits[0])):
                number += stride * (Polynomial.of(axis.index) - axis.number)
        # The normal form forgets the casts that keep a wide product from overflowing.
        is_safe = expression.type.size == 4 or all(
            len(atoms) < 2 and abs(by) == 1 for atoms, by in number.terms if atoms
        )
        result = number.expression() if number else integer(0)
        if not is_safe and self._program.is_recovered:
            result, is_safe = signed_form(converted(result, LONG), Scope()), True
        is_free = not set(filter(is_builtin, names_in(result))) - self._known
        return converted(result, expression.type) if is_safe and is_free else expression
