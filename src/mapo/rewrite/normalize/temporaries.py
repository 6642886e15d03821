"""Removes the detours by which a variable gets its next value.

float next = sum + x;   sum = next;              ->    sum = sum + x;
float v = 0;   if (i < n) v = x[i];              ->    float v = i < n ? x[i] : 0;
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Block,
    Call,
    Cast,
    Comment,
    Declare,
    Element,
    Expression,
    If,
    Name,
    Select,
    Shuffle,
    Statement,
)
from mapo.rewrite.ir.build import constant_value, converted, negation, substituted
from mapo.rewrite.ir.ranges import least_of
from mapo.rewrite.ir.traversal import (
    has_atomic,
    names_in,
    names_used,
    names_written,
    rewrite_operands,
    root,
    subexpressions,
    substituting,
    visible_after,
    with_blocks,
)
from mapo.rewrite.ir.types import BOOL
from mapo.rewrite.reductions.updates import update_of

_LONGEST_TEST = 200  # nodes


def without_temporaries(block: Block) -> Block:
    """Only those that carry a variable back into itself: the author's other names are worth keeping."""
    result = [_as_branch(with_blocks(each, without_temporaries)) for each in block]
    for position in reversed(range(len(result))):
        declared, rest = result[position], tuple(result[position + 1 :])
        if isinstance(declared, Declare) and declared.value and not declared.shape:
            result[position:] = _forwarded(declared, declared.value, rest) or (declared, *rest)
    return tuple(result)


def _as_branch(statement: Statement) -> Statement:
    """`sum = keep ? sum + x : sum;` as `if (keep) sum = sum + x;`"""
    match statement:
        case Assign(Name() as target, Select(test, then, otherwise, of), "") if of == target.type:
            for condition, value, other in ((test, then, otherwise), (negation(test), otherwise, then)):
                if other == target and update_of(update := replace(statement, value=value)):
                    return If(condition, (update,), line=statement.line)
    return statement


def _forwarded(declared: Declare, value: Expression, rest: Block) -> Block | None:
    users = [at for at, each in enumerate(rest) if declared.name in names_used((each,))]
    if len(users) != 1 or any(isinstance(part, Atomic | Shuffle) for part in subexpressions(value)):
        return None
    user, between = rest[users[0]], rest[: users[0]]
    if not isinstance(user, Assign) or not isinstance(user.target, Name) or user.target.name == declared.name:
        return None
    is_quiet = all(isinstance(each, Comment | Declare | Assign) for each in between)
    changed = names_written(between)
    reads_memory = any(isinstance(part, Element) for part in subexpressions(value))
    if (
        user.target.name not in names_in(value)
        or not is_quiet
        or names_in(value) & changed
        or (reads_memory and changed)
    ):
        return None
    direct = rewrite_operands(user, substituting({declared.name: converted(value, declared.type)}))
    return (*between, direct, *rest[users[0] + 1 :]) if update_of(direct) else None


def with_choices_as_values(block: Block, is_wanted: Callable[[Expression], bool]) -> Block:
    """Branches that only choose what one place gets become `?:`, for the places that are wanted."""
    result: list[Statement] = []
    for statement in (
        with_blocks(each, lambda inner: with_choices_as_values(inner, is_wanted)) for each in block
    ):
        then = _only_assignment(statement.then) if isinstance(statement, If) else None
        if not isinstance(statement, If) or then is None or not is_wanted(then.target):
            result.append(statement)
            continue
        target, other = then.target, _only_assignment(statement.otherwise)

        def choice(otherwise: Expression) -> Expression:
            sides = (converted(each, target.type) for each in (then.value, otherwise))  # noqa: B023
            return Select(statement.condition, next(sides), next(sides), target.type)  # noqa: B023

        last = next(
            (at for at in reversed(range(len(result))) if not _is_unrelated(result[at], target)), None
        )
        earlier = _constant_given(result[last], target) if last is not None else None
        is_fresh = not _own_name(target) & (names_in(statement.condition) | names_in(then.value))
        if other and other.target == target:
            result.append(replace(then, value=choice(other.value)))
        elif last is not None and earlier and not statement.otherwise and is_fresh:
            previous = result.pop(last)
            assert isinstance(previous, Declare | Assign)
            result.append(replace(previous, value=choice(earlier)))
        else:
            result.append(statement)
    return tuple(result)


def with_tests_in_place(block: Block) -> Block:
    """`bool inside = i < n; if (inside) ...` as `if (i < n) ...`, where that is a test of indices."""
    changing = names_written(block)

    def visit(inner: Block, outer: Mapping[str, Expression]) -> Block:
        tests, result = dict(outer), list[Statement]()
        for statement in inner:
            own = rewrite_operands(statement, substituting(tests))
            result.append(with_blocks(own, lambda each: visit(each, tests)))
            if isinstance(own, Declare) and own.value and own.type == own.value.type == BOOL:
                parts = list(subexpressions(own.value))
                is_of_indices = all(each.type.is_integer or each.type == BOOL for each in parts) and not any(
                    isinstance(each, Element | Atomic | Shuffle | Call) for each in parts
                )
                if (
                    is_of_indices
                    and len(parts) < _LONGEST_TEST
                    and not {own.name, *names_in(own.value)} & changing
                ):
                    tests[own.name] = own.value
        return tuple(result)

    return visit(block, {})


def with_clamps_as_values(block: Block) -> Block:
    """`int end = a; if (end > n) end = n;` as one declaration."""
    result: list[Statement] = []
    for statement in block:
        match result[-1:], statement:
            case (
                [Declare(name, of, first) as declared],
                If(test, (Assign(Name() as target, bound, ""),), ()),
            ) if first and target.name == name and first.type.is_integer and of.is_integer:
                value = substituted(Select(test, bound, target, of), {name: Cast(first, of)})
                if len(least_of(value)) == 2 and not has_atomic(value):
                    result[-1] = replace(declared, value=value)
                    continue
        result.append(with_blocks(statement, with_clamps_as_values))
    return tuple(result)


def _is_unrelated(statement: Statement, target: Expression) -> bool:
    own = (statement,)
    is_apart = not (
        _own_name(target) & names_used(own) or names_in(target) & {*names_written(own), *visible_after(own)}
    )
    return isinstance(statement, Comment | Assign | Declare) and is_apart


def _own_name(target: Expression) -> set[str]:
    place = root(target)
    return {place.array} if isinstance(place, Element) else names_in(place)


def _only_assignment(block: Block) -> Assign | None:
    match [each for each in block if not isinstance(each, Comment)]:
        case [Assign(operator="") as assignment]:
            return assignment
    return None


def _constant_given(statement: Statement, target: Expression) -> Expression | None:
    match statement:
        case Declare(name, of, value) if value and target == Name(name, of):
            return value if constant_value(value) is not None else None
        case Assign(place, value, "") if place == target:
            return value if constant_value(value) is not None else None
    return None
