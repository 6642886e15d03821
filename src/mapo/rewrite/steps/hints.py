"""Promises to the compiler, which leave the statements as they are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

from mapo.rewrite.ir import Program
from mapo.rewrite.ir.traversal import names_written
from mapo.rewrite.steps.legality import refusal
from mapo.rewrite.steps.nest import accesses_to, bound_axes, opaque_use, synchronization
from mapo.rewrite.steps.step import ArrayName, Step, usual

_MOST_RESIDENT_BLOCKS = 32
_READ_TOO_SOON = "a load could then move before the wait for the earlier kernel"


@dataclass(frozen=True)
class Restrict(Step):
    """Marks pointers `__restrict__` (with no names, all that can be), so that loads can move past stores."""

    command = "restrict"
    arrays: Annotated[tuple[str, ...], usual(())] = ()

    def apply(self, program: Program) -> Program:
        obstacles = {array.name: _against_restrict(program, array.name) for array in program.arrays}
        for name in self.arrays:
            if reason := obstacles.get(name, f"{name} is not a pointer parameter"):
                raise refusal(program, reason)
        chosen = frozenset(self.arrays or (name for name, reason in obstacles.items() if not reason))
        if not chosen:
            raise refusal(program, "no pointer is left that could take it")
        return replace(program, restricted=program.restricted | chosen).with_distinct_buffers()


def _against_restrict(program: Program, name: str) -> str | None:
    array = program.array(name)
    if array is None or array.restrict_at is None:
        return f"{name} is not a plain pointer parameter"
    if program.overlaps_earlier_kernel:
        return _READ_TOO_SOON
    for other in program.arrays:
        if other is not array and program.buffer(other.name) == program.buffer(name):
            return f"{name} and {other.name} are one buffer"
    # The compiler may keep a restricted element in a register across a barrier.
    if synchronization(program.body) and not program.axes and name in names_written(program.body):
        return f"threads may pass values to each other through {name}"
    return None


@dataclass(frozen=True)
class CopyToTexture(Step):
    """Loads an array through the read-only path.

    x[i]   ->   __ldg(&x[i])
    """

    command = "copy_to_texture"
    array: ArrayName

    def apply(self, program: Program) -> Program:
        declared = program.array(self.array)
        if declared is None or declared.space != "global":
            raise refusal(program, f"{self.array} is not in global memory")
        if program.overlaps_earlier_kernel:
            raise refusal(program, _READ_TOO_SOON)
        found = accesses_to(program, self.array)
        writers = [access.statement for access in found if access.operation != "read"]
        if writer := next(iter(writers), None) or opaque_use(
            program, program.body, self.array, writes_only=True
        ):
            raise refusal(program, f"line {writer.line} writes {self.array}", writer)
        if all(access.place.type.kind in ("other", "bool") for access in found):
            raise refusal(program, f"{self.array} is not read as plain numbers", found[0].statement)
        return replace(program, read_only=program.read_only | {self.array}).with_distinct_buffers()


@dataclass(frozen=True)
class LaunchBounds(Step):
    """Holds the compiler to few enough registers that `blocks` blocks fit on an SM."""

    command = "launch_bounds"
    blocks: Annotated[int, usual(1, 2, 3, 4, 6, 8, 16)]

    def apply(self, program: Program) -> Program:
        bound_axes(program)
        if not 1 <= self.blocks <= _MOST_RESIDENT_BLOCKS:
            raise refusal(program, f"an SM holds 1 to {_MOST_RESIDENT_BLOCKS} blocks")
        return replace(program, resident_blocks=self.blocks)
