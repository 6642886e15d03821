"""The ways to read a cooperative kernel as threads that each stand alone, the likeliest first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from math import prod

from mapo.rewrite.cooperation.accumulators import with_running_totals
from mapo.rewrite.cooperation.block_size import Shape, with_known_block, with_numbers_folded
from mapo.rewrite.cooperation.exchanges import without_exchanges
from mapo.rewrite.cooperation.insets import without_idle_threads
from mapo.rewrite.cooperation.masked_trees import with_padded_trees
from mapo.rewrite.cooperation.merging import at_zero, uses_only_sum, with_loop_as_threads, with_whole_loops
from mapo.rewrite.cooperation.own_cells import with_own_work_in_variables
from mapo.rewrite.cooperation.parked import without_parked_rows
from mapo.rewrite.cooperation.regions import with_rows_apart
from mapo.rewrite.cooperation.rescaling import with_rescaled_sums_joined
from mapo.rewrite.cooperation.serializing import serialized
from mapo.rewrite.cooperation.several_values import with_last_lanes_apart, with_short_arrays_apart
from mapo.rewrite.cooperation.signs import cooperates, is_shared, without_barriers
from mapo.rewrite.cooperation.teams import Team, in_lanes, in_rows_of, row_widths, teams_of
from mapo.rewrite.cooperation.tidying import under_authors_names, without_copies
from mapo.rewrite.cooperation.tile_loops import with_plain_tile_loops
from mapo.rewrite.cooperation.tiles import without_tiles
from mapo.rewrite.cooperation.totals import with_atomics_in_every_lane
from mapo.rewrite.ir import (
    Barrier,
    Block,
    Declare,
    Dimension,
    Element,
    Expression,
    If,
    Loop,
    Name,
    Program,
    Reduce,
    Statement,
)
from mapo.rewrite.ir.accesses import accesses
from mapo.rewrite.ir.build import all_of, binary, builtin, conjuncts, integer
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import (
    loops,
    names_declared,
    names_written,
    replacing,
    rewrite_block,
    rewrite_statements,
    root,
    statements,
    substituting,
    with_blocks,
)
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.normalize.dead_code import without_dead_code
from mapo.rewrite.normalize.locals import localized
from mapo.rewrite.normalize.rerolling import reorders_floats, with_one_accumulator
from mapo.rewrite.normalize.structs import without_structs
from mapo.rewrite.normalize.temporaries import (
    with_choices_as_values,
    with_clamps_as_values,
    with_tests_in_place,
)
from mapo.rewrite.normalize.totals import with_guarded_atomics, without_subtotals
from mapo.rewrite.normalize.versions import split_variables
from mapo.rewrite.reductions.operators import Reduction
from mapo.rewrite.steps.nest import code, is_written
from mapo.rewrite.symbolic.lockstep import Allowance, NotFollowedError


@dataclass(frozen=True)
class Recovered:
    program: Program  # as written, with no cooperation left
    block: Shape  # that it is to be launched with, in the author's grid
    may_interfere: bool = (
        False  # barriers or loops ordered these threads' stores, so they are not known to be independent
    )


def recovered_kernels(
    program: Program,
    block: Shape,
    grid: Mapping[Dimension, Expression],
    arguments: Mapping[Name, int],
    taken: Set[str],
    *,
    is_finite: bool,
) -> Iterator[Recovered | NotFollowedError]:
    """Of expanded code. `arguments` stand for sizes of the block or a tile. A reading that fails says why."""
    program = replace(with_known_block(program, block, arguments), is_recovered=True)
    taken = {*taken, *names_declared(program.body)}
    body = with_choices_as_values(
        without_structs(with_tests_in_place(program.body), taken), lambda place: _is_on_chip(place, program)
    )
    body = split_variables(with_clamps_as_values(body), taken, lambda each: each.target.type.is_integer)
    program = with_padded_trees(replace(program, body=without_dead_code(with_plain_tile_loops(body))))
    forwarded = without_tiles(program, block, grid)
    is_ordered = _is_ordered_by_barriers(program)
    plain = forwarded or program
    if not cooperates(without_barriers(plain.body)):
        yield from _standing_alone(plain, block, is_ordered)
    lane = Name(free_name("lane", taken), UNSIGNED)
    allowance = Allowance()
    unparked = without_parked_rows(with_rows_apart(program, block, taken))
    for each in filter(None, (unparked, forwarded)):
        for body, team in _teams(each.body, block, lane):
            try:
                for found in _by_teams(
                    replace(each, body=body), team, {*taken, lane.name}, allowance, is_finite
                ):
                    is_one_team = prod(found.block.values()) == 1
                    yield replace(found, may_interfere=is_ordered and not is_one_team)
            except NotFollowedError as reason:
                yield reason
            if allowance.left < 0:
                return


def _standing_alone(program: Program, block: Shape, is_ordered: bool) -> Iterator[Recovered]:
    body = without_barriers(program.body)
    for each in ((body, block), *(in_rows_of(body, block, width) for width in row_widths(body, block))):
        if finer := with_loop_as_threads(*each):
            yield Recovered(_with_whole_loops(program, finer[0]), finer[1], may_interfere=True)
    program = _with_whole_loops(program, body)
    in_rows = [in_rows_of(program.body, block, width) for width in row_widths(program.body, block)]
    for inside, shape in filter(None, (without_idle_threads(program.body, block), *in_rows)):
        yield Recovered(replace(program, body=without_dead_code(inside)), shape, is_ordered)
    yield Recovered(program, block, is_ordered)


def _with_whole_loops(program: Program, body: Block) -> Program:
    """Also where each tile had a sum of its own."""
    body = with_whole_loops(without_dead_code(body))
    direct = without_subtotals(body, names_declared(body))
    if direct == body or len(loops(whole := with_whole_loops(direct))) == len(loops(body)):
        return replace(program, body=body)
    return replace(program.with_reordered_sums() if reorders_floats(body, direct) else program, body=whole)


def _is_on_chip(place: Expression, program: Program) -> bool:
    element = root(place)
    return not isinstance(element, Element) or program.array(element.array) is None


def _teams(body: Block, block: Shape, lane: Name) -> Iterator[tuple[Block, Team]]:
    """A block of rows may only use a thread's number in the whole; and a flat block may be meant as rows."""
    x, y = builtin("threadIdx", "x"), builtin("threadIdx", "y")
    if block["y"] > 1 and uses_only_sum(body, y, x, block["x"]):
        body, block = at_zero(body, y), {**block, "x": block["x"] * block["y"], "y": 1}
    yield from ((body, team) for team in teams_of(block, lane)[:2])
    if block["y"] > 1:
        places = {x.name: binary("%", x, block["x"]), y.name: binary("/", x, block["x"])}
        flat: Shape = {**block, "x": block["x"] * block["y"], "y": 1}
        yield rewrite_block(body, substituting(places)), Team(flat, "x", flat["x"], lane, block["x"])
    yield from ((body, team) for team in teams_of(block, lane)[2:])
    for width in row_widths(body, block):
        in_rows, rows = in_rows_of(body, block, width)
        yield in_rows, Team(rows, "y", rows["y"], lane)


