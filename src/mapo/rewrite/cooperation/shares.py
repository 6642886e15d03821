"""Joins the shares of a range that the lanes of a team take, into one loop.

for (c = lane; c < n; c += 256)                       ->      for (c = 0; c < n; ++c)
for (c = lane * 8; c < min(lane * 8 + 8, n); ++c)     ->      for (c = 0; c < min(2048, n); ++c)
for (k = 0; k < 4; ++k) ... lane * 4 + k ...          ->      for (k = 0; k < 1024; ++k) ... k ...
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from functools import reduce

from mapo.rewrite.cooperation.merging import at_zero, merged, uses_only_sum
from mapo.rewrite.cooperation.teams import Lanes
from mapo.rewrite.ir import Block, Call, Comment, Declare, Expression, If, Loop, Name
from mapo.rewrite.ir.accesses import can_jump
from mapo.rewrite.ir.build import add, binary, converted, integer, minimum, multiply, subtract
from mapo.rewrite.ir.polynomial import Polynomial, normal_form
from mapo.rewrite.ir.ranges import least_of
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import (
    names_in,
    names_used,
    operands,
    replacing,
    rewrite_block,
    rewrite_statements,
)
from mapo.rewrite.ir.types import common_type
from mapo.rewrite.normalize.returns import without_returns
from mapo.rewrite.refusals import InexpressibleError
from mapo.rewrite.steps.nest import code
from mapo.rewrite.symbolic.integers import folded_numbers, known_value


def whole_range(loop: Loop, lanes: Lanes, taken: Set[str]) -> Block | None:
    """A loop, after what it needs, that runs the iterations of all lanes, and each lane's in their order."""
    try:
        loop = replace(loop, body=without_returns(loop.body, "continue"), unroll=None)
    except InexpressibleError:
        return None
    if can_jump(loop.body):
        return None
    if not any(lanes.index.name in names_in(each) for each in operands(loop)):
        return _of_items(loop, lanes) or _of_turns(loop, lanes)
    is_unsigned = common_type(loop.index.type, loop.stop.type).kind == "unsigned"
    if is_unsigned and any(by < 0 for _, by in Polynomial.of(loop.start).terms):
        return None  # a start that wraps around stops only the first lanes
    return _of_strides(loop, lanes, taken) or _of_chunks(loop, lanes)


def _first(loop: Loop, lanes: Lanes) -> Expression:
    start = lanes.at(0, loop.start)
    return integer(value) if (value := known_value(start)) is not None else converted(start, loop.index.type)


def _of_strides(loop: Loop, lanes: Lanes, taken: Set[str]) -> Block | None:
    run = (Polynomial.of(loop.start).stride(lanes.index.name) or Polynomial()).literal
    if not run or run < 1 or lanes.index.name in names_in(loop.stop):
        return None
    body, copies = _one_copy(loop, run * lanes.count)
    loop, lanes = replace(loop, body=body), replace(lanes, count=lanes.count * copies)
    turns, rest = Polynomial.of(loop.step).divided_by(Polynomial.of(run * lanes.count))
    if turns.literal == 1 and not rest:
        return (replace(loop, start=_first(loop, lanes), step=integer(run)),)
    is_count = all(isinstance(each, Name) and each.name.startswith("gridDim.") for each in turns.atoms)
    if rest or not turns or not is_count or any(by < 0 for _, by in turns.terms):
        return None
    return _with_gaps(loop, lanes, run, taken)


def _one_copy(loop: Loop, distance: int) -> tuple[Block, int]:
    """`use(i); if (i + 256 < n) use(i + 256);` is what twice as many lanes would do with one copy each."""
    body = code(loop.body)
    for length in range(1, len(body)):
        first, later = body[:length], body[length:]
        shifts = [add(loop.index, distance * copy) for copy in range(1, len(later) + 1)]
        guarded = tuple(
            If(binary("<", each, loop.stop), rewrite_block(first, replacing(loop.index, each)))
            for each in shifts
        )
        is_whole = not Polynomial.of(loop.step).divided_by(Polynomial.of(distance * (len(later) + 1)))[1]
        if is_whole and all(isinstance(each, If) for each in later) and _alike(guarded, later):
            return first, len(later) + 1
    return loop.body, 1


def _alike(first: Block, second: Block) -> bool:
    bare = (
        rewrite_statements(each, lambda one: () if isinstance(one, Comment) else None)
        for each in (first, second)
    )
    return len({rewrite_block(each, normal_form) for each in bare}) == 1


def _with_gaps(loop: Loop, lanes: Lanes, run: int, taken: Set[str]) -> Block:
    """As in a stride over the whole grid, the team takes a piece of the range, and skips those of others."""
    of = common_type(loop.index.type, loop.stop.type)
    first, stride, rest, count, item = (
        Name(free_name(f"{loop.index.name}_{each}", taken), of)
        for each in ("first", "stride", "rest", "count", "item")
    )
    in_last = binary("/", add(binary("%", rest, stride), run - 1), run)
    values = {
        first: converted(_first(loop, lanes), loop.index.type),
        stride: loop.step,
        rest: subtract(Call("max", (converted(loop.stop, of), first), of), first),
        count: add(multiply(binary("/", rest, stride), lanes.count), minimum(in_last, integer(lanes.count))),
    }
    piece, place = (binary(each, item, lanes.count) for each in "/%")
    position = add(first, multiply(piece, stride), multiply(place, run))
    index = Declare(loop.index.name, loop.index.type, position, qualifier="const")
    return (
        *(Declare(name.name, of, value, qualifier="const") for name, value in values.items()),
        Loop(item, integer(0), count, (index, *loop.body), line=loop.line),
    )


def _of_chunks(loop: Loop, lanes: Lanes) -> Block | None:
    start, stops = Polynomial.of(loop.start), least_of(loop.stop)
    length = start.stride(lanes.index.name)
    own = [each for each in stops if lanes.index.name in names_in(each)]
    if not length or known_value(loop.step) != 1 or [Polynomial.of(each) for each in own] != [start + length]:
        return None
    if any(each.type != loop.stop.type for each in stops if each not in own):
        return None
    ends = (converted(lanes.at(lanes.count - 1, each), loop.stop.type) for each in stops)
    return (replace(loop, start=_first(loop, lanes), stop=reduce(minimum, ends)),)


def _of_items(loop: Loop, lanes: Lanes) -> Block | None:
    is_plain = (known_value(loop.start), known_value(loop.step)) == (0, 1) and loop.index.type.size >= 4
    if not is_plain or lanes.index.name not in names_used(loop.body):
        return None
    if not uses_only_sum(loop.body, lanes.index, loop.index, loop.stop):
        return None
    stop = folded_numbers(multiply(loop.stop, lanes.count))
    return (replace(loop, stop=stop, body=at_zero(loop.body, lanes.index)),)


def _of_turns(loop: Loop, lanes: Lanes) -> Block | None:
    """In each iteration, the lanes take the next elements."""
    turn = Loop(lanes.index, integer(0), integer(lanes.count), loop.body, line=loop.line)
    whole = merged(replace(loop, body=(turn,))) if lanes.index.name in names_used(loop.body) else None
    return (whole,) if whole else None
