"""A kernel's typed syntax tree, and the way from its nodes back to the text.

`threadIdx` and its kin are variables of type uint3 or dim3. Math functions and intrinsics are those of
NVIDIA's headers. Macros are expanded: a node that comes from one has the span of the whole macro call.
"""

from __future__ import annotations

from dataclasses import dataclass

from clang import cindex
from clang.cindex import Cursor

from mapo.errors import UnsupportedError
from mapo.kernel.definition import Kernel
from mapo.kernel.reading import Found, find
from mapo.kernel.source_file import SourceFile, Span

_KEPT_TREES = 4
_recent: list[tuple[Kernel, Syntax]] = []


@dataclass(frozen=True)
class Syntax:
    found: Found

    def source_of(self, cursor: Cursor) -> SourceFile | None:
        """None for what NVIDIA's headers declare."""
        file = self.found.outline.unit.file_of(cursor.extent.start)
        return file.source if file else None

    def span_of(self, cursor: Cursor) -> Span:
        """Character offsets in the text of `source_of(cursor)`."""
        extent = cursor.extent
        file = self.found.outline.unit.file_of(extent.start)
        assert file, "only the user's files have text"
        return file.lexed.characters((extent.start.offset, file.end_of(extent)))

    def text_of(self, cursor: Cursor) -> str:
        source = self.source_of(cursor)
        return source.text[slice(*self.span_of(cursor))] if source else cursor.spelling


def syntax_of(kernel: Kernel) -> Syntax:
    for other, syntax in _recent:
        if other.device_code is kernel.device_code:
            return syntax
    syntax = Syntax(find(kernel.source, kernel.options, kernel.name, kernel.libraries))
    _recent[:] = [(kernel, syntax), *_recent[: _KEPT_TREES - 1]]
    return syntax


def kernel_cursor(kernel: Kernel) -> Cursor:
    """The definition, instantiated if it is a template. A tree with errors has gaps, so it is refused."""
    if kernel.parse_error:
        raise UnsupportedError(f"libclang cannot parse the kernel: {kernel.parse_error}", kernel.location)
    function: cindex.Cursor = syntax_of(kernel).found.function
    return function
