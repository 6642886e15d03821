"""What fusion and two passes share: editing a file, and saying in it what a new kernel stands in for."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mapo.emulator import needs_of
from mapo.frontends.pipelines import STANDS_IN
from mapo.gpus.launching import largest_block
from mapo.kernel import Kernel
from mapo.launch import LaunchOptions, format_options
from mapo.source_file import Span


class CannotChangeError(Exception):
    """Says why, in words that follow the change's name and a colon."""


def edited(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    """New lines end as the file's do."""
    newline = "\r\n" if "\r\n" in text else "\n"
    for (start, end), new in sorted(set(edits), reverse=True):
        text = text[:start] + re.sub(r"\r?\n", newline, new) + text[end:]
    return text


def comment_lines(options: LaunchOptions, folder: Path, replaced: LaunchOptions | None = None) -> list[str]:
    lines = [" ".join([STANDS_IN, *format_options(replaced, folder)])] if replaced else []
    own = replace(options, other_launch=None)  # an `--if` line was about the kernel that is replaced
    return lines + [f"// mapo: {line}" for line in format_options(own, folder)]


def most_threads(kernel: Kernel) -> int:
    """In a block, by its registers and its `__launch_bounds__`."""
    needs = needs_of(kernel.executable.compile())
    return largest_block(kernel.gpu, needs.registers, needs.max_threads)
