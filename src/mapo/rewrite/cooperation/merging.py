"""Joins the pieces that tiling cut a range into.

for (base = 0; base < k; base += 32)                              for (p = 0; p < k; ++p)
    for (p = 0; p < 32; ++p)                               ->         sum += a[p];
        sum += base + p < k ? a[base + p] : 0;
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import replace

from mapo.rewrite.cooperation.arithmetic import is_possible, signed_form
from mapo.rewrite.cooperation.block_size import Shape, with_numbers_folded
from mapo.rewrite.ir import (
    Assign,
    Binary,
    Block,
    Call,
    Cast,
    Comment,
    Declare,
    Expression,
    If,
    Jump,
    Loop,
    Macro,
    Name,
    Select,
    Statement,
    Unary,
)
from mapo.rewrite.ir.accesses import Scope, can_jump, rewrite_in_scopes, scope_of, scoped_statements
from mapo.rewrite.ir.build import (
    FALSE,
    TRUE,
    add,
    all_of,
    binary,
    builtin,
    conjuncts,
    constant_value,
    converted,
    integer,
    may_be_redefined,
    minimum,
    multiply,
    negation,
    subtract,
    widened,
)
from mapo.rewrite.ir.intrinsics import WIDENINGS
from mapo.rewrite.ir.margins import ONE, margin, not_negative
from mapo.rewrite.ir.polynomial import Polynomial, normal_form
from mapo.rewrite.ir.ranges import least_of
from mapo.rewrite.ir.spine import spine
from mapo.rewrite.ir.traversal import (
    copied,
    expressions,
    has_atomic,
    names_declared,
    names_in,
    names_used,
    names_written,
    operands,
    replace_statement,
    replacing,
    rewrite_block,
    rewrite_statements,
    subexpressions,
    visible_after,
)
from mapo.rewrite.ir.types import BOOL, INT, UNSIGNED, common_type
from mapo.rewrite.normalize.dead_code import without_dead_code
from mapo.rewrite.reductions.operators import IDEMPOTENT, identity, is_identity
from mapo.rewrite.reductions.updates import update_of
from mapo.rewrite.steps.nest import code, reads_memory
from mapo.rewrite.symbolic.integers import folded_numbers, known_value, number

_LONGEST_WINDOW = 63  # a stencil's loop, which only unrolls while its bounds are numbers


def with_whole_loops(block: Block, *, may_reorder: bool = False) -> Block:
    def rule(statement: Statement) -> Block | None:
        if not isinstance(statement, Loop):
            return None
        loop = replace(statement, body=with_whole_loops(statement.body, may_reorder=may_reorder))
        return _trimmed(merged(loop) or loop, may_reorder)

    return rewrite_statements(block, rule)


def _resolved(block: Block) -> Block:
    """With integer locals replaced by their definitions."""
    return without_dead_code(rewrite_in_scopes(block, lambda part, scope: scope.resolve(part)))


def uses_only_sum(body: Block, coarse: Name, fine: Name, ratio: Expression | int) -> bool:
    """Whether the two matter only through `ratio * coarse + fine`."""
    moved = rewrite_block(_resolved(body), replacing(fine, subtract(fine, multiply(ratio, coarse))))
    return coarse.name not in names_used(rewrite_block(moved, normal_form))


def at_zero(body: Block, index: Name) -> Block:
    return with_numbers_folded(rewrite_block(body, replacing(index, number(0, index.type))))


def merged(outer: Loop) -> Loop | None:
    *indices, inner = code(outer.body) or (Comment(""),)
    step = known_value(outer.step)
    if (
        not isinstance(inner, Loop)
        or not step
        or known_value(inner.step) != 1
        or (known_value(outer.start) is None and step == 1)
    ):
        return None
    scope = scope_of(outer.body, inner)
    if not all(isinstance(each, Declare) and each.name in scope.definitions for each in indices):
        return None
    if any(reads_memory(value) for value in scope.definitions.values()):
        return None
    body, length = _from_zero(
        replace(inner, start=scope.resolve(inner.start), stop=scope.resolve(inner.stop))
    )
    body = (*indices, *body)
    if (
        length is None
        or length % step
        or can_jump(body)
        or not uses_only_sum(body, outer.index, inner.index, length // step)
    ):
        return None
    start = multiply(outer.start, length // step)
    trips = binary("/", add(subtract(_whole_stop(outer), outer.start), step - 1), step)
    stop = converted(
        folded_numbers(add(start, multiply(trips, length))), common_type(outer.index.type, inner.index.type)
    )
    if inner.index.type.size < stop.type.size or (
        inner.index.type.kind == "unsigned" and known_value(outer.start) is None
    ):
        return None
    if any(_is_wider_multiple(each, outer.index, stop.type.size) for each in expressions(body)):
        return None
    body, index = at_zero(body, outer.index), inner.index
    if index.type == UNSIGNED and known_value(start) == 0 and _whole_stop(outer).type == INT:
        # The steps that tile a loop again need a signed one, and this one stops at an int.
        index, stop = replace(index, type=INT), signed_form(stop, Scope())
        body = rewrite_block(body, replacing(inner.index, converted(index, UNSIGNED)))
    return Loop(index, start, stop, body, line=inner.line)


def _is_wider_multiple(part: Expression, index: Name, size: int) -> bool:
    """`(size_t)tile * 256` may be beyond the reach of the joined loop's index."""
    is_wide = (
        isinstance(part, Binary)
        and part.operator in ("*", "<<")
        and part.type.is_integer
        and part.type.size > size
    )
    return is_wide and Polynomial.of(part).atoms == {index}


