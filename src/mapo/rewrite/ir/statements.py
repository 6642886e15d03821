"""Statements. A block is a tuple of them; `line` is the line in the author's file, or 0.

No local shadows another name, though loops and branches side by side may use the same names.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mapo.rewrite.ir.expressions import Constant, Expression, Name
from mapo.rewrite.ir.types import INT, Type

Dimension = Literal["x", "y", "z"]
DIMENSIONS: tuple[Dimension, ...] = ("x", "y", "z")
ONE = Constant("1", INT, 1)


@dataclass(frozen=True)
class _Located:
    line: int = field(default=0, kw_only=True, compare=False)


@dataclass(frozen=True)
class Comment(_Located):
    """With its `//` or `/* */`. A comment at the end of a line comes before that line's statement.

    An empty one is a blank line.
    """

    text: str


BLANK_LINE = Comment("")


@dataclass(frozen=True)
class Declare(_Located):
    """One variable, or with a `shape` one array. An array with an initializer list is an `Opaque`."""

    name: str
    type: Type
    value: Expression | None = None
    shape: tuple[Expression, ...] = ()
    qualifier: Literal["", "const", "constexpr", "__shared__"] = ""
    alignment: int = 0


@dataclass(frozen=True)
class Assign(_Located):
    """`target operator= value`; `operator` is "" for a plain assignment. `++x` is `x += 1`."""

    target: Expression  # a Name, an Element, or a Member of either
    value: Expression
    operator: str = ""


@dataclass(frozen=True)
class Evaluate(_Located):
    """An expression whose value is dropped: in lifted code, an `Atomic` or a call of `assert`."""

    value: Expression


@dataclass(frozen=True)
class If(_Located):
    condition: Expression
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Tile:
    """Marks a loop that a block runs one tile at a time: `origin <= index < origin + size`."""

    origin: Name
    size: Constant
    whole: tuple[Expression, Expression]  # the start and stop of the loop that was tiled


@dataclass(frozen=True)
class Threads:
    """Marks a loop (of an axis: each tile) as shared out among the threads along a block's `dimension`."""

    dimension: Dimension
    count: Constant
    run: int = 1  # how many of a thread's iterations are adjacent
    is_vector: bool = False  # a run's accesses are to be vectors


@dataclass(frozen=True)
class Loop(_Located):
    """`for (type index = start; index < stop; index += step)`

    The step is positive, the body changes neither the index nor what the bounds read, and nothing reads the
    index afterwards (an earlier `int k;` is dropped). `i <= n` has the stop `n + 1`. Any other loop is an
    `Opaque`. Lifting leaves the fields from `tile` on unset.
    """

    index: Name
    start: Expression
    stop: Expression
    body: Block
    step: Expression = ONE
    unroll: int | None = None  # `#pragma unroll N`, or 0 for the bare pragma
    is_parallel: bool = False  # see Program
    launched: tuple[Dimension, int] | None = None  # the author's grid dimension, and iterations a block
    tile: Tile | None = None
    threads: Threads | None = None
    is_jammed: bool = False  # a thread runs it once for all its iterations of the parallel loops
    is_vector: bool = False  # it only copies adjacent, aligned elements, and becomes one wide access
    combines: tuple[
        str, ...
    ] = ()  # it is a butterfly of shuffles, with one of these plain operators for each
    is_copies: bool = False  # over the independent iterations that `unroll_and_jam` put side by side


@dataclass(frozen=True)
class While(_Located):
    """A loop that does not count in equal steps. It is left only in expanded code: see `Program`."""

    condition: Expression
    body: Block


@dataclass(frozen=True)
class Reduce(_Located):
    """Sets `results` to the reduction of `parts` over the threads of a team. Only in expanded code.

    The operators are those of `Reduction`.
    """

    operator: str
    parts: tuple[Name, ...]
    results: tuple[Name, ...]
    needs_numbers: bool = False  # it compares in some order, on which the fate of a NaN would depend


@dataclass(frozen=True)
class Jump(_Located):
    keyword: Literal["return", "break", "continue"]


@dataclass(frozen=True)
class Barrier(_Located):
    """`__syncthreads()`. In expanded code it may stand for less, such as `__syncwarp()`."""

    is_of_block: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class Opaque(_Located):
    """Whole statements as source text, without their indentation, and all that they may do.

    The sets hold names of variables and of arrays. An array whose address escapes is read, and is written
    unless it is const. `threadIdx.x` and its kin count as reads, also where a callee reads them.
    """

    text: str
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    declares: frozenset[str] = frozenset()  # names that later statements can see
    jumps: bool = False  # may leave by return, break, continue or goto
    synchronizes: bool = False  # barriers, shuffles, votes, fences, volatile, asm, printf


@dataclass(frozen=True)
class PerThread(_Located):
    """Inside parallel loops: code that each thread runs once, even if all its iterations are out of range.

    It opens no scope. Only rewrites make it, for barriers and for work that a block does together.
    """

    body: Block


Statement = (
    Comment | Declare | Assign | Evaluate | If | Loop | While | Reduce | Jump | Barrier | Opaque | PerThread
)
Block = tuple[Statement, ...]