def _by_teams(
    program: Program, team: Team, taken: set[str], allowance: Allowance, is_finite: bool
) -> Iterator[Recovered]:
    shared = {each.name for each in program.body if isinstance(each, Declare) and is_shared(each)}
    body = with_short_arrays_apart(in_lanes(program.body, team), shared, taken)
    body = with_own_work_in_variables(with_last_lanes_apart(body, shared, team.lanes), shared, team, taken)
    apart, body = body, _with_one_accumulator_each(body)
    program = program.with_reordered_sums() if reorders_floats(apart, body) else program
    body, moves_loads = without_exchanges(body, program, team, taken, allowance)
    body = _with_joined_branches(without_dead_code(body))
    for node in (each for each in statements(body) if isinstance(each, Reduce)):
        reduction = Reduction(node.operator, node.parts)
        program = program.with_reordered_sums() if reduction.reorders_floats else program
        program = replace(
            program, may_take_either_zero=program.may_take_either_zero or reduction.may_take_either_zero
        )
    own = builtin("threadIdx", team.dimension)
    alone, is_one_team = (
        with_atomics_in_every_lane(
            _with_joined_branches(without_copies(body, names_declared(body))), program, team
        ),
        team.block_of_teams[team.dimension] == 1,
    )
    serial: Recovered | NotFollowedError
    try:
        serial = _by_one_lane(program, body, team, taken, moves_loads=moves_loads, is_finite=is_finite)
    except NotFollowedError as reason:
        serial = reason
    if alone and (is_one_team or uses_only_sum(alone, own, team.lane, team.size)):
        alone = rewrite_block(at_zero(alone, own), replacing(team.lane, own))
        meets = prod(team.block_of_teams.values()) > 1 and any(
            isinstance(each, Barrier) and each.is_of_block for each in statements(program.body)
        )
        one_block = _team_by_team(serial, taken) if isinstance(serial, Recovered) and not meets else None
        # A lane's update now comes before the other lanes' loads.
        lanes = replace(program, body=with_guarded_atomics(alone), one_block=one_block)
        body_in_rows, rows = (
            in_rows_of(lanes.body, team.block, team.row) if team.row else (lanes.body, team.block)
        )
        yield Recovered(_moving(replace(lanes, body=body_in_rows), moves_loads=True), rows)
    if isinstance(serial, NotFollowedError):
        raise serial
    yield serial


