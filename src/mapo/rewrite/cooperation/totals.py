"""Sees through a reduction whose only use is one atomic update of a total that other teams add to.

sum_all = Reduce(+, sum);                          ->      atomicAdd(total, sum);
if (lane == 0) atomicAdd(total, sum_all);

Every thread then stands alone, and `privatize` or `accumulate` regroups the updates for any other launch.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from mapo.rewrite.cooperation.serializing import only_lane
from mapo.rewrite.cooperation.teams import Team
from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Barrier,
    Block,
    Comment,
    Declare,
    Evaluate,
    Expression,
    If,
    Name,
    Opaque,
    Program,
    Reduce,
    Statement,
)
from mapo.rewrite.ir.accesses import Scope, scope_of
from mapo.rewrite.ir.build import all_of, is_builtin
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.ir.traversal import (
    names_in,
    names_used,
    names_written,
    operands,
    replacing,
    rewrite_block,
    root,
    statements,
    with_blocks,
)
from mapo.rewrite.normalize.dead_code import without_dead_code
from mapo.rewrite.steps.nest import code, reads_memory


def with_atomics_in_every_lane(body: Block, program: Program, team: Team) -> Block | None:
    nodes = {each.results[0]: each for each in body if isinstance(each, Reduce) and len(each.parts) == 1}
    last = max((at for at, each in enumerate(body) if isinstance(each, Reduce)), default=len(body))
    atomics: dict[Reduce, Statement] = {}
    rest = list(body[:last])
    body = (*rest, *_without_copies(body[last:], nodes.keys()))
    for statement in body[last:]:
        scope = scope_of(body, statement)
        is_last = statement is code(body)[-1]  # then no one reads the copies that it makes
        direct = with_blocks(statement, lambda inner: _without_copies(inner, nodes.keys()))
        updates, tests = _by_one_lane(direct if is_last else statement, scope, team)
        for atomic in updates:
            node = nodes.get(atomic.arguments[0]) if isinstance(atomic.arguments[0], Name) else None
            if not node or node in atomics or intrinsic(atomic.function).combines != node.operator:
                return None
            target = (
                atomic.target
                if names_in(atomic.target) <= program.parameters
                else scope.resolve(atomic.target)
            )
            if target.type != node.parts[0].type or not _is_shared_total(target, tests, body, program):
                return None
            update = Evaluate(replace(atomic, target=target, arguments=node.parts))
            atomics[node] = If(all_of(tests), (update,)) if tests else update
        rest += [] if updates else [statement]
    result = tuple(atomics[each] if isinstance(each, Reduce) and each in atomics else each for each in rest)
    result = without_dead_code(tuple(each for each in result if not isinstance(each, Barrier | Comment)))
    result = without_dead_code(_without_copies(result, {each.parts[0] for each in atomics}))
    is_done = not any(isinstance(each, Reduce | Barrier) for each in statements(result))
    return result if atomics and is_done and not names_used(result) & {each.name for each in nodes} else None


def _without_copies(block: Block, ends: Set[Name]) -> Block:
    """After `sum = sum_all;`, the rest reads `sum_all`. One of the two must be among `ends`."""
    for at, statement in enumerate(block):
        match statement:
            case Assign(Name() as copy, Name() as source, ""):
                pass
            case Declare(name, of, Name() as source):
                copy = Name(name, of)
            case _:
                continue
        rest = block[at + 1 :]
        is_text = any(isinstance(each, Opaque) for each in statements(rest))
        is_steady = not {copy.name, source.name} & names_written(rest) and not is_text
        if {copy, source} & set(ends) and copy.type == source.type and is_steady:
            return block[:at] + _without_copies(rewrite_block(rest, replacing(copy, source)), ends)
    return block


def _is_shared_total(target: Expression, tests: list[Expression], body: Block, program: Program) -> bool:
    """Whether target and tests follow from the team's place, and other blocks have that target too."""
    values = (*operands(root(target)), *tests)
    names = set().union(*map(names_in, values))
    if any(map(reads_memory, values)) or not all(
        each in program.parameters or is_builtin(each) for each in names
    ):
        return False
    blocks = {each for each in names_used(body) if each.startswith("blockIdx.")}
    is_fixed = names_in(target) <= program.parameters
    return not names & names_written(body) and (is_fixed or bool(blocks - names_in(target)))


def _by_one_lane(statement: Statement, scope: Scope, team: Team) -> tuple[list[Atomic], list[Expression]]:
    """The updates of a branch that one lane of each team takes for just those, and its other tests."""
    if not isinstance(statement, If) or statement.otherwise:
        return [], []
    single, inside = only_lane(scope.resolve(statement.condition), team), code(statement.then)
    atomics = [each.value for each in inside if isinstance(each, Evaluate) and isinstance(each.value, Atomic)]
    return (atomics, single[1]) if single and len(atomics) == len(inside) else ([], [])
