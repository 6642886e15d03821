"""Confirming a search's choice on the GPU."""

from collections.abc import Sequence
from dataclasses import dataclass

from mapo.errors import UndecidedError
from mapo.hardware.bundle import JOB_SECONDS, Bundle
from mapo.hardware.local import local_device, run_here
from mapo.hardware.results import Measured, Measurements
from mapo.kernel import Kernel
from mapo.progress import Progress

_LEAST_GAIN = 1.03  # clocks drift by about this much between two measurements


@dataclass(frozen=True)
class Contest:
    """Measured times of an original and its candidates."""

    device: str
    original: Measured
    candidates: tuple[Measured, ...]
    winner: int | None  # an index into `candidates`; None if the original stays

    @property
    def speedup(self) -> float:
        """Measured."""
        best = self.original if self.winner is None else self.candidates[self.winner]
        return _median_us(self.original) / _median_us(best)


def hold_contest(original: Kernel, candidates: Sequence[Kernel], progress: Progress | None = None) -> Contest:
    """Time them all on this machine's GPU, and compare each candidate's whole output with the original's."""
    bundle = Bundle(local_device()["arch"])
    bundle.add_kernel(original, variant="original")
    for number, candidate in enumerate(candidates, start=1):
        bundle.add_kernel(candidate, variant=f"candidate {number}", original=original)
    return judge(run_here(bundle, JOB_SECONDS, progress), original)


def judge(measurements: Measurements, original: Kernel) -> Contest:
    """The winner matches the original's output, and is faster by more than the repeats scatter."""
    first, *candidates = measurements.rows
    if first.time is None:
        raise UndecidedError(f"the original does not run on this GPU: {first.message}", original.location)
    faster = [
        index
        for index, row in enumerate(candidates)
        if row.time
        and row.checks.get("original") == ""
        and row.time.upper_us < first.time.lower_us
        and row.time.median_us * _LEAST_GAIN <= first.time.median_us
    ]
    winner = min(faster, key=lambda index: _median_us(candidates[index]), default=None)
    return Contest(measurements.device["name"], first, tuple(candidates), winner)


def _median_us(row: Measured) -> float:
    assert row.time
    return row.time.median_us
