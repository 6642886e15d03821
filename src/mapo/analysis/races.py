"""Looks for races in a few neighbouring blocks. `mapo check` looks at them all."""

import math
from collections.abc import Iterator

import numpy as np

from mapo.analysis.result import Finding
from mapo.compiler import Compiled
from mapo.emulator import Device
from mapo.kernel import Kernel, Launch

_INSTRUCTION_BUDGET = 400_000
_FIXES = {
    "race": "Give each element one writer, separate the accesses with a barrier, or make them atomic.",
    "uninitialized": "Write the element first, with a barrier before another thread reads it.",
}


def race_findings(kernel: Kernel, compiled: Compiled, launch: Launch) -> Iterator[Finding]:
    """The first block, and its neighbour along each axis."""
    neighbours = [math.prod(launch.grid[:axis]) for axis in range(3) if launch.grid[axis] > 1]
    device = Device(compiled, kernel, launch, check=True)
    outcome = device.run(np.array([0, *neighbours]), instruction_budget=_INSTRUCTION_BUDGET)
    for fault in outcome.errors:
        if fault.kind in _FIXES:
            yield Finding(fault.kind, fault.line, fault.message, 0.0, _FIXES[fault.kind])
