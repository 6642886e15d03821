"""Expressions from a kernel's body, made fit for a function beside it that the host can call too."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from mapo.rewrite.ir import Binary, Call, Cast, Constant, Declare, Expression, Macro, Name, Program
from mapo.rewrite.ir.build import binary, converted, integer
from mapo.rewrite.ir.traversal import rewrite, statements, subexpressions
from mapo.rewrite.ir.types import BOOL, INT
from mapo.rewrite.steps.whole_tiles import IS_FINITE


def defined_first(
    program: Program, conditions: Iterable[Expression], others: Iterable[Expression] = ()
) -> list[Expression]:
    """The conditions, after tests that nothing in them or in `others` divides by zero, which stops a host."""
    tests = [portable(program, each) for each in conditions]
    parts = [part for each in (*tests, *others) for part in subexpressions(each)]
    divisors = [part.right for part in reversed(parts) if isinstance(part, Binary) and part.operator in "/%"]
    nonzero = [binary("!=", each, 0) for each in divisors if not isinstance(each, Constant)]
    return _with_highest_minimums([*nonzero, *tests])


def _with_highest_minimums(tests: list[Expression]) -> list[Expression]:
    """`n >= 0 && n >= 1` is `n >= 1`. It takes the first one's place, which may guard a later test."""
    kept: dict[tuple[Expression, bool], tuple[int, Expression]] = {}
    for test in tests:
        match test:
            case Binary(">=", value, Constant(text) as bound) if text.isdecimal() and bound.type == INT:
                if int(text) > kept.get((value, True), (-1, test))[0]:
                    kept[value, True] = int(text), test
            case _:
                kept[test, False] = 0, test
    return [test for _, test in kept.values()]


def portable(program: Program, expression: Expression) -> Expression:
    """Without the names that only the kernel's body, or only device code, has."""
    local = {each.name: each.value for each in statements(program.body) if isinstance(each, Declare)}

    def rule(part: Expression) -> Expression | None:
        match part:
            case Constant("warpSize"):
                return integer(int(part.value))
            case Name(name) if name in local and local[name] and part not in program.scalars:
                return rewrite(converted(local[name] or part, part.type), rule)
            case Macro():
                return rewrite(part.expansion, rule)
            case Cast() if part.type.is_integer and part.type.spelling not in ("size_t", "unsigned"):
                return Cast(rewrite(part.operand, rule), replace(part.type, spelling=part.type.canonical))
            case Call(function, (value,)) if function == IS_FINITE:  # host code may lack <cmath>
                return Binary("==", binary("-", value, value), integer(0), BOOL)
        return None

    return rewrite(expression, rule)
