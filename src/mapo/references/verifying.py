"""Runs the trials of a kernel against a reference."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mapo.compiler import Compiled
from mapo.emulator import prepare_launch
from mapo.errors import InputError, MapoError, UndecidedError
from mapo.frontends import relaunched
from mapo.kernel import Kernel
from mapo.launch import Data, Fill, Launch, Scalar
from mapo.references.buffers import filled, fitted, layout_in, stray_write
from mapo.references.closeness import Standard
from mapo.references.data import AS_GIVEN, RANDOM, Contents, integer_contents, other_contents
from mapo.references.function import Arguments, ReferenceFunction
from mapo.references.integers import plain_integers
from mapo.references.scalars import other_scalars
from mapo.references.sizes import SIZE_PURPOSES, other_sizes
from mapo.verifier import Trial, Verdict
from mapo.verifier.code_paths import CodePaths, Route, untried
from mapo.verifier.constants import constants_of
from mapo.verifier.execution import Execution, Runnable
from mapo.verifier.inputs import Inputs, Number, TrialPlan, scalar_arguments, scalar_values
from mapo.verifier.trials import FAULT_VERBS, counter_example

TF32_EPSILON = 2.0**-10

# In warp instructions, so that a verdict is the same on every machine.
_WORK_AS_GIVEN = 1_500_000_000
_WORK_OF_THE_OTHERS = 150_000_000
_SMALL_WORK = 2_000_000
_FEWEST_TRIALS = 3
_MOST_BYTES = 2**30


def verify_against(function: Callable[..., Any], kernel: Kernel) -> Verdict:
    """A kernel that races or faults is not equivalent. A reference that does not fit it is an InputError."""
    kernel.require_movable()
    trials = _Trials(function, kernel)
    for plan, contents in trials.plans():
        trials.run(plan, contents)
        if trials.record[-1].result == "failed":
            reason = counter_example(trials.record[-1]) + _remedy(kernel, plan, contents)
            return Verdict(False, reason, tuple(trials.record), kernel.options.assumptions)
    passed = [trial for trial in trials.record if trial.result == "passed"]
    if not passed:
        raise UndecidedError("the reference gave no finite result in any trial", trials.reference.location)
    closeness = "TF32's rounding, which the kernel uses," if trials.epsilon else "rounding"
    reason = f"the results agree with the reference to within {closeness} in {len(passed)} trials"
    if needed := trials.needed_contents():
        reason += (
            f", as long as the caller fills {' and '.join(needed)} first, as here: the kernel counts on that"
        )
    return Verdict(True, reason, tuple(trials.record), kernel.options.assumptions)


def uses_tf32(compiled: Compiled) -> bool:
    return any("tf32" in one.modifiers for one in compiled.module.instructions)


class _Trials:
    def __init__(self, function: Callable[..., Any], kernel: Kernel) -> None:
        self._kernel, args = kernel, kernel.options.args
        launch, compiled = prepare_launch(kernel)
        known = {**launch.buffers, **launch.aliases, **self._numbers(kernel, launch)}
        takes_tensors = any(isinstance(one, Data) and one.is_tensor for one in args.values())
        self.reference = ReferenceFunction(function, known.keys(), takes_tensors=takes_tensors)
        self.epsilon = TF32_EPSILON * uses_tf32(compiled)
        self.record: list[Trial] = []
        scalars = (one for one in scalar_values(launch).values() if isinstance(one, float))
        constants, stated = constants_of(compiled), self.reference.constants
        self._thresholds = {*constants.floats, *scalars, *stated}
        self._whole_thresholds = {*constants.integers, *stated}
        self._taken = {launch.aliases.get(name, name) for name in self.reference.names}
        self._integers = [
            name
            for name in sorted(
                plain_integers(Runnable.of_original(kernel)) & self._taken & launch.buffers.keys()
            )
            if launch.buffers[name].data is None and launch.buffers[name].fill.kind == "random"
        ]
        self._scalars = other_scalars(kernel, launch, self.reference.names)
        self._usual: dict[str, float] | None = None
        self._work = 0
        self._routes: list[Route[Mapping[str, Number]]] = []  # by their sizes

    def plans(self) -> Iterator[tuple[TrialPlan, Contents]]:
        yield TrialPlan(AS_GIVEN.purpose), AS_GIVEN
        is_small, self._work = self._work < _SMALL_WORK, 0
        resized = list(other_sizes(self._kernel))
        sizes = {} if is_small or not resized else resized[0].scalars
        plans = self._on_other_data(sizes)
        plans[1:1] = [(plan, RANDOM) for plan in resized]
        for seed, (plan, contents) in enumerate(itertools.chain(plans, self._on_other_paths(sizes)), start=1):
            if seed < _FEWEST_TRIALS or self._work < _WORK_OF_THE_OTHERS:
                yield dataclasses.replace(plan, seed=seed), contents

    def _on_other_data(self, sizes: Mapping[str, Number]) -> list[tuple[TrialPlan, Contents]]:
        first, *floats = other_contents(self._thresholds, finite=self._kernel.options.assumed.finite)
        others = [*integer_contents(self._integers, self._whole_thresholds), *floats]
        return [
            (TrialPlan(first.purpose, sizes), first),
            *((TrialPlan(one.purpose, {**sizes, **one.scalars}), RANDOM) for one in self._scalars),
            *((TrialPlan(one.purpose, sizes), one) for one in others),
        ]

    def _on_other_paths(self, sizes: Mapping[str, Number]) -> Iterator[tuple[TrialPlan, Contents]]:
        """A kernel may have one loop for vectors and one for the rest, and each must meet every value."""
        tried = [route for route in self._routes if route.run == sizes]
        for scalars in itertools.islice(untried(tried, self._routes), 1):
            yield from self._on_other_data(scalars)[1:]

    def run(self, plan: TrialPlan, contents: Contents) -> None:
        """What keeps the given launch from being tried is an error. Another trial is then only dropped."""
        kernel = relaunched(self._kernel, scalar_arguments(plan.scalars))
        launch, compiled = prepare_launch(kernel)
        shown = {**scalar_values(launch), **plan.scalars}
        try:
            launch, standard = self._expect(kernel, launch, plan, contents)
        except MapoError as error:
            if not plan.seed:
                error.location = error.location or self.reference.location
                raise
            self.record.append(Trial(plan.purpose, shown, plan.seed, "dropped", error.message))
            return
        subject, inputs = Runnable(kernel, compiled, lambda one: one.launch), Inputs(launch, plan.seed)
        execution = subject.run_checked(inputs, _WORK_AS_GIVEN)
        work = execution.work + execution.size
        self._work += work
        compared, detail = self._judge(subject, execution, launch, standard)
        if detail:
            self.record.append(Trial(plan.purpose, shown, plan.seed, "failed", detail))
        elif compared:
            detail = f"{compared:,} results agree, and the rest is intact"
            self.record.append(Trial(plan.purpose, shown, plan.seed, "passed", detail, results=compared))
        else:
            detail = "the reference sets no standard on this data"
            self.record.append(Trial(plan.purpose, shown, plan.seed, "dropped", detail))
        if not plan.seed or plan.purpose in SIZE_PURPOSES:
            self._routes.append(Route(plan.scalars, CodePaths(subject).taken(execution.executed), work))
        if self._usual is None:
            self._usual = standard.typical
        if not plan.seed or (plan.purpose == RANDOM.purpose and compared):
            self._sample = subject, inputs, standard, work

    def needed_contents(self) -> list[str]:
        """The results that are right only because of what they held, as when a kernel adds to zeros."""
        subject, inputs, standard, work = self._sample
        launch, needed = inputs.launch, []
        for name, expected in standard.results.items():
            spec = launch.buffers[target := launch.aliases.get(name, name)]
            if (
                expected is not None
                and target not in self._taken
                and (spec.data is not None or spec.fill != Fill())
            ):
                stale = inputs.with_buffers({target: dataclasses.replace(spec, data=None, fill=Fill())})
                try:
                    execution = subject.run_checked(stale, 2 * work + _SMALL_WORK)
                    if self._judge(subject, execution, stale.launch, standard)[1]:
                        needed.append(name)
                except UndecidedError:  # it waits for what the buffer held
                    needed.append(name)
        return needed

    def _expect(
        self, kernel: Kernel, launch: Launch, plan: TrialPlan, contents: Contents
    ) -> tuple[Launch, Standard]:
        """Only what the reference takes is varied: the kernel may count on the zeros in an output."""
        buffers, numbers = dict(launch.buffers), self._numbers(kernel, launch)
        if (size := sum((one.length or 0) * one.dtype.itemsize for one in buffers.values())) > _MOST_BYTES:
            raise UndecidedError(f"the buffers have {size >> 20} MB, and the limit is {_MOST_BYTES >> 20} MB")
        arguments: dict[str, Any] = {}
        for name in self.reference.names:
            if (target := launch.aliases.get(name, name)) not in buffers:
                arguments[name] = numbers[name]
            elif buffers[target].is_null:
                arguments[name] = None
            else:
                spec = buffers[target] = filled(target, launch.buffers[target], contents, plan.seed)
                arguments[name] = layout_in(spec).view(spec.data)  # type: ignore[arg-type]
        standard = Standard(self.reference, arguments, contents, self.epsilon, self.reference.global_names)
        for name, expected in standard.results.items():
            if (target := launch.aliases.get(name, name)) not in buffers:
                raise InputError(f"the reference returns `{name}`, and the buffers are {', '.join(buffers)}")
            if expected is not None:
                buffers[target] = fitted(name, buffers[target], expected)
        return dataclasses.replace(launch, buffers=buffers), standard

    def _judge(
        self, subject: Runnable, execution: Execution, launch: Launch, standard: Standard
    ) -> tuple[int, str]:
        for fault in (one for one in execution.faults if not one.is_warning):
            place = (
                ""
                if fault.kind == "race"
                else f" at {fault.location.seen_from(str(subject.kernel.source.path))}"
            )
            return 0, f"the kernel {FAULT_VERBS[fault.kind]}{place}: {fault.message}"
        if not execution.finished:
            message = f"the kernel has not ended after {execution.work:,} warp instructions"
            raise UndecidedError(f"{message}; give smaller sizes", subject.kernel.location)
        returned = {launch.aliases.get(name, name): name for name in standard.results}
        compared = 0
        for target, name in returned.items():
            if standard.results[name] is not None:
                spec = launch.buffers[target]
                got = layout_in(spec).view(execution.memory.contents(target, 0, spec.length or 0))
                drift = subject.arithmetic.rounding(
                    execution.executed, launch, launch.grid.size, got.size
                ).drift
                if (comparison := standard.compare(name, got, self._usual, drift)).difference:
                    return 0, comparison.difference
                compared += comparison.compared
        for name in (one for one in execution.buffers if one in launch.buffers):
            is_scratch = name in returned and standard.results[returned[name]] is None
            if not is_scratch and (
                stray := stray_write(execution.memory, name, launch.buffers[name], name in returned)
            ):
                return 0, stray
        return compared, ""

    @staticmethod
    def _numbers(kernel: Kernel, launch: Launch) -> Arguments:
        """Scalars as the kernel gets them, sizes that only shapes use, and Triton's constants."""
        names = kernel.launch_names()
        sizes = {
            name: names[name]
            for name, one in kernel.options.args.items()
            if isinstance(one, Scalar) and name in names
        }
        return {**kernel.executable.fixed_arguments, **sizes, **scalar_values(launch)}


def _remedy(kernel: Kernel, plan: TrialPlan, contents: Contents) -> str:
    if contents.values in ("infinities", "nans"):
        return "; if no caller passes that, assume `finite`"
    if contents.integers or contents.is_huge:
        example = "x=[n]:randint(0,100)" if contents.integers else "x=[n]:uniform(-100,100)"
        return f"; if no caller passes such values, state their range, as in '{example}'"
    if plan.purpose in SIZE_PURPOSES:
        example = f"{next(iter(plan.scalars))} % 32 == 0"
        return f"; if no caller passes such sizes, assume a condition such as '{example}'"
    layouts = {name: one.layout for name, one in kernel.options.args.items() if isinstance(one, Data)}
    for name, layout in layouts.items():
        if layout and not layout.is_contiguous:
            return f"; {name} is not contiguous, and the kernel must follow its strides {layout.strides}"
    return ""
