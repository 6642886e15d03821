"""The nest of a kernel whose threads work together."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import replace

from mapo.rewrite.cooperation.accumulators import NO_NAN
from mapo.rewrite.cooperation.block_size import block_arguments, tile_arguments
from mapo.rewrite.cooperation.exchanges import OWN_TIES
from mapo.rewrite.cooperation.recovering import Recovered, recovered_kernels
from mapo.rewrite.ir import Barrier, Binary, Cast, Constant, Dimension, Expression, Name, Opaque, Program
from mapo.rewrite.ir.build import binary, builtin, integer, substituted
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.renaming import renamed
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import names_declared, names_used, operands, rewrite, rewrite_block, statements
from mapo.rewrite.ir.types import INT
from mapo.rewrite.lifting.geometry import DIGITS, LaunchGeometry
from mapo.rewrite.lifting.nest import parallel_nest, with_independent_iterations
from mapo.rewrite.normalize.loops import with_whiles_as_text
from mapo.rewrite.normalize.returns import without_returns
from mapo.rewrite.refusals import InexpressibleError, LiftError
from mapo.rewrite.symbolic.integers import folded_numbers, known_value
from mapo.rewrite.symbolic.lockstep import NotFollowedError

_THREADS = DIGITS[:3]
_KEYWORDS = frozenset(
    {
        "case",
        "char",
        "const",
        "double",
        "float",
        "int",
        "long",
        "operator",
        "register",
        "short",
        "struct",
        "template",
        "union",
    }
)


def recovered_nest(
    program: Program, geometry: LaunchGeometry, taken: Set[str], *, is_finite: bool
) -> Program:
    """Of expanded code. Raises LiftError."""
    for statement in statements(program.body):
        if isinstance(statement, Opaque) and (statement.synchronizes or statement.jumps or statement.writes):
            raise LiftError(
                "threads work together, and this code is kept as written", program.location(statement.line)
            )
    try:
        program = replace(program, body=without_returns(program.body))
    except InexpressibleError as reason:
        raise LiftError(f"of {reason}") from None
    arguments = _sizes_of_block(program, geometry)
    try:
        return _for_arguments(program, geometry, arguments, taken, is_finite)
    except LiftError:
        if not (radii := tile_arguments(program, geometry.values)):
            raise
        with suppress(LiftError):
            return _for_arguments(program, geometry, arguments | radii, taken, is_finite)
        raise


def _for_arguments(
    program: Program,
    geometry: LaunchGeometry,
    arguments: Mapping[Name, int],
    taken: Set[str],
    is_finite: bool,
) -> Program:
    program, failures, unfollowed = _for_given_block(program, geometry, arguments), [], []
    grid = dict(_spelled_grid(geometry))
    for found in recovered_kernels(program, geometry.block, grid, arguments, taken, is_finite=is_finite):
        if isinstance(found, NotFollowedError):
            unfollowed.append(LiftError(f"threads work together, and {found}"))
            continue
        try:
            return _with_order_of_block(_nest(found, geometry, taken), program)
        except LiftError as failure:
            failures.append(failure)
    unfollowed.sort(key=lambda each: not each.message.endswith((NO_NAN, OWN_TIES)))  # those got furthest
    raise [*failures, *unfollowed, LiftError("threads work together through shared memory or barriers")][0]


def _spelled_grid(geometry: LaunchGeometry) -> Iterator[tuple[Dimension, Expression]]:
    for dimension in DIMENSIONS:
        if geometry.can_spell(digits := [f"blockIdx.{dimension}"]):
            with suppress(LiftError):
                yield dimension, geometry.extent(digits)


def _sizes_of_block(program: Program, geometry: LaunchGeometry) -> dict[Name, int]:
    """The arguments that are one, as in `--block cols`, with their values."""
    named = [each for each in program.scalars if each.name in map(geometry.text, _THREADS)]
    strides = block_arguments(program, geometry.block, geometry.values)
    return {each: geometry.values[each.name] for each in (*named, *strides)}


def _for_given_block(program: Program, geometry: LaunchGeometry, arguments: Mapping[Name, int]) -> Program:
    """What threads compute together is known for one block, and so for the arguments that give that."""
    sizes = {each.name: value for each, value in arguments.items()}
    for digit in _THREADS:
        if geometry.follows_arguments([digit]) and geometry.text(digit) not in sizes:
            sizes[geometry.text(digit)] = threads = geometry.threads([digit])
            program = program.requiring(binary("==", geometry.extent([digit]), threads))
    return replace(program, pinned_sizes=tuple(f"{text}=={value}" for text, value in sizes.items()))


def _nest(found: Recovered, geometry: LaunchGeometry, taken: Set[str]) -> Program:
    plain, inner = found.program, geometry.with_block(found.block)
    body = with_whiles_as_text(plain.body, plain.header.indent)
    nest = parallel_nest(replace(plain, body=body, coverage=()), inner, taken)
    if found.may_interfere:
        nest = replace(
            with_independent_iterations(nest, set(), inner), relaxes_order=True
        ).with_distinct_buffers()
    sizes = {f"blockDim.{dimension}": integer(size) for dimension, size in found.block.items()}
    nest = _with_pinned_values(nest)
    on_grid = (substituted(test, sizes) for test in nest.coverage)
    coverage = [
        binary("==", builtin("blockDim", dimension), size) for dimension, size in geometry.block.items()
    ]
    coverage += [test for test in on_grid if not _always_holds(test)]
    return replace(nest, coverage=(*coverage, *plain.coverage))


def _with_order_of_block(nest: Program, written: Program) -> Program:
    """A barrier puts the loads of all of a block's iterations before their stores, and no nest does."""
    has_several = any(not axis.launched or axis.launched[1] > 1 for axis in nest.axes)
    if has_several and any(
        isinstance(each, Barrier) and each.is_of_block for each in statements(written.body)
    ):
        return replace(nest, relaxes_order=True).with_distinct_buffers()
    return nest


