"""Running and checking a kernel's whole launch."""

import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mapo.compiler import compile_kernel
from mapo.emulator.device import Device
from mapo.emulator.results import Check, Fault, Run
from mapo.errors import UndecidedError
from mapo.kernel import Dim3, Kernel, resolve_launch

CHECK_SECONDS = 20.0
CHECK_FOOTPRINT_BYTES = 700 * 2**20
_BATCH_SECONDS = 0.1


def run_kernel(kernel: Kernel, seed: int = 0) -> Run:
    launch = resolve_launch(kernel)
    device = Device(compile_kernel(kernel), kernel, launch, seed=seed)
    outcome = device.run()
    outcome.raise_for_faults()
    names = [
        *launch.buffers,
        *launch.aliases,
        *(one.name for one in kernel.variables if one.space == "global"),
    ]
    return Run({name: device.contents(name, copy=False) for name in names}, outcome.faults, outcome.printed)


def check_kernel(kernel: Kernel, seconds: float = CHECK_SECONDS) -> Check:
    """Runs as many blocks as time and memory allow, and at least the first. The grid's corners come early."""
    launch = resolve_launch(kernel)
    device = Device(compile_kernel(kernel), kernel, launch, check=True)
    faults: list[Fault] = []
    blocks_run, deadline = 0, time.monotonic() + seconds
    for blocks in _batches(launch.grid, device):
        outcome = device.run(blocks, seconds=deadline - time.monotonic() if blocks_run else None)
        faults += outcome.faults
        blocks_run += outcome.blocks_run
        if not outcome.completed or device.footprint > CHECK_FOOTPRINT_BYTES:
            break
    errors = tuple(fault for fault in faults if not fault.is_warning and fault.kind != "endless")
    if not errors and faults and faults[-1].kind == "endless":
        raise UndecidedError(faults[-1].message, faults[-1].location)
    unbounded = tuple(name for name, spec in launch.buffers.items() if spec.length is None)
    return Check(
        errors, tuple(one for one in faults if one.is_warning), unbounded, blocks_run, launch.grid.size
    )


def _batches(grid: Dim3, device: Device) -> Iterator[NDArray[np.int64] | None]:
    """Blocks that may wait for one another must be given together, and in order."""
    if device.may_wait:
        yield None
        return
    ends = [{0, extent - 1} for extent in grid]
    corners = sorted({x + grid.x * (y + grid.y * z) for x in ends[0] for y in ends[1] for z in ends[2]})
    yield from (np.array([corner]) for corner in corners)
    start, size = 0, 1
    while start < grid.size:
        began = time.monotonic()
        yield np.setdiff1d(np.arange(start, min(start + size, grid.size)), corners, assume_unique=True)
        start += size
        size *= 2 if time.monotonic() - began < _BATCH_SECONDS / 2 else 1
