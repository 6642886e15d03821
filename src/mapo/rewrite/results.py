"""What goes into the rewriter and what comes out."""

from __future__ import annotations

from dataclasses import dataclass

from mapo.launch import OtherLaunch
from mapo.rewrite.recipe import Recipe
from mapo.source_file import Span

LeastSizes = tuple[tuple[str, int], ...]  # below any of these values of arguments, the original is launched


@dataclass(frozen=True)
class Constraints:
    """What the user forbids."""

    keep_order: bool = False  # of floating-point operations
    keep_launch: bool = False


@dataclass(frozen=True)
class Strategies:
    recipes: tuple[Recipe, ...]  # the most promising first, and unlike each other early on
    notes: tuple[str, ...] = ()  # what did not lift, and advice


@dataclass(frozen=True)
class Rewritten:
    """A new definition of a kernel, with the same name and parameters, and how to launch it."""

    definition: str
    grid: tuple[str, ...]  # expressions as in the launch options
    block: tuple[str, ...]
    shared: str | None
    assumptions: tuple[str, ...]
    reorders_floats: bool
    above: str = ""  # definitions that the kernel needs: the author's code, and the tests
    below: str = ""  # the launcher
    edits: tuple[tuple[Span, str], ...] = ()  # of the file's launches
    notes: tuple[str, ...] = ()  # on those, and on launches elsewhere
    holds_for: tuple[str, ...] = ()  # conditions on the sizes, outside which the launch is the old one
    can_defer: bool = False  # whether it could leave small sizes to a copy of the original
    other_launch: OtherLaunch | None = None  # of that copy