def _whole_stop(loop: Loop) -> Expression:
    """`ceil(n / 32.0)` in integers, which gives as many iterations."""
    match loop.stop:
        case Cast(Call("ceil" | "ceilf", (Binary("/", top, bottom) as quotient,))) if quotient.type.size == 8:
            top, size = top.operand if isinstance(top, Cast) else top, constant_value(bottom) or 0
            if top.type.is_integer and size >= 1 and size == int(size) and not may_be_redefined(bottom):
                return binary("/", add(top, int(size) - 1), int(size))
    return loop.stop


def _from_zero(loop: Loop) -> tuple[Block, int | None]:
    """The body and the length of the same loop from 0 to a number, with any other end as a guard."""
    body, ends = loop.body, list(least_of(loop.stop))
    match code(body):
        case [If(test, (Jump("break"),), ()), *_] if (
            isinstance(going := negation(test), Binary) and going.operator == "<"
        ):
            rest = Polynomial.of(going.left) - Polynomial.of(loop.index)
            if not (rest.names | names_in(going.right)) & (names_written(body) | {loop.index.name}):
                body, ends = code(body)[1:], [*ends, subtract(going.right, rest.expression())]
    lengths = {end: (Polynomial.of(end) - Polynomial.of(loop.start)).literal for end in ends}
    length = min((each for each in lengths.values() if each is not None), default=None)
    tests = [binary("<", loop.index, end) for end in ends if lengths[end] is None]
    if any(
        test.left.type.kind == "unsigned" or test.right.type.kind == "unsigned"
        for test in tests
        if isinstance(test, Binary)
    ):
        return body, None
    balanced = [
        not_negative(Polynomial.of(end) - Polynomial.of(loop.index) - ONE)
        for end in ends
        if lengths[end] is None
    ]
    body = (If(all_of(balanced), body),) if tests else body
    return rewrite_block(
        body, replacing(loop.index, converted(add(loop.start, loop.index), loop.index.type))
    ), length


def _trimmed(loop: Loop, may_reorder: bool) -> Block:
    """Without the last iterations, if from some index on they do nothing, or all do what one of them does."""
    length = (Polynomial.of(loop.stop) - Polynomial.of(loop.start)).literal
    is_window = length is not None and length <= _LONGEST_WINDOW and length % 2 == 1
    if known_value(loop.step) != 1 or can_jump(loop.body) or is_window:
        return (loop,)
    body, changing = copied(loop.body), names_written(loop.body) | names_declared(loop.body)
    index, stop = loop.index, loop.stop
    own = replace(index, type=INT) if index.type == UNSIGNED and known_value(stop) is not None else index
    for test in _tests(body) if own.type.kind == "signed" else ():
        limit = _limit(test, index)
        if limit is None or names_in(limit) & changing or reads_memory(limit):
            continue
        past = without_dead_code(_given(body, index, limit, FALSE))
        if _does_nothing(past):
            once: Block = ()
        elif _is_steady(past, index, may_reorder) and (known_value(stop) or 0) > 0 == known_value(loop.start):
            times = subtract(_as_signed(stop), _not_below_zero(limit))
            once = (If(binary("<", limit, _as_signed(stop)), _repeated(past, times)),)
        else:
            continue
        is_shorter = not is_possible(
            [binary(">=", index, loop.start), binary("<", index, limit), binary(">=", index, stop)]
        )
        end = limit if is_shorter else minimum(_as_signed(stop), limit)
        if limit.type.kind == "unsigned" and (known_value(stop) is None or known_value(loop.start) != 0):
            continue
        if end.type != own.type and known_value(stop) is not None and known_value(loop.start) == 0:
            end = converted(_not_below_zero(end), own.type)
        inside = rewrite_block(_given(body, index, limit, TRUE), replacing(index, converted(own, index.type)))
        return replace(loop, index=own, stop=end, body=without_dead_code(with_numbers_folded(inside))), *once
    return (loop,)


def _not_below_zero(value: Expression) -> Expression:
    zero = converted(integer(0), value.type)
    return value if value.type.kind == "unsigned" else Call("max", (value, zero), value.type)


def _repeated(body: Block, times: Expression) -> Block:
    def change(statement: Statement) -> Statement:
        update = update_of(statement)
        if not update or update.operator != "+":
            return statement
        of = common_type(update.target.type, update.operand.type)
        return Assign(update.target, multiply(converted(times, of), update.operand), "+", line=statement.line)

    return tuple(map(change, body))


