"""What a trial varies, and the arguments and buffers that follow from it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from mapo.emulator import require_room
from mapo.kernel import Kernel
from mapo.launch import BufferSpec, Fill, Launch, LaunchOptions, Scalar, is_address, scalar_fields
from mapo.launch.floats import as_numbers
from mapo.verifier.patterns import Pattern, Planted

Number = int | float

Values = Literal["ordinary", "extreme", "scaled", "largest", "whole", "ties", "infinities", "nans"]
"""What kind of data a trial has. All but the first may make the original overflow, which proves nothing."""


class Overlap(NamedTuple):
    """`pointer` is `target + shift`, in one buffer with the target's contents."""

    pointer: str
    target: str
    shift: int = 0


@dataclass(frozen=True)
class TrialPlan:
    """How a trial departs from the launch that the user described."""

    purpose: str
    scalars: Mapping[str, Number] = field(default_factory=dict)
    offsets: Mapping[str, int] = field(default_factory=dict)  # in elements past a 256-byte boundary
    fills: Mapping[str, Fill | Pattern] = field(default_factory=dict)
    toggled: str = ""  # a pointer that is null if it was given a buffer, and the other way round
    seed: int = 0
    values: Values = "ordinary"
    in_place: Overlap | None = None


@dataclass(frozen=True)
class Inputs:
    """What both kernels are given. Names, grid and block are the original's."""

    launch: Launch
    seed: int
    values: Values = "ordinary"
    planted: frozenset[str] = frozenset()  # the buffers that hold a pattern

    @property
    def scalars(self) -> dict[str, Number]:
        return scalar_values(self.launch)

    def with_buffers(self, buffers: Mapping[str, BufferSpec]) -> Inputs:
        launch = dataclasses.replace(self.launch, buffers={**self.launch.buffers, **buffers})
        return dataclasses.replace(self, launch=launch)


def resolve_inputs(kernel: Kernel, plan: TrialPlan) -> Inputs:
    """Raises InputError where the kernel's options give no launch for these scalars."""
    launch = kernel.with_options(LaunchOptions(args=scalar_arguments(plan.scalars))).resolve_launch()
    require_room(kernel, kernel.executable.compile(), launch)
    buffers = {name: _varied(name, spec, plan) for name, spec in launch.buffers.items()}
    if plan.toggled:
        spec = buffers[plan.toggled]
        buffers[plan.toggled] = BufferSpec(spec.dtype, None if spec.is_null else 0, is_null=not spec.is_null)
    launch = dataclasses.replace(launch, buffers=buffers)
    planted = frozenset(name for name, fill in plan.fills.items() if isinstance(fill, Pattern))
    return Inputs(
        _joined(launch, plan.in_place) if plan.in_place else launch, plan.seed, plan.values, planted
    )


def _joined(launch: Launch, overlap: Overlap) -> Launch:
    """The buffer takes the name of the pointer that comes first."""
    first, second = (overlap.target, overlap.pointer)[:: -1 if overlap.shift < 0 else 1]
    shift, buffers = abs(overlap.shift), dict(launch.buffers)
    near, far = buffers[first].length, buffers.pop(second).length
    length = None if near is None or far is None else max(near, shift + far)
    buffers[first] = dataclasses.replace(launch.buffers[overlap.target], length=length)
    moved = [second, *(name for name, target in launch.aliases.items() if target == second)]
    return dataclasses.replace(
        launch,
        buffers=buffers,
        aliases={**launch.aliases, **dict.fromkeys(moved, first)},
        alias_offsets=dict.fromkeys(moved, shift),
    )


def _varied(name: str, spec: BufferSpec, plan: TrialPlan) -> BufferSpec:
    spec = dataclasses.replace(spec, offset=spec.offset + plan.offsets.get(name, 0))
    fill = plan.fills.get(name, spec.fill)
    if isinstance(fill, Pattern):
        return dataclasses.replace(spec, data=cast(Any, Planted(fill, spec, name, plan.seed)))
    return dataclasses.replace(spec, fill=fill)


def scalar_arguments(values: Mapping[str, Number]) -> dict[str, Scalar]:
    return {name: Scalar(repr(value)) for name, value in values.items() if math.isfinite(value)}


def scalar_values(launch: Launch) -> dict[str, Number]:
    """Every number that is passed by value. A struct gives one for each field."""
    values: dict[str, Any] = {}
    for parameter, value in launch.scalars.items():
        for name, dtype, offset in scalar_fields(parameter, value.dtype):
            number = as_numbers(np.ndarray((1,), dtype, value.tobytes(), offset)).item()
            if not is_address(dtype):
                values[name] = int(number) if isinstance(number, bool) else number
    return values
