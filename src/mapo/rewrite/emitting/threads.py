"""Writing a bound nest out as what one thread runs."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import TypeGuard

from mapo.rewrite.emitting.alignment import with_one_alignment_test
from mapo.rewrite.emitting.fission import is_cut
from mapo.rewrite.emitting.grid import GridAxis, grid_axes
from mapo.rewrite.emitting.iterations import Iterations, in_range, local_index, positioned
from mapo.rewrite.emitting.names import with_plain_names, without_repeated_bounds
from mapo.rewrite.emitting.shortening import shortened, with_named_ends
from mapo.rewrite.emitting.tidying import tidied, without_repeated_comments
from mapo.rewrite.ir import (
    Barrier,
    Block,
    Comment,
    Constant,
    Declare,
    Expression,
    If,
    Jump,
    Loop,
    PerThread,
    Program,
    Statement,
)
from mapo.rewrite.ir.build import (
    add,
    all_of,
    binary,
    builtin,
    converted,
    integer,
    literal_value,
    minimum,
    multiply,
    negation,
    subtract,
)
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.renaming import renamed
from mapo.rewrite.ir.statements import BLANK_LINE
from mapo.rewrite.ir.traversal import names_declared, names_in, names_written, rewrite_statements, statements
from mapo.rewrite.ir.types import SIZE
from mapo.rewrite.steps.edges import interior
from mapo.rewrite.steps.legality import refusal
from mapo.rewrite.steps.naming import define
from mapo.rewrite.steps.nest import (
    first_origin,
    items,
    point_body,
    shared_arrays,
    thread_declaration,
    threads_of,
    tile_of,
    with_point_body,
)


def as_threads(program: Program, opening: Block = ()) -> Program:
    """The program in the form as written, with nothing left that only the rewriter understands.

    `opening` comes first, after the constants.
    """
    axes, is_nest = program.axes, bool(program.axes)
    if is_nest:
        program = _bound(program)
    body = rewrite_statements(program.body, lambda statement: _plain_loop(program, statement))
    body = (*program.constants, *with_named_ends(program, axes, (*opening, *body)))
    body = tidied(
        without_repeated_comments(shortened(program, body)) if is_nest else body, drops_constants=is_nest
    )
    body = with_one_alignment_test(program, body)
    body = without_repeated_bounds(body, {scalar.name for scalar in program.scalars}) if is_nest else body
    return replace(program, body=with_plain_names(program, body), constants=())


def _bound(program: Program) -> Program:
    own = [statement for statement in point_body(program) if _is_constant(statement)]
    program = with_point_body(program, tuple(each for each in point_body(program) if each not in own))
    program = replace(program, constants=(*own, *program.constants))
    counts: dict[str, Constant] = {}
    for axis in program.axes:
        if items(axis) > 1 and threads_of(axis).count.value == 1:
            counts[axis.index.name] = tile_of(axis).size
        elif items(axis) > 1:
            share = binary("/", tile_of(axis).size, threads_of(axis).count)
            program, counts[axis.index.name] = define(program, f"ITEMS_{axis.index.name.upper()}", share)
    grid = grid_axes(program)
    shared = tuple(shared_arrays(program.body))
    is_repeated = any(along.strides for along in grid)
    program = replace(
        program, body=rewrite_statements(program.body, lambda each: () if each in shared else None)
    )
    together = tuple(each for each in statements(program.body) if isinstance(each, PerThread))
    tiles = frozenset(names_written(together) & names_declared(shared))
    body = _tile_body(Iterations(program, counts, tiles), can_return=not is_repeated)
    body += (Barrier(),) if is_repeated and shared else ()
    for along in sorted(grid, key=lambda each: (each.strides, each.dimension)):
        body = _at_tile(program, along, body)
    comments = tuple(statement for statement in program.body if isinstance(statement, Comment))
    opening: Block = (
        BLANK_LINE,
        *shared,
        BLANK_LINE,
        *comments,
        thread_declaration(program),
    )
    return replace(program, body=(*opening, *body))


def _is_constant(statement: Statement) -> TypeGuard[Declare]:
    """One of the author's, on which the sizes of tiles may depend."""
    if not isinstance(statement, Declare) or statement.value is None or not statement.line:
        return False
    return statement.qualifier.startswith("const") and not names_in(statement.value)


