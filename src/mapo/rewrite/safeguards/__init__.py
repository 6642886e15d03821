"""What makes a rewrite right for every launch: tests at run time, and the author's code to fall back on."""

from mapo.rewrite.safeguards.conditions import untestable_overlaps
from mapo.rewrite.safeguards.launcher import Launcher
from mapo.rewrite.safeguards.nests import guarded_nest
from mapo.rewrite.safeguards.original import Original, original_of
from mapo.rewrite.safeguards.threads import guarded_threads
from mapo.rewrite.safeguards.written import guarded_text

__all__ = [
    "Launcher",
    "Original",
    "guarded_nest",
    "guarded_text",
    "guarded_threads",
    "original_of",
    "untestable_overlaps",
]
