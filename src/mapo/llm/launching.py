"""The launch of a kernel that a language model wrote. Only its shape is the model's to choose."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mapo.errors import InputError
from mapo.frontends import SourceKernel
from mapo.launch import LaunchOptions, format_options, names_in, parse_options
from mapo.launch.names import follows_sizes
from mapo.launch.option_text import split_words
from mapo.llm.surroundings import Surroundings

_ARITHMETIC = re.compile(r"[\w+*/%(),.-]{1,200}", re.ASCII)


class LaunchText(NamedTuple):
    grid: tuple[str, ...]
    block: tuple[str, ...]
    shared: str | None

    @classmethod
    def of(cls, options: LaunchOptions) -> "LaunchText":
        grid, block = (tuple(map(_compact, extents or ())) for extents in (options.grid, options.block))
        return cls(grid, block, options.shared and _compact(options.shared))


def read_shape(lines: Sequence[str], original: SourceKernel, around: Surroundings) -> LaunchText:
    """From what follows `// mapo:` on these lines. What they leave out stays as it was."""
    folder = original.source.path.parent
    old = original.options.overriding(
        LaunchOptions(kernel=original.name, gpu=original.gpu.name, cache="cold")
    )
    words = [word for line in lines for word in split_words(line, original.location)]
    new = parse_options(words, folder=folder, confined=True).overriding(old)
    rest = dataclasses.replace(
        new, grid=old.grid, block=old.block, shared=old.shared, other_launch=old.other_launch
    )
    if format_options(rest, folder) != format_options(old, folder):
        raise InputError("a `// mapo:` line may only change --grid, --block and --shared")
    shape = LaunchText.of(new)
    for expression in filter(None, (*shape.grid, *shape.block, shape.shared)):
        if not _ARITHMETIC.fullmatch(expression):
            raise InputError("a launch's extent must be short, plain arithmetic")
        if unknown := {name.partition(".")[0] for name in names_in(expression)} - around.words:
            raise InputError(f"the launch cannot use `{min(unknown)}`, only numbers and integer parameters")
    if shape.shared and shape.shared != LaunchText.of(old).shared and names_in(shape.shared):
        raise InputError("a new --shared must be a number, or it would not fit at other sizes")
    return shape


def launch_assumptions(shape: LaunchText, original: SourceKernel) -> Iterator[str]:
    if not follows_sizes(original.options.grid or (), original.signature):
        yield "No size is larger than it is here: under a grid of fixed numbers, larger ones are not tested."
    if follows_sizes(shape.grid, original.signature):
        limit = ", and at most 65535 along y and z" * follows_sizes(shape.grid[1:], original.signature)
        yield f"The sizes give that grid at least one block{limit}."


def _compact(expression: str) -> str:
    return "".join(expression.split())
