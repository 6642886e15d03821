"""Recognises a range that is dealt out in one contiguous chunk a thread.

chunk = (n + threads - 1) / threads;
end = min((t + 1) * chunk, n);             ->      for (i = t; i < n; i += threads)
for (i = t * chunk; i < end; ++i)

Both loops visit the same range. They are the same only if its iterations are independent: callers check that.
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import replace

from mapo.rewrite.ir import (
    Binary,
    Block,
    Comment,
    Declare,
    Expression,
    If,
    Jump,
    Loop,
    Name,
    Program,
    Statement,
)
from mapo.rewrite.ir.accesses import Scope, scope_of
from mapo.rewrite.ir.build import binary, conjuncts, literal_value, negation, subtract
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.ranges import least_of
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.spine import spine
from mapo.rewrite.ir.traversal import (
    has_atomic,
    names_declared,
    names_used,
    names_written,
    operands,
    replace_statement,
)
from mapo.rewrite.lifting.axes import axis_of
from mapo.rewrite.lifting.geometry import LaunchGeometry, span
from mapo.rewrite.lifting.guards import can_wrap
from mapo.rewrite.normalize.locals import without_leftovers
from mapo.rewrite.normalize.temporaries import with_clamps_as_values


def with_strided_chunks(
    program: Program, geometry: LaunchGeometry, taken: Set[str]
) -> tuple[Program, Name] | None:
    """With that loop's index. None unless a loop that holds all of the work runs over such chunks."""
    body = with_clamps_as_values(program.body)
    for loop in spine(body):
        if isinstance(loop, Loop) and literal_value(loop.step) == 1:
            for strided in _strided_forms(body, loop, geometry, taken | names_declared(body)):
                changed = replace_statement(body, loop, (strided,))
                return replace(program, body=without_leftovers(changed, names_used(body))), strided.index
    return None


def _strided_forms(body: Block, loop: Loop, geometry: LaunchGeometry, taken: Set[str]) -> Iterator[Loop]:
    scope = scope_of(body, loop)
    stops = least_of(scope.resolve(loop.stop))
    if len(stops) == 2:
        ends = [(stop, binary("<", loop.index, limit), loop.body) for stop, limit in (stops, stops[::-1])]
    else:
        ends = [(stops[0], test, inside) for test, inside in _guards(body, loop)]
    start = scope.polynomial(loop.start)
    for stop, test, inside in ends:
        # Where the limit wraps around, the chunks are empty and the range is not.
        if not isinstance(test, Binary) or test.operator != "<" or can_wrap(test.right):
            continue
        shift, chunk = Polynomial.of(test.left) - Polynomial.of(loop.index), Polynomial.of(stop) - start
        threads = _threads_that_cover(Polynomial.of(test.right), chunk)
        if threads is None or loop.index.name in shift.names:
            continue
        thread, rest = (start + shift).divided_by(chunk)
        axis = axis_of(loop.index, thread, loop, set(), geometry)
        if axis and not (rest or axis.offset) and geometry.are_equal(threads, span(axis.digits)):
            whole = replace(
                loop, start=thread.expression(), stop=test.right, step=threads.expression(), body=inside
            )
            yield _counting_positions(whole, test.left, scope, taken) if shift else whole


def _guards(body: Block, loop: Loop) -> Iterator[tuple[Expression, Block]]:
    """Tests that all of an iteration's work is under, each with what the loop must run where it holds."""
    work = [each for each in loop.body if not isinstance(each, Comment | Declare) or _updates_memory(each)]
    if work and isinstance(guard := work[0], If) and not guard.otherwise and not _updates_memory(guard):
        test = scope_of(body, guard).resolve(guard.condition)
        if guard.then in ((Jump("break"),), (Jump("continue"),)):
            yield negation(test), replace_statement(loop.body, guard, ())
        elif len(work) == 1:
            yield from ((part, loop.body) for part in conjuncts(test))


def _updates_memory(statement: Statement) -> bool:
    return any(map(has_atomic, operands(statement)))


def _threads_that_cover(total: Polynomial, chunk: Polynomial) -> Polynomial | None:
    """`threads`, if `chunk` is `total / threads` rounded up, or more."""
    match list(chunk.atoms):
        case [Binary(operator="/") as quotient]:
            threads, extra = Polynomial.of(quotient.right), chunk - Polynomial.of(quotient)
            least = Polynomial.of(quotient.left) - threads + Polynomial.of(1) + extra * threads
            slack = (least - total).literal
            return threads if extra.literal is not None and slack is not None and slack >= 0 else None
    return None


def _counting_positions(loop: Loop, position: Expression, scope: Scope, taken: Set[str]) -> Loop:
    """For a loop that counted within the chunk. Its position keeps the author's name, if it has one."""
    index, body = Name(free_name("pos", taken), position.type), loop.body
    for each in body:
        if isinstance(each, Declare) and each.value and each.name not in names_written(body):
            is_alike = (each.type.kind, each.type.size) == (position.type.kind, position.type.size)
            if is_alike and scope.polynomial(each.value) == Polynomial.of(position):
                index, body = Name(each.name, each.type), replace_statement(body, each, ())
                break
    first = (Polynomial.of(position) - Polynomial.of(loop.index)).expression()
    counter = Declare(loop.index.name, loop.index.type, subtract(index, first), line=loop.line)
    return replace(loop, index=index, body=(counter, *body))
