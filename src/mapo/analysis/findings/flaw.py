"""What a rule looks at, and what it gives back."""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mapo.analysis.accesses import LineTraffic
from mapo.analysis.places import Place
from mapo.analysis.prediction import Recording
from mapo.gpus import Gpu
from mapo.kernel import Kernel
from mapo.model.sample import Sample
from mapo.model.timing import Workload
from mapo.model.timing.critical_path import loop_entries
from mapo.model.traffic import SiteTraffic

VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}

_GLOBAL_ACCESSES = ("LDG", "STG", "LDGSTS", "LD", "ST")
_FEWEST_TRIPS = 1.5
_MANY_LINES = 4

_Detail = TypeVar("_Detail", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Flaw:
    kind: str
    place: Place
    message: str
    fix: str
    without: Workload
    is_certain: bool = False  # counted waste, which is told even where it costs no time


@dataclass(frozen=True, eq=False)
class AnalyzedLaunch:
    kernel: Kernel
    recording: Recording
    gpu: Gpu
    workload: Workload
    groups: tuple[LineTraffic, ...]
    places: list[Place]  # of each PTX instruction

    @property
    def sample(self) -> Sample:
        return self.recording.sampled.sample

    def busiest(self, space: str, op: str | None = None) -> list[LineTraffic]:
        groups = (group for group in self.groups if group.space == space and op in (None, group.op))
        return sorted(groups, key=lambda group: -group.total("transactions"))

    def array_total(self, group: LineTraffic, field: str) -> float:
        """Over every line that does the same to the group's array."""
        alike = (other for other in self.busiest(group.space, group.op) if other.array == group.array)
        return sum(other.total(field) for other in alike)

    @functools.cached_property
    def loops(self) -> list[frozenset[int]]:
        """The basic blocks of each loop of the SASS that warps really go round."""
        flow, counts, entries = (
            self.workload.sass.flow,
            self.workload.sass_counts,
            loop_entries(self.workload),
        )
        return [
            loop.blocks
            for loop in flow.loops
            if counts[flow.blocks[loop.header].start] > _FEWEST_TRIPS * entries[loop.header]
        ]

    @functools.cached_property
    def in_memory_loop(self) -> NDArray[np.bool_]:
        """By SASS instruction: it is in a loop that goes through global memory."""
        accesses = self.blocks_with(*_GLOBAL_ACCESSES)
        return self.in_any([loop for loop in self.loops if loop & accesses])

    def blocks_with(self, *opcodes: str) -> set[int]:
        sass = self.workload.sass
        return {sass.flow.block_of[at] for at, one in enumerate(sass.instructions) if one.opcode in opcodes}

    def in_any(self, loops: list[frozenset[int]]) -> NDArray[np.bool_]:
        return np.isin(self.workload.sass.flow.block_of, [block for loop in loops for block in loop])

    def is_looped(self, group: LineTraffic) -> bool:
        """A warp makes most of the group's requests in a loop."""
        sites = {row.site for row in group.rows.values()}
        is_own = np.array([one.site in sites for one in self.workload.sass.instructions])
        counts = self.workload.sass_counts * is_own
        return bool(2 * counts[self.in_memory_loop].sum() > counts.sum())

    def changed(
        self, groups: Iterable[LineTraffic], change: Callable[[SiteTraffic], SiteTraffic]
    ) -> Workload:
        rows = list(self.workload.traffic.sites)
        for group in groups:
            for number, row in group.rows.items():
                rows[number] = change(row)
        return replace(self.workload, traffic=replace(self.workload.traffic, sites=tuple(rows)))


def told_together(
    found: Iterable[tuple[LineTraffic, _Detail]], key: Callable[[_Detail], Hashable] = lambda detail: detail
) -> Iterator[tuple[LineTraffic, _Detail, str]]:
    """Many lines with one flaw on one array become one group, at the first's place, with words that say so.

    One change mends them all, and priced one by one, each would seem to cost next to nothing.
    """
    alike = defaultdict(list)
    for group, detail in found:
        alike[group.array, group.op, key(detail)].append((group, detail))
    for lines in alike.values():
        if len(lines) < _MANY_LINES:
            yield from ((group, detail, "") for group, detail in lines)
        else:
            rows = {number: row for group, _ in lines for number, row in group.rows.items()}
            yield replace(lines[0][0], rows=rows), lines[0][1], f", here and in {len(lines) - 1} other places"
