"""Runs statements for all the threads of a block at once. Indices are numbers, and data are terms.

Lockstep is one of the orders in which threads may run, so code without a race has no other result.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass
from itertools import compress

from mapo.gpus import WARP_SIZE
from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Barrier,
    Binary,
    Block,
    Call,
    Cast,
    Comment,
    Constant,
    Declare,
    Element,
    Evaluate,
    Expression,
    If,
    Loop,
    Macro,
    Name,
    Select,
    Shuffle,
    Statement,
    Type,
    While,
)
from mapo.rewrite.ir.build import assigned_value, binary, converted
from mapo.rewrite.ir.intrinsics import intrinsic
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.traversal import expressions, names_declared, operands, root, statements
from mapo.rewrite.ir.types import BOOL
from mapo.rewrite.symbolic.integers import computed, is_whole, known_value
from mapo.rewrite.symbolic.terms import UNDEFINED, Term, Terms, Value

_COST_OF_RESULT = 10  # times that of looking one up

Cell = tuple[str, tuple[int, ...]]  # an element of a shared array
Active = Sequence[int]  # threads, by their number in the block


class NotFollowedError(Exception):
    """Code does something that cannot be followed without its data. The message is a clause."""


@dataclass
class Allowance:
    """The operations, of all threads together, that may still be followed."""

    left: int = 6_000_000

    def spend(self, operations: int) -> None:
        self.left -= operations
        if self.left < 0:
            raise NotFollowedError("it takes too many steps")


class Lockstep(ABC):
    def __init__(self, threads: int, shared: Set[str], allowance: Allowance | None = None) -> None:
        self.terms = Terms()
        self.threads = threads
        self.shared = shared
        self.variables: dict[str, list[Value]] = {}  # the lists are never changed
        self.cells: dict[Cell, Value] = {}
        self._writers: dict[Cell, int] = {}
        self._allowance = allowance or Allowance()

    @abstractmethod
    def given(self, variable: Name) -> list[Value]:
        """What each thread holds in a variable that no statement here has set."""

    @abstractmethod
    def state_of(self, array: str) -> Hashable:
        """Loads of one element give one value for as long as this stays the same."""

    def values_of(self, variable: Name) -> list[Value]:
        if variable.name not in self.variables:
            self.variables[variable.name] = self.given(variable)
        return self.variables[variable.name]

    def evaluate(self, node: Expression, active: Active) -> list[Value]:
        self._allowance.spend(len(active) + 10)
        match node:
            case Constant():
                return [int(node.value) if known_value(node) is not None else self.terms.of(node)] * len(
                    active
                )
            case Name():
                values = self.values_of(node)
                return [values[thread] for thread in active]
            case Macro():
                return self.evaluate(node.expansion, active)
            case Element() if node.array in self.shared:
                return [self._read(cell, node.type) for cell in self._cells(node, active)]
            case Shuffle():
                return self._shuffled(node, active)
            case Atomic():
                raise NotFollowedError(f"it needs the result of {node.function}")
        rows = list(zip(*(self.evaluate(each, active) for each in operands(node)), strict=True))
        rows = rows or [()] * len(active)
        results = {row: self._applied(node, row) for row in set(rows)}
        self._allowance.spend(_COST_OF_RESULT * len(results))
        return [results[row] for row in rows]

    def numbers(self, node: Expression, active: Active) -> list[int]:
        found = [value for value in self.evaluate(node, active) if isinstance(value, int)]
        if len(found) < len(active):
            raise NotFollowedError(f"{format_expression(node)} does not follow from the block's shape")
        return found

    def _applied(self, node: Expression, values: tuple[Value, ...]) -> Value:
        known = [value for value in values if isinstance(value, int)]
        if values and len(known) == len(values) and (result := computed(node, known)) is not None:
            return result
        match node:
            case Cast():
                return self.terms.converted(values[0], node.operand.type, node.type)
            case Select():
                then = self.terms.converted(values[1], node.then.type, node.type)
                otherwise = self.terms.converted(values[2], node.otherwise.type, node.type)
                if isinstance(values[0], int):
                    return then if values[0] else otherwise
                return self.terms.choice(values[0], then, otherwise, node.type)
            case Binary(operator="&&" | "||") if known and bool(known[0]) == (node.operator == "||"):
                return int(bool(known[0]))
            case Binary(operator="&&" | "||") if known and node.left.type == node.right.type == BOOL:
                return next(value for value in values if isinstance(value, Term))
        return self.terms.of(node, values, self.state_of(node.array) if isinstance(node, Element) else None)

    def _cells(self, element: Element, active: Active) -> list[Cell]:
        columns = [self.numbers(subscript, active) for subscript in element.subscripts]
        return [(element.array, tuple(column[at] for column in columns)) for at in range(len(active))]

    def _read(self, cell: Cell, of: Type) -> Value:
        value = self.cells.get(cell, UNDEFINED)
        is_alike = is_whole(of) if isinstance(value, int) else value.type == of
        return value if is_alike else UNDEFINED

    def _shuffled(self, node: Shuffle, active: Active) -> list[Value]:
        offered = dict(zip(active, self.evaluate(node.value, active), strict=True))
        lanes, widths = self.numbers(node.lane, active), self.numbers(node.width, active)
        results = []
        for thread, lane, width in zip(active, lanes, widths, strict=True):
            if width < 1:
                raise NotFollowedError("a shuffle has no width")
            first, lane = thread - thread % width, lane % max(width, WARP_SIZE)
            sources = {
                "": first + lane % width,
                "up": thread - lane,
                "down": thread + lane,
                "xor": thread ^ lane,
            }
            source = sources[node.mode]
            # By the PTX specification, xor can reach earlier segments but not later ones.
            is_valid = source < first + width and (source >= first or node.mode == "xor")
            results.append(offered.get(source if is_valid else thread, UNDEFINED))
        return results

    def run(self, block: Block, active: Active) -> None:
        for statement in block if active else ():
            self.step(statement, active)

    def step(self, statement: Statement, active: Active) -> None:
        match statement:
            case Comment() | Barrier():
                pass
            case Declare(shape=()):
                self.variables[statement.name] = [UNDEFINED] * self.threads
                if statement.value is not None:
                    self._assign(Name(statement.name, statement.type), statement.value, active)
            case Assign():
                self._assign(statement.target, assigned_value(statement), active)
            case Evaluate(Atomic(function, Element() as target, (value,))) if target.array in self.shared:
                self._update_in_turn(function, target, value, active)
            case If():
                self._branch(statement, active)
            case While():
                self._repeat(statement.condition, statement.body, active)
            case Loop(index):
                self.step(Declare(index.name, index.type, statement.start), active)
                advance = Assign(index, statement.step, "+")
                self._repeat(binary("<", index, statement.stop), (*statement.body, advance), active)
            case _:
                raise NotFollowedError(f"line {statement.line} does more than compute")

    def _assign(self, target: Expression, value: Expression, active: Active) -> None:
        values = self.evaluate(converted(value, target.type), active)
        target = target.expansion if isinstance(target, Macro) else target
        if isinstance(target, Name):
            changed = list(self.values_of(target))
            for thread, each in zip(active, values, strict=True):
                changed[thread] = each
            self.variables[target.name] = changed
        elif isinstance(target, Element) and target.array in self.shared:
            cells = self._cells(target, active)
            self.cells.update(zip(cells, values, strict=True))
            self._note_writers(cells, active)
        else:
            raise NotFollowedError(f"it stores to {format_expression(target)}")

    def _update_in_turn(self, function: str, target: Element, value: Expression, active: Active) -> None:
        combining = intrinsic(function).combines
        if combining is None:
            raise NotFollowedError(f"it calls {function} on shared memory")
        either = Name("", target.type)
        node = Call(combining, (either, either), target.type) if combining.isalpha() else None
        operation = node or Binary(combining, either, either, target.type)
        values = self.evaluate(converted(value, target.type), active)
        cells = self._cells(target, active)
        for cell, each in zip(cells, values, strict=True):
            self.cells[cell] = self._applied(operation, (self._read(cell, target.type), each))
        self._note_writers(cells, active)

    def _note_writers(self, cells: list[Cell], active: Active) -> None:
        """A branch on data can be followed only for cells that one thread writes. The others get -1."""
        for cell, thread in zip(cells, active, strict=True):
            self._writers[cell] = thread if self._writers.get(cell, thread) == thread else -1

    def _repeat(self, condition: Expression, body: Block, active: Active) -> None:
        while active := list(compress(active, self.numbers(condition, active))):
            self.run(body, active)

    def _branch(self, branch: If, active: Active) -> None:
        tests = dict(zip(active, self.evaluate(branch.condition, active), strict=True))
        unknown = {thread: test for thread, test in tests.items() if isinstance(test, Term)}
        sides = (
            (branch.then, [each for each in active if tests[each] != 0]),
            (branch.otherwise, [each for each in active if each in unknown or tests[each] == 0]),
        )
        if not unknown:
            for body, taking in sides:
                self.run(body, taking)
            return
        inside = branch.then + branch.otherwise
        targets = (root(each.target) for each in statements(inside) if isinstance(each, Assign))
        outer = {
            each for each in targets if isinstance(each, Name) and each.name not in names_declared(inside)
        }
        for variable in outer:
            self.values_of(variable)
        variables, cells, writers, ends = self.variables, self.cells, self._writers, []
        for body, taking in sides:
            self.variables, self.cells, self._writers = dict(variables), dict(cells), {}
            self.run(body, taking)
            ends.append((self.variables, self.cells, self._writers))
        self.variables, self.cells, self._writers = variables, cells, writers

        def chosen(thread: int, then: Value, otherwise: Value, of: Type) -> Value:
            if thread in unknown:
                return self.terms.choice(unknown[thread], then, otherwise, of)
            return then if tests.get(thread) else otherwise

        for variable in outer:
            pairs = enumerate(zip(ends[0][0][variable.name], ends[1][0][variable.name], strict=True))
            variables[variable.name] = [chosen(at, one, other, variable.type) for at, (one, other) in pairs]
        types_of = {part.array: part.type for part in expressions(inside) if isinstance(part, Element)}
        for cell, thread in {**ends[0][2], **ends[1][2]}.items():
            is_alone = thread >= 0 and ends[0][2].get(cell, thread) == thread
            then, otherwise = (end[1].get(cell, UNDEFINED) for end in ends)
            of = then.type if isinstance(then, Term) and then is not UNDEFINED else types_of[cell[0]]
            cells[cell] = chosen(thread, then, otherwise, of) if is_alone else UNDEFINED
            self._note_writers([cell], [thread if is_alone else -1])
