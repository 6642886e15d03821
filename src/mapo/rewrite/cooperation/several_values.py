"""Where threads combine a few values at once, gives each value statements of its own.

for (d = 0; d < 2; ++d) part[d][t] = sum[d];      ->      part[0][t] = sum[0];  part[1][t] = sum[1];
if (lane < 2) out[lane] = part[lane][0];          ->      if (lane == 0) out[0] = part[0][0];  ...
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from mapo.rewrite.cooperation.block_size import with_numbers_folded
from mapo.rewrite.cooperation.signs import cooperates
from mapo.rewrite.cooperation.teams import Lanes
from mapo.rewrite.ir import Block, Declare, Element, If, Loop, Opaque, Statement
from mapo.rewrite.ir.accesses import accesses, can_jump, scoped_statements
from mapo.rewrite.ir.build import all_of, binary, conjuncts
from mapo.rewrite.ir.renaming import in_one_scope, with_fresh_locals
from mapo.rewrite.ir.traversal import (
    copied,
    expressions,
    names_declared,
    names_in,
    names_used,
    names_written,
    operands,
    replacing,
    rewrite_block,
    rewrite_statements,
    statements,
)
from mapo.rewrite.normalize.structs import LONGEST_ARRAY, without_structs
from mapo.rewrite.symbolic.integers import known_value, number


def with_short_arrays_apart(body: Block, shared: Set[str], taken: Set[str]) -> Block:
    """Those of a thread's own that it passes to others."""
    passing = tuple(
        each
        for each in statements(body)
        if not isinstance(each, If | Loop) and (cooperates((each,)) or names_written((each,)) & shared)
    )
    arrays = {
        each.name
        for each in statements(body)
        if isinstance(each, Declare)
        and len(each.shape) == 1
        and 0 < (known_value(each.shape[0]) or 0) <= LONGEST_ARRAY
    } & names_used(passing)
    taken = {*taken, *names_declared(body)}

    def rule(loop: Statement) -> Block | None:
        if not isinstance(loop, Loop) or can_jump(loop.body) or _has_text(loop.body):
            return None
        own = (each for each in expressions(loop.body) if isinstance(each, Element) and each.array in arrays)
        start, stop, step = (known_value(each) for each in operands(loop))
        if start is None or stop is None or not step or not 0 < stop - start <= LONGEST_ARRAY:
            return None
        if not any(loop.index.name in names_in(each) for each in own):
            return None
        inside, result = rewrite_statements(loop.body, rule), tuple[Statement, ...]()
        for value in range(start, stop, step):
            copy = rewrite_block(inside, replacing(loop.index, number(value, loop.index.type)))
            result = in_one_scope(result, copy, taken) or result
        return with_fresh_locals(result, taken)

    if not arrays:
        return body
    return without_structs(with_numbers_folded(copied(rewrite_statements(body, rule))), taken)


def _has_text(block: Block) -> bool:
    return any(isinstance(each, Opaque) for each in statements(block))


def with_last_lanes_apart(body: Block, shared: Set[str], lanes: Lanes) -> Block:
    """Those few that each store a result of their own."""
    body = copied(body)
    scopes = {id(statement): scope for statement, scope in scoped_statements(body)}

    def rule(branch: Statement) -> Block | None:
        if (
            not isinstance(branch, If)
            or branch.otherwise
            or cooperates(branch.then)
            or _has_text(branch.then)
        ):
            return None
        scope, own = scopes[id(branch)], names_declared(branch.then)
        reads = [each for each in accesses(branch.then) if each.array in shared]
        if any(each.operation != "read" for each in reads) or can_jump(branch.then):
            return None
        if not any(lanes.index.name in names_in(scope.resolve(each.element)) for each in reads):
            return None
        if names_written(branch.then) & (names_declared(body) - own | names_in(branch.condition)):
            return None
        tests = [
            each
            for each in conjuncts(branch.condition)
            if names_in(scope.resolve(each)) == {lanes.index.name}
        ]
        outcomes = [known_value(lanes.at(each, scope.resolve(all_of(tests)))) for each in range(lanes.count)]
        if None in outcomes or not 1 < sum(map(bool, outcomes)) <= LONGEST_ARRAY:
            return None
        rest = [each for each in conjuncts(branch.condition) if each not in tests]
        return tuple(
            replace(branch, condition=all_of([binary("==", lanes.index, lane), *rest]))
            for lane, passes in enumerate(outcomes)
            if passes
        )

    return copied(rewrite_statements(body, rule))
