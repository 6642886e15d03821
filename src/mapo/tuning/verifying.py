"""Whether a configuration computes what the first one does.

A tuning is for one launch. A wider tile or vector often needs sizes that it divides, or aligned pointers,
where a narrower one does not; and one that overhangs the edge often computes on shared memory that it never
wrote, and discards that. These are told as caveats, and are not held against it.
"""

from dataclasses import dataclass

from mapo.faults import Fault
from mapo.frontends import SourceKernel
from mapo.verifier import Verdict, verify_kernels
from mapo.verifier.chosen import add_chosen_values_as_launched
from mapo.verifier.chosen_plans import on_chosen_values
from mapo.verifier.constants import constants_of
from mapo.verifier.pairing import pair
from mapo.verifier.reference import GIVEN, Reference
from mapo.verifier.sizes import free_integers
from mapo.verifier.timed import TimedTrial
from mapo.verifier.trials import Trials

_WORK = 500_000_000  # warp instructions, as for any verdict
_WORK_A_TRIAL = 40_000_000


@dataclass(frozen=True)
class Judgement:
    is_right: bool
    difference: str = ""  # a caveat, if it is right all the same


class _Lenient(Reference):
    def faults_that_count(self, faults: tuple[Fault, ...]) -> list[Fault]:
        return [fault for fault in faults if fault.kind != "uninitialized"]


def judge_configuration(first: SourceKernel, other: SourceKernel) -> Judgement:
    everywhere = verify_kernels(first, other)
    if everywhere.equivalent:
        return Judgement(True)
    as_launched = _verify_as_launched(first, other)
    return Judgement(as_launched.equivalent, (everywhere if as_launched.equivalent else as_launched).reason)


def _verify_as_launched(first: SourceKernel, other: SourceKernel) -> Verdict:
    """Trials at other sizes still count where they pass: the given launch may be too large to run whole."""
    subject, reference = pair(first, other), _Lenient(first)
    sizes = free_integers(first, reference.given)
    trials = Trials(reference, subject.run_checked, exact=False)
    for plan in reference.planner.resized():
        trials.run_all([plan], each=_WORK_A_TRIAL, until=_WORK // 2)
        is_elsewhere = plan.offsets or any(
            plan.scalars.get(name, size) != size for name, size in sizes.items()
        )
        if trials.failed and not is_elsewhere:
            return trials.verdict()
        if trials.failed:
            trials.record.pop()
    TimedTrial(trials, subject, GIVEN, _WORK).run()
    plans = on_chosen_values(trials.reference.planner, constants_of(subject.compiled))
    add_chosen_values_as_launched(trials, plans, _WORK, subject)
    return trials.verdict()
