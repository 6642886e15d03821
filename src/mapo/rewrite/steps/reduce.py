"""Sharing a thread's loops out among a warp, a block, or the rows of a block."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import product
from typing import Annotated, Self

from mapo.gpus import WARP_SIZE
from mapo.rewrite.dependences import carried_dependence
from mapo.rewrite.ir import (
    Assign,
    Barrier,
    Block,
    Call,
    Comment,
    Constant,
    Declare,
    Dimension,
    Element,
    Evaluate,
    Expression,
    If,
    Loop,
    Name,
    Opaque,
    PerThread,
    Program,
    Statement,
    Threads,
)
from mapo.rewrite.ir.accesses import can_jump
from mapo.rewrite.ir.build import binary, builtin, constant_value, integer, literal_value
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.traversal import (
    blocks,
    names_declared,
    names_used,
    names_written,
    operands,
    rewrite_block,
    rewrite_statements,
    statements,
    with_blocks,
)
from mapo.rewrite.ir.types import UNSIGNED, VOID
from mapo.rewrite.normalize.locals import value_after
from mapo.rewrite.reductions.loops import reductions_in
from mapo.rewrite.reductions.operators import EXPONENTIALS, Reduction, is_identity, lowest_finite
from mapo.rewrite.steps.combining import WHOLE_WARP, across_block, across_lanes, through_shared
from mapo.rewrite.steps.cudaize import add_dimension
from mapo.rewrite.steps.legality import find_loops, loop_labels, refusal
from mapo.rewrite.steps.naming import fresh_variable
from mapo.rewrite.steps.nest import (
    bound_axes,
    check_shared_size,
    code,
    items,
    offset_in_tile,
    point_body,
    replaced,
    thread_count,
    thread_number,
    tile_of,
    with_point_body,
)
from mapo.rewrite.steps.step import LoopLabels, Step, usual
from mapo.rewrite.steps.unroll import trip_count


@dataclass(frozen=True)
class ReduceLoops(Step):
    """Shares loops out among the threads along a free dimension of the block, and combines their results.

        for (j = 0; j < n; ++j)     reduce j x=32     for (j = threadIdx.x; j < n; j += 32) sum += a[j];
            sum += a[j];                 ->           sum = the total over the warp
        y[i] = sum;                                   if (threadIdx.x == 0) y[i] = sum;

    Outside those loops the threads all compute the same values, and the first of them stores.
    """

    command = "reduce"
    loops: LoopLabels
    _: KW_ONLY
    x: Annotated[int, usual(0)] = 0
    y: Annotated[int, usual(0)] = 0
    z: Annotated[int, usual(0)] = 0

    def apply(self, program: Program) -> Program:
        bound_axes(program)
        settings: dict[Dimension, int] = {"x": self.x, "y": self.y, "z": self.z}
        given = [(dimension, count) for dimension, count in settings.items() if count]
        if not self.loops or len(given) != 1 or given[0][1] < 2 or given[0][1].bit_count() != 1:
            raise refusal(
                program, "it needs loops, and one dimension with a power of two, as in: reduce j x=32"
            )
        if any(isinstance(statement, PerThread) for statement in statements(program.body)):
            raise refusal(program, "it must come before copy_to_shared and privatize, and only once")
        chosen = [loop for label in self.loops for loop in find_loops(program, label)]
        reductions = {id(loop): reductions_of(program, loop) for loop in chosen}
        program, count = add_dimension(program, *given[0])
        if self.x > WARP_SIZE and thread_count(program) != self.x:
            raise refusal(program, "a loop that is shared among several warps needs a block of its own")
        sharing = _Sharing(program, Threads(given[0][0], count), reductions)
        body = sharing.whole_body()
        program = with_point_body(sharing.program, body).with_distinct_buffers()
        for part in (part for parts in reductions.values() for part in parts):
            if part.reorders_floats:
                program = program.with_reordered_sums()
            elif part.may_take_either_zero:
                program = replace(program, may_take_either_zero=True)
        return check_shared_size(program)

    @classmethod
    def choices(cls, program: Program) -> Iterator[Self]:
        for label, count in product(loop_labels(program), (2**power for power in range(1, 11))):
            yield from (cls((label,), x=count), cls((label,), y=count))


def reductions_of(program: Program, loop: Loop) -> list[Reduction]:
    """Refuses unless nothing but these passes between the loop's iterations."""
    name = loop.index.name
    if loop.is_parallel or loop.tile or loop.threads or loop.index.type.size < 4:
        raise refusal(program, f"{name} is not a plain sequential loop", loop)
    if can_jump(loop.body):
        raise refusal(program, f"the loop {name} can be left early", loop)
    spread, plain = _with_plain_variables(loop)
    program, loop = replaced(program, loop, plain), plain
    outer = names_written(loop.body) - names_declared(loop.body) - {array.name for array in program.arrays}
    found = reductions_in(loop.body, outer, None if outer & spread.keys() else loop.index)
    if isinstance(found, tuple):
        reason = f"{found[0]} passes between iterations of {name}, and line {found[1].line} is no reduction"
        raise refusal(program, reason, found[1])
    for part in found:
        _check_start(program, loop, part)
    if dependence := carried_dependence(program, loop):
        raise refusal(program, str(dependence), loop)
    return [
        replace(part, variables=(each, *part.variables[1:]))
        for part in found
        for each in spread.get(format_expression(part.variables[0]), [part.variables[0]])
    ]


