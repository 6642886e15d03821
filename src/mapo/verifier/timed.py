"""The trial at the sizes that are timed, without which a candidate could be right only where it is tested."""

import dataclasses
import functools

import numpy as np

from mapo.emulator import KernelFaultError
from mapo.errors import InputError, UndecidedError
from mapo.verifier.baseline import Baseline
from mapo.verifier.comparison import Mismatch, compare
from mapo.verifier.execution import Execution, Subject, block_id, corner_blocks
from mapo.verifier.inputs import Inputs, Plan, resolve_inputs
from mapo.verifier.partial_launch import PartialLaunch
from mapo.verifier.reference import check_some_blocks
from mapo.verifier.sampling import settle_elements
from mapo.verifier.trials import Trials

# Shares of the whole verdict's budget.
_QUICK_SHARE = 0.12  # up to here a launch runs whole
_SAMPLED_SHARE = 0.25
_CHECKED_WORK = 4_000_000  # up to here all of a candidate's launch is checked for races
# The buffers exist up to four times: in each kernel, and nudged as data and in the original.
_QUICK_BYTES = 140 * 2**20
_MOST_BYTES = 400 * 2**20


class TimedTrial:
    def __init__(self, trials: Trials, candidate: Subject, plan: Plan, budget: int) -> None:
        self._trials = trials
        self._original = trials.reference.original
        self._candidate = candidate
        self._plan = plan
        self._budget = budget
        self._inputs = resolve_inputs(self._original.kernel, plan)

    def run(self) -> None:
        """Notes its result in the trials; raises UndecidedError where it cannot reach one."""
        try:
            launches = [self._probe(subject) for subject in (self._original, self._candidate)]
        except InputError as error:
            self._trials.fail(self._plan, self._inputs, f"the candidate cannot be launched ({error.message})")
            return
        if self._has_stopped(*launches):
            return
        works = [launch.work_of_a_block * launch.grid.size for launch in launches]
        size = self._bytes_touched(launches[0])
        is_quick = sum(works) <= _QUICK_SHARE * self._budget and size <= _QUICK_BYTES
        if not is_quick and self._run_sampled(*launches):
            return
        del launches
        if sum(works) > self._budget or size > _MOST_BYTES:
            raise self._undecided("no blocks of the two kernels could be matched with one another")
        self._run_whole(check=works[1] <= _CHECKED_WORK and size <= _QUICK_BYTES // 16)

    def _probe(self, subject: Subject) -> PartialLaunch:
        launch = PartialLaunch(subject, self._inputs, self._budget // 2)
        middle = block_id(launch.grid, *(extent // 2 for extent in launch.grid))
        launch.run([*corner_blocks(launch.grid), middle])
        return launch

    def _has_stopped(self, original: PartialLaunch, candidate: PartialLaunch) -> bool:
        """Whether the candidate faulted, which is noted. Running out of budget decides nothing."""
        if faults := original.execution.faults:
            raise KernelFaultError(faults)
        if candidate.execution.faults:
            self._fail(self._trials.misconduct(self._inputs, candidate.execution))
        elif original.is_stopped or candidate.is_stopped:
            raise self._undecided(
                f"a few blocks of the {'original' if original.is_stopped else 'candidate'} use up the budget"
            )
        return self._trials.failed

    def _run_whole(self, *, check: bool) -> None:
        execution = self._original.run(self._inputs, self._budget, check=False)
        if execution.faults:
            raise KernelFaultError(execution.faults)
        if not execution.finished:
            raise self._undecided("the original uses up the budget")
        baseline = Baseline(self._original, self._inputs, execution)
        if check or not self._fail(self._race()):
            self._trials.run(self._plan, baseline, functools.partial(self._run_candidate, check))

    def _run_candidate(self, check: bool, inputs: Inputs, budget: int) -> Execution:
        execution = self._candidate.run(inputs, max(budget, self._budget), check=check)
        if not execution.finished and not execution.faults:
            raise self._undecided("the candidate uses up the budget")
        return execution

    def _run_sampled(self, original: PartialLaunch, candidate: PartialLaunch) -> bool:
        """Whether that settled the trial."""
        elements = settle_elements(original, candidate, int(_SAMPLED_SHARE * self._budget))
        if self._has_stopped(original, candidate):
            return True
        if elements is None:
            return False
        blocks = np.array(original.blocks, np.int64)
        written = {name: original.written(name) for name in original.execution.buffers}
        baseline = Baseline(self._original, self._inputs, original.execution, blocks, written)
        mismatch = (
            self._overrun(baseline, candidate)
            or compare(baseline, candidate.execution, exact=self._trials.exact, elements=elements)
            or self._race()
        )
        if not self._fail(mismatch):
            self._require_coverage(candidate.execution)
        if not self._trials.failed:
            ours, theirs = (f"{len(one.blocks):,} of {one.grid.size:,}" for one in (original, candidate))
            count = sum(one.size for one in elements.values())
            detail = (
                f"{count:,} elements agree, from {ours} blocks of the original and {theirs} of the candidate"
            )
            self._trials.note(self._plan, self._inputs, "passed", detail, whole=False)
        return True

    def _overrun(self, baseline: Baseline, candidate: PartialLaunch) -> Mismatch | None:
        """The corner blocks find the original's bounds, unless its addresses come from data."""
        specs = self._inputs.launch.buffers
        if any(
            spec.dtype.kind in "iu" and baseline.memory.touched(name)[1] and not baseline.outputs(name).count
            for name, spec in specs.items()
            if name in baseline.execution.buffers
        ):
            return None
        memory = candidate.execution.memory
        unbounded = (name for name, spec in specs.items() if spec.length is None)
        if all(memory.touched(name)[1] <= baseline.memory.touched(name)[1] for name in unbounded):
            return None
        blocks = np.array(candidate.blocks, np.int64)
        bounded = self._candidate.run(baseline.bounded_inputs(), self._budget, check=False, blocks=blocks)
        return self._trials.misconduct(self._inputs, bounded)

    def _race(self) -> Mismatch | None:
        some = check_some_blocks(self._candidate, self._inputs)
        return self._trials.misconduct(self._inputs, dataclasses.replace(some, finished=True))

    def _require_coverage(self, sampled: Execution) -> None:
        """A sample can miss a wrong element, so whatever code it ran must also have passed a whole trial."""
        trials = self._trials
        for plan in trials.reference.planner.towards_given():
            if not ((sampled.executed > 0) & ~np.asarray(trials.covered)).any():
                break
            trials.run_all([plan], each=int(_QUICK_SHARE * self._budget), until=self._budget)
        untested = np.flatnonzero((sampled.executed > 0) & ~np.asarray(trials.covered))
        if untested.size and not trials.failed:
            trials.verdict()  # which says so if no trial ran at all
            location = self._candidate.compiled.module.instructions[untested[0]].location
            message = "this code runs at the given sizes, which can only be sampled, and in no smaller trial"
            raise UndecidedError(f"{message}; verify at sizes that are small enough to run whole", location)

    def _bytes_touched(self, launch: PartialLaunch) -> int:
        memory, specs = launch.execution.memory, self._inputs.launch.buffers
        return sum(
            memory.touched(name)[1] * specs[name].dtype.itemsize
            for name in launch.execution.buffers
            if name in specs
        )

    def _fail(self, mismatch: Mismatch | None) -> bool:
        if mismatch:
            self._trials.fail(self._plan, self._inputs, mismatch.description, whole=False)
        return mismatch is not None

    def _undecided(self, cause: str) -> UndecidedError:
        message = f"the launch at {self._plan.purpose} is too large to run whole, and {cause}"
        return UndecidedError(
            f"{message}; verify at smaller sizes with --arg", self._original.kernel.location
        )
