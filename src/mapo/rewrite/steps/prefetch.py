"""Loading the next tile while the block works on this one."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated

from mapo.rewrite.ir import (
    Assign,
    Barrier,
    Block,
    Call,
    Declare,
    Element,
    Evaluate,
    If,
    Loop,
    PerThread,
    Program,
    Statement,
    Unary,
)
from mapo.rewrite.ir.accesses import scope_of
from mapo.rewrite.ir.build import add, binary, integer, literal_value, negation, substituted, subtract
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.renaming import renamed
from mapo.rewrite.ir.spreading import spreading
from mapo.rewrite.ir.traversal import names_in, replacing, rewrite_block
from mapo.rewrite.ir.types import INT, POINTER, VOID
from mapo.rewrite.steps.legality import find_loop, refusal
from mapo.rewrite.steps.naming import fresh, fresh_variable, generated_constants
from mapo.rewrite.steps.nest import bound_axes, check_shared_size, replaced, shared_arrays
from mapo.rewrite.steps.step import LoopLabel, Step, usual
from mapo.rewrite.steps.vectors import VECTOR_BYTES

COPY_ASYNC, WAIT_FOR_COPIES = "copy async", "wait for copies"  # calls, which emitting names and defines
_WAYS = ("registers", "async")


@dataclass(frozen=True)
class Prefetch(Step):
    """Keeps two of each shared tile of a loop, and fills one while the other is read.

        for (p0 ...)                          for (p0, starting a tile early ...)
            fill the tile; barrier;    ->         start to load the next tile;
            use it; barrier;                      use this one;
                                                  store the next one; barrier;

    With `via=async`, rows of 16-byte vectors go straight to shared memory, by `cp.async`.
    """

    command = "prefetch"
    loop: LoopLabel
    _: KW_ONLY
    via: Annotated[str, usual(*_WAYS)] = "registers"

    def apply(self, program: Program) -> Program:
        bound_axes(program)
        if self.via not in _WAYS:
            raise refusal(program, f"via is {' or '.join(_WAYS)}")
        outer, filling, work = _staged_loop(program, find_loop(program, self.loop))
        tiles = shared_arrays(filling)
        program, ahead = fresh_variable(program, f"next_{outer.index.name}", outer.index.type)
        program, stage = fresh_variable(program, "stage")
        names = {each.name for each in tiles}
        copies = rewrite_block(
            tuple(each for each in filling if each not in tiles), replacing(outer.index, ahead)
        )
        halves = _Halves(program, is_async=self.via == "async", tiles={each.name: each for each in tiles})
        starts, ends = halves.of(spreading(copies, names, (stage,)))
        if halves.is_async and not halves.waits:
            raise refusal(program, "no tile is copied in rows of 16-byte vectors", outer)
        turn = binary("/", subtract(ahead, outer.start), outer.step)
        is_more = binary("<", ahead, outer.stop)
        opening = (
            *(replace(each, shape=(integer(2), *each.shape)) for each in tiles),
            Declare(ahead.name, ahead.type, add(outer.index, outer.step), qualifier="const"),
            Declare(stage.name, INT, binary("%", turn, 2), qualifier="const"),
            *halves.registers,
            If(is_more, starts),
        )
        waiting = [Evaluate(Call(WAIT_FOR_COPIES, (), VOID))] * halves.waits
        body = (
            PerThread(opening),
            If(binary(">=", outer.index, outer.start), spreading(work, names, (subtract(1, stage),))),
            PerThread((If(is_more, ends), *waiting, Barrier())),
        )
        early = replace(
            outer,
            start=subtract(outer.start, outer.step)
            if literal_value(outer.start) != 0
            else Unary("-", outer.step, INT),
            body=body,
            unroll=1,
        )
        return check_shared_size(replaced(halves.program, outer, early))


def _staged_loop(program: Program, loop: Loop) -> tuple[Loop, Block, Block]:
    """The loop over its tiles, what fills the shared tiles there, and what uses them."""
    around = scope_of(program.body, loop).loops
    outer = next((each for each in around if loop.tile and each.index == loop.tile.origin), None)
    match outer and outer.body:
        case (PerThread((*filling, Barrier())), *work, PerThread((Barrier(),))) if outer and loop.tile:
            is_signed = all(each.type.kind == "signed" for each in (outer.index, outer.start, outer.stop))
            if not is_signed or outer.start != loop.tile.whole[0]:
                raise refusal(program, f"{loop.index.name} is unsigned, or is prefetched already", loop)
            return outer, tuple(filling), tuple(work)
    raise refusal(program, f"it needs tile_by_index and copy_to_shared along {loop.index.name} first", loop)


@dataclass
class _Halves:
    """Cuts copies into what starts them and what ends them."""

    program: Program
    is_async: bool
    tiles: dict[str, Declare]
    registers: Block = ()
    waits: bool = False

    def of(self, copies: Block) -> tuple[Block, Block]:
        starts, ends = list[Statement](), list[Statement]()
        for copy in copies:
            if isinstance(copy, If):  # tiles at an edge are rare, and are copied at the end in one go
                first, second = self.of(copy.then)
                starts.append(If(copy.condition, first))
                ends.append(
                    If(copy.condition, second, copy.otherwise)
                    if second
                    else If(negation(copy.condition), copy.otherwise)
                )
            else:
                assert isinstance(copy, Loop)
                first, second = self._turn(copy, copy.body)
                starts.append(replace(copy, body=first))
                ends += [replace(copy, body=second)] * bool(second)
        return tuple(starts), tuple(ends)

    def _turn(self, turns: Loop, body: Block) -> tuple[Block, Block]:
        match body:
            case (*indices, If(test, inside, ())):
                first, second = self._turn(turns, inside)
                return (*indices, If(test, first)), (*indices, If(test, second)) * bool(second)
            case (*indices, Declare() as vector, Loop(is_vector=True) as load, Loop() as store):
                if self.is_async and (call := self._async_copy(vector, load, store)):
                    self.waits = True
                    return (*indices, call), ()
                self.program, name = fresh(self.program, vector.name.replace("_vector", "_next"))
                self.registers += (replace(vector, name=name, shape=(turns.stop, *vector.shape)),)
                both = spreading(renamed((load, store), {vector.name: name}) or (), {name}, (turns.index,))
                return (*indices, both[0]), (*indices, both[1])
            case (*indices, Assign(Element(array) as cell, value)):
                self.program, name = fresh(self.program, array.replace("_tile", "_next"))
                self.registers += (Declare(name, cell.type, shape=(turns.stop,)),)
                held = Element(name, (turns.index,), cell.type)
                return (*indices, Assign(held, value)), (*indices, Assign(cell, held))
        raise refusal(self.program, "the block does more there than copy tiles")

    def _async_copy(self, vector: Declare, load: Loop, store: Loop) -> Statement | None:
        match load.body, store.body:
            case (Assign(_, source),), (Assign(Element(array, subscripts) as cell, _),):
                width, shape = literal_value(load.stop) or 0, self.tiles[array].shape
                pitch = Polynomial.of(shape[-1])
                is_whole = (
                    pitch.atoms <= generated_constants(self.program) and (pitch.value() or 1) % width == 0
                )
                is_row = store.index.name in names_in(subscripts[-1])
                is_copy = source.type.size == cell.type.size  # else it is widened on the way
                if (
                    is_whole
                    and is_row
                    and is_copy
                    and vector.alignment == self.tiles[array].alignment == VECTOR_BYTES
                ):
                    first = {store.index.name: integer(0)}
                    addresses = (Unary("&", substituted(each, first), POINTER) for each in (cell, source))
                    return Evaluate(Call(COPY_ASYNC, tuple(addresses), VOID))
        return None
