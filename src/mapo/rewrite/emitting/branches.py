"""Fewer and shorter tests than the steps wrote, each of which knew only its own."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from functools import partial
from typing import TypeGuard

from mapo.rewrite.ir import (
    Binary,
    Block,
    Constant,
    Declare,
    Expression,
    If,
    Loop,
    Macro,
    Name,
    Program,
    Statement,
)
from mapo.rewrite.ir.build import TRUE, all_of, binary, conjuncts, literal_value
from mapo.rewrite.ir.traversal import (
    names_declared,
    names_in,
    names_written,
    statements,
    subexpressions,
    with_blocks,
)
from mapo.rewrite.ir.types import BOOL, POINTER
from mapo.rewrite.steps.naming import unused_name

_WORTH_A_NAME = 3  # tests
_HARMLESS = ("+", "-", "*", "<", "<=", "&&")  # also where the tests before them fail


def with_fewer_tests(block: Block, known: Set[Expression] = frozenset()) -> Block:
    """Of our own tests, none repeats that of a loop around it, and two in a row are one."""
    result: list[Statement] = []
    for statement in block:
        inside = known
        if isinstance(statement, Loop) and isinstance(statement.stop, Name):
            test = binary("<", statement.index, statement.stop)
            if not names_in(test) & _changed(statement.body):
                inside = {*known, test}
        new = with_blocks(statement, partial(with_fewer_tests, known=inside))
        if _is_ours(new) and new.condition != TRUE:
            tests = conjuncts(new.condition)
            if (left := [test for test in tests if _strict(test) not in known]) and left != tests:
                new = replace(new, condition=all_of(left))
            new = _joined(new)
        result.append(new)
    return tuple(result)


def _changed(block: Block) -> set[str]:
    return names_written(block) | names_declared(block)


def _strict(test: Expression) -> Expression:
    """`i < n` for `i + 1 <= n`, which is the test of a tile of one."""
    match test:
        case Binary("<=", Binary("+", index, one), stop) if literal_value(one) == 1:
            return binary("<", index, stop) if index.type == stop.type else test
    return test


def _joined(branch: If) -> If:
    match branch:
        case If(outer, (If(inner, then, (), line=0),), ()):
            return If(all_of([outer, *conjuncts(inner)]), then)
        case If(outer, (If(inner, then, (), line=line),), ()) if not _may_lack_parentheses(inner):
            return If(binary("&&", outer, inner), then, line=line)
    return branch


def _may_lack_parentheses(test: Expression) -> bool:
    named = (part for part in subexpressions(test) if isinstance(part, Constant) and part.is_named)
    return any(part.type != POINTER for part in named) or any(
        isinstance(part, Macro) for part in subexpressions(test)
    )


def with_named_tests(program: Program, block: Block) -> Block:
    """A tile that is loaded early and stored late is tested once for being whole."""
    for at, first in enumerate(block):
        if _is_ours(first):
            again = (each.condition for each in statements(block[at + 1 :]) if _is_ours(each))
            fitting = (each for each in again if {*conjuncts(each)} <= {*conjuncts(first.condition)})
            if test := next((each for each in fitting if _can_name(each, block[at:])), None):
                flag = Name(unused_name(program, "is_whole_tile"), BOOL)
                declared = Declare(flag.name, BOOL, test, qualifier="const")
                return (*block[:at], declared, *_with_flag(block[at:], conjuncts(test), flag))
    return tuple(with_blocks(each, partial(with_named_tests, program)) for each in block)


def _is_ours(statement: Statement) -> TypeGuard[If]:
    return isinstance(statement, If) and not statement.line


def _can_name(test: Expression, scope: Block) -> bool:
    is_harmless = all(
        isinstance(part, Name | Constant) or (isinstance(part, Binary) and part.operator in _HARMLESS)
        for part in subexpressions(test)
    )
    is_of_tile = any(
        isinstance(part, Constant) and part.text.startswith("TILE_") for part in subexpressions(test)
    )
    return (
        len(conjuncts(test)) >= _WORTH_A_NAME
        and is_harmless
        and is_of_tile
        and not names_in(test) & _changed(scope)
    )


def _with_flag(block: Block, tests: list[Expression], flag: Name) -> Block:
    result: list[Statement] = []
    for statement in block:
        new = with_blocks(statement, lambda inner: _with_flag(inner, tests, flag))
        if _is_ours(new) and {*tests} <= {*(own := conjuncts(new.condition))}:
            new = replace(new, condition=all_of(flag if each in tests else each for each in own))
        result.append(new)
    return tuple(result)