def _is_steady(body: Block, index: Name, may_reorder: bool) -> bool:
    """Whether each iteration takes the same values into a maximum or a sum, as where data is missing."""
    updates = [update_of(each) for each in code(body) if not isinstance(each, Declare)]
    allowed = (*IDEMPOTENT, "+") if may_reorder else IDEMPOTENT
    targets = {each.target for each in updates if each and each.operator in allowed}
    values = [
        *(each.operand for each in updates if each),
        *(part for each in body if isinstance(each, Declare) for part in operands(each)),
    ]
    is_steady = index.name not in names_used(body) and not any(
        names_in(each) & names_written(body) or has_atomic(each) for each in values
    )
    return (
        is_steady
        and len(targets) == len(updates)
        and all(isinstance(each, Name) for each in targets)
        and not names_written(body) & visible_after(body)
    )


def _as_signed(value: Expression) -> Expression:
    return value if (known := known_value(value)) is None else integer(known)


def _tests(body: Block) -> Iterator[Expression]:
    for statement, scope in scoped_statements(body):
        choices = [
            part for each in operands(statement) for part in subexpressions(each) if isinstance(part, Select)
        ]
        tests = [each.condition for each in choices] + (
            [statement.condition] if isinstance(statement, If) else []
        )
        for test in tests:
            yield from conjuncts(scope.resolve(test))


def _limit(test: Expression, index: Name) -> Expression | None:
    """The `n` of a test that says `index < n`."""
    slack = margin(test)
    if slack is None or slack.stride(index.name) != Polynomial.of(-1):
        return None
    assert isinstance(test, Binary)
    compared = common_type(test.left.type, test.right.type)
    limit = signed_form((slack + Polynomial.of(index) + ONE).expression(), Scope())
    if compared.kind == "signed":
        return widened(limit) if any(part.type.size > INT.size for part in subexpressions(test)) else limit
    bound = test.right if test.operator == "<" else test.left
    before = Polynomial.of(bound) - slack - Polynomial.of(index) - ONE
    if index.name in names_in(bound) or any(by < 0 for _, by in before.terms):
        return None
    is_wide = compared.size > INT.size
    first = converted(widened(before.expression()) if is_wide else before.expression(), compared)
    bound = converted(bound, compared)
    return subtract(Call("max", (bound, first), compared), first) if before else bound


def _given(body: Block, index: Name, limit: Expression, outcome: Expression) -> Block:
    def rule(part: Expression, scope: Scope) -> Expression | None:
        return outcome if part.type == BOOL and _limit(scope.resolve(part), index) == limit else None

    return with_numbers_folded(rewrite_in_scopes(body, rule))


def _does_nothing(body: Block) -> bool:
    zeros: set[Expression] = set()
    changing = names_written(body)
    for statement in code(body):
        update = update_of(statement)
        if isinstance(statement, Declare) and not names_written((statement,)):
            if statement.value and statement.name not in changing and _is_zero(statement.value, zeros):
                zeros.add(Name(statement.name, statement.type))
        elif not update or not isinstance(update.target, Name):
            return False
        elif update.operator in ("max", "min"):
            if update.operand != identity(update.operator, update.target.type):
                return False
        elif update.operator != "+" or not _is_zero(update.operand, zeros):
            return False
    return True


def _is_zero(value: Expression, zeros: Set[Expression]) -> bool:
    """Zero times data is not: that may be infinite."""
    match value:
        case Macro() | Cast() | Unary(operator="-") | Binary(operator="+" | "-" | "*"):
            return all(_is_zero(each, zeros) for each in operands(value))
        case Call(function, arguments) if function in (*WIDENINGS, "fabsf", "fabs"):
            return all(_is_zero(each, zeros) for each in arguments)
    return value in zeros or is_identity("+", value)


def with_loop_as_threads(body: Block, block: Shape) -> tuple[Block, Shape] | None:
    """`for (j = 0; j < 32; j += 8)` around all the work of `threadIdx.y + j`, as four times the threads.

    Likewise for `4 * threadIdx.y + j`, and for one such loop after another.
    """
    for loop in (each for each in spine(body) if isinstance(each, Loop)):
        start, stop, step = (known_value(each) for each in operands(loop))
        carried = names_written(loop.body) & names_declared(body) - names_declared(loop.body)
        if start is None or stop is None or stop <= start or not step or carried or can_jump(loop.body):
            return None
        from_zero, stop = (
            rewrite_block(loop.body, replacing(loop.index, add(loop.index, start))),
            stop - start,
        )
        inlined = replace_statement(body, loop, (If(TRUE, from_zero),))
        for dimension, size in block.items():
            own, finer = builtin("threadIdx", dimension), {**block, dimension: size * -(-stop // step)}
            if size > 1 and size % step == 0 and uses_only_sum(inlined, loop.index, own, size // step):
                joined = at_zero(inlined, loop.index)
            elif size > 1 and step == 1 and uses_only_sum(inlined, own, loop.index, stop):
                as_own = replacing(loop.index, converted(own, loop.index.type))
                joined = rewrite_block(at_zero(inlined, own), as_own)
            else:
                continue
            return with_loop_as_threads(joined, finer) or (joined, finer)
    return None
