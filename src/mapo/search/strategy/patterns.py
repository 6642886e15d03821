"""How a nest moves through memory, in numbers, at the size that it is launched with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod

from mapo.gpus import WARP_SIZE, Gpu
from mapo.rewrite.ir import Binary, Call, Expression, Loop, Program
from mapo.rewrite.ir.accesses import ArrayAccess, Scope, accesses, scoped_statements
from mapo.rewrite.ir.build import integer
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.traversal import names_declared, names_in, names_written, rewrite
from mapo.rewrite.ir.values import integer_value
from mapo.rewrite.steps.legality import loop_label

SECTOR = 32
_SHORT_AXIS = 64
_UNKNOWN_LENGTH = 64  # of a loop whose bounds are data


@dataclass(frozen=True)
class Stream:
    """One access to global memory."""

    access: ArrayAccess
    repeats: int  # in one iteration of the axes
    strides: Mapping[str, int | None]  # in elements, along each loop around it; None where it follows data

    @property
    def array(self) -> str:
        return self.access.array

    @property
    def size(self) -> int:
        return self.access.element.type.size

    @property
    def is_read(self) -> bool:
        return self.access.operation == "read"

    def stride(self, loop: Loop) -> int | None:
        return self.strides.get(loop.index.name, 0)

    def is_inside(self, loop: Loop) -> bool:
        return any(each is loop for each in self.access.scope.loops)

    def sectors(self, loop: Loop) -> int:
        """Of a request by a warp whose lanes run along the loop."""
        stride = self.stride(loop)
        return (
            WARP_SIZE
            if stride is None
            else max(1, min(WARP_SIZE, abs(stride) * self.size * WARP_SIZE // SECTOR))
        )

    def is_scattered(self, loop: Loop) -> bool:
        return self.stride(loop) not in (-1, 0, 1) and self.sectors(loop) >= WARP_SIZE // 2


@dataclass(frozen=True)
class Patterns:
    program: Program
    gpu: Gpu
    sizes: Mapping[str, int]  # the integer parameters

    @cached_property
    def _scopes(self) -> list[tuple[Loop, Scope]]:
        return [
            (each, scope) for each, scope in scoped_statements(self.program.body) if isinstance(each, Loop)
        ]

    @cached_property
    def _lengths(self) -> dict[int, int]:
        known = dict(self.sizes)
        lengths = {}
        for loop, scope in self._scopes:
            start, stop, step = (
                integer_value(scope.resolve(each), known) for each in (loop.start, loop.stop, loop.step)
            )
            is_known = start is not None and stop is not None and step
            lengths[id(loop)] = (
                max(1, ((stop or 0) - (start or 0)) // (step or 1)) if is_known else _UNKNOWN_LENGTH
            )
            known[loop.index.name] = (start or 0) + lengths[id(loop)] // 2
        return lengths

    def length(self, loop: Loop) -> int:
        return self._lengths[id(loop)]

    def label(self, loop: Loop) -> str:
        return loop_label(self.program, loop)

    @cached_property
    def streams(self) -> list[Stream]:
        changing = names_written(self.program.body) | names_declared(self.program.body)
        found = []
        for access in accesses(self.program.body):
            array = self.program.array(access.array)
            if array is None or array.space != "global":
                continue
            around = access.scope.loops
            is_irregular = access.flat_index.names & changing - {loop.index.name for loop in around}
            strides = {
                loop.index.name: None if is_irregular else self._stride(access, loop) for loop in around
            }
            repeats = prod(self.length(loop) for loop in around if not loop.is_parallel)
            found.append(Stream(access, repeats, strides))
        return found

    def _stride(self, access: ArrayAccess, loop: Loop) -> int | None:
        moving = {each.index.name for each in access.scope.loops}

        def unclamped(part: Expression) -> Expression | None:
            if isinstance(part, Binary) and part.operator in ("/", "%") and part.left == loop.index:
                # Within a long row, the quotient stays and the remainder moves with the index.
                is_long = not loop.is_parallel and (integer_value(part.right, self.sizes) or 0) >= WARP_SIZE
                return None if not is_long else loop.index if part.operator == "%" else integer(0)
            if not isinstance(part, Call) or part.function not in ("min", "max"):
                return None
            sides = [each for each in part.arguments if names_in(each) & moving]
            return rewrite(sides[0], unclamped) if len(sides) == 1 else None

        stride = Polynomial.of(rewrite(access.flat_index.expression(), unclamped)).stride(loop.index.name)
        return None if stride is None else stride.value(self.sizes)

    def cost(self, loop: Loop, streams: Iterable[Stream] | None = None) -> int:
        """Sectors for one iteration of the axes by a warp along the loop. Scattered stores cost double."""
        return sum(
            stream.repeats * stream.sectors(loop) * (1 if stream.is_read else 2)
            for stream in (self.streams if streams is None else streams)
        )

    @cached_property
    def axes(self) -> list[Loop]:
        """From the best for neighbouring threads to the worst."""
        inner_first = self.program.axes[::-1]
        first, *rest = sorted(inner_first, key=lambda axis: (self.length(axis) < 4, self.cost(axis)))
        return [first, *self.short_last(rest)]

    def short_last(self, axes: Iterable[Loop]) -> list[Loop]:
        """A short axis, such as a batch, may be 1 in another launch, where threads along it would idle."""
        return sorted(axes, key=lambda axis: self.length(axis) < _SHORT_AXIS)

    @property
    def points(self) -> int:
        planes = prod(self.sizes[f"gridDim.{each}"] for each in self.program.planes)
        return planes * prod(map(self.length, self.program.axes))

    @property
    def filling(self) -> float:
        """How many times over the GPU would be filled by one thread an iteration of the axes."""
        return self.points / (self.gpu.sms * self.gpu.limits.threads_per_sm)

    @cached_property
    def loops(self) -> list[Loop]:
        """The sequential loops that touch memory, outer ones first."""
        return [
            loop
            for loop, _ in self._scopes
            if not loop.is_parallel and any(stream.is_inside(loop) for stream in self.streams)
        ]

    def inside(self, loop: Loop) -> list[Stream]:
        return [stream for stream in self.streams if stream.is_inside(loop)]

    def outer_loops(self, loop: Loop) -> list[Loop]:
        around = next(scope.loops for each, scope in self._scopes if each is loop)
        return [each for each in around if not each.is_parallel]

    @cached_property
    def written(self) -> set[str]:
        return names_written(self.program.body)
