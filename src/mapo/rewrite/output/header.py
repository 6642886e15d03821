"""The comment above a rewritten kernel: its recipe, what it assumes, and the launch that it replaces."""

import textwrap
from collections.abc import Sequence

from mapo.frontends import SourceKernel
from mapo.kernel import Kernel
from mapo.launch import LaunchOptions, format_options, parse_options
from mapo.launch.option_text import split_words

_WIDTH = 110
_OLD_LAUNCH = "// The launch was:"


def header_lines(original: SourceKernel, recipe: str, assumptions: Sequence[str]) -> list[str]:
    lines = ["// Rewritten by Mapo, with this recipe:", *(f"//   {line}" for line in recipe.splitlines())]
    lines += [
        line
        for each in assumptions
        for line in textwrap.wrap(each, _WIDTH, initial_indent="// ", subsequent_indent="//   ")
    ]
    old = original.options
    shape = LaunchOptions(grid=old.grid, block=old.block, shared=old.shared)
    lines.append(" ".join([_OLD_LAUNCH, *format_options(shape, original.source.path.parent)]))
    # A backslash at the end would make the next line part of the comment.
    return [line.rstrip("\\ ") for line in lines]


def assumption_lines(assumptions: Sequence[str]) -> list[str]:
    lines = ["// It assumes that:"] if assumptions else []
    for assumption in assumptions:
        lines += textwrap.wrap(assumption, _WIDTH, initial_indent="//   - ", subsequent_indent="//     ")
    return lines


def replaced_launch(rewritten: Kernel) -> LaunchOptions:
    """The grid, block and shared memory of the kernel that this one replaced, if its header gives them."""
    if not isinstance(rewritten, SourceKernel):
        return LaunchOptions()
    above = rewritten.source.text[: rewritten.comment_span[0]].splitlines()
    line = above[-1].strip() if above else ""
    if not line.startswith(_OLD_LAUNCH):
        return LaunchOptions()
    words = split_words(line.removeprefix(_OLD_LAUNCH), rewritten.location)
    old = parse_options(words, folder=rewritten.source.path.parent, location=rewritten.location)
    return LaunchOptions(grid=old.grid, block=old.block, shared=old.shared)
