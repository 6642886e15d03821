"""Finds one formula for what every element of a shared array holds, from the stores that fill it.

tile[t + 1] = x[i];                                   tile[c] is, with p = blockIdx.x * 256 + c - 1:
if (t == 0) tile[0] = i > 0 ? x[i - 1] : 0;     ->        p >= 0 ? x[p] : 0

A formula is guessed from one store, and then proved for each, wherever the element is read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from mapo.rewrite.cooperation.arithmetic import follows, is_possible, launch_facts, loop_facts, simplified
from mapo.rewrite.cooperation.block_size import Shape
from mapo.rewrite.ir import Binary, Cast, Expression, Loop, Macro, Name, Select
from mapo.rewrite.ir.accesses import ArrayAccess
from mapo.rewrite.ir.build import (
    add,
    all_of,
    any_of,
    binary,
    builtin,
    conjuncts,
    constant_value,
    converted,
    integer,
    may_be_redefined,
    multiply,
    negation,
)
from mapo.rewrite.ir.margins import margin, not_negative
from mapo.rewrite.ir.polynomial import Polynomial, normal_form
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.traversal import Rule, names_in, operands, rewrite, subexpressions, substituting
from mapo.rewrite.ir.types import INT
from mapo.rewrite.steps.nest import reads_memory
from mapo.rewrite.symbolic.integers import known_value

Cell = tuple[Expression, ...]
Solution = Mapping[Expression, Expression]  # values for the unknowns of a fill


@dataclass(frozen=True)
class TileFill:
    """One way in which a store can go. Its thread's indices are primed, to tell them from a reader's."""

    cell: Cell
    value: Expression
    unknowns: tuple[Name, ...]
    ranges: tuple[Expression, ...]  # conditions on the unknowns alone, which say what cells it fills
    guards: tuple[Expression, ...]  # the others
    branches: tuple[Expression, ...]  # those of the guards without which nothing is stored at all

    @property
    def is_constant(self) -> bool:
        return constant_value(self.value) is not None

    def changed(self, rule: Rule) -> TileFill:
        parts = (self.cell, self.ranges, self.guards, self.branches)
        cell, ranges, guards, branches = (tuple(rewrite(one, rule) for one in each) for each in parts)
        return TileFill(cell, rewrite(self.value, rule), self.unknowns, ranges, guards, branches)


def fills_of(
    store: ArrayAccess, value: Expression, own_loops: Sequence[Loop], block: Shape
) -> list[TileFill]:
    """`value` is resolved. `own_loops` are those around the store but not around the reads."""
    indices = [builtin("threadIdx", each) for each in block if block[each] > 1] + [
        each.index for each in own_loops
    ]
    primed: dict[Expression, Expression] = {
        each: Name(each.name.replace(".", "_") + "'", INT) for each in indices
    }
    unknowns = tuple(each for each in primed.values() if isinstance(each, Name))
    threads = [binary(">=", each, 0) for each in indices[: len(indices) - len(own_loops)]]
    tests = [*threads, *launch_facts({each: size for each, size in block.items() if size > 1})]
    tests += [*loop_facts(own_loops, store.scope), *store.scope.conditions]
    cell = tuple(store.scope.resolve(each) for each in store.element.subscripts)
    found = []
    for choices, chosen in _cases(value):
        ranges = tuple(each for each in (*tests, *choices) if names_in(each) <= {one.name for one in indices})
        guards = tuple(each for each in (*tests, *choices) if each not in ranges)
        fill = TileFill(
            cell,
            converted(chosen, store.element.type),
            unknowns,
            ranges,
            guards,
            tuple(each for each in guards if each in tests),
        )
        found.append(_with_rows_named(fill.changed(primed.get)))
    return found


def _cases(value: Expression) -> Iterator[tuple[list[Expression], Expression]]:
    if isinstance(value, Macro):
        yield from _cases(value.expansion)
    elif isinstance(value, Cast) and isinstance(choice := value.operand, Select):
        yield from (
            (tests, converted(converted(each, choice.type), value.type)) for tests, each in _cases(choice)
        )
    elif (
        isinstance(value, Select)
        and not reads_memory(value.condition)
        and any(constant_value(each) is not None for each in (value.then, value.otherwise))
    ):
        for test, side in ((value.condition, value.then), (negation(value.condition), value.otherwise)):
            yield from (([*conjuncts(test), *tests], each) for tests, each in _cases(side))
    else:
        yield [], value


def _with_rows_named(fill: TileFill) -> TileFill:
    """Where a number is taken apart by `/` and `%`, its row and its column are the unknowns instead."""
    own = {each.name for each in fill.unknowns}
    for part in (part for each in (*fill.cell, fill.value, *fill.guards) for part in subexpressions(each)):
        if not isinstance(part, Binary) or part.operator not in ("/", "%") or not part.type.is_integer:
            continue
        whole, width = Polynomial.of(part.left), known_value(part.right) or 0
        first = next((each for each in fill.unknowns if whole.stride(each.name) == Polynomial.of(1)), None)
        if (
            first is None
            or width < 1
            or not whole.names <= own
            or not follows(binary(">=", part.left, 0), fill.ranges)
        ):
            continue
        row, column = Name(f"{first.name}row", INT), Name(f"{first.name}column", INT)
        fill = fill.changed(_taking_apart(whole, width, row, column, first))
        ranges = (*fill.ranges, binary(">=", column, 0), binary("<", column, width))
        unknowns = (row, column, *(each for each in fill.unknowns if each != first))
        return _with_rows_named(replace(fill, ranges=ranges, unknowns=unknowns))
    return fill


def _taking_apart(whole: Polynomial, width: int, row: Name, column: Name, first: Name) -> Rule:
    """`whole` is `row * width + column`, which also gives the unknown `first` that it grows with."""
    again = Polynomial.of(add(multiply(row, width), column)) - whole + Polynomial.of(first)

    def rule(part: Expression) -> Expression | None:
        match part:
            case Binary("/" | "%", left, right) if (Polynomial.of(left), known_value(right)) == (
                whole,
                width,
            ):
                return row if part.operator == "/" else column
        return again.expression() if part == first else None

    return rule


def row_lengths(fills: Sequence[TileFill]) -> list[int]:
    """Those that a flat array may be meant to have."""
    strides = (
        Polynomial.of(each.cell[0]).stride(one.name)
        for each in fills
        if len(each.cell) == 1
        for one in each.unknowns
    )
    return sorted({each.literal for each in strides if each and each.literal and each.literal > 1})


def in_rows(cell: Cell, length: int, facts: Sequence[Expression]) -> Cell | None:
    """A flat subscript as a row and a column."""
    flat = Polynomial.of(cell[0])
    constant = dict(flat.terms).get((), 0)
    rows, _ = (flat - Polynomial.of(constant)).divided_by(Polynomial.of(length))
    for shift in (0, 1, -1):
        row = rows + Polynomial.of(constant // length + shift)
        column = (flat - row * Polynomial.of(length)).expression()
        if follows(all_of([binary(">=", column, 0), binary("<", column, length)]), facts):
            return row.expression(), column
    return None


def held_at(
    cell: Cell,
    fills: Sequence[TileFill],
    facts: Sequence[Expression],
    launch: Sequence[Expression],
    *,
    may_be_stale: bool,
) -> tuple[list[Expression], Expression, Expression | None] | None:
    """Conditions, what the cell holds if they are true, and the constant that it holds otherwise."""

    def storing(fill: TileFill) -> list[Expression]:
        return [*facts, *fill.ranges, *(binary("==", *pair) for pair in zip(cell, fill.cell, strict=True))]

    fills = [each for each in fills if is_possible([*storing(each), *each.branches * (not may_be_stale)])]
    loading = [each for each in fills if not each.is_constant]
    constants = {format_expression(each.value): each.value for each in fills if each.is_constant}
    source = next((each for each in loading if all(_stores(one, each, launch) for one in loading)), None)
    formula = _formula(source, cell) if source else None
    values = {text if may_be_redefined(each) else constant_value(each) for text, each in constants.items()}
    if formula is None or len(values) > 1:
        return None
    solved = [(each, solution) for each in loading for solution in _solutions(each, cell)]
    guesses = (_without_unknowns(test, each, solution) for each, solution in solved for test in each.guards)
    tests = [
        test
        for test in dict.fromkeys(filter(None, guesses))
        if all(follows(test, [*storing(each), *each.guards]) for each in loading)
    ]
    is_filled = len(loading) > 1 and not constants and follows(any_of(_fillings(solved, cell)), facts)
    for fill in () if is_filled else fills:
        if fill.is_constant and is_possible([*storing(fill), *fill.guards, *tests]):
            return None
        # Where the store is skipped, the cell holds an earlier tile's value, or else one that is of no use.
        skipped = [*storing(fill), negation(all_of(fill.branches)), *tests * (not may_be_stale)]
        if fill.branches and (may_be_stale or not fill.is_constant) and is_possible(skipped):
            return None
    return [test for test in tests if not follows(test, facts)], formula, next(iter(constants.values()), None)


def _fillings(solved: Sequence[tuple[TileFill, Solution]], cell: Cell) -> Iterator[Expression]:
    """Conditions under which some thread stores to the cell."""
    for fill, solution in solved:
        tests = (
            *fill.ranges,
            *fill.guards,
            *(binary("==", *pair) for pair in zip(cell, fill.cell, strict=True)),
        )
        if known := _without_unknowns(all_of(tests), fill, solution):
            yield known


def _formula(fill: TileFill, cell: Cell) -> Expression | None:
    """What the fill would store to any cell."""
    return next(
        filter(None, (_without_unknowns(fill.value, fill, each) for each in _solutions(fill, cell))), None
    )


def _stores(fill: TileFill, source: TileFill, launch: Sequence[Expression]) -> bool:
    """Whether the source's formula is, at this fill's cells, what this one stores."""
    cell = tuple(Name(f"cell {at}", INT) for at in range(len(fill.cell)))
    if (formula := _formula(source, cell)) is None:
        return False
    there = rewrite(formula, substituting(dict(zip(map(format_expression, cell), fill.cell, strict=True))))
    both, facts = (
        [rewrite(each, _fixed(fill).get) for each in (there, fill.value)],
        [*launch, *fill.ranges, *fill.guards],
    )
    return (
        len({*map(normal_form, both)}) == 1
        or len({normal_form(simplified(each, facts)) for each in both}) == 1
    )


def _fixed(fill: TileFill) -> dict[Expression, Expression]:
    """The unknowns that can have just one value, as under `if (threadIdx.x == 0)`."""
    found: dict[Expression, Expression] = {}
    for test in fill.ranges:
        if isinstance(test, Binary) and test.operator == "==":
            gap = Polynomial.of(test.left) - Polynomial.of(test.right)
            for unknown in (each for each in fill.unknowns if gap.atoms == {each}):
                if (stride := (gap.stride(unknown.name) or Polynomial()).literal) in (1, -1):
                    found[unknown] = (Polynomial.of(unknown) - gap * Polynomial.of(stride or 1)).expression()
    return found


def _solutions(fill: TileFill, cell: Cell) -> Iterator[Solution]:
    """Values for some unknowns with which the fill stores to the cell, in terms of the others."""
    fixed = _fixed(fill)
    subscripts = [Polynomial.of(each) for each in fill.cell]
    options = [
        [(each, own) for each in fill.unknowns if own.stride(each.name) == Polynomial.of(1)]
        + [
            (each, own + Polynomial.of(each) - Polynomial.of(value))
            for each, value in fixed.items()
            if not own.names and isinstance(each, Name)
        ]
        for own in subscripts
    ]
    for chosen in product(*options):
        names = [unknown.name for unknown, _ in chosen]
        if len(set(names)) == len(names) and all(
            own.names & set(names) == {unknown.name} for unknown, own in chosen
        ):
            solution: dict[Expression, Expression] = {
                unknown: (Polynomial.of(target) - own + Polynomial.of(unknown)).expression()
                for (unknown, own), target in zip(chosen, cell, strict=True)
            }
            yield solution
            yield {name: rewrite(value, fixed.get) for name, value in (fixed | solution).items()}


def _without_unknowns(expression: Expression, fill: TileFill, solution: Solution) -> Expression | None:
    solved, own = rewrite(expression, solution.get), {each.name for each in fill.unknowns}
    if (slack := margin(solved)) and all(names_in(normal_form(each)) & own for each in operands(solved)):
        solved = not_negative(slack)  # so that what stands on both sides cancels
    if names_in(normal_form(solved)) & own:
        return None
    return rewrite(solved, substituting({each.name: integer(0) for each in fill.unknowns}))
