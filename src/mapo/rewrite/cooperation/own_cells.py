"""Moves what a thread computes on its own from shared memory into variables.

part[t] = 0;                                 float part_own = 0;
for (...) part[t] += x[c];           ->      for (...) part_own += x[c];
                                             part[t] = part_own;

for (...) atomicAdd(&total, x[c]);   ->      for (...) total_own += x[c];
                                             atomicAdd(&total, total_own);
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from mapo.rewrite.cooperation.teams import Team
from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Barrier,
    Block,
    Declare,
    Element,
    Evaluate,
    Expression,
    If,
    Jump,
    Loop,
    Name,
    Opaque,
    Shuffle,
    Statement,
)
from mapo.rewrite.ir.accesses import Scope, accesses, can_jump, scope_of, scoped_statements
from mapo.rewrite.ir.build import add, conjuncts, constant_value, converted, integer
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.renaming import free_name, in_one_scope, with_fresh_locals
from mapo.rewrite.ir.traversal import (
    copied,
    expressions,
    has_atomic,
    names_declared,
    names_in,
    names_used,
    names_written,
    replacing,
    rewrite_block,
    rewrite_statements,
    statements,
    with_blocks,
)
from mapo.rewrite.ir.values import integer_value
from mapo.rewrite.reductions.operators import Reduction, identity

_MOST_CELLS = 8  # that one thread fills in a loop


def with_own_work_in_variables(body: Block, shared: Set[str], team: Team, taken: Set[str]) -> Block:
    taken = {*taken, *names_declared(body)}
    body = copied(
        _without_counting_loops(_with_fills_unrolled(body, shared, team, taken), shared, team, taken)
    )
    scopes = {id(statement): scope for statement, scope in scoped_statements(body)}
    return _OwnCells(shared, team, scopes, taken | names_declared(body)).block(body, Scope())


def _with_fills_unrolled(body: Block, shared: Set[str], team: Team, taken: set[str]) -> Block:
    """Where an array has several elements for each thread, which a loop computes in turn."""
    body = copied(body)
    scopes = {id(statement): scope for statement, scope in scoped_statements(body)}

    def rule(loop: Statement) -> Block | None:
        if not isinstance(loop, Loop) or can_jump(loop.body):
            return None
        if any(isinstance(each, Barrier | Opaque) for each in statements(loop.body)):
            return None
        start, stop, step = (scopes[id(loop)].polynomial(each) for each in (loop.start, loop.stop, loop.step))
        turns, rest = divmod(stop.literal or 0, team.size)
        if (start, step.literal, rest) != (Polynomial.of(team.lane), team.size, 0):
            return None
        uses = {each.operation for each in accesses(loop.body) if each.array in shared}
        if uses != {"write"} or not 1 <= turns <= _MOST_CELLS:
            return None
        result: Block | None = ()
        for turn in range(turns):
            index = Declare(loop.index.name, loop.index.type, add(loop.start, integer(turn * team.size)))
            result = None if result is None else in_one_scope(result, (index, *loop.body), taken)
        return result and with_fresh_locals(result, taken)

    return rewrite_statements(body, rule)


def _without_counting_loops(body: Block, shared: Set[str], team: Team, taken: set[str]) -> Block:
    """Likewise for a branch that each lane takes or not, by its data."""
    body = copied(body)

    def is_own_choice(branch: If) -> bool:
        tests = [names_in(scope_of(body, branch).resolve(each)) for each in conjuncts(branch.condition)]
        is_placed = any(each <= team.positions.keys() for each in tests)
        return not is_placed and any(team.lane.name in each for each in tests)

    def rule(loop: Statement) -> Block | None:
        if not (isinstance(loop, Loop) or (isinstance(loop, If) and is_own_choice(loop))) or any(
            isinstance(each, Barrier | Opaque) or each == Jump("return") for each in statements((loop,))
        ):
            return None
        before, after = list[Statement](), list[Statement]()
        for array in sorted(shared & names_written((loop,))):
            if atomic := _only_update(loop, array):
                taken.add(name := free_name(f"{array}_own", taken))
                own = Name(name, atomic.type)
                part = Reduction(str(intrinsic(atomic.function).combines), (own,))
                before.append(Declare(name, own.type, identity(part.operator, own.type), line=loop.line))
                after.append(Evaluate(replace(atomic, arguments=(own,)), line=loop.line))
                (loop,) = _updating((loop,), atomic.target, part)
        return (*before, loop, *after) if before else None

    return rewrite_statements(body, rule)


def _only_update(loop: Statement, array: str) -> Atomic | None:
    """If all that a loop does with the array is one kind of atomic update of one element."""
    found = [each for each in accesses((loop,)) if each.array == array]
    atomics = [each.statement.value for each in found if isinstance(each.statement, Evaluate)]
    kinds = {(each.function, each.target) for each in atomics if isinstance(each, Atomic)}
    if len(atomics) < len(found) or len(kinds) != 1 or any(each.operation != "atomic" for each in found):
        return None
    first = atomics[0]
    if not isinstance(first, Atomic) or first.target != found[0].element or first.type.kind == "other":
        return None
    is_fixed = not (names_in(first.target) - {array}) & (names_written((loop,)) | names_declared((loop,)))
    is_plain = all(isinstance(each, Atomic) and not has_atomic(each.arguments[0]) for each in atomics)
    return first if is_fixed and is_plain and intrinsic(first.function).combines else None


def _updating(block: Block, target: Expression, part: Reduction) -> Block:
    def rule(statement: Statement) -> Block | None:
        match statement:
            case Evaluate(Atomic(_, place, (value,))) if place == target:
                return part.merging(converted(value, target.type))
        return None

    return rewrite_statements(block, rule)


class _OwnCells:
    def __init__(self, shared: Set[str], team: Team, scopes: dict[int, Scope], taken: set[str]) -> None:
        self._shared, self._team, self._scopes, self._taken = shared, team, scopes, taken
        self._places: dict[Expression, set[tuple[int | None, ...]] | None] = {}

    def block(self, block: Block, scope: Scope) -> Block:
        result = list(block)
        for position, first in enumerate(result):
            scope = self._scopes.get(id(first), scope)
            if not isinstance(first, Assign) or first.operator or not isinstance(first.target, Element):
                continue
            cell = first.target
            if cell.array not in self._shared or self._shared & names_in(first.value) or _meets((first,)):
                continue
            end = position + 1
            while end < len(result) and self._is_private(result[end], cell, scope):
                end += 1
            while not any(
                each.element == cell and each.operation == "write" for each in accesses((result[end - 1],))
            ):
                end -= 1
            is_plain = isinstance(first.value, Name) or constant_value(first.value) is not None
            if end == position + 1 and is_plain:
                continue
            self._taken.add(name := free_name(f"{cell.array}_own", self._taken))
            own = Name(name, cell.type)
            between = [
                rewrite_block((each,), replacing(cell, own))[0] if cell.array in names_used((each,)) else each
                for each in result[position + 1 : end]
            ]
            start = Declare(name, cell.type, first.value, line=first.line)
            result[position:end] = [start, *between, replace(first, value=own)]
        return tuple(
            with_blocks(each, lambda inner: self.block(inner, self._scopes.get(id(each), Scope())))  # noqa: B023
            if isinstance(each, If) or Barrier() in statements((each,))
            else each
            for each in result
        )

    def _is_private(self, statement: Statement, cell: Element, scope: Scope) -> bool:
        """Whether no other thread can see the cell there. Without a barrier, one that did would race."""
        own = (statement,)
        if any(isinstance(each, Opaque | Jump) for each in statements(own)):
            return False
        if names_written(own) & (names_in(cell) - {cell.array}):
            return False
        found = [each for each in accesses(own) if each.array == cell.array]
        others = [each for each in found if each.element != cell or each.operation == "atomic"]
        if not others and not _meets(own):
            return True
        mine = self._cells(scope.resolve(cell))
        is_comparable = all(each.element.type.size == cell.type.size for each in others)
        if mine is None or len(mine) < len(self._team.mates) or not is_comparable:
            return False
        theirs = (self._cells(scope.resolve(each.scope.resolve(each.element))) for each in others)
        return all(each is not None and not each & mine for each in theirs)

    def _cells(self, element: Expression) -> set[tuple[int | None, ...]] | None:
        """Those that it is in any thread of the block."""
        assert isinstance(element, Element)
        if element not in self._places:
            positions = self._team.positions
            is_known = names_in(element) <= {element.array, *positions}
            threads = (
                dict(zip(positions, each, strict=True)) for each in zip(*positions.values(), strict=True)
            )
            cells = {
                tuple(integer_value(each, thread) for each in element.subscripts)
                for thread in threads
                if is_known
            }
            self._places[element] = cells if cells and not any(None in each for each in cells) else None
        return self._places[element]


def _meets(block: Block) -> bool:
    return Barrier() in statements(block) or any(
        isinstance(part, Shuffle | Atomic) for part in expressions(block)
    )
