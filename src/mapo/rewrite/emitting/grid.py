"""Which blocks run which tiles, and the launch that provides them."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace

from mapo.launch.sizes import Size, apply, tiles_for
from mapo.rewrite.ir import (
    Binary,
    Call,
    Cast,
    Constant,
    Dimension,
    Evaluate,
    Expression,
    If,
    Loop,
    Macro,
    Member,
    Name,
    Program,
    Unary,
)
from mapo.rewrite.ir.build import add, any_of, binary, builtin, converted, integer, literal_value, multiply
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import operands
from mapo.rewrite.ir.types import INT, LONG, VOID
from mapo.rewrite.steps.legality import refusal
from mapo.rewrite.steps.nest import MOST_BLOCKS, first_origin, items, starts_early, threads_of, tile_of

LAYERS = 2  # of a grid that marks the new launch


@dataclass(frozen=True)
class GridAxis:
    axis: Loop
    dimension: Dimension
    never_zero: frozenset[str]
    is_layered: bool = False  # its blocks are dealt out to the layers of the grid

    @property
    def position(self) -> Expression:
        own = builtin("blockIdx", self.dimension)
        before = multiply(builtin("blockIdx", "z"), builtin("gridDim", self.dimension))
        return add(before, own) if self.is_layered else own

    @property
    def count(self) -> Expression:
        return multiply(builtin("gridDim", self.dimension), LAYERS if self.is_layered else 1)

    @property
    def length(self) -> Expression:
        return (Polynomial.of(self.axis.stop) - Polynomial.of(first_origin(self.axis))).expression()

    @property
    def strides(self) -> bool:
        """Whether a block may have to take several tiles, as y and z have at most 65535 blocks."""
        if self.dimension == "x":
            return False
        size = int(tile_of(self.axis).size.value)
        length = Polynomial.of(self.length).value()
        if length is not None:
            return length > size * MOST_BLOCKS
        dimension, covered = self.axis.launched or ("x", 0)
        return dimension == "x" or covered > size

    @property
    def may_be_empty(self) -> bool:
        """Whether the range can be empty where the author's launch was still valid."""
        if self.axis.stop == GRID_END:
            return literal_value(self.axis.start) != 0
        if (length := Polynomial.of(self.length).value()) is not None:
            return length <= (Polynomial.of(self.axis.start).value() or 0)
        return not (self.is_named_size and self.axis.launched)

    @property
    def is_named_size(self) -> bool:
        """Whether its length is an argument at whose 0 the author's launch had no blocks."""
        is_size = isinstance(self.length, Name) and self.length.name in self.never_zero
        return is_size and not starts_early(self.axis)

    @property
    def is_empty(self) -> Expression:
        stop, start = self.axis.stop, self.axis.start
        match stop, literal_value(start):
            case Binary("-", whole, cut), int(first) if whole.type == INT and (less := literal_value(cut)):
                return binary("<=", whole, first + less)
        return binary("<=", stop, start)


def grid_axes(program: Program) -> list[GridAxis]:
    """Blocks follow the order of the threads, so that neighbours in the grid are neighbours in memory."""
    axes = sorted(program.axes, key=lambda axis: (axis.stop != GRID_END, threads_of(axis).dimension))
    natural = [
        GridAxis(axis, dimension, program.never_zero)
        for axis, dimension in zip(axes, program.free_dimensions, strict=False)
    ]
    kept = [GridAxis(axis, axis.launched[0], program.never_zero) for axis in axes if axis.launched]
    # A loop over tiles makes the compiler keep every address of a coarse thread in a register.
    is_costly = any(each.strides for each in natural) and any(items(axis) > 1 for axis in axes)
    can_keep = len({each.dimension for each in kept}) == len(axes) and not any(each.strides for each in kept)
    chosen = kept if can_keep and (is_costly or program.keeps_grid) else natural
    last = max(each.dimension for each in chosen)
    return [replace(each, is_layered=program.marks_grid and each.dimension == last) for each in chosen]


