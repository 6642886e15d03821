"""Forwards the reads of a shared tile to the global loads that filled it.

tile[ty][tx] = a[(y0 + ty) * n + x0 + tx];
__syncthreads();                                   ->      use(a[(y0 + tx) * n + x0 + ty]);
use(tile[tx][ty]);
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from mapo.rewrite.cooperation.arithmetic import (
    Knowledge,
    converts_data,
    holds_in_loops,
    loop_facts,
    signed_form,
    with_indices_as,
)
from mapo.rewrite.cooperation.block_size import Shape, with_numbers_folded
from mapo.rewrite.cooperation.fills import TileFill, fills_of, held_at, in_rows, row_lengths
from mapo.rewrite.cooperation.idle_threads import with_guard_first
from mapo.rewrite.cooperation.register_tiles import one_item
from mapo.rewrite.cooperation.signs import cooperates, is_shared, without_barriers
from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Block,
    Declare,
    Dimension,
    Element,
    Expression,
    If,
    Name,
    Program,
    Select,
    Shuffle,
    Statement,
)
from mapo.rewrite.ir.accesses import Scope, accesses, rewrite_in_scopes, scope_of
from mapo.rewrite.ir.build import TRUE, all_of, binary, builtin, converted, zero
from mapo.rewrite.ir.margins import margin, not_negative
from mapo.rewrite.ir.polynomial import Polynomial, normal_form
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import (
    blocks,
    copied,
    has_atomic,
    names_in,
    names_written,
    operands,
    rewrite,
    rewrite_block,
    rewrite_statements,
    statements,
    subexpressions,
    substituting,
)
from mapo.rewrite.ir.types import BOOL, LONG
from mapo.rewrite.normalize.dead_code import without_dead_code
from mapo.rewrite.steps.nest import code, is_written, opaque_use, reads_memory
from mapo.rewrite.symbolic.lockstep import NotFollowedError


@dataclass(frozen=True)
class _Tile:
    fills: list[TileFill]
    is_refilled: bool


def without_tiles(program: Program, block: Shape, grid: Mapping[Dimension, Expression]) -> Program | None:
    """None unless some shared array only holds copies, and all its reads can do without it.

    Where the edges go unguarded, that may take the knowledge that the grid is no larger than `grid`.
    """
    with suppress(NotFollowedError):
        return _without_tiles(program, block, Knowledge(program, block))
    inside = [binary("<", builtin("blockIdx", each), size) for each, size in grid.items()]
    tests = [binary("<=", converted(builtin("gridDim", each), LONG), size) for each, size in grid.items()]
    with suppress(NotFollowedError):
        found = _without_tiles(program, block, Knowledge(program, block, inside)) if grid else None
        return found and replace(found, coverage=(*found.coverage, *tests))
    return None


def _without_tiles(program: Program, block: Shape, knowledge: Knowledge) -> Program | None:
    body = copied(program.body)
    names = [each.name for each in body if isinstance(each, Declare) and is_shared(each)]
    tiles = {
        name: tile for name in names if (tile := _tile(replace(program, body=body), name, block, knowledge))
    }
    if not tiles:
        return None
    stores = {
        id(each.statement) for each in accesses(body) if each.array in tiles and each.operation == "write"
    }
    body = rewrite_statements(body, lambda each: () if id(each) in stores else None)
    body = tuple(each for each in body if not (isinstance(each, Declare) and each.name in tiles))
    if not cooperates(without_barriers(body)):
        body = without_dead_code(without_barriers(body))
        body, items = one_item(body, program) or (body, [])
        body = with_guard_first(body, program)
        for loop in reversed(items):
            body = (replace(loop, body=body),)

    changing = names_written(body)

    def rule(part: Expression, scope: Scope) -> Expression | None:
        if (
            part.type == BOOL
            and scope.resolve(part) in scope.conditions
            and not names_in(scope.resolve(part)) & changing
        ):
            return TRUE
        if not isinstance(part, Element) or part.array not in tiles:
            return None
        return _forwarded(part, scope, tiles[part.array], knowledge)

    body = _without_idle_choices(rewrite_in_scopes(body, rule))
    forwarded = replace(program, body=without_dead_code(with_numbers_folded(body)), relaxes_order=True)
    return forwarded.requiring(*knowledge.requirements).with_distinct_buffers()


def _without_idle_choices(body: Block) -> Block:
    """Those between the tile and the array that it is a copy of."""

    def form(value: Expression, scope: Scope) -> Expression:
        return with_indices_as(normal_form, scope.resolve(value))

    def value_rule(part: Expression, scope: Scope) -> Expression | None:
        is_idle = isinstance(part, Select) and form(part.then, scope) == form(part.otherwise, scope)
        return (
            converted(part.otherwise, part.type)
            if isinstance(part, Select) and is_idle and not has_atomic(part)
            else None
        )

    def rule(branch: Statement) -> Block | None:
        if not isinstance(branch, If) or has_atomic(branch.condition) or not branch.otherwise:
            return None
        scope = scope_of(body, branch)
        sides = {rewrite_block(code(each), lambda part: form(part, scope)) for each in blocks(branch)}
        return (If(TRUE, branch.otherwise),) if len(sides) == 1 else None

    body = copied(rewrite_in_scopes(body, value_rule))
    return rewrite_statements(body, rule)


def _tile(program: Program, name: str, block: Shape, knowledge: Knowledge) -> _Tile | None:
    found = [each for each in accesses(program.body) if each.array == name]
    stores = list(takewhile(lambda access: access.operation == "write", found))
    reads = found[len(stores) :]
    if (
        not stores
        or not reads
        or any(each.operation != "read" for each in reads)
        or opaque_use(program, program.body, name)
    ):
        return None
    common = [loop for loop in stores[0].scope.loops if any(loop is each for each in reads[0].scope.loops)]
    around = [{id(loop) for access in each for loop in access.scope.loops} for each in (stores, reads)]
    is_one_phase = around[0] & around[1] == set(map(id, common)) and all(
        len(each.scope.loops) >= len(common) and all(map(operator.is_, each.scope.loops, common))
        for each in found
    )
    if (
        not is_one_phase
        or len({each.element.type for each in found}) > 1
        or any(each.scope.may_be_skipped for each in found)
    ):
        return None
    steady = {each.name for each in program.scalars} - names_written(program.body)
    steady |= {each.name for each in program.arrays if not is_written(program, each.name)}
    steady |= {f"{variable}.{dimension}" for variable in ("blockIdx", "gridDim") for dimension in DIMENSIONS}
    for loop in common:
        if not all(names_in(stores[0].scope.resolve(each)) <= steady for each in operands(loop)):
            return None
        steady.add(loop.index.name)
    fills = []
    for store in stores:
        statement, scope = store.statement, store.scope
        if not isinstance(statement, Assign) or store.fields:
            return None
        value = scope.resolve(_with_locals_inlined(statement.value, program.body, statement))
        tests = (value, *scope.conditions, *loop_facts(scope.loops, scope))
        if not all(knowledge.is_faithful(each, knowledge.at(scope)) for each in tests):
            return None
        if any(
            each.type.kind == "unsigned" and each.name in _operands_of_data(value) for each in program.scalars
        ):
            return None  # a seed, say, which may wrap around
        fills += fills_of(store, value, scope.loops[len(common) :], block)
    for fill in fills:
        parts = (*fill.cell, fill.value, *fill.guards)
        is_known = set().union(*map(names_in, parts)) <= steady | {each.name for each in fill.unknowns}
        if (
            not is_known
            or any(map(converts_data, fill.guards))
            or any(isinstance(part, Atomic | Shuffle) for each in parts for part in subexpressions(each))
        ):
            return None
        if any(names_in(each) - {one.name for one in fill.unknowns} for each in fill.cell):
            return None
    return _Tile(fills, bool(common))


def _operands_of_data(value: Expression) -> set[str]:
    """The variables in it, apart from those in subscripts and tests."""
    if isinstance(value, Element) or value.type == BOOL:
        return set()
    return {value.name} if isinstance(value, Name) else set().union(*map(_operands_of_data, operands(value)))


def _with_locals_inlined(value: Expression, body: Block, user: Statement) -> Expression:
    """Those that never change, whatever their types."""
    changing = names_written(body)
    earlier = takewhile(lambda statement: statement is not user, statements(body))
    for declared in reversed([each for each in earlier if isinstance(each, Declare)]):
        if declared.value and declared.name in names_in(value) - changing and not declared.type.is_integer:
            value = rewrite(value, substituting({declared.name: converted(declared.value, declared.type)}))
    return value


def _forwarded(read: Element, scope: Scope, tile: _Tile, knowledge: Knowledge) -> Expression:
    cell, facts = tuple(map(scope.resolve, read.subscripts)), knowledge.at(scope)
    held = held_at(cell, tile.fills, facts, knowledge.launch, may_be_stale=tile.is_refilled)
    for length in () if held else row_lengths(tile.fills):
        cells = [in_rows(each.cell, length, each.ranges) for each in tile.fills]
        if (own := in_rows(cell, length, facts)) and all(cells):
            fills = [replace(fill, cell=each or ()) for fill, each in zip(tile.fills, cells, strict=True)]
            held = held or held_at(own, fills, facts, knowledge.launch, may_be_stale=tile.is_refilled)
    if held is None or any(reads_memory(each) or not knowledge.is_faithful(each, facts) for each in cell):
        raise NotFollowedError(f"{read.array} is not a copy of one array")
    tests, value, otherwise = held
    tests = [each for each in tests if not holds_in_loops(each, scope)]
    value = converted(with_indices_as(lambda each: signed_form(each, scope), value), read.type)
    if not tests:
        return value
    test = all_of(signed_form(_without_common_terms(each), scope) for each in tests)
    return Select(test, value, converted(otherwise or zero(read.type), read.type), read.type)


def _without_common_terms(test: Expression) -> Expression:
    """`i + 3 >= 3` as `i >= 0`."""
    slack = margin(test)
    has_both = slack and all(() in dict(Polynomial.of(each).terms) for each in operands(test))
    return not_negative(slack) if slack and has_both else test