def _always_holds(test: Expression) -> bool:
    is_equation = isinstance(test, Binary) and test.operator == "==" and test.left.type.is_integer
    return known_value(folded_numbers(test)) == 1 or (
        is_equation and len({*map(Polynomial.of, operands(test))}) == 1
    )


def _with_pinned_values(nest: Program) -> Program:
    """The launch's `n / TILE` blocks of 16 cover `n`, since the output tests that TILE is 16."""
    pinned = {
        each.left: each.right
        for each in nest.requirements
        if isinstance(each, Binary)
        and each.operator == "=="
        and isinstance(each.left, Constant)
        and known_value(each.right)
    }

    def rule(part: Expression) -> Expression | None:
        if (
            isinstance(part, Binary)
            and part.operator == "/"
            and part.right in pinned
            and part.type.is_integer
        ):
            quotient, rest = Polynomial.of(part.left).divided_by(Polynomial.of(pinned[part.right]))
            return None if rest or part.type != INT else quotient.expression()
        return None

    return replace(
        nest,
        body=rewrite_block(nest.body, rule),
        coverage=tuple(rewrite(each, rule) for each in nest.coverage),
    )


def with_named_axes(nest: Program, words: Set[str], locals_before: Set[str]) -> Program:
    """Where the author only wrote `blockIdx.x`, an axis up to `rows` is called `row`. `words` are taken."""
    for name in sorted(names_declared(nest.body) - words):
        stem = re.sub(r"_\d+$", "", name)  # a second value of a variable, whose first may be gone
        if stem in locals_before - {*re.findall(r"\w+", format_block(nest.body)), *nest.parameters}:
            nest = replace(nest, body=renamed(nest.body, {name: stem}) or nest.body)
    for position, axis in enumerate(nest.axes):
        end = axis.stop.operand if isinstance(axis.stop, Cast) else axis.stop
        names = (
            [re.sub(r"^(?:n|num)_(?=[a-z])|(?<=[a-z]{2}[^s])s$", "", end.name)]
            if isinstance(end, Name) and end.name.isidentifier()
            else ["block" if GRID_END.name in names_used(axis.body) else "row"] * (end == GRID_END)
        )
        if axis.index.name.startswith("thread_"):
            names += [("row", "col")[position]] if len(nest.axes) == 2 else ["i"]
        free = [name for name in names if name not in {*_KEYWORDS, *words, *names_declared(nest.body)}]
        if free and axis.index.name not in words:
            nest = replace(nest, body=renamed(nest.body, {axis.index.name: free[0]}) or nest.body)
    return nest
