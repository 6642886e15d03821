"""Undoes the unrolling of a sum by hand.

for (; c + 1 < n; c += 2) { a += x[c]; b += x[c + 1]; }
for (; c < n; ++c) a += x[c];                                ->      for (; c < n; ++c) a += x[c];
y = a + b;                                                           y = a;
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from mapo.rewrite.ir import (
    Assign,
    Binary,
    Block,
    Comment,
    Declare,
    Expression,
    Loop,
    Macro,
    Name,
    Opaque,
    Shuffle,
    Statement,
    While,
)
from mapo.rewrite.ir.build import add, binary, converted, multiply
from mapo.rewrite.ir.margins import margin
from mapo.rewrite.ir.polynomial import Polynomial, normal_form
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.renaming import renamed
from mapo.rewrite.ir.traversal import (
    has_atomic,
    names_in,
    names_used,
    names_written,
    operands,
    replacing,
    rewrite,
    rewrite_operands,
    statements,
    subexpressions,
    substituting,
    visible_after,
    with_blocks,
)
from mapo.rewrite.ir.types import common_type
from mapo.rewrite.normalize.locals import first_use, localized
from mapo.rewrite.reductions.operators import is_identity
from mapo.rewrite.reductions.updates import update_of

_MOST_COPIES = 32


def rerolled(block: Block) -> Block:
    """The same sums, in another order."""
    block = tuple(with_blocks(each, rerolled) for each in block)
    if not any(isinstance(each, While) for each in block):
        return block
    merged = with_one_accumulator(block)
    for main, rest in pairwise(each for each in merged if not isinstance(each, Comment)):
        if (
            isinstance(rest, Loop)
            and isinstance(counter := rest.start, Name)
            and _is_unrolled(main, rest, counter)
            and not _is_read_later(counter, rest, merged)
        ):
            plain = tuple(each for each in merged if each is not main)
            same_name = renamed((rest,), {rest.index.name: counter.name}) or (rest,)
            named = localized(tuple(same_name[0] if each is rest else each for each in plain))
            return rerolled(
                localized(plain)
                if counter.name in visible_after(named) or counter.name not in visible_after(plain)
                else named
            )
    return block


def _is_read_later(counter: Name, rest: Loop, block: Block) -> bool:
    """Without the first loop, it would keep its first value. An outer loop may come back to it."""
    at = next(at for at, each in enumerate(block) if each is rest)
    is_local = counter.name in visible_after(block[:at])
    return (
        not is_local
        or counter.name in names_used(rest.body)
        or first_use(block[at + 1 :], counter.name) == "read"
    )


def reorders_floats(before: Block, after: Block) -> bool:
    """Whether any float is no longer updated as it was."""
    gone = Counter(statements(before)) - Counter(statements(after)) if before != after else ()
    return any(isinstance(each, Assign) and each.target.type.kind == "float" for each in gone)


def _addends(value: Expression) -> Iterator[Expression]:
    if isinstance(value, Macro):
        yield from _addends(value.expansion)
    elif isinstance(value, Binary) and value.operator == "+" and value.left.type == value.right.type:
        yield from (*_addends(value.left), *_addends(value.right))
    else:
        yield value


def with_one_accumulator(block: Block) -> Block:
    """Sums from zero, whose only use is to be added up, become one."""
    for at, user in enumerate(block):
        before, after = block[:at], block[at + 1 :]
        for whole, parts, ending in _additions(user):
            names = {each.name for each in parts if isinstance(each, Name) and _is_sum(each, before)}
            if not 1 < len(names) == len(parts) or whole.type != parts[0].type:
                continue
            first, *others = (each for each in before if isinstance(each, Declare) and each.name in names)
            # Where one of them takes the total, it goes on being used.
            name = format_expression(parts[0]) if ending is None else first.name
            rest = () if ending is None else (rewrite_operands(ending, replacing(whole, add(0))),)
            if names.intersection(names_used((*rest, *after))) - ({name} if ending is None else set()):
                continue
            kept = tuple(each for each in before if not any(each is other for other in others))
            if merged := renamed(kept, dict.fromkeys(names, name)):
                total = replacing(whole, Name(name, first.type))
                rest = () if ending is None else (rewrite_operands(ending, total),)
                return with_one_accumulator((*merged, *rest, *after))
    return block


def _additions(user: Statement) -> Iterator[tuple[Expression, list[Expression], Statement | None]]:
    """Each sum with its terms, and the statement unless all it does is to add the others to the first."""
    if (update := update_of(user)) and update.operator == "+" and update.target.type == update.operand.type:
        yield update.target, [update.target, *_addends(update.operand)], None
    for operand in operands(user) if isinstance(user, Assign | Declare) else ():
        for whole in subexpressions(operand):
            if isinstance(whole, Binary) and whole.operator == "+":
                yield whole, list(_addends(whole)), user


def _is_sum(variable: Name, block: Block) -> bool:
    start = next((each for each in block if isinstance(each, Declare) and each.name == variable.name), None)
    if start is None or start.value is None or not is_identity("+", start.value):
        return False
    users = (each for each in statements(block) if variable.name in names_used((with_blocks(each, _none),)))
    updates = [update_of(each) if isinstance(each, Assign) else None for each in users]
    return bool(updates) and all(each and (each.target, each.operator) == (variable, "+") for each in updates)


def _none(_: Block) -> Block:
    return ()


def _is_unrolled(main: Statement, rest: Loop, index: Name) -> bool:
    """Whether the first loop only does the second's first iterations, several at a time."""
    if not isinstance(main, While):
        return False
    *work, last = [each for each in main.body if not isinstance(each, Comment)] or [main]
    advance = update_of(last)
    if not advance or (advance.target, advance.operator) != (index, "+") or index.type != rest.index.type:
        return False
    copies, remainder = Polynomial.of(advance.operand).divided_by(Polynomial.of(rest.step))
    if remainder or not 1 < (count := copies.literal or 0) <= _MOST_COPIES:
        return False
    in_range = binary("<", add(index, multiply(count - 1, rest.step)), rest.stop)
    compared = {common_type(*(each.type for each in operands(test))) for test in (in_range, main.condition)}
    if margin(in_range) is None or margin(main.condition) != margin(in_range) or _may_wrap(main.condition):
        return False
    found, one = _sums(tuple(work)), _sums(rest.body)
    if found is None or one is None or len(compared) > 1 or index.name in names_written(rest.body):
        return False
    expected = Counter(
        (total, normal_form(rewrite(value, replacing(rest.index, add(index, multiply(copy, rest.step))))))
        for total, value in one
        for copy in range(count)
    )
    return expected == Counter((total, normal_form(value)) for total, value in found)


