"""Has one thread do the work of its whole team.

for (c = lane; c < n; c += 256) ...      ->      for (c = 0; c < n; ++c) ...
if (lane == 0) out[row] = total;         ->      out[row] = total;
total += x[first + lane];                ->      for (lane = 0; lane < 256; ++lane) total += x[first + lane];

Each lane's own iterations keep their order, and so do the statements: it is an order that the lanes could
have run in. What a lane kept in a variable from one statement to the next is computed again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

from mapo.rewrite.cooperation.shares import whole_range
from mapo.rewrite.cooperation.signs import without_barriers
from mapo.rewrite.cooperation.teams import Lanes, Team, as_digits, row_widths
from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Barrier,
    Block,
    Comment,
    Declare,
    Expression,
    If,
    Loop,
    Name,
    Opaque,
    Program,
    Statement,
)
from mapo.rewrite.ir.accesses import Scope, accesses, can_jump, rewrite_in_scopes, scope_of
from mapo.rewrite.ir.build import TRUE, all_of, conjuncts, integer
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.traversal import (
    blocks,
    copied,
    dependent_names,
    expressions,
    loops,
    names_declared,
    names_in,
    names_used,
    names_written,
    replacing,
    rewrite_block,
    statements,
    substituting,
    visible_after,
    with_blocks,
)
from mapo.rewrite.reductions.operators import IDEMPOTENT
from mapo.rewrite.reductions.updates import update_of
from mapo.rewrite.steps.nest import reads_memory
from mapo.rewrite.symbolic.integers import known_value, number
from mapo.rewrite.symbolic.lockstep import NotFollowedError


def serialized(
    body: Block, program: Program, team: Team, totals: Mapping[str, str], taken: Set[str]
) -> tuple[Block, bool]:
    """With whether a load now comes after a store that it came before. Raises NotFollowedError."""
    serializer = _Serializer(program, team, totals, {*taken, *names_declared(body)})
    serial = serializer.block(rewrite_in_scopes(body, _size_of_grid), [])
    for loop in loops(serial):
        if loop.index.name in names_declared(loop.body):
            raise NotFollowedError(f"the loop on line {loop.line} would repeat a lane's earlier loops")
    return serial, serializer.moves_loads


def _size_of_grid(part: Expression, scope: Scope) -> Expression | None:
    """For a local that holds a multiple of it."""
    value = scope.resolve(part) if isinstance(part, Name) else part
    names = names_in(value) if isinstance(part, Name) else ()
    return value if names and all(each.startswith("gridDim.") for each in names) else None


def only_lane(condition: Expression, team: Team) -> tuple[int, list[Expression]] | None:
    """The one lane that can meet a condition, and the rest of the condition."""
    own = [test for test in conjuncts(condition) if names_in(test) == {team.lane.name}]
    outcomes = [known_value(team.lanes.at(lane, all_of(own))) for lane in range(team.size if own else 0)]
    lanes = [lane for lane, outcome in enumerate(outcomes) if outcome != 0]
    is_decided = len(lanes) == 1 and outcomes[lanes[0]]
    return (lanes[0], [test for test in conjuncts(condition) if test not in own]) if is_decided else None


@dataclass
class _Definition:
    """A statement that only sets variables which differ between lanes."""

    statement: Statement
    is_stale: bool = False  # something that it reads has changed since
    is_before_store: bool = False

    @cached_property
    def sets(self) -> set[str]:
        return names_written((self.statement,)) | visible_after((self.statement,))

    @cached_property
    def reads(self) -> set[str]:
        return names_used((self.statement,))


class _Serializer:
    def __init__(self, program: Program, team: Team, totals: Mapping[str, str], taken: set[str]) -> None:
        self._taken = taken
        self._program, self._team, self._lane, self._totals = program, team, team.lane, set(totals)
        self._operators = totals
        self._arrays = {each.name for each in program.arrays}
        self.moves_loads = False

    def block(self, block: Block, outer: list[_Definition]) -> Block:
        definitions, result = list(outer), list[Statement]()
        varying = self._varying(block, {self._lane.name}.union(*(each.sets for each in outer)))
        for position, statement in enumerate(block):
            own = (statement,)
            changed = names_written(own) - names_declared(own) | visible_after(own)
            if isinstance(statement, Barrier):
                continue
            if changed and changed <= varying and not _has_effects(own) and not self._has_own_total(own):
                definitions.append(_Definition(statement))
                continue
            if kept := sorted(changed & varying & names_used(block[position + 1 :])):
                raise NotFollowedError(f"each lane needs its own {kept[0]} after line {statement.line}")
            is_alike = not (
                names_used(own) & varying or names_written(own) & self._totals or _has_effects(own)
            )
            result += (
                without_barriers(own) if is_alike else self._for_all_lanes(statement, definitions, varying)
            )
            self._spoil(definitions, changed)
        return tuple(result)

    def _has_own_total(self, block: Block) -> bool:
        return bool((names_declared(block) - visible_after(block)) & self._totals)

    def _varying(self, block: Block, outer: Set[str]) -> set[str]:
        """Of the variables that are visible in the block itself. Totals and global memory are the team's."""
        ours = self._totals | self._arrays
        results = {
            name
            for each in statements(block)
            if isinstance(each, Declare | Assign) and _has_effects((each,))
            for name in names_written((each,)) | visible_after((each,))
        }
        return dependent_names(block, {*outer, *results} - ours, ignored=ours) & {
            *outer,
            *visible_after(block),
        }

    def _spoil(self, definitions: list[_Definition], changed: Set[str]) -> None:
        buffers = set(map(self._program.buffer, changed))
        for each in definitions:
            each.is_stale |= bool(set(map(self._program.buffer, each.reads - each.sets)) & buffers)
            each.is_before_store |= bool(changed & self._arrays)

    def _for_all_lanes(
        self, statement: Statement, definitions: list[_Definition], varying: Set[str]
    ) -> Block:
        own, lane = (statement,), self._lane
        update = update_of(statement)
        is_alike = not (names_used(own) & varying or _has_effects(own))
        if (
            update
            and update.operator in IDEMPOTENT
            and is_alike
            and not names_in(update.operand) & names_written(own)
        ):
            return own  # as when every lane starts a maximum from the row's first element
        indices = _indices(definitions)
        statement_in_lanes = rewrite_block(own, substituting(indices))[0]
        changed = names_written(own) - names_declared(own)
        carries = bool(changed & varying)
        # A total that starts inside it is complete only when every lane has been through.
        is_plain = not any(isinstance(each, Barrier | Opaque) for each in statements(own))
        is_plain &= not self._has_own_total(own)
        # There is one copy of what all lanes change alike, so a lane would go on from where the last left it.
        is_plain &= not changed - varying - self._totals - self._arrays
        if isinstance(loop := statement_in_lanes, Loop) and is_plain and not carries:
            whole = self._joined(loop, varying) or self._in_two_levels(loop, varying)
            if whole:
                return whole
        if isinstance(statement, If | Loop) and not carries:
            head = with_blocks(statement_in_lanes, lambda _: ())
            if (
                not names_used((head,)) & varying
                and not _has_effects((head,))
                and not any(map(can_jump, blocks(statement)))
            ):
                self._spoil(definitions, names_written(own) if isinstance(statement, Loop) else set())
                bodies = iter(blocks(statement))
                return (with_blocks(head, lambda _: self.block(next(bodies), definitions)),)
        if not is_plain or can_jump(own):
            raise NotFollowedError(f"the lanes cannot take turns at line {statement.line}")
        self._spoil(
            definitions, names_written(own) - varying - self._totals - self._in_place(own, definitions)
        )
        if (
            isinstance(statement_in_lanes, If)
            and not statement_in_lanes.otherwise
            and (single := only_lane(statement_in_lanes.condition, self._team))
        ):
            guarded = (replace(statement_in_lanes, condition=all_of(single[1])),)
            alone = (*self._needed(guarded, definitions), *guarded)
            return (If(TRUE, rewrite_block(alone, replacing(lane, number(single[0], lane.type)))),)
        if loops(own) and any(self._operators.get(each) in ("argmax", "argmin") for each in changed):
            raise NotFollowedError(f"a tie on line {statement.line} would go to the first lane")
        body = (*self._needed(own, definitions), statement)
        return (Loop(lane, integer(0), integer(self._team.size), body, line=statement.line or 1),)

    def _in_place(self, block: Block, definitions: list[_Definition]) -> set[str]:
        """The arrays of which each lane touches just one element. Only its own store can change that."""
        found = accesses((*(each.statement for each in definitions), *block))
        places = {(access.array, access.subscripts) for access in found}
        counts = Counter(self._program.buffer(array) for array, _ in places)
        return {
            array
            for array, (index, *_) in (each for each in places if each[1])
            if counts[self._program.buffer(array)] == 1
            and (index.stride(self._lane.name) or Polynomial()).literal
        }

    def _joined(self, loop: Loop, varying: Set[str]) -> Block | None:
        whole = whole_range(loop, self._team.lanes, self._taken)
        if whole is None or names_used(whole) & (varying - names_declared(whole)):
            return None
        self._taken |= names_declared(whole)
        return whole

    def _in_two_levels(self, loop: Loop, varying: Set[str]) -> Block | None:
        """`for (n = warp; ...) for (p = lane_in_warp; ...)`, or the other way round."""
        lane, size = self._lane, self._team.size
        high, low = (Name(each, lane.type) for each in ("the row", "the column"))
        for width in row_widths((loop,), {"x": size, "y": 1}):
            (split,) = rewrite_block((loop,), as_digits(lane, width, high, low))
            assert isinstance(split, Loop)
            for outer, inner in permutations((Lanes(high, size // width), Lanes(low, width))):
                whole = whole_range(split, outer, self._taken)
                used = names_used(whole or ())
                if not whole or outer.index.name in used or used & (varying - names_declared(whole)):
                    continue
                *before, joined = whole
                assert isinstance(joined, Loop)
                if inner.index.name in names_used((*before, replace(joined, body=()))):
                    continue
                self._taken |= names_declared(whole)
                row = _Serializer(
                    self._program, replace(self._team, size=inner.count), self._operators, self._taken
                )
                body = row.block(rewrite_block(joined.body, replacing(inner.index, lane)), [])
                self.moves_loads |= row.moves_loads
                return (*before, replace(joined, body=body))
        return None

    def _needed(self, block: Block, definitions: list[_Definition]) -> Block:
        wanted, found = names_used(block), list[Statement]()
        for each in reversed(definitions):
            if each.sets & wanted:
                if each.is_stale:
                    raise NotFollowedError(f"what line {each.statement.line} read has changed")
                self.moves_loads |= bool(each.reads & self._arrays) and (
                    each.is_before_store or bool(names_written(block) & self._arrays)
                )
                wanted |= each.reads
                found.insert(0, each.statement)
        return copied(tuple(found))


def _indices(definitions: list[_Definition]) -> Mapping[str, Expression]:
    """The integers among them that never change, in terms of the lane."""
    block = (*(each.statement for each in definitions if not each.is_stale), end := Comment(""))
    changing = names_written(tuple(each.statement for each in definitions))
    found = scope_of(block, end).definitions
    return {name: value for name, value in found.items() if not reads_memory(value) and name not in changing}


def _has_effects(block: Block) -> bool:
    return any(isinstance(part, Atomic) for part in expressions(block))
