"""Replaces each `Reduce` with one running total, which the lanes of a team update in turn.

float sum = 0;                                   float sum_all = 0;
for (c = lane; ...) sum += x[c];         ->      for (c = lane; ...) sum_all += x[c];
sum_all = Reduce(+, sum);
"""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import pairwise

from mapo.rewrite.cooperation.merges import COMPONENTS
from mapo.rewrite.ir import Assign, Block, Declare, Expression, If, Loop, Name, Opaque, Reduce, Statement
from mapo.rewrite.ir.accesses import can_jump
from mapo.rewrite.ir.build import constant_value, converted
from mapo.rewrite.ir.renaming import free_name, renamed
from mapo.rewrite.ir.traversal import (
    has_atomic,
    names_declared,
    names_in,
    names_used,
    names_written,
    statements,
    visible_after,
    with_blocks,
)
from mapo.rewrite.normalize.locals import first_use, value_after
from mapo.rewrite.reductions.loops import reductions_in
from mapo.rewrite.reductions.operators import Reduction, identity, is_identity
from mapo.rewrite.symbolic.lockstep import NotFollowedError

NO_NAN = "if no input is NaN, give --assume finite"


def with_running_totals(block: Block, totals: dict[str, str], taken: Set[str], *, is_finite: bool) -> Block:
    """`totals` gains each with its operator. `is_finite`: the user has promised that there is no NaN."""
    block = _with_starts_inside_guards(block)
    block = tuple(
        with_blocks(
            each,
            lambda inner: with_running_totals(
                inner, totals, {*taken, *names_declared(block)}, is_finite=is_finite
            ),
        )
        for each in block
    )
    block = _with_own_starts(block)
    while (at := next((at for at, each in enumerate(block) if isinstance(each, Reduce)), None)) is not None:
        node, after = block[at], block[at + 1 :]
        assert isinstance(node, Reduce)
        names = {each.name for each in node.results}
        before = tuple(each for each in block[:at] if not (isinstance(each, Declare) and each.name in names))
        node, before = _through_copies(node, before, after)
        for part, old in zip(node.parts, node.results, strict=True):
            new = free_name(f"{part.name}_all", {*taken, *totals, *names_declared(block)} - {old.name})
            node, *rest = renamed((node, *after), {old.name: new}) or (node, *after)
            assert isinstance(node, Reduce)
            after = tuple(rest)
        totals |= {each.name: node.operator for each in node.results}
        after = _without_unread_updates(after, node.parts)
        is_read_later = any(first_use(after, part.name) == "read" for part in node.parts)
        merged = None if is_read_later else _accumulated(node, before, is_finite)
        block = (merged or (*before, *_of_whole_parts(node, is_finite))) + after
    return block


def _with_starts_inside_guards(block: Block) -> Block:
    """`float sum = 0; if (row < rows) { ... }`, where nothing else uses the sum."""
    for start in (each for each in block if isinstance(each, Declare) and each.value):
        match [each for each in block if start.name in names_used((each,))]:
            case [If(test, then, otherwise) as guard] if (
                start.value and constant_value(start.value) is not None
            ):
                is_combined = any(isinstance(each, Reduce) for each in statements(then))
                if is_combined and start.name not in names_used(otherwise) | names_in(test):
                    moved = replace(guard, then=(start, *then))
                    block = tuple(moved if each is guard else each for each in block if each is not start)
    return block


def _with_own_starts(block: Block) -> Block:
    """In `float low = x[0], high = low;`, the second takes the value and not the variable."""
    result, parts = list(block), {part for each in block if isinstance(each, Reduce) for part in each.parts}
    for at, pair in enumerate(pairwise(block), 1):
        match pair:
            case Declare(name, of, value), Declare(value=Name() as source) as second if value:
                if source == Name(name, of) and source in parts and not has_atomic(value):
                    result[at] = replace(second, value=converted(value, of))
    return tuple(result)


def _without_unread_updates(block: Block, variables: Sequence[Name]) -> Block:
    for at in reversed(range(len(block))):
        update = block[at]
        is_update = isinstance(update, Assign) and update.target in variables and not has_atomic(update.value)
        if is_update and not names_written((update,)) & names_used(block[at + 1 :]):
            block = block[:at] + block[at + 1 :]
    return block