def _at_tile(program: Program, along: GridAxis, body: Block) -> Block:
    """`body` where the origin of the block's tile is known and, if a thread has only one, its index."""
    axis, tile, threads = along.axis, tile_of(along.axis), threads_of(along.axis)
    variable = tile.origin
    if items(axis) == 1:
        offset = builtin("threadIdx", threads.dimension) if threads.count.value > 1 else integer(0)
        body = positioned(program, axis, offset, body)
        # A tile of one iteration starts at its index.
        first, rest = body[0], body[1:]
        is_origin = isinstance(first, Declare) and first.value == variable and first.type == variable.type
        if is_origin and (merged := renamed(rest, {variable.name: axis.index.name})):
            is_hidden = axis.index.name in names_declared(rest)
            variable, body = (variable, body) if is_hidden else (axis.index, merged)

    def scaled(count: Expression) -> Expression:
        count = converted(count, axis.index.type) if axis.index.type.size == SIZE.size else count
        return multiply(count, tile.size) if tile.size.value > 1 else count

    origin = add(first_origin(axis), scaled(along.position))
    if along.strides:
        return (Loop(variable, origin, axis.stop, body, scaled(along.count)),)
    return (Declare(variable.name, variable.type, origin, qualifier="const"), *body)


def returns_early(program: Program) -> bool:
    """Whether a thread of a bound nest that is out of range returns before it does anything."""
    body = point_body(program)
    is_plain = all(items(axis) == 1 for axis in program.axes) and not program.peels_edges
    is_joint = any(isinstance(each, PerThread) or is_cut(each) for each in body)
    return is_plain and not is_joint and not any(along.strides for along in grid_axes(program))


def _tile_body(iterations: Iterations, can_return: bool) -> Block:
    program = iterations.program
    body = point_body(program)
    opening = tuple(takewhile(lambda statement: isinstance(statement, PerThread), body))
    rest = body[len(opening) :]
    if can_return and not (iterations.counts or program.peels_edges or any(map(is_cut, rest))):
        tests = [test for axis in program.axes for test in in_range(axis)]
        return (*opening, *[If(negation(all_of(tests)), (Jump("return"),))] * bool(tests), BLANK_LINE, *rest)
    if not program.peels_edges:
        result = iterations.through(body)
        _check_vectors(iterations)
        return (BLANK_LINE, *result)
    conditions, settled = interior(program)
    inside, rare = replace(iterations, is_inside=True), replace(iterations, is_rare=True)
    fast = inside.through(settled[len(opening) :])
    _check_vectors(inside)
    careful = rare.through(rest)
    return (*opening, BLANK_LINE, If(all_of([*inside.alignment, *conditions]), fast, careful))


def _check_vectors(iterations: Iterations) -> None:
    for axis in iterations.program.axes:
        if threads_of(axis).is_vector and not iterations.alignment:
            reason = f"no array is accessed in aligned vectors along {axis.index.name}"
            raise refusal(iterations.program, reason, axis)


def _plain_loop(program: Program, statement: Statement) -> Block | None:
    """A loop that is shared among threads, or runs over a tile, as the compiler should see it."""
    if not isinstance(statement, Loop) or not (statement.tile or statement.threads):
        return None
    loop = replace(
        statement, body=rewrite_statements(statement.body, lambda inner: _plain_loop(program, inner))
    )
    if loop.threads:
        lane: Expression = builtin("threadIdx", loop.threads.dimension)
        lane = lane if literal_value(loop.start) == 0 else converted(lane, loop.index.type)
        start, step = add(loop.start, multiply(lane, loop.step)), multiply(loop.step, loop.threads.count)
        return (replace(loop, start=start, step=step, threads=None),)
    tile, local = tile_of(loop), local_index(program, loop)
    is_whole = Polynomial.of(loop.stop) == Polynomial.of(add(tile.origin, tile.size))
    if loop.start != tile.origin or not (
        is_whole or loop.stop == minimum(add(tile.origin, tile.size), tile.whole[1])
    ):
        return (loop,)
    length = tile.size if is_whole else minimum(tile.size, subtract(tile.whole[1], tile.origin))
    unroll = 0 if is_whole and loop.unroll is None else loop.unroll
    return (Loop(local, integer(0), length, positioned(program, loop, local, loop.body), unroll=unroll),)
