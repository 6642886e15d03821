"""Which ways through a kernel a run took: a vector loop or a scalar one, whole tiles or their edges."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from mapo.compiler import ptx
from mapo.verifier.execution import Runnable

_NO_DATA = {"param", "local"}

_Run = TypeVar("_Run")


class CodePaths:
    """Each line's accesses, by width. The copies that unrolling makes of a line are the same code."""

    def __init__(self, subject: Runnable) -> None:
        instructions = (one for part in subject.parts for one in part.compiled.module.instructions)
        self._sites: dict[Hashable, list[int]] = {}
        for site, one in enumerate(instructions):
            if _NO_DATA.isdisjoint(one.modifiers) and any(isinstance(x, ptx.Address) for x in one.operands):
                self._sites.setdefault((one.location, one.opcode, one.access_bytes), []).append(site)

    def taken(self, executed: NDArray[np.generic]) -> frozenset[Hashable]:
        return frozenset(path for path, sites in self._sites.items() if executed[sites].any())


@dataclass(frozen=True)
class Route(Generic[_Run]):
    """The paths that one run took."""

    run: _Run
    paths: frozenset[Hashable]
    work: int


def untried(tried: Sequence[Route[_Run]], others: Sequence[Route[_Run]]) -> Iterator[_Run]:
    """The runs among `others` that take paths that no earlier one took, the one with most of them first."""
    known = frozenset().union(*(route.paths for route in tried))
    while tried and (new := [route for route in others if route.paths - known]):
        best = max(new, key=lambda route: (len(route.paths - known), _nearness(route.work, tried[0].work)))
        known |= best.paths
        yield best.run


def _nearness(work: int, usual: int) -> tuple[bool, int]:
    """Ranks runs that take the same paths. One much smaller than usual has no room for rare values."""
    return (True, -work) if 2 * work >= usual else (False, work)
