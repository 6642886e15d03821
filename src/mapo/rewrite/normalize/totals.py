"""Sees through the sum that each thread keeps of its share of a range, and adds to a total in the end.

float sum = 0;
for (i = t; i < n; i += threads) sum += x[i];      ->      for (i = t; i < n; i += threads)
atomicAdd(total, sum);                                         atomicAdd(total, x[i]);

The iterations are then independent, and `privatize` regroups the additions for any other launch.
"""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import replace

from mapo.rewrite.ir import (
    Atomic,
    Block,
    Comment,
    Constant,
    Declare,
    Evaluate,
    Expression,
    If,
    Loop,
    Name,
    Program,
    Select,
    Statement,
)
from mapo.rewrite.ir.accesses import can_jump, scope_of
from mapo.rewrite.ir.build import TRUE, converted, is_builtin
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.renaming import renamed
from mapo.rewrite.ir.traversal import (
    blocks,
    has_atomic,
    loops,
    names_declared,
    names_in,
    names_used,
    names_written,
    replace_statement,
    rewrite_statements,
    with_blocks,
)
from mapo.rewrite.normalize.locals import without_leftovers
from mapo.rewrite.reductions.loops import reductions_in
from mapo.rewrite.reductions.operators import Reduction, is_identity
from mapo.rewrite.reductions.updates import update_of


def with_atomic_totals(program: Program) -> tuple[Program, Name] | None:
    """With the loop's index. None unless the kernel ends in a loop and the totals of its sums."""
    found = _with_atomic_totals(program.body, names_written(program.body))
    if found is None:
        return None
    body, loop, is_exact = found
    # Where threads stride by a number under a guard, they are the axes that recipes name.
    is_bare = any(isinstance(each, Loop) and each.index == loop.index for each in body)
    is_launched = any(map(is_builtin, names_in(scope_of(body, loop).resolve(loop.step))))
    if not (is_bare or is_launched or program.is_recovered):
        return None
    return replace(program if is_exact else program.with_reordered_sums(), body=body), loop.index


def _with_atomic_totals(block: Block, changing: Set[str]) -> tuple[Block, Loop, bool] | None:
    last = max((at for at, each in enumerate(block) if loops((each,))), default=len(block))
    before, endings = block[:last], [each for each in block[last + 1 :] if not isinstance(each, Comment)]
    if last == len(block) or any(blocks(work := block[last])[1:]) or can_jump((work,)):
        return None
    if not endings:
        if isinstance(work, If) and (inner := _with_atomic_totals(work.then, changing)):
            return (*before, replace(work, then=inner[0])), inner[1], inner[2]
        return None
    updates = [(each, test) for ending in endings for each, test in _under_tests(ending)]
    is_exact = True
    for ending, test in updates:
        match ending:
            case Evaluate(Atomic("atomicAdd", target, (Name() as part,)) as atomic):
                start = next((each for each in before if _starts_at_zero(each, part)), None)
            case _:
                return None
        is_alike = part.type.size == target.type.size and part.type.is_integer == target.type.is_integer
        read = (names_in(target) - names_written((ending,))) | names_in(test)
        is_known_early = not (read & changing or has_atomic(target) or has_atomic(test))
        is_known_early &= not names_written((ending,)) & names_written(block[: last + 1])
        is_hidden = _hides(work, target) or _hides(work, test)
        if not (start and is_alike and is_known_early) or part.type.kind == "other" or is_hidden:
            return None
        before, work = replace_statement(before, start, ()), _adding_at_once(work, part, atomic, test)
        if part.name in names_used((*before, work)):
            return None
        is_exact &= part.type.is_integer
    return (*before, work), loops((work,))[0], is_exact


def _under_tests(statement: Statement) -> list[tuple[Statement, Expression]]:
    if isinstance(statement, If) and not statement.otherwise:
        return [(each, statement.condition) for each in statement.then if not isinstance(each, Comment)]
    return [(statement, TRUE)]


def without_subtotals(block: Block, parts: Set[str]) -> Block:
    """`part = 0; for (...) part += x; sum += part;` as `for (...) sum += x;`, which changes the order."""
    block = tuple(with_blocks(each, lambda inner: without_subtotals(inner, parts)) for each in block)
    for first, start in enumerate(block):
        if not isinstance(start, Declare) or start.name not in parts:
            continue
        part = Name(start.name, start.type)
        last = max((at for at, each in enumerate(block) if part.name in names_used((each,))), default=first)
        ending, between = update_of(block[last]), block[first + 1 : last]
        if not ending or (ending.operator, ending.operand) != ("+", part) or not _starts_at_zero(start, part):
            continue
        total = ending.target
        if not isinstance(total, Name) or total.type != part.type or can_jump(between):
            continue
        is_apart = total.name not in names_used(between) | names_declared(between)
        is_sum = reductions_in(between, {part.name}) == [Reduction("+", (part,))] if between else False
        if is_apart and is_sum and (direct := renamed(between, {part.name: total.name})):
            return without_subtotals((*block[:first], *direct, *block[last + 1 :]), parts)
    return block


def with_guarded_atomics(block: Block) -> Block:
    """`v = i < n ? x[i] : 0; atomicAdd(total, v);` as `if (i < n) atomicAdd(total, x[i]);`"""
    values, result = dict[str, Declare](), list[Statement]()
    changing = names_written(block)
    for statement in block:
        match statement:
            case Declare(name, _, Select() as value) if not {
                name,
                *names_in(value),
            } & changing and not has_atomic(value):
                values[name] = statement
            case Evaluate(Atomic("atomicAdd", _, (Name(name),)) as atomic) if name in values:
                choice, of = values[name].value, values[name].type
                assert isinstance(choice, Select)
                if is_identity("+", choice.otherwise):
                    update = Evaluate(
                        replace(atomic, arguments=(converted(choice.then, of),)), line=statement.line
                    )
                    statement = If(choice.condition, (update,), line=values[name].line)
        last = result[-1] if result else None
        if isinstance(last, If) and isinstance(statement, If) and _are_one_guard(last, statement):
            result[-1] = replace(last, then=last.then + statement.then)
        else:
            result.append(statement)
    return without_leftovers(tuple(result), set(values))


def _are_one_guard(first: If, second: If) -> bool:
    is_plain = not (first.otherwise or second.otherwise or names_declared(first.then))
    is_steady = not names_in(first.condition) & names_written((first,))
    return is_plain and is_steady and first.condition == second.condition


def _hides(loop: Statement, target: Expression) -> bool:
    """Whether a local of the loop has the name of a constant, a global or a function in the target."""
    return not names_declared((loop,)).isdisjoint(re.findall(r"(?<![\w.])\w+", format_expression(target)))


def _starts_at_zero(statement: Statement, part: Name) -> bool:
    match statement:
        case Declare(part.name, _, Constant(value=0) as first):
            return not first.is_named
    return False


def _adding_at_once(work: Statement, part: Name, atomic: Atomic, test: Expression) -> Statement:
    def rule(statement: Statement) -> Block | None:
        update = update_of(statement)
        if not update or (update.target, update.operator) != (part, "+") or has_atomic(update.operand):
            return None
        addition = Evaluate(
            replace(atomic, arguments=(converted(update.operand, part.type),)), line=statement.line
        )
        return (addition if test == TRUE else If(test, (addition,), line=statement.line),)

    return with_blocks(work, lambda inner: rewrite_statements(inner, rule))