def other_block(program: Program) -> list[Expression]:
    """Tests of which one holds if the block, or the mark of the grid, is not the new launch's."""
    counts = {dimension: count for dimension, count in program.block if count.value > 1}
    wrong = [binary("!=", builtin("blockDim", each), counts.get(each, integer(1))) for each in DIMENSIONS]
    return wrong + [binary("!=", builtin("gridDim", "z"), LAYERS)] * program.marks_grid


def lacks_blocks(grid: list[GridAxis]) -> list[Expression]:
    wrong = []
    for along in grid:
        if not along.strides and along.axis.stop != GRID_END:
            blocks = converted(builtin("gridDim", along.dimension), LONG)
            blocks, size = multiply(blocks, LAYERS if along.is_layered else 1), tile_of(along.axis).size
            covered = add(first_origin(along.axis), multiply(blocks, size) if size.value > 1 else blocks)
            wrong.append(binary("<", covered, along.axis.stop))
    return wrong


def is_empty(grid: list[GridAxis]) -> list[Expression]:
    return [along.is_empty for along in grid if along.may_be_empty]


def trap_if(tests: list[Expression]) -> If:
    return If(any_of(tests), (Evaluate(Call("__trap", (), VOID)),))


def fits_old_grid(program: Program) -> bool:
    """Whether every block covers just what it did in the author's launch."""
    return all(
        along.axis.launched == (along.dimension, tile_of(along.axis).size.value)
        and literal_value(along.axis.start) == 0
        for along in grid_axes(program)
    )


def launch_shape(
    program: Program, known: Container[str], *, may_be_empty: bool = True
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The grid and the block of a bound nest as launch options, which can use the `known` constants.

    A dimension that stays as it was is called `gridDim.x` and so on.
    """
    grid = {each.dimension: _blocks(program, each, known, may_be_empty) for each in grid_axes(program)}
    grid |= {each: f"gridDim.{each}" for each in program.planes}
    return _in_order(grid | ({"z": str(LAYERS)} if program.marks_grid else {})), block_shape(program)


def block_shape(program: Program) -> tuple[str, ...]:
    return _in_order(
        {dimension: str(count.value) for dimension, count in program.block if count.value > 1} or {"x": "1"}
    )


def _in_order(shape: dict[Dimension, str]) -> tuple[str, ...]:
    return tuple(shape.get(dimension, "1") for dimension in DIMENSIONS if dimension <= max(shape))


def _blocks(program: Program, along: GridAxis, known: Container[str], may_be_empty: bool) -> str:
    if along.axis.stop == GRID_END:
        return GRID_END.name
    length = as_size(along.length, known)
    if length is None:
        reason = f"a launch option cannot express the range {format_expression(along.length)}"
        raise refusal(program, reason, along.axis)
    size = tile_of(along.axis).size.value * (LAYERS if along.is_layered else 1)
    blocks = tiles_for(length, int(size))
    blocks = (
        apply("max", blocks, 1) if may_be_empty and along.may_be_empty and not along.is_named_size else blocks
    )
    return str(apply("min", blocks, MOST_BLOCKS) if along.strides else blocks)


def as_size(expression: Expression, known: Container[str]) -> Size | None:
    """None if a launch option cannot say it. Constants that are not `known` become their values."""
    tried = [as_size(operand, known) for operand in operands(expression)]
    parts = [part for part in tried if part]
    if None in tried or not expression.type.is_integer:
        return Size(format_expression(expression)) if isinstance(expression, Member) else None
    match expression:
        case Constant():
            return Size(expression.text if expression.text in known else int(expression.value))
        case Name():
            return Size(expression.name)
        case Cast() | Macro():
            return parts[0]
        case Unary(operator="-"):
            return apply("negate", *parts)
        case Binary(operator="+" | "-" | "*" | "/" | "%"):
            return apply(expression.operator.replace("/", "//"), *parts)
        case Binary(operator=">>") if isinstance(expression.right, Constant):
            return apply("//", parts[0], 2**expression.right.value)
        case Call(function="min" | "max"):
            return apply(expression.function, *parts)
    return None
