"""The passes that every kernel goes through on its way to a nest, in their order."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from mapo.rewrite.ir import Call, Evaluate, Expression, Program
from mapo.rewrite.ir.accesses import scoped_statements
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import names_in, names_written, rewrite_statements
from mapo.rewrite.normalize.loops import with_counted_loops, with_counts, with_walks_from_zero
from mapo.rewrite.normalize.rerolling import reorders_floats, rerolled
from mapo.rewrite.normalize.structs import with_plain_accumulators
from mapo.rewrite.normalize.temporaries import without_temporaries


def normalized(program: Program, taken: Set[str]) -> Program:
    """`taken` holds every name that the kernel uses."""
    program = without_assertions(program)
    body = with_counted_loops(program.body, taken)
    body = body if body == program.body else with_walks_from_zero(body, taken)
    body = with_counts(without_temporaries(with_plain_accumulators(body, taken)), taken)
    plain = rerolled(body)
    program = program.with_reordered_sums() if reorders_floats(body, plain) else program
    return replace(program, body=plain)


def without_assertions(program: Program) -> Program:
    """One that the arguments or the launch decide is tested before the kernel starts. The others stay."""
    fixed = {scalar.name for scalar in program.scalars} - names_written(program.body)
    launch = {f"{shape}.{dimension}" for shape in ("gridDim", "blockDim") for dimension in DIMENSIONS}
    tests: dict[int, Expression] = {}
    for statement, scope in scoped_statements(program.body):
        match statement:
            case Evaluate(Call("assert", (test,))) if names_in(scope.resolve(test)) <= fixed | launch:
                tests[id(statement)] = scope.resolve(test)
    on_launch = [test for test in tests.values() if names_in(test) & launch]
    body = rewrite_statements(program.body, lambda each: () if id(each) in tests else None)
    program = replace(program, body=body, coverage=(*program.coverage, *on_launch))
    return program.requiring(*(test for test in tests.values() if test not in on_launch))
