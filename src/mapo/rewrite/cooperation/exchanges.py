"""Replaces what the threads of a team pass to each other with `Reduce` nodes.

part[t] = sum;  __syncthreads();                            total = Reduce(+, sum);
for (half ...) { part[t] += part[t + half]; ... }     ->    if (lane == 0) out[row] = total;
if (t == 0) out[row] = part[0];

Statements that each thread runs on its own stay, and what they leave in variables are the inputs. The rest
is run on those inputs for the whole block. Where a statement that stays reads a result of that, it gets a
formula for it. So nothing here knows a tree from a ladder: only the results count.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, count

from mapo.rewrite.cooperation.combinations import Combinations
from mapo.rewrite.cooperation.inputs import Version
from mapo.rewrite.cooperation.signs import is_shared
from mapo.rewrite.cooperation.teams import Team
from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Barrier,
    Binary,
    Block,
    Call,
    Comment,
    Declare,
    Element,
    Evaluate,
    Expression,
    If,
    Loop,
    Name,
    Program,
    Shuffle,
    Statement,
)
from mapo.rewrite.ir.accesses import can_jump
from mapo.rewrite.ir.build import conjuncts, converted
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import (
    blocks,
    dependent_names,
    expressions,
    has_atomic,
    names_declared,
    names_in,
    names_used,
    names_written,
    operands,
    rewrite,
    rewrite_operands,
    statements,
    subexpressions,
    visible_after,
    with_blocks,
    with_operands,
)
from mapo.rewrite.ir.types import BOOL, VOID
from mapo.rewrite.normalize.locals import first_use
from mapo.rewrite.steps.nest import is_written
from mapo.rewrite.symbolic.lockstep import Active, Allowance, Lockstep, NotFollowedError
from mapo.rewrite.symbolic.terms import UNDEFINED, Value

OWN_TIES = (
    "which of two equal values wins depends on the threads that hold them. If the first should, let each"
    " merge also take `other == best && other_index < index`"
)


def without_exchanges(
    body: Block, program: Program, team: Team, taken: Set[str], allowance: Allowance
) -> tuple[Block, bool]:
    """With whether a load now comes later than it did. Raises NotFollowedError."""
    shared = {each.name for each in body if is_shared(each) and isinstance(each, Declare)}
    exchanges = _Exchanges(program, team, shared, {*taken, *names_declared(body)}, allowance)
    kept = exchanges.block(tuple(each for each in body if not is_shared(each)), range(exchanges.threads))
    exchanges.combinations.place_reductions()
    return _flattened(kept), exchanges.combinations.moves_loads


@dataclass
class _Nested:
    """A branch or a loop whose blocks may still gain statements."""

    statement: Statement
    bodies: list[_Kept]


_Kept = list[list[Statement] | _Nested]


def _flattened(kept: _Kept) -> Block:
    result: list[Statement] = []
    for each in kept:
        if isinstance(each, _Nested):
            bodies = iter(each.bodies)
            result.append(with_blocks(each.statement, lambda _: _flattened(next(bodies))))  # noqa: B023
        else:
            result += each
    return tuple(result)


class _Exchanges(Lockstep):
    def __init__(
        self, program: Program, team: Team, shared: Set[str], taken: set[str], allowance: Allowance
    ) -> None:
        super().__init__(len(team.mates), shared, allowance)
        self._team, self._taken = team, taken
        self._arrays = {each.name for each in program.arrays}
        self._steady = {name for name in self._arrays if not is_written(program, name)}
        self._versions: dict[str, Version] = {}
        self._varying = {team.lane.name}
        self._held: dict[str, Name] = {}  # variables whose values are only here, and not in what stays
        self._set_by_some: set[str] = set()
        self._clock = count()
        self._kept: _Kept = []
        self._formulas: dict[tuple[Expression, Expression], Name] = {}  # those named for this statement
        self.variables |= {name: list(values) for name, values in team.positions.items()}
        self.combinations = Combinations(team, self._new_name)

    def _new_name(self, wanted: str) -> str:
        self._taken.add(name := free_name(f"{wanted}_all", self._taken))
        return name

    def given(self, variable: Name) -> list[Value]:
        version = self._versions.setdefault(variable.name, Version(variable, True, None, -1))
        version.variable = variable
        owners = self._team.mates if version.is_uniform else [1 << thread for thread in range(self.threads)]
        inputs = {owner: self.terms.of(variable, origin=(version, owner)) for owner in set(owners)}
        return [inputs[owner] for owner in owners]

    def state_of(self, array: str) -> Hashable:
        if array not in self._steady:
            raise NotFollowedError(f"{array} may change")
        return None

    def block(self, block: Block, active: Active) -> _Kept:
        outer, self._kept = self._kept, []
        for statement in block if active else ():
            self._statement(statement, active)
        kept, self._kept = self._kept, outer
        return kept

    def _statement(self, statement: Statement, active: Active) -> None:
        own, is_all, self._formulas = (statement,), len(active) == self.threads, {}
        shuffles = any(isinstance(part, Shuffle) for part in expressions(own))
        sends = shuffles or bool(names_written(own) & self.shared)
        waits = Barrier() in statements(own)
        if isinstance(statement, Comment | Barrier):
            self._kept.append([statement] * is_all)
        elif is_all and not (sends or waits or names_used(own) & {*self._held, *self.shared}):
            self._keep(statement, active)
        elif not (sends or waits) and (
            isinstance(statement, Declare) or (is_all and not self._singles_out(statement))
        ):
            self._first_that_works(statement, active, self._settle, self._run, self._enter)
        else:
            self._first_that_works(
                statement, active, self._run, self._enter, *[self._settle] * (not sends and not waits)
            )

    def _singles_out(self, statement: Statement) -> bool:
        return (
            isinstance(statement, If)
            and len(self._taking(statement.condition, range(self.threads))[0]) < self.threads
        )

    def _first_that_works(
        self, statement: Statement, active: Active, *ways: Callable[[Statement, Active], bool]
    ) -> None:
        for way in ways:
            if way(statement, active):
                return
        if self.combinations.merges.has_own_ties:
            raise NotFollowedError(OWN_TIES)
        raise NotFollowedError(
            f"line {statement.line} passes values between threads in a way that is no reduction"
        )

    def _run(self, statement: Statement, active: Active) -> bool:
        """Only here, on symbols."""
        own = (statement,)
        if names_written(own) & self._arrays:
            return False
        saved = dict(self.variables), dict(self.cells)
        try:
            self.step(statement, active)
        except NotFollowedError:
            self.variables, self.cells = saved
            return False
        left: list[Statement] = [Barrier()] * (Barrier() in statements(own))
        changed = names_written(own) - names_declared(own)
        self._held |= {
            part.name: part for part in expressions(own) if isinstance(part, Name) and part.name in changed
        }
        if isinstance(statement, Declare):
            self._held[statement.name] = Name(statement.name, statement.type)
            left.append(replace(statement, value=None, qualifier=""))
        self._forget(names_declared(own) - visible_after(own))
        self._kept.append(left)
        return True

    def _settle(self, statement: Statement, active: Active) -> bool:
        """It stays, with formulas for the values that were exchanged."""
        own = (statement,)
        try:
            for name in sorted(names_written(own) & self._held.keys()):
                if first_use(own, name) != "overwritten":
                    self._bring_back(self._held[name], active)
            changing = names_written(own) | names_declared(own) if blocks(statement) else set()
            if isinstance(statement, Assign) and isinstance(statement.target, Name):
                value = self._settled(Evaluate(statement.value), active, changing)
                self._keep(replace(statement, value=next(operands(value))), active)
            else:
                self._keep(self._settled(statement, active, changing), active)
        except NotFollowedError:
            return False
        return True

    def _bring_back(self, variable: Name, active: Active) -> None:
        value = self.combinations.formula(self.evaluate(variable, active), active, variable.type)
        self._keep(Assign(variable, value), active)

    def _settled(self, statement: Statement, active: Active, changing: Set[str]) -> Statement:
        def rule(part: Expression) -> Expression | None:
            is_held = isinstance(part, Name) and part.name in self._held and part.name not in changing
            if isinstance(part, Binary | Call) and not has_atomic(part):
                with suppress(NotFollowedError):  # else it may be the last step, as in `s[0] + s[1]`
                    return with_operands(part, lambda operand: rewrite(operand, rule))
            elif not is_held and not (isinstance(part, Element) and part.array in self.shared):
                return None
            formula = self.combinations.formula(self.evaluate(part, active), active, part.type)
            if (names_in(part) | names_in(formula)) & changing:
                raise NotFollowedError(f"{format_expression(part)} changes")
            is_for_all = len(active) == self.threads and isinstance(part, Element) and bool(changing)
            return self._named(formula, part) if is_for_all else converted(formula, part.type)

        settled = rewrite_operands(statement, rule)
        is_known = isinstance(statement, If) and not names_in(statement.condition) & changing
        sides = iter(
            self._taking(statement.condition, active)
            if isinstance(statement, If) and is_known
            else (active, active)
        )

        def inside(block: Block) -> Block:
            taking = next(sides)
            return tuple(self._settled(each, taking, changing) for each in block if taking)

        return with_blocks(settled, inside)

    def _named(self, formula: Expression, place: Expression) -> Expression:
        """A long formula is not repeated inside a loop."""
        parts = list(subexpressions(formula))
        is_total = not any(
            isinstance(each, Element) or (isinstance(each, Binary) and each.type.is_integer) for each in parts
        )
        if len(parts) < 3 or not is_total or not isinstance(place, Element):
            return converted(formula, place.type)
        if (place, formula) not in self._formulas:
            self._formulas[place, formula] = own = Name(self._new_name(place.array), place.type)
            self._keep(Declare(own.name, own.type, formula, qualifier="const"), range(self.threads))
        return self._formulas[place, formula]

    def _taking(self, condition: Expression, active: Active) -> tuple[Active, Active]:
        """The threads that may find it true, and those that may find it false."""
        then, is_decided = active, True
        for test in conjuncts(condition):
            try:
                then = list(compress(then, self.numbers(test, then)))
            except NotFollowedError:
                is_decided = False
        return then, sorted(set(active) - set(then)) if is_decided else active

    def _keep(self, statement: Statement, active: Active) -> None:
        own, is_all = (statement,), len(active) == self.threads
        changed = (names_written(own) - names_declared(own) | visible_after(own)) - self._arrays
        values = None
        if isinstance(statement, Declare | Assign) and len(changed) == 1:
            saved = dict(self.variables)
            with suppress(NotFollowedError):
                self.step(statement, active)
                values = self.variables[min(changed)]
            self.variables = saved
        varying = dependent_names(
            own, self._varying - {name for name in changed if first_use(own, name) == "overwritten"}
        )
        has_results = any(isinstance(part, Atomic) for part in expressions(own))
        after: list[Statement] = [statement]
        self._kept.append(after)
        for name in changed:
            self._renew(name, is_all and not has_results and name not in varying, after if is_all else None)
        self._set_by_some |= set() if is_all else changed
        if values and (
            not is_all or all(isinstance(each, int) or each.constant is not None for each in values)
        ):
            self.variables[min(changed)] = values

    def _renew(self, name: str, is_uniform: bool, after: list[Statement] | None) -> None:
        self._forget({name})
        self._versions[name] = Version(Name(name, VOID), is_uniform, after, next(self._clock))
        self._varying |= set() if is_uniform else {name}

    def _forget(self, names: Set[str]) -> None:
        for name in names:
            if name in self._versions:
                self._versions.pop(name).died = next(self._clock)
            self.variables.pop(name, None)
            self._held.pop(name, None)
            self._varying.discard(name)

    def _enter(self, statement: Statement, active: Active) -> bool:
        """A branch or a loop stays, and the statements in it are taken one by one."""
        if not isinstance(statement, If | Loop):
            return False
        own = (statement,)
        sides = self._taking(statement.condition, active) if isinstance(statement, If) else (active,)
        tests = conjuncts(statement.condition) if isinstance(statement, If) else list(operands(statement))
        is_decided = isinstance(statement, If) and not set(sides[0]) & set(sides[-1])
        changed = names_written(own) - names_declared(own) - self._arrays
        try:
            head = self._settled(with_blocks(statement, lambda _: ()), active, set())
            if not is_decided and (
                not all(self._is_known_to_team(test, active) for test in tests) or _jumps(own)
            ):
                return False
            for name in () if is_decided else sorted(changed & self._held.keys()):
                if first_use(own, name) != "overwritten":
                    self._bring_back(self._held[name], active)
        except NotFollowedError:
            return False
        bodies, spoiled = list[_Kept](), dict[str, Name]()
        for body, taking in zip(blocks(statement), sides, strict=True):
            held, self._set_by_some = dict(self._held), set()
            if not is_decided and (bodies or isinstance(statement, Loop)):
                self._lose(changed, None)
            if isinstance(statement, Loop):
                self._renew(statement.index.name, True, None)
            kept = self.block(body, taking)
            self._forget(names_declared((with_blocks(statement, lambda _: body),)))  # noqa: B023
            if is_decided:
                self._spoil(self._set_by_some & changed, held)
            else:
                self._leave(body, changed, kept, taking, repeats=isinstance(statement, Loop))
                spoiled |= {name: each for name, each in self._held.items() if name in changed}
            bodies.append(kept)
        after: list[Statement] = []
        self._kept += [_Nested(head, bodies), after]
        if not is_decided:
            self._lose(changed, after if len(active) == self.threads else None)
            self._spoil(spoiled.keys(), spoiled)
        self._set_by_some = changed
        return True

    def _is_known_to_team(self, test: Expression, active: Active) -> bool:
        """Whether it is the same for a whole team, or follows from a thread's place alone."""
        settled = self._settled(Evaluate(test), active, set())
        with suppress(NotFollowedError):
            if test.type == BOOL and self.numbers(test, active):
                return True
        return not names_used((settled,)) & self._varying and not has_atomic(test)

    def _lose(self, names: Set[str], after: list[Statement] | None) -> None:
        """Their values now depend on a path that is not known."""
        self.cells = {cell: value for cell, value in self.cells.items() if cell[0] not in names}
        for name in names - self.shared:
            self._renew(name, False, after)

    def _spoil(self, names: Set[str], held: Mapping[str, Name]) -> None:
        """After a branch in which some threads set them."""
        for name in names:
            variable = held.get(name) or self._held.get(name)
            self._renew(name, False, None)
            if variable:
                self._held[name], self.variables[name] = variable, [UNDEFINED] * self.threads

    def _leave(self, body: Block, changed: Set[str], kept: _Kept, active: Active, *, repeats: bool) -> None:
        outer, self._kept = self._kept, kept
        for name in sorted(changed & self._held.keys()):
            try:
                self._bring_back(self._held[name], active)
            except NotFollowedError:
                if repeats and first_use(body, name) != "overwritten":
                    raise
                self.variables[name] = [UNDEFINED] * self.threads
        self._kept = outer


def _jumps(block: Block) -> bool:
    return any(can_jump(body) for statement in block for body in blocks(statement))
