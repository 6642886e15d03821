"""The launch that the options gave, as code beside the kernel."""

from __future__ import annotations

from collections.abc import Sequence

from mapo.launch.expressions import evaluate_whole, names_in
from mapo.rewrite.ir import Binary, Expression
from mapo.rewrite.ir.build import all_of, substituted
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import names_in as names_read
from mapo.rewrite.lifting.geometry import LaunchGeometry
from mapo.rewrite.output.host_arithmetic import as_host_code
from mapo.rewrite.refusals import LiftError
from mapo.rewrite.safeguards.original import Original
from mapo.rewrite.safeguards.portable import defined_first
from mapo.rewrite.safeguards.predicates import Predicate

_COUNTED_BY = {
    f"{shape}.{axis}": f"{position}.{axis}"
    for shape, position in (("gridDim", "blockIdx"), ("blockDim", "threadIdx"))
    for axis in DIMENSIONS
}


def covers(original: Original, coverage: Sequence[Expression], *, is_shared: bool = True) -> Predicate:
    return Predicate(
        original,
        "covers",
        "// Whether this launch of the original does just the work that the rewritten kernel does.",
        all_of(defined_first(original.lifted.as_written, coverage)),
        otherwise="true",
        is_shared=is_shared or bool(original.build.condition),
    )


def always_covers(original: Original, coverage: Sequence[Expression]) -> bool:
    """Whether the options' launch does so at every size, as `ceil(n/256)` blocks of 256 cover `n`."""
    geometry = LaunchGeometry(original.kernel, original.lifted.as_written.scalars)
    digits = {name: _COUNTED_BY[name] for test in coverage for name in names_read(test) & _COUNTED_BY.keys()}
    if not geometry.names(digits.values()) <= {*original.values, *original.whole_constants}:
        return False
    if original.lifted.nest and original.lifted.nest.grid_axis and "gridDim.x" in digits:
        return False
    try:
        sizes = {name: geometry.extent([digit]) for name, digit in digits.items()}
    except LiftError:
        return False
    return all(_is_certain(substituted(test, sizes)) for test in coverage)


def _is_certain(test: Expression) -> bool:
    if not isinstance(test, Binary) or test.operator not in ("==", ">="):
        return False
    excess = Polynomial.of(test.left) - Polynomial.of(test.right)
    if test.operator == "==":
        return not excess
    for atom in excess.atoms:
        if isinstance(atom, Binary) and atom.operator == "/":  # b * (a / b) is at least a - b + 1
            top, bottom = Polynomial.of(atom.left), Polynomial.of(atom.right)
            least = excess - bottom * Polynomial.of(atom) + top - bottom + Polynomial.of(1)
            excess = excess if atom in least.atoms else least
    return excess.literal is not None and excess.literal >= 0


def as_code(original: Original, extents: Sequence[str]) -> list[str]:
    """Launch options as C++ beside the kernel. A constant that may be out of scope becomes its value."""
    values, parameters = original.kernel.launch_names(), {each.name for each in original.kernel.parameters}
    named = {
        name for extent in extents for name in names_in(extent) if name.partition(".")[0] not in parameters
    }
    spellings = {
        name: f"({name})" if name in original.whole_constants else str(values[name]) for name in named
    }
    return [
        as_host_code(extent, spellings) if names_in(extent) else str(evaluate_whole(extent, {}))
        for extent in extents
    ]
