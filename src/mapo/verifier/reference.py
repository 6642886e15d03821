"""The original kernel, with what is known about it, kept for as many candidates as are compared with it."""

from __future__ import annotations

import functools

import numpy as np

from mapo.emulator import Fault, KernelFaultError
from mapo.errors import InputError
from mapo.kernel import Data, Kernel
from mapo.verifier.baseline import Baseline
from mapo.verifier.comparison import compare
from mapo.verifier.execution import Execution, Subject, corner_blocks, neighbour_blocks
from mapo.verifier.inputs import Inputs, Plan, resolve_inputs
from mapo.verifier.plans import Planner
from mapo.verifier.sizes import learn_sizes

GIVEN = Plan("the given sizes")

_CHECKED_WORK = 4_000_000  # warp instructions with races checked, at sizes too large to check whole
_CHECKED_BLOCKS = 2048


class Reference:
    _latest: Reference | None = None

    def __init__(self, kernel: Kernel) -> None:
        self.given = resolve_inputs(kernel, GIVEN)
        self.original = Subject.of_original(kernel)
        self._baselines: dict[str, Baseline | str] = {}

    @classmethod
    def of(cls, kernel: Kernel) -> Reference:
        """Real data is never kept, since it may have changed since."""
        if any(isinstance(argument, Data) for argument in kernel.options.args.values()):
            return cls(kernel)
        if cls._latest is None or cls._latest.original.kernel != kernel:
            cls._latest = cls(kernel)
        return cls._latest

    @functools.cached_property
    def planner(self) -> Planner:
        return Planner(self.original.kernel, self.given, learn_sizes(self.original, self.given))

    @functools.cached_property
    def _faults(self) -> tuple[Fault, ...]:
        return check_some_blocks(self.original, self.given).faults

    def require_sound(self) -> None:
        if faults := self.faults_that_count(self._faults):
            raise KernelFaultError(faults)

    def faults_that_count(self, faults: tuple[Fault, ...]) -> list[Fault]:
        """An original may read shared memory that it never wrote, and discard it. Then so may a candidate."""
        if any(fault.kind == "uninitialized" for fault in self._faults):
            return [fault for fault in faults if fault.kind != "uninitialized"]
        return list(faults)

    def baseline(self, plan: Plan, budget: int) -> Baseline | str:
        """The original's result, or why it has none."""
        key = repr((plan, budget))
        if key not in self._baselines:
            self._baselines[key] = self._run(plan, budget)
        return self._baselines[key]

    def race_in(self, baseline: Baseline) -> Fault | None:
        """Looked for only once a trial has failed: it is the slow part of a run, and rarely matters."""
        execution = self.original.run(baseline.inputs, 2 * baseline.execution.work)
        return next(iter(self.faults_that_count(execution.faults)), None)

    def depends_on_block_order(self, plan: Plan, budget: int) -> bool:
        """As where threads take places in a list from an atomic counter."""
        baseline = self.baseline(plan, budget) if self.original.has_global_atomics() else ""
        if isinstance(baseline, str):
            return False
        backwards = np.arange(baseline.inputs.launch.grid.size)[::-1].copy()
        execution = self.original.run(baseline.inputs, budget, check=False, blocks=backwards)
        return execution.finished and compare(baseline, execution, exact=False) is not None

    def _run(self, plan: Plan, budget: int) -> Baseline | str:
        try:
            inputs = resolve_inputs(self.original.kernel, plan)
        except InputError as error:
            return f"the original has no such launch ({error.message})"
        execution = self.original.run(inputs, budget, check=False)
        if execution.faults:
            return f"the original faults ({describe(execution.faults[0])})"
        if not execution.finished:
            return "the original takes too long"
        return Baseline(self.original, inputs, execution)


def check_some_blocks(subject: Subject, inputs: Inputs) -> Execution:
    """Neighbours and corners first, since they are where blocks race with one another or leave their bounds."""
    grid = subject.launch_for(inputs).grid
    first = [0, *neighbour_blocks(grid, 0), *reversed(corner_blocks(grid))]
    blocks = list(dict.fromkeys([*first, *range(min(grid.size, _CHECKED_BLOCKS))]))
    return subject.run(inputs, _CHECKED_WORK, blocks=np.array(blocks, np.int64))


def describe(fault: Fault) -> str:
    return f"line {fault.line}: {fault.message}"
