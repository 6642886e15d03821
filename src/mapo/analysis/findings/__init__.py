"""Findings: each rule spots a flaw and describes the launch without it, and the time model prices that."""

import itertools

from mapo.analysis.findings import races, requests, resources, reuse, tensor, thin_threads
from mapo.analysis.findings.flaw import AnalyzedLaunch
from mapo.analysis.findings.remainder import remainder
from mapo.analysis.places import Place, place_of
from mapo.analysis.result import Finding
from mapo.faults import Fault
from mapo.kernel import Kernel
from mapo.model.timing import Timing, predict_time

__all__ = ["AnalyzedLaunch", "rank_findings"]

_RULES = (
    requests.uncoalesced,
    requests.bank_conflicts,
    requests.divergent_constants,
    requests.atomic_contention,
    reuse.repeated_accesses,
    reuse.missed_reuse,
    reuse.refetches,
    resources.local_memory,
    resources.too_few_blocks,
    resources.small_blocks,
    resources.low_occupancy,
    resources.accidental_fp64,
    tensor.starved_tensor_cores,
    tensor.synchronous_staging,
    tensor.older_instructions,
)
# Nearly every kernel has these flaws, and near its floor they are not worth mending.
_RULES_OFF_THE_FLOOR = (thin_threads.narrow_accesses, thin_threads.frequent_barriers)
_OFF_THE_FLOOR = 1.35
_MOST_OF_A_KIND = 12
_WORTH_TELLING = 0.05  # of the kernel's time
_LEAST_SAVING_US = 1.0


def rank_findings(subject: AnalyzedLaunch, timing: Timing) -> tuple[Finding, ...]:
    """Races first, then the largest saving."""
    findings, time_us = [], timing.time_us
    for rule in (*_RULES, *_RULES_OFF_THE_FLOOR * (time_us > _OFF_THE_FLOOR * timing.floor_us)):
        for flaw in itertools.islice(rule(subject), _MOST_OF_A_KIND):
            without = predict_time(subject.gpu, flaw.without, subject.kernel.options.clock_mhz)
            saving = max(time_us - without.time_us, 0.0)
            if flaw.is_certain or saving >= max(_WORTH_TELLING * time_us, _LEAST_SAVING_US):
                findings.append(_finding(flaw.kind, flaw.place, flaw.message, saving, flaw.fix))
    if rest := remainder(subject, timing, sum(finding.saving_us for finding in findings)):
        findings.append(_finding(*rest))
    hazards = (
        _fault_finding(fault, subject.kernel) for fault in races.hazards(subject.kernel, subject.recording)
    )
    return *hazards, *sorted(findings, key=lambda finding: (-finding.saving_us, finding.line))


def _fault_finding(fault: Fault, kernel: Kernel) -> Finding:
    return _finding(fault.kind, place_of(kernel, fault.location), fault.message, 0.0, races.FIXES[fault.kind])


def _finding(kind: str, place: Place, message: str, saving_us: float, fix: str) -> Finding:
    return Finding(kind, place.line, _sentence(message), saving_us, fix, place.file, place.calls)


def _sentence(message: str) -> str:
    return f"{message[0].upper()}{message[1:].removesuffix('.')}."
