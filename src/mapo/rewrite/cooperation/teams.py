"""A team is the threads that work on one row: a block, a warp, part of one, or a column of a block.

A thread is then a lane of a team. `threadIdx` is left to number the teams, in a block of just those.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import prod

from mapo.gpus import WARP_SIZE
from mapo.rewrite.cooperation.block_size import Shape
from mapo.rewrite.ir import Binary, Block, Dimension, Expression, Name, Select
from mapo.rewrite.ir.accesses import Scope, rewrite_in_scopes
from mapo.rewrite.ir.build import add, builtin, converted, integer, is_builtin, multiply
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import (
    Rule,
    expressions,
    names_in,
    replacing,
    rewrite,
    rewrite_block,
    substituting,
)
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.symbolic.integers import folded_numbers, known_value, number


@dataclass(frozen=True)
class Lanes:
    index: Name
    count: int

    def at(self, lane: int, value: Expression) -> Expression:
        return folded_numbers(rewrite(value, replacing(self.index, number(lane, self.index.type))))


@dataclass(frozen=True)
class Team:
    block: Shape
    dimension: Dimension
    size: int
    lane: Name
    row: int = 0  # the threads along x, if the author's block had rows and this one is flat

    @property
    def lanes(self) -> Lanes:
        return Lanes(self.lane, self.size)

    @property
    def block_of_teams(self) -> Shape:
        return {**self.block, self.dimension: self.block[self.dimension] // self.size}

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """The lane and the `threadIdx` of each thread of the author's block."""
        found: dict[str, list[int]] = {}
        threads, below = range(prod(self.block.values())), 1
        for dimension in DIMENSIONS:
            own = [thread // below % self.block[dimension] for thread in threads]
            below *= self.block[dimension]
            if dimension == self.dimension:
                found[self.lane.name], own = [at % self.size for at in own], [at // self.size for at in own]
            found[f"threadIdx.{dimension}"] = own
        return found

    @cached_property
    def mates(self) -> list[int]:
        """For each thread, those of its team, as a set of bits."""
        teams = list(zip(*(self.positions[f"threadIdx.{each}"] for each in DIMENSIONS), strict=True))
        members = Counter[tuple[int, ...]]()
        for thread, team in enumerate(teams):
            members[team] += 1 << thread
        return [members[team] for team in teams]


def teams_of(block: Shape, lane: Name) -> list[Team]:
    """The likeliest first."""
    widths = [block["x"], *(size for size in (WARP_SIZE, 16, 8, 4, 2) if block["x"] % size == 0)]
    found = [Team(block, "x", size, lane) for size in dict.fromkeys(widths) if size > 1]
    return [*found[:2], *[Team(block, "y", block["y"], lane)] * (block["y"] > 1), *found[2:]]


def in_lanes(body: Block, team: Team) -> Block:
    own = builtin("threadIdx", team.dimension)
    first = multiply(own, team.size) if team.block_of_teams[team.dimension] > 1 else integer(0)
    body = rewrite_block(body, substituting({own.name: add(first, team.lane)}))
    ends = {name: max(values) for name, values in team.positions.items()}

    def rule(part: Expression, scope: Scope) -> Expression | None:
        if isinstance(part, Select) and _holds_in_every_lane(scope.resolve(part.condition), team):
            return converted(rewrite(part.then, lambda inner: rule(inner, scope)), part.type)
        if not isinstance(part, Binary) or not part.type.is_integer or (divisor := _divisor(part)) is None:
            return None
        dividend = scope.polynomial(part.left)
        quotient, remainder = dividend.divided_by(Polynomial.of(divisor))
        is_counting = all(by > 0 for _, by in dividend.terms) and all(
            isinstance(atom, Name) and (is_builtin(atom.name) or atom == team.lane) for atom in dividend.atoms
        )
        is_ours = team.lane.name in dividend.names or (dividend.names and not remainder)
        largest = remainder.value(ends) if is_counting and is_ours else None
        if largest is None or largest >= divisor:
            return None
        return converted((quotient if part.operator in ("/", ">>") else remainder).expression(), part.type)

    return rewrite_in_scopes(body, rule)


def _holds_in_every_lane(test: Expression, team: Team) -> bool:
    values = (number(lane, team.lane.type) for lane in reversed(range(team.size)))
    outcomes = (known_value(folded_numbers(rewrite(test, replacing(team.lane, each)))) for each in values)
    return names_in(test) == {team.lane.name} and all(outcomes)


def in_rows_of(body: Block, block: Shape, width: int) -> tuple[Block, Shape]:
    """A flat block as rows of that many threads, with `threadIdx.x / width` as `threadIdx.y`."""
    x, y = builtin("threadIdx", "x"), builtin("threadIdx", "y")
    rows: Shape = {**block, "x": width, "y": block["x"] // width}
    team = Team(rows, "y", rows["y"], Name("the row", UNSIGNED))
    body = in_lanes(rewrite_block(body, replacing(x, add(multiply(y, width), x))), team)
    return rewrite_block(body, replacing(team.lane, y)), rows


def as_digits(whole: Name, width: int, high: Name, low: Name) -> Rule:
    """Replaces `whole / width` and `whole % width`, however they are spelled."""

    def rule(part: Expression) -> Expression | None:
        if not isinstance(part, Binary) or not part.type.is_integer or _divisor(part) != width:
            return None
        is_whole = Polynomial.of(part.left) == Polynomial.of(whole)
        return converted(high if part.operator in ("/", ">>") else low, part.type) if is_whole else None

    return rule


def row_widths(body: Block, block: Shape) -> list[int]:
    """Those that a flat block may be meant to have."""
    found = (
        _divisor(part) for part in expressions(body) if isinstance(part, Binary) and part.type.is_integer
    )
    widths = [
        each for each in dict.fromkeys(found) if each and 2 < each < block["x"] and block["x"] % each == 0
    ]
    return widths[:2] if block["y"] == 1 else []


def _divisor(part: Binary) -> int | None:
    right = known_value(part.right)
    if right is None or right < 1:
        return None
    is_mask = part.operator == "&" and (right + 1).bit_count() == 1
    return right + 1 if is_mask else {"/": right, "%": right, ">>": 1 << min(right, 32)}.get(part.operator)