def _with_one_accumulator_each(block: Block) -> Block:
    return with_one_accumulator(tuple(with_blocks(each, _with_one_accumulator_each) for each in block))


def _team_by_team(serial: Recovered, taken: Set[str]) -> Block | None:
    """All of a block's work for one thread, if that is right however the buffers overlap."""
    body = serial.program.body
    for dimension, teams in serial.block.items():
        team = Name(free_name(f"team_{dimension}", {*taken, *names_declared(body)}), UNSIGNED)
        if teams > 1:
            body = (
                Loop(
                    team,
                    integer(0),
                    integer(teams),
                    rewrite_block(body, replacing(builtin("threadIdx", dimension), team)),
                ),
            )
    return None if serial.program.needs_distinct_buffers else body


def _by_one_lane(
    program: Program, body: Block, team: Team, taken: set[str], *, moves_loads: bool, is_finite: bool
) -> Recovered:
    totals: dict[str, str] = {}
    try:
        body = with_running_totals(with_rescaled_sums_joined(body), totals, taken, is_finite=is_finite)
    except NotFollowedError:
        totals.clear()
        body = with_running_totals(body, totals, taken, is_finite=is_finite)
    body = split_variables(
        without_dead_code(localized(body)), taken, lambda each: not names_written((each,)) & totals.keys()
    )
    body, recomputes = serialized(body, program, team, totals, taken)
    body = without_subtotals(without_dead_code(with_numbers_folded(body)), totals.keys())
    body = with_whole_loops(body, may_reorder=program.reorders_floats)
    body = under_authors_names(program, without_dead_code(body), totals.keys(), taken)
    return Recovered(_moving(replace(program, body=body), moves_loads or recomputes), team.block_of_teams)


def _with_joined_branches(block: Block) -> Block:
    """`if (warp == 0) { if (lane == 0) ... }` with one condition."""

    def rule(outer: Statement) -> Block | None:
        match outer:
            case If(first, then, ()) if len(code(then)) == 1:
                match _with_joined_branches(code(then)):
                    case [If(second, inside, ())]:
                        return (replace(outer, condition=all_of([first, *conjuncts(second)]), then=inside),)
        return None

    return rewrite_statements(block, rule)


def _moving(program: Program, moves_loads: bool) -> Program:
    return replace(program, relaxes_order=True).with_distinct_buffers() if moves_loads else program


def _is_ordered_by_barriers(program: Program) -> bool:
    """Whether one thread may touch what another stored in global memory before a barrier."""
    if Barrier() not in statements(program.body):
        return False
    found = [
        each
        for each in accesses(program.body)
        if program.array(each.array) and is_written(program, each.array)
    ]
    places = {(program.buffer(each.array), id(each.statement)) for each in found}
    is_repeated = any(Barrier() in statements(loop.body) for each in found for loop in each.scope.loops)
    return is_repeated or len(places) > len({buffer for buffer, _ in places})