def _check_start(program: Program, loop: Loop, part: Reduction) -> None:
    first, name = literal_value(loop.start), format_expression(part.variables[0])
    is_ordered = part.variables[-1].type.kind == loop.index.type.kind or (first is not None and first >= 0)
    if part.operator in ("argmax", "argmin") and not is_ordered:
        raise refusal(program, f"the position of {name} passes between iterations with another sign", loop)
    if part.operator in EXPONENTIALS and _first_maximum(program, loop, part) is None:
        raise refusal(program, f"the running maximum {name} does not start from a constant", loop)


def _first_maximum(program: Program, loop: Loop, part: Reduction) -> Expression | None:
    bodies = (body for each in statements(program.body) for body in blocks(each))
    before = next(body[:at] for body in bodies for at, each in enumerate(body) if each is loop)
    value = value_after(before, part.variables[0])
    return value if value and constant_value(value) is not None else None


def _with_plain_variables(loop: Loop) -> tuple[dict[str, list[Expression]], Loop]:
    """The elements of each array that `unroll_and_jam` made of a variable, and the loop with the variable."""
    copies = (each for each in statements(loop.body) if isinstance(each, Loop) and each.is_copies)
    counts: dict[tuple[Expression, ...], int] = {(each.index,): trip_count(each) or 0 for each in copies}
    spread: dict[str, list[Expression]] = {}

    def rule(part: Expression) -> Expression | None:
        if not isinstance(part, Element) or part.subscripts not in counts:
            return None
        spread[part.array] = [replace(part, subscripts=(integer(n),)) for n in range(counts[part.subscripts])]
        return Name(part.array, part.type)

    return spread, replace(loop, body=rewrite_block(loop.body, rule))


@dataclass
class _Unsynchronized:
    """The buffers touched since the last barrier, each with whether only the first thread touched it."""

    reads: set[tuple[str, bool]] = field(default_factory=set)
    writes: set[tuple[str, bool]] = field(default_factory=set)

    def conflicts(self, later: _Unsynchronized) -> bool:
        pairs = [(self.writes, later.reads | later.writes), (self.reads, later.writes)]
        return any(
            name == other and not (is_first and other_is_first)
            for mine, theirs in pairs
            for name, is_first in mine
            for other, other_is_first in theirs
        )


