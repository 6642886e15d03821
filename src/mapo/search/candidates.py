"""From a proposal to a compiled kernel with a predicted time. Nothing that a proposer says is trusted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mapo.analysis import Analysis
from mapo.analysis.analyze import analyze_kernel
from mapo.frontends import SourceKernel, read_kernel_text
from mapo.rewrite import LeastSizes, Rewritten
from mapo.rewrite.output import launch_options, rewritten_file

# No measured kernel in the model's fit spills, so one that does must win clearly.
_SPILL_MARGIN = 1.2


class Proposal(Protocol):
    """It travels to a worker, so it must pickle; and it is told from others by its hash."""

    @property
    def recipe_text(self) -> str: ...

    def rewrite(self, kernel: SourceKernel, least_sizes: LeastSizes = ()) -> Rewritten: ...

    def stages(self) -> Sequence[tuple[str, "Proposal"]]:
        """Each step's text, with the proposal that stops after that step."""


@dataclass(frozen=True)
class Draft:
    """A proposal's kernel, not yet compiled."""

    proposal: Proposal
    rewritten: Rewritten
    kernel: SourceKernel


@dataclass(frozen=True)
class Candidate(Draft):
    time_us: float
    analysis: Analysis  # a quick one
    spills: bool = False

    def lines_changed_from(self, original: SourceKernel) -> int:
        """Added and removed. A line that only moves, or is indented anew, does not count."""
        old, new = (Counter(map(str.strip, one.source.text.splitlines())) for one in (original, self.kernel))
        return (new - old).total() + (old - new).total()

    @property
    def cautious_us(self) -> float:
        return self.time_us * (_SPILL_MARGIN if self.spills else 1)


class Proposer(Protocol):
    def propose(self, ranked: Sequence[Candidate]) -> Sequence[Proposal]:
        """The next round, given the candidates so far, best first. An empty round ends the search."""


def build_candidate(original: SourceKernel, proposal: Proposal) -> Candidate:
    return analyze_draft(draft_candidate(original, proposal))


def draft_candidate(original: SourceKernel, proposal: Proposal) -> Draft:
    rewritten = proposal.rewrite(original)
    return Draft(proposal, rewritten, read_back(original, proposal.recipe_text, rewritten))


def analyze_draft(draft: Draft) -> Candidate:
    analysis = analyze_kernel(draft.kernel, quick=True)
    spills = draft.kernel.executable.compile().assembled.spill_store_bytes > 0
    return Candidate(draft.proposal, draft.rewritten, draft.kernel, analysis.time_us, analysis, spills)


def read_back(original: SourceKernel, recipe: str, rewritten: Rewritten) -> SourceKernel:
    """The kernel in the very text that would be written, under the original's data."""
    output = rewritten_file(original, recipe, rewritten, original.source.path.parent)
    return read_kernel_text(output.source, launch_options(original, rewritten))
