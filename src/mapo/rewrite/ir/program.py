"""A kernel as the rewriter sees it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from mapo.errors import Location
from mapo.rewrite.ir import Element
from mapo.rewrite.ir.expressions import Constant, Expression, Name
from mapo.rewrite.ir.statements import DIMENSIONS, Block, Comment, Declare, Dimension, Loop
from mapo.rewrite.ir.types import UNSIGNED, Type

GRID_END = Name("gridDim.x", UNSIGNED)


@dataclass(frozen=True)
class Array:
    """A pointer parameter, or a `__device__` or `__constant__` variable, that the kernel can reach."""

    name: str
    type: Type  # of an element
    space: Literal["global", "constant"] = "global"
    alias_of: str | None = None  # from `--arg y=x`
    is_restricted: bool = False  # by the author, which settles that it overlaps no other
    restrict_at: int | None = None  # where `__restrict__` can go in the header, unless it is there already


@dataclass(frozen=True)
class Header:
    """The definition's text up to, but not including, the body's opening brace."""

    text: str
    bounds_span: tuple[int, int]  # of `__launch_bounds__(...)`; if there is none, empty and before the name
    indent: str = "    "  # one level, as the author writes it


@dataclass(frozen=True)
class Program:
    """A kernel's body, in one of two forms.

    **As written**: what one thread runs, statement for statement, with `threadIdx.x` and its kin as names,
    shared arrays, barriers and returns. Every kernel has this form, if only as one `Opaque`.

    **A nest**: the launch is gone. The body is comments and then one `Loop` with `is_parallel`, whose body
    is the next parallel loop and nothing else, and so on for one to three loops (the axes), with the
    author's `x` innermost. The innermost body holds all the author's other statements.

        int col = blockIdx.x * blockDim.x + threadIdx.x;        parallel for row in [0, m)
        int row = blockIdx.y * blockDim.y + threadIdx.y;   ->     parallel for col in [1, n - 1)
        if (row >= m || col < 1 || col >= n - 1) return;            ...
        ...

    - An axis has the author's name and type and a step of 1. Its bounds come from the guards (or from a
      grid-stride loop, or the launch) and read only scalar parameters and constants, but see `grid_axis`.
      Other guards stay `If`s.
    - No iteration touches an element that another writes, except through atomics. Rewrites rely on it.
    - There is no other thread or block index or size, but see `planes`, and no shared array, barrier or
      `return`. No `Opaque` jumps or synchronizes. Scalar parameters are not assigned.

    On the way from the first form to the second, code is **expanded**: helpers, shuffles, libraries and
    `while` loops are in the IR instead of being text. Such code is analysed, and never written out.
    `check` tests these rules.
    """

    path: str
    header: Header
    scalars: tuple[Name, ...]  # the parameters that are not pointers
    arrays: tuple[Array, ...]
    body: Block
    requirements: tuple[Expression, ...] = ()  # on the scalars; the output tests them
    # On `gridDim`, `blockDim` and the scalars: under such a launch the author's kernel runs just this nest.
    coverage: tuple[Expression, ...] = ()
    relaxes_order: bool = False  # the author's threads ran iterations, or their loads, in a fixed order
    needs_distinct_buffers: bool = False  # different pointers were taken not to overlap
    freezes_constants: bool = (
        False  # a helper's constant is a number here, and may come from any of the file's
    )
    pointers: tuple[tuple[str, Element], ...] = ()  # the author's, which were folded into subscripts
    is_recovered: bool = False  # the author's threads worked together, and this is what they computed
    # As in a launch option. The arguments that shaped their block, at the values that were given.
    pinned_sizes: tuple[str, ...] = ()
    one_block: Block | None = None  # what one of their blocks does, for one thread to fall back on
    # Dimensions of the grid that stay as they are launched. `blockIdx.y` and `gridDim.y` are then scalars.
    planes: tuple[Dimension, ...] = ()
    grid_controls: tuple[str, ...] = ()  # the `griddepcontrol` instructions that a nest's kernel opens with
    overlaps_earlier_kernel: bool = False  # which may still write what this one only reads
    # Lifting leaves the rest unset, unless it recovers a reduction.
    needs_headroom: bool = False  # an index may pass the end of its loop by up to a tile
    reorders_floats: bool = False
    may_take_either_zero: bool = False  # as the maximum of -0 and +0
    authors_words: frozenset[str] = frozenset()
    assumes_aligned: bool = False  # the user has stated that every buffer starts on a vector's boundary
    reserved: frozenset[str] = frozenset()  # names that new variables must avoid
    constants: tuple[Declare, ...] = ()  # tile sizes, declared at the top of the body
    block: tuple[tuple[Dimension, Constant], ...] = ()  # threads along each dimension, once a nest is bound
    keeps_grid: bool = False
    never_zero: frozenset[str] = frozenset()  # sizes at whose 0 the old launch had no blocks, and failed
    marks_grid: bool = (
        False  # the blocks come in two layers along z, which tells the new launch from old ones
    )
    peels_edges: bool = False
    folding: tuple[Dimension, int] | None = None  # as written: how many old threads a thread is to run
    restricted: frozenset[str] = frozenset()
    read_only: frozenset[str] = frozenset()  # arrays that are loaded with `__ldg`
    resident_blocks: int | None = None  # for `__launch_bounds__`

    @property
    def axes(self) -> tuple[Loop, ...]:
        """The parallel loops, outermost first; none in the form as written."""
        found: list[Loop] = []
        code: Block = tuple(statement for statement in self.body if not isinstance(statement, Comment))
        while len(code) == 1 and isinstance(code[0], Loop) and code[0].is_parallel:
            found.append(code[0])
            code = code[0].body
        return tuple(found)

    @property
    def grid_axis(self) -> Loop | None:
        """The axis that ends at `gridDim.x`, as the body reads that or no parameter says it. It must stay."""
        return next((axis for axis in self.axes if axis.stop == GRID_END), None)

    @property
    def free_dimensions(self) -> tuple[Dimension, ...]:
        """Those of the grid that are left for the axes."""
        return tuple(each for each in DIMENSIONS if each not in self.planes)

    @property
    def parameters(self) -> set[str]:
        """With the global variables that it uses."""
        return {scalar.name for scalar in self.scalars} | {array.name for array in self.arrays}

    def array(self, name: str) -> Array | None:
        return next((array for array in self.arrays if array.name == name), None)

    def buffer(self, name: str) -> str:
        """One name for all the pointers that are known to share a buffer."""
        array = self.array(name)
        return array.alias_of if array and array.alias_of else name

    def with_reordered_sums(self) -> Program:
        return replace(self, reorders_floats=True)

    def with_distinct_buffers(self) -> Program:
        return replace(self, needs_distinct_buffers=True)

    def with_headroom(self) -> Program:
        return replace(self, needs_headroom=True)

    def requiring(self, *conditions: Expression) -> Program:
        return replace(self, requirements=tuple(dict.fromkeys((*self.requirements, *conditions))))

    def location(self, line: int) -> Location:
        return Location(self.path, line)


@dataclass(frozen=True)
class Lifted:
    """What `lift(kernel)` returns."""

    as_written: Program
    nest: Program | None
    notes: tuple[str, ...] = ()  # why there is no nest, and what stayed opaque, each with its line
    is_expanded: bool = False  # the nest sees through code that `as_written` keeps as text
    nest_in_order: Program | None = None  # another, where that one adds floats in an order of its own