def _may_wrap(test: Expression) -> bool:
    """As an unsigned `n - 3` does."""
    parts = subexpressions(test)
    return any(
        isinstance(each, Binary) and (each.operator, each.type.kind) == ("-", "unsigned") for each in parts
    )


def _sums(body: Block) -> list[tuple[Expression, Expression]] | None:
    """Each variable that the body adds to, with each thing that it adds; None if it does anything else."""
    values, found, changing = (
        dict[str, Expression](),
        list[tuple[Expression, Expression]](),
        names_written(body),
    )
    for statement in (each for each in body if not isinstance(each, Comment)):
        parts = [part for each in operands(statement) for part in subexpressions(each)]
        if isinstance(statement, Opaque) or any(
            isinstance(each, Shuffle) or has_atomic(each) for each in parts
        ):
            return None
        update = update_of(statement)
        if isinstance(statement, Declare) and statement.value and statement.name not in changing:
            values[statement.name] = converted(rewrite(statement.value, substituting(values)), statement.type)
        elif update and update.operator == "+" and isinstance(update.target, Name):
            added = rewrite(update.operand, substituting(values))
            found += (
                [(update.target, each) for each in _addends(added)]
                if added.type == update.target.type
                else [(update.target, added)]
            )
        else:
            return None
    return None if any(names_in(value) & changing for _, value in found) else found
