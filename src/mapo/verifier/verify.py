"""Do two kernels compute the same thing?"""

import contextlib
from collections.abc import Collection

from mapo.errors import UndecidedError
from mapo.faults import KernelFaultError
from mapo.kernel import Kernel
from mapo.verifier.captured import with_made_up_data
from mapo.verifier.chosen import (
    add_chosen_values_on_other_paths,
    add_trials_in_place,
    add_trials_on_chosen_values,
)
from mapo.verifier.chosen_plans import on_exact_sums
from mapo.verifier.constants import all_constants, constants_of
from mapo.verifier.execution import Runnable, Runner
from mapo.verifier.inputs import TrialPlan
from mapo.verifier.larger import add_larger_trials, add_larger_whole_trials, add_trials_of_long_sums
from mapo.verifier.pairing import candidate_sizes, pair
from mapo.verifier.pointers import access_widths, keeps_bounds
from mapo.verifier.reference import GIVEN, TOO_LARGE, Reference
from mapo.verifier.sizes import free_integers
from mapo.verifier.timed import TimedTrial
from mapo.verifier.tolerance import LONG_SUM_DRIFT
from mapo.verifier.trials import Trials
from mapo.verifier.vector_paths import add_trials_of_vector_paths
from mapo.verifier.verdict import Verdict

# Budgets count warp instructions, not time, so that a verdict is the same on every machine.
_WORK_PER_SECOND = 25_000_000
_DEFAULT_SECONDS = 20
_RESIZED_SHARE = 0.5
_TRIAL_SHARE = 0.08


def verify_kernels(
    original: Kernel,
    candidate: Kernel,
    *,
    exact: bool = False,
    seconds: float = _DEFAULT_SECONDS,
    may_be_overfitted: bool = True,
) -> Verdict:
    """With `exact`, floats must match bit for bit. `may_be_overfitted`: its author knew the given launch.

    Raises KernelFaultError if the original races or faults, InputError if the parameters differ or the
    candidate has no launch, and UndecidedError where too little could be run.
    """
    subject = pair(original, candidate)
    reference = Reference.of(original)
    budget = int(seconds * _WORK_PER_SECOND)
    subject.launch_for(reference.given)  # a launch that is missing or mistyped is bad input, and no verdict
    # A result that is rounded one way on purpose is a bound, and its last place is the point of it.
    exact = exact or not keeps_bounds(reference.original, subject)
    trials = _resized_trials(reference, subject.run_checked, exact, budget, access_widths(subject))
    constants = constants_of(subject.compiled)
    chosen = add_trials_on_chosen_values(trials, constants, budget, subject)
    add_trials_in_place(trials, budget)
    if not trials.failed:
        _add_made_up_trials(trials, candidate, budget)
    if original.executable.is_sequential:
        add_chosen_values_on_other_paths(trials, chosen, budget, subject)
        _add_given_if_small(trials, budget)
        if not trials.failed and all(
            one.purpose != GIVEN.purpose or one.detail == TOO_LARGE for one in trials.record
        ):
            TimedTrial(trials, subject, GIVEN, budget).run_candidate_alone()  # one thread cannot be sampled
        return _conclude(trials, budget)
    for plan in _timed_plans(reference, candidate):
        if not trials.failed:
            TimedTrial(trials, subject, plan, budget).run()
    is_long = trials.longest_drift > 2 * LONG_SUM_DRIFT
    if is_long and not trials.failed and (plan := on_exact_sums(reference.planner)).fills:
        TimedTrial(trials, subject, plan, budget).run_if_possible()
    add_trials_of_vector_paths(trials, subject)
    add_larger_trials(trials, subject, doubling=may_be_overfitted)
    add_chosen_values_on_other_paths(trials, chosen, budget, subject)
    add_trials_of_long_sums(trials, subject)
    if may_be_overfitted and not trials.failed:
        # Or a candidate could count on the given data wherever it meets the given sizes.
        TimedTrial(trials, subject, reference.planner.other_values(), budget).run_if_possible()
    return _conclude(trials, budget)


def verify_resized(reference: Reference, candidate: Runnable, *, exact: bool = False) -> Verdict:
    """Where either side cannot be sampled. The given sizes are a trial only if they can be run whole."""
    budget, original = _DEFAULT_SECONDS * _WORK_PER_SECOND, reference.original
    exact = exact or not keeps_bounds(original, candidate)
    trials = _resized_trials(reference, candidate.run_checked, exact, budget, access_widths(candidate))
    constants = all_constants(candidate, original.kernel)
    chosen = add_trials_on_chosen_values(trials, constants, budget)
    add_chosen_values_on_other_paths(trials, chosen, budget, candidate)
    add_trials_in_place(trials, budget)
    _add_given_if_small(trials, budget)
    if candidate.parts[1:] or original.parts[1:]:
        add_larger_whole_trials(trials, candidate, budget)
    return _conclude(trials, budget)


def require_sound(original: Kernel) -> None:
    """Raises KernelFaultError if it races or faults: there is then nothing to be equivalent to."""
    Reference.of(original).require_sound()


def _resized_trials(
    reference: Reference, run_candidate: Runner, exact: bool, budget: int, widths: Collection[int]
) -> Trials:
    reference.require_sound()
    trials = Trials(reference, run_candidate, exact=exact)
    plans = reference.planner.resized(widths)
    trials.run_all(plans, each=int(_TRIAL_SHARE * budget), until=int(_RESIZED_SHARE * budget))
    return trials


def _add_given_if_small(trials: Trials, budget: int) -> None:
    plans = [*trials.reference.planner.towards_given(), GIVEN]
    trials.run_all(plans, each=int(_TRIAL_SHARE * budget), until=budget)


def _add_made_up_trials(trials: Trials, candidate: Kernel, budget: int) -> None:
    """A captured launch has one size, often too large to run whole, and data that nobody chose as a test."""
    for variant in with_made_up_data(trials.reference.original.kernel):
        with contextlib.suppress(KernelFaultError):
            subject = pair(variant, candidate)
            made_up = _resized_trials(
                Reference.of(variant), subject.run_checked, trials.exact, budget, access_widths(subject)
            )
            constants = constants_of(subject.compiled)
            chosen = add_trials_on_chosen_values(made_up, constants, budget, subject)
            add_chosen_values_on_other_paths(made_up, chosen, budget, subject)
            add_trials_in_place(made_up, budget)
            trials.adopt(made_up)
            return


def _timed_plans(reference: Reference, candidate: Kernel) -> list[TrialPlan]:
    """A candidate whose own options give other sizes would be timed at those."""
    original = reference.original.kernel
    given = free_integers(original, reference.given)
    sizes = given | candidate_sizes(original, candidate, given)
    own = reference.planner.conditions.fitted(TrialPlan("the candidate's sizes", sizes))
    return [GIVEN] if own.scalars == given else [GIVEN, own]


def _conclude(trials: Trials, budget: int) -> Verdict:
    reference = trials.reference
    plan = reference.planner.many_blocks() if trials.failed else None
    if plan and reference.depends_on_block_order(plan, int(_TRIAL_SHARE * budget)):
        message = (
            "the original's result depends on the order of its atomics, so it has no single"
            " result to compare with"
        )
        raise UndecidedError(message, reference.original.kernel.location)
    return trials.verdict()
