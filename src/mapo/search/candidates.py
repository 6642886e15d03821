"""From a proposal to a compiled kernel with a predicted time. Nothing that a proposer says is trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from mapo.analysis import analyze_kernel
from mapo.kernel import Kernel, read_kernel_text
from mapo.rewrite import Rewritten
from mapo.rewrite.output import launch_options, rewritten_file


class Proposal(Protocol):
    """It travels to a worker, so it must pickle; and it is told from others by its hash."""

    @property
    def recipe_text(self) -> str: ...

    def rewrite(self, kernel: Kernel) -> Rewritten: ...

    def stages(self) -> Sequence[tuple[str, "Proposal"]]:
        """Each step's text, with the proposal that stops after that step."""


@dataclass(frozen=True)
class Candidate:
    proposal: Proposal
    rewritten: Rewritten
    kernel: Kernel
    time_us: float


class Proposer(Protocol):
    def propose(self, ranked: Sequence[Candidate]) -> Sequence[Proposal]:
        """The next round, given the candidates so far, best first. An empty round ends the search."""


def build_candidate(original: Kernel, proposal: Proposal) -> Candidate:
    """The kernel is read back from the very text that would be written, under the original's data."""
    rewritten = proposal.rewrite(original)
    if "<" in original.name:
        instance = f"Any other instance of the template is verified separately: only {original.name} was."
        rewritten = replace(rewritten, assumptions=(*rewritten.assumptions, instance))
    output = rewritten_file(original, proposal.recipe_text, rewritten, original.source.path.parent)
    kernel = read_kernel_text(output.source, launch_options(original, rewritten))
    return Candidate(proposal, rewritten, kernel, analyze_kernel(kernel, quick=True).time_us)
