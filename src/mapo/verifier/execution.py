"""Running one kernel on a trial's inputs, and reading what it left."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mapo.compiler import Compiled, compile_kernel
from mapo.emulator import Device, Fault, Outcome
from mapo.kernel import Dim3, Kernel, Launch
from mapo.verifier.inputs import Inputs

Indices = NDArray[np.int64]

_GATHER_GAP = 4096  # elements; nearer ones are read as one range


class Memory(Protocol):
    """The buffers after a run, by the original's names. A `Device` is one."""

    def contents(self, name: str, start: int, stop: int) -> NDArray[Any]: ...
    def initial(self, name: str, start: int, stop: int) -> NDArray[Any]: ...
    def touched(self, name: str) -> tuple[int, int]: ...


@dataclass(frozen=True)
class Execution:
    """What a kernel, or a sequence of them, did with one trial's inputs."""

    memory: Memory
    buffers: tuple[str, ...]  # those that can change: pointers and `__device__` variables
    faults: tuple[Fault, ...]
    finished: bool
    work: int  # warp instructions
    executed: NDArray[np.int64]  # by instruction, how often a warp ran it


Runner = Callable[[Inputs, int], Execution]
"""Runs a whole candidate, with races checked, within a budget of warp instructions."""


@dataclass(frozen=True)
class Subject:
    """A compiled kernel, and how it is launched on a trial's inputs."""

    kernel: Kernel
    compiled: Compiled
    launch_for: Callable[[Inputs], Launch]

    @classmethod
    def of_original(cls, kernel: Kernel) -> Subject:
        return cls(kernel, compile_kernel(kernel), lambda inputs: inputs.launch)

    def device(self, inputs: Inputs, *, check: bool = False, track_writes: bool = False) -> Device:
        launch = self.launch_for(inputs)
        return Device(
            self.compiled, self.kernel, launch, seed=inputs.seed, check=check, track_writes=track_writes
        )

    def run(
        self, inputs: Inputs, budget: int, *, check: bool = True, blocks: Indices | None = None
    ) -> Execution:
        device = self.device(inputs, check=check)
        return self.execution(inputs, device, [device.run(blocks, instruction_budget=budget)])

    def execution(self, inputs: Inputs, device: Device, outcomes: Sequence[Outcome]) -> Execution:
        pointers = (one.name for one in self.kernel.parameters if one.name in inputs.launch.buffers)
        variables = (one.name for one in self.kernel.variables if one.space == "global")
        return Execution(
            device,
            tuple(dict.fromkeys((*pointers, *variables))),
            tuple(fault for outcome in outcomes for fault in outcome.errors if fault.kind != "endless"),
            all(outcome.completed for outcome in outcomes),
            sum(outcome.warp_instructions for outcome in outcomes),
            np.sum([outcome.executed for outcome in outcomes], axis=0),
        )

    def has_global_atomics(self) -> bool:
        """Then several blocks may have a part in one element."""
        instructions = self.compiled.module.instructions
        return any(one.opcode in ("atom", "red") and "shared" not in one.name for one in instructions)


def gather(read: Callable[[str, int, int], NDArray[Any]], name: str, elements: Indices) -> NDArray[Any]:
    """The values at some sorted indices, without reading the long stretches between them."""
    clusters = np.split(elements, np.flatnonzero(np.diff(elements) > _GATHER_GAP) + 1)
    parts = [read(name, int(near[0]), int(near[-1]) + 1)[near - near[0]] for near in clusters]
    return np.concatenate(parts, dtype=parts[0].dtype)


def block_id(grid: Dim3, x: int, y: int, z: int) -> int:
    return (z * grid.y + y) * grid.x + x


def block_position(grid: Dim3, block: int) -> Dim3:
    return Dim3(block % grid.x, block // grid.x % grid.y, block // (grid.x * grid.y))


def corner_blocks(grid: Dim3) -> list[int]:
    ends = [sorted({0, extent - 1}) for extent in grid]
    return [block_id(grid, x, y, z) for z in ends[2] for y in ends[1] for x in ends[0]]


def neighbour_blocks(grid: Dim3, block: int) -> list[int]:
    """Those one step away along an axis."""
    position = block_position(grid, block)
    steps = (1, grid.x, grid.x * grid.y)
    return [
        block + direction * steps[axis]
        for axis in range(3)
        for direction in (1, -1)
        if 0 <= position[axis] + direction < grid[axis]
    ]
