"""Runs the trials on chosen values and in place, with budgets of their own so that none is crowded out."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping

from mapo.verifier.chosen_plans import in_place, on_chosen_values, overlapping
from mapo.verifier.code_paths import CodePaths, Route, untried
from mapo.verifier.constants import Constants
from mapo.verifier.execution import Runnable
from mapo.verifier.inputs import Number, TrialPlan
from mapo.verifier.patterns import Pattern
from mapo.verifier.plans import Planner
from mapo.verifier.reference import TOO_LARGE
from mapo.verifier.timed import TimedTrial
from mapo.verifier.trials import PassedRun, Trials

# Shares of the whole verdict's budget.
_EACH_SHARE = 0.01
_IN_PLACE_SHARE = 0.08
_ALL_SHARE = 0.25
_SAMPLED_SHARE = 0.05
_OTHER_PATHS_SHARE = 0.1

_MOST_SAMPLED = 6
_MOST_OTHER_PATHS = 2
_MOST_BUFFERS_SPARED = 4


def add_trials_on_chosen_values(
    trials: Trials, constants: Constants, budget: int, candidate: Runnable | None = None
) -> list[TrialPlan]:
    """Returns their plans. With `candidate`, a launch that has no smaller sizes is sampled for some."""
    if trials.failed:
        return []
    reference, each = trials.reference, int(_EACH_SHARE * budget)
    plans = on_chosen_values(reference.planner, constants)
    work, trials.work = trials.work, 0
    if candidate and plans and reference.baseline(plans[0], each) == TOO_LARGE:
        add_chosen_values_as_launched(trials, plans, budget, candidate)
    else:
        trials.run_all(
            (_runnable(trials, plan, each) for plan in plans), each=each, until=int(_ALL_SHARE * budget)
        )
    trials.work = work
    return plans


def add_chosen_values_on_other_paths(
    trials: Trials, plans: list[TrialPlan], budget: int, candidate: Runnable
) -> None:
    """They and the trials in place ran at odd sizes, which miss the code for vectors and whole tiles."""
    planner, each = trials.reference.planner, int(_EACH_SHARE * budget)
    if trials.failed or not plans:
        return
    usual, sizes = plans[0].scalars, [size.name for size in planner.active]
    plans = [one for one in plans if all(one.scalars.get(name) == usual.get(name) for name in sizes)]
    code = CodePaths(candidate)
    routes = [Route(one, code.taken(one.executed), one.work) for one in trials.paths if one.work <= each]
    tried = [one for one in routes if one.run.plan in plans]
    others = [one for one in routes if not one.run.plan.fills and not one.run.plan.in_place]
    in_place_runs = [run.plan for run in trials.paths if run.plan.in_place and not run.plan.in_place.shift]
    work, trials.work = trials.work, 0
    for run in itertools.islice(untried(tried, others), _MOST_OTHER_PATHS):
        moved = (_runnable(trials, _moved(planner, plan, usual, run), each) for plan in plans)
        joined = (_moved(planner, plan, plan.scalars, run) for plan in in_place_runs if not run.plan.toggled)
        trials.run_all(itertools.chain(moved, joined), each=each, until=int(_OTHER_PATHS_SHARE * budget))
    trials.work = work


def _moved(planner: Planner, plan: TrialPlan, usual: Mapping[str, Number], run: PassedRun) -> TrialPlan:
    """To the run's sizes and pointers. An integer that the plan is about keeps its value."""
    names = (name for name in planner.integers if plan.scalars.get(name) == usual.get(name))
    scalars = {**plan.scalars, **{name: run.plan.scalars.get(name, planner.integers[name]) for name in names}}
    moved = dataclasses.replace(plan, scalars=scalars, offsets=run.plan.offsets, toggled=run.plan.toggled)
    return planner.conditions.fitted(moved)


def add_chosen_values_as_launched(
    trials: Trials, plans: list[TrialPlan], budget: int, candidate: Runnable
) -> None:
    """The most telling ones, at the given sizes."""
    with trials.only_failures_counting():
        for plan in [plan for plan in plans if plan.fills][:_MOST_SAMPLED]:
            if not trials.failed:
                given = dataclasses.replace(plan, scalars={})
                TimedTrial(trials, candidate, given, int(_SAMPLED_SHARE * budget)).run_if_possible()


def add_trials_in_place(trials: Trials, budget: int) -> None:
    """Not for sequential C: it never races, so it would hold kernels to its order of loads and stores."""
    planner = trials.reference.planner
    if planner.kernel.executable.is_sequential:
        return
    work, trials.work = trials.work, 0
    run = functools.partial(
        trials.run_all, each=int(_IN_PLACE_SHARE * budget), until=int(_ALL_SHARE * budget)
    )
    run(in_place(planner))
    # A tile's barrier makes a kernel safe in place as long as one block has all the work.
    passed = {trial.purpose for trial in trials.record if trial.result == "passed"}
    run(plan for plan in in_place(planner, in_one_block=True) if plan.purpose not in passed and plan.scalars)
    # Nearly every original races when its buffers partly overlap, which one small run shows. One that
    # runs on a single thread is like sequential C, and so are launches in a row.
    launch = trials.reference.given.launch
    is_sequential = launch.grid.size * launch.block.size == 1 or bool(planner.original.parts[1:])
    for smallest, *others in () if trials.failed or is_sequential else overlapping(planner):
        if not _is_adjacent(trials, smallest) and trials.reference.is_sound_at(
            smallest, int(_EACH_SHARE * budget)
        ):
            run([smallest, *others])
    trials.work = work


def _is_adjacent(trials: Trials, plan: TrialPlan) -> bool:
    """A result of one element that lies just before a buffer is no part of it."""
    assert plan.in_place
    outputs = trials.reference.usual.get(plan.in_place.pointer)
    return plan.in_place.shift < 0 and outputs is not None and outputs.count == 1


def _runnable(trials: Trials, plan: TrialPlan, budget: int) -> TrialPlan:
    """One buffer of integers may hold indices or counts. The others can then still take the values."""
    integers = [name for name, fill in plan.fills.items() if isinstance(fill, Pattern) and fill.integers]
    if len(integers) < 2 or trials.failed:
        return plan
    names = integers[:_MOST_BUFFERS_SPARED]
    choices = [
        integers,
        *([one for one in integers if one != name] for name in names),
        *([name] for name in names),
    ]
    plans = (dataclasses.replace(plan, fills={name: plan.fills[name] for name in kept}) for kept in choices)
    return next((one for one in plans if not isinstance(trials.reference.baseline(one, budget), str)), plan)
