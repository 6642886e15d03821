"""The sizes below which the model predicts a rewrite to lose, so that the original is launched there."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, replace

from mapo.analysis.analyze import analyze_kernel
from mapo.errors import MapoError
from mapo.frontends import SourceKernel
from mapo.launch import LaunchOptions, Scalar, names_in
from mapo.rewrite import LeastSizes
from mapo.rewrite.safeguards import original_of
from mapo.search.candidates import Candidate, read_back
from mapo.workers.pool import Workers

_ALLOWED_SLOWDOWN = 1.05
_FIRST_DIVISOR = 8


def deferring_small_sizes(original: SourceKernel, candidate: Candidate, workers: Workers) -> Candidate:
    """Each size is varied alone. One that neither shapes a grid nor bounds a loop is left as it is."""
    if not candidate.rewritten.can_defer:
        return candidate
    known = original_of(original)
    extents = (*(original.options.grid or ()), *candidate.rewritten.grid)
    names = known.loop_bounds.union(*map(names_in, extents))
    tasks = {
        name: workers.submit(_Size(original, candidate.kernel, name).least, given)
        for name, given in known.arguments.items()
        if name in names
    }
    least_sizes = tuple((name, least) for name, task in tasks.items() if (least := task.result()))
    if least_sizes:
        with suppress(MapoError):  # as where `#if` chooses the parameters, so no launcher can be written
            return workers.submit(_with_launcher, original, candidate, least_sizes).result()
    return candidate


def _with_launcher(original: SourceKernel, candidate: Candidate, least_sizes: LeastSizes) -> Candidate:
    rewritten = candidate.proposal.rewrite(original, least_sizes)
    kernel = read_back(original, candidate.proposal.recipe_text, rewritten)
    return replace(candidate, rewritten=rewritten, kernel=kernel)


@dataclass(frozen=True)
class _Size:
    original: SourceKernel
    rewritten: SourceKernel
    name: str

    def least(self, given: int) -> int | None:
        """Tries an eighth and the smallest value. Where one loses, it bisects the halvings above that."""
        halvings = sorted(given >> times for times in range(1, given.bit_length())) if given > 0 else []
        sizes = list(filter(self._can_launch, halvings))
        tries = sorted({*sizes[:1], *[size for size in sizes if size <= given // _FIRST_DIVISOR][-1:]})
        end = given
        for tried in reversed(tries):
            if not self._holds_its_own(tried):
                between = [size for size in sizes if tried < size < end]
                return [*between, end][bisect_left(between, True, key=self._holds_its_own)]
            end = tried
        return None

    def _can_launch(self, size: int) -> bool:
        with suppress(MapoError):
            return bool(self._at(self.original, size).resolve_launch())
        return False

    def _holds_its_own(self, size: int) -> bool:
        try:
            before_us = self._time_us(self.original, size)
        except MapoError:  # no program has that size
            return True
        with suppress(MapoError):
            return self._time_us(self.rewritten, size) <= _ALLOWED_SLOWDOWN * before_us
        return False

    def _time_us(self, kernel: SourceKernel, size: int) -> float:
        return analyze_kernel(self._at(kernel, size), quick=True).time_us

    def _at(self, kernel: SourceKernel, size: int) -> SourceKernel:
        return kernel.with_options(LaunchOptions(args={self.name: Scalar(str(size))}))