def _through_copies(node: Reduce, before: Block, after: Block) -> tuple[Reduce, Block]:
    """A helper's parameter, say, is only a copy of the variable that was accumulated."""
    for part in node.parts:
        at = max(
            (
                at
                for at, each in enumerate(before)
                if part.name in names_written((each,)) | visible_after((each,))
            ),
            default=0,
        )
        source, rest = value_after(before, part), before[at + 1 :]
        if not isinstance(source, Name) or source.type != part.type or source in node.parts:
            continue
        if source.name not in names_written(rest) and first_use(rest + after, part.name) != "read":
            copy = before[at]
            left = (replace(copy, value=None, qualifier=""),) if isinstance(copy, Declare) else ()
            parts = tuple(source if each == part else each for each in node.parts)
            return _through_copies(replace(node, parts=parts), (*before[:at], *left, *rest), after)
    return node, before


def _of_whole_parts(node: Reduce, is_finite: bool) -> Block:
    if node.operator in COMPONENTS or (node.needs_numbers and not is_finite):
        advice = f"; {NO_NAN}" * (node.needs_numbers and not is_finite)
        raise NotFollowedError(f"the order in which {node.parts[0].name} is combined may matter{advice}")
    return _starting(node, node.parts[0], 0)


def _starting(node: Reduce, value: Expression, line: int) -> Block:
    (total,) = node.results
    total = replace(total, type=replace(total.type, spelling=total.type.canonical))
    start = Declare(total.name, total.type, identity(node.operator, total.type), line=line)
    return (start, *Reduction(node.operator, (total,)).merging(converted(value, total.type)))


def _accumulated(node: Reduce, before: Block, is_finite: bool) -> Block | None:
    """If from where the parts start, they are only updated by the operator that then combines them."""
    starts = {}
    for part, total in zip(node.parts, node.results, strict=True):
        at = next((at for at in reversed(range(len(before))) if _starts(before[at], part)), None)
        if at is None:
            return None
        starts[at] = part, total
    region = tuple(each for at, each in enumerate(before) if at > min(starts) and at not in starts)
    if not _only_reduces(node, region) or can_jump(region):
        return None
    new_names, result = dict[str, str](), list[Statement]()
    for at, statement in enumerate(before):
        if at not in starts:
            result += renamed((statement,), new_names) or ()
            continue
        part, total = starts[at]
        assert isinstance(statement, Declare | Assign) and statement.value
        value = statement.value
        result += [replace(statement, value=None, qualifier="")] if isinstance(statement, Declare) else []
        if _can_start_once(node, part, value):
            result.append(Declare(total.name, total.type, value, line=statement.line))
        elif node.operator not in COMPONENTS and (is_finite or not node.needs_numbers):
            result += _starting(node, value, statement.line)
        else:
            return None
        new_names[part.name] = total.name
    return tuple(result)


def _starts(statement: Statement, part: Name) -> bool:
    if isinstance(statement, Declare):
        return statement.name == part.name and statement.value is not None
    return isinstance(statement, Assign) and first_use((statement,), part.name) == "overwritten"


def _can_start_once(node: Reduce, part: Name, value: Expression) -> bool:
    """Whether it is all the same if one lane starts from the value, or all do."""
    restarts = dict(Reduction(node.operator, node.parts).restarts)
    if part in restarts:
        return is_identity("*" if node.operator == "*" else "+", value)
    return (known := constant_value(value)) is not None and not math.isnan(known)


def _only_reduces(node: Reduce, region: Block) -> bool:
    names = {part.name for part in node.parts}
    users = tuple(each for each in region if names & names_used((each,)))
    if any(isinstance(each, Opaque | Reduce) and names & names_used((each,)) for each in statements(users)):
        return False
    if not users:
        return node.operator not in COMPONENTS
    if node.operator not in COMPONENTS:
        found = reductions_in(users, names)
    elif len(users) == 1 and isinstance(loop := users[0], Loop):
        found = reductions_in(loop.body, names_written(loop.body) - names_declared(loop.body), loop.index)
    else:
        return False
    return isinstance(found, list) and any(
        each.operator == node.operator and each.names == names and each.variables[0] == node.parts[0]
        for each in found
    )