class _Sharing:
    def __init__(self, program: Program, threads: Threads, reductions: dict[int, list[Reduction]]) -> None:
        self.program = self.original = program
        self.threads = threads
        self.reductions = reductions
        self.lane = builtin("threadIdx", threads.dimension)
        self.is_first = binary("==", self.lane, 0)
        self.is_in_warp = threads.dimension == "x" and threads.count.value <= WARP_SIZE
        self.mask: Expression = WHOLE_WARP
        self.arrays = {array.name for array in program.arrays}

    def whole_body(self) -> Block:
        """Whatever follows the last shared loop is left to the first thread."""
        body = point_body(self.program)
        last = max(position for position, statement in enumerate(body) if self.holds_loop(statement))
        setup = self.choose_mask()
        is_repeated = any(items(axis) > 1 for axis in self.program.axes) and self.threads.dimension == "x"
        shared = self.block(body[: last + 1], is_repeated, body[last + 1 :])
        return (PerThread(setup), *self.synchronized(shared))

    def choose_mask(self) -> Block:
        count = self.threads.count
        if not self.is_in_warp or count.value == WARP_SIZE:
            return ()
        self.program, self.mask = fresh_variable(self.program, "group", UNSIGNED)
        lanes = binary("-", binary("<<", Constant("1u", UNSIGNED, 1), count), 1)
        shift = binary("%", binary("-", thread_number(self.program), self.lane), WARP_SIZE)
        return (Declare(self.mask.name, UNSIGNED, binary("<<", lanes, shift), qualifier="const"),)

    def holds_loop(self, statement: Statement) -> bool:
        return any(id(inner) in self.reductions for inner in statements((statement,)))

    def block(self, block: Block, is_repeated: bool, ending: Block | None = None) -> Block:
        result: list[Statement] = []
        gather: Block = ()
        for position, statement in enumerate(block):
            result += gather
            gather = ()
            if isinstance(statement, Loop) and (parts := self.parts_of(statement)) is not None:
                combine, gather = self.combining(parts)
                gather += (self.barrier(),) if gather and is_repeated else ()
                finite, restored = self.around_infinity(statement, parts)
                is_shared = id(statement) in self.reductions
                result += [
                    *self.starting(parts, block[:position]),
                    *finite,
                    self.shared(statement) if is_shared else self.around_shared(statement, is_repeated),
                    *combine,
                ]
                gather += restored
            else:
                result.append(self.unshared(statement, is_repeated))
        if ending is None or is_repeated or not code(ending):
            result += gather
            gather = ()
        if ending and code(ending):
            result.append(If(self.is_first, (*gather, *ending)))
        return tuple(result)

    def parts_of(self, loop: Loop) -> list[Reduction] | None:
        """What to combine after a loop that is shared, or that only carries the parts of such loops."""
        if id(loop) in self.reductions:
            return self.reductions[id(loop)]
        inner = [each for each in statements(loop.body) if id(each) in self.reductions]
        parts = list(dict.fromkeys(part for each in inner for part in self.reductions[id(each)]))
        names = [name for part in parts for name in part.names]
        rest = rewrite_statements(loop.body, lambda each: () if id(each) in self.reductions else None)
        for each in inner:  # one of them may read what another adds up
            others = set(names).difference(*(part.names for part in self.reductions[id(each)]))
            rest += (each,) * bool(others & names_used((each,)))
        is_passed_on = not set(names) & (names_used((replace(loop, body=rest),)) | names_declared(rest))
        is_plain = len(set(names)) == len(names) == len(parts) and not can_jump(loop.body)
        return parts if parts and is_passed_on and is_plain else None

    def around_shared(self, loop: Loop, is_repeated: bool) -> Statement:
        """Each thread keeps its parts from one iteration to the next."""
        for each in statements(loop.body):
            if id(each) in self.reductions:
                self.reductions[id(each)] = []
        return self.unshared(loop, is_repeated)

    def shared(self, loop: Loop) -> Loop:
        if any(self.holds_loop(statement) for statement in loop.body):
            raise refusal(self.program, f"{loop.index.name} holds another of the loops", loop)
        return replace(loop, threads=self.threads)

    def unshared(self, statement: Statement, is_repeated: bool) -> Statement:
        if not self.holds_loop(statement):
            if not names_written((statement,)) & self.arrays:
                return statement
            if self.only_stores(statement):
                return If(self.is_first, (statement,))
        tests = tuple(Evaluate(operand) for operand in operands(statement))
        if not blocks(statement) or names_written(tests):
            reason = f"line {statement.line} must run once, yet others need its result"
            raise refusal(self.program, reason, statement)
        is_repeated |= isinstance(statement, Loop)
        changed = with_blocks(
            statement, lambda inner: self.synchronized(self.block(inner, is_repeated), tests)
        )
        if isinstance(changed, Loop) and self.touched(changed).conflicts(self.touched(changed)):
            if can_jump(changed.body):
                raise refusal(self.program, f"the loop {changed.index.name} can be left early", statement)
            return replace(changed, body=(*changed.body, self.barrier()))
        return changed

    def only_stores(self, statement: Statement) -> bool:
        """Whether it leaves nothing behind that the other threads would need."""
        if isinstance(statement, Declare) or (isinstance(statement, Opaque) and statement.declares):
            return False
        changed = names_written((statement,)) - names_declared((statement,))
        return changed <= self.arrays and not can_jump((statement,))

    def starting(self, parts: list[Reduction], before: Block) -> Block:
        """Only one thread may carry in what was accumulated before the loop."""
        resets = [
            Assign(variable, start)
            for part in parts
            for variable, start in part.restarts
            if not (
                (value := value_after(before, variable)) and is_identity("+", value) and part.operator != "*"
            )
        ]
        return (If(binary("!=", self.lane, 0), tuple(resets)),) if resets else ()

    def around_infinity(self, loop: Loop, parts: list[Reduction]) -> tuple[Block, Block]:
        """A thread whose share of a masked row starts with -inf must not take `exp(-inf - -inf)`."""
        before, after = list[Statement](), list[Statement]()
        for part in (each for each in parts if each.operator in EXPONENTIALS):
            top, total, *_ = part.variables
            if (start := _first_maximum(self.original, loop, part)) and constant_value(start) == -math.inf:
                before.append(Assign(top, lowest_finite(top.type)))
                after.append(If(binary("==", total, 0), (Assign(top, start),)))
        return tuple(before), tuple(after)

    def combining(self, parts: list[Reduction]) -> tuple[Block, Block]:
        """What every thread must run after a loop, and what those run that want its results."""
        count = self.threads.count
        if not parts:
            return (), ()
        if self.is_in_warp:
            return (across_lanes(self.program, parts, count, self.mask),), ()
        if self.threads.dimension == "x":
            self.program, combine, gather = across_block(self.program, parts, self.lane, count)
            return combine, gather
        axes = [axis for axis in self.program.axes if tile_of(axis).size.value > 1]
        shape = (count, *(tile_of(axis).size for axis in axes))
        mine = (self.lane, *map(offset_in_tile, axes))
        self.program, arrays, stores, gather = through_shared(self.program, parts, shape, mine)
        return (*arrays, *stores, self.barrier()), gather

    def barrier(self) -> Statement:
        if self.is_in_warp:
            return Evaluate(Call("__syncwarp", () if self.mask == WHOLE_WARP else (self.mask,), VOID))
        # Along x the block has one iteration of the axes, so its threads all take the same branches.
        return Barrier() if self.threads.dimension == "x" else PerThread((Barrier(),))

    def touched(self, *block: Statement) -> _Unsynchronized:
        is_first = all(isinstance(each, If) and each.condition == self.is_first for each in block)
        return _Unsynchronized(
            {(self.program.buffer(name), is_first) for name in names_used(block) & self.arrays},
            {(self.program.buffer(name), is_first) for name in names_written(block) & self.arrays},
        )

    def synchronized(self, block: Block, before: Block = ()) -> Block:
        """With a barrier wherever one thread may touch what another has."""
        result: list[Statement] = []
        earlier = self.touched(*before)
        for statement in block:
            now = self.touched(statement)
            if statement == self.barrier():
                earlier = _Unsynchronized()
            elif earlier.conflicts(now):
                ends = [end for end, each in enumerate(result, 1) if not isinstance(each, Comment)]
                result.insert(max(ends, default=0), self.barrier())
                earlier = _Unsynchronized()
            earlier = _Unsynchronized(earlier.reads | now.reads, earlier.writes | now.writes)
            result.append(statement)
        return tuple(result)
