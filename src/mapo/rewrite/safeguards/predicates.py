"""A test that the kernel, its fallback or its launcher makes: in place if that will do, or as a function."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from mapo.rewrite.ir import Block, Comment, Constant, Expression, Name
from mapo.rewrite.ir.build import TRUE
from mapo.rewrite.ir.printing import wrapped
from mapo.rewrite.ir.traversal import subexpressions
from mapo.rewrite.ir.types import BOOL
from mapo.rewrite.safeguards.original import LARGEST_END, Original
from mapo.rewrite.safeguards.signature import KernelHead

SHAPES = ("gridDim", "blockDim")
WHY_A_LARGEST_END = Comment("// An index may pass its end by a tile, and must still fit an int.")


def returning_false_if(test: Expression, indent: str) -> str:
    """Lines of a function's body, with braces only if the test takes several."""
    lines = wrapped(indent, 1, "if (", test, ") return false;")
    if len(lines) > 1:
        lines = [*wrapped(indent, 1, "if (", test, ") {"), f"{2 * indent}return false;", f"{indent}}}"]
    return "".join(f"{line}\n" for line in lines)


@dataclass(frozen=True)
class Predicate:
    original: Original
    job: str  # the end of the function's name
    comment: str
    test: Expression
    otherwise: str  # its value in another build, in which its names may mean nothing
    before: tuple[str, ...] = ()  # the lines that lead up to the test
    is_shared: bool = True  # several functions make it, or one that other builds compile too

    @property
    def is_function(self) -> bool:
        if self.test == TRUE and not self.before:
            return self.is_shared and self.otherwise == "false" and bool(self.original.build.condition)
        return bool(self.is_shared or self.before or self.original.local_names)

    def holds(self, grid: str = "gridDim", block: str = "blockDim") -> Expression:
        """Only a function can take another `grid` and `block`."""
        if not self.is_function:
            return self.test
        shapes = [given for given, own in zip((grid, block), SHAPES, strict=True) if own in self._words]
        return Name(self._signature.call(self.original.name_for(self.job), *shapes), BOOL)

    @property
    def explanation(self) -> Block:
        """To stand above the test, where that is made in place."""
        return () if self.is_function else self._explanation

    def definitions(self) -> list[str]:
        if not self.is_function:
            return []
        indent, lines = self.original.indent, self._lines
        if condition := self.original.build.shared_condition:
            lines = [f"#if {condition}", *lines, "#else", f"{indent}return {self.otherwise};", "#endif"]
        head = self._signature.head(
            "static inline __host__ __device__ bool",
            self.original.name_for(self.job),
            *(f"dim3 {shape}" for shape in SHAPES if shape in self._words),
        )
        return ["\n".join([self.comment, *head, *lines, "}\n"])]

    @property
    def _explanation(self) -> Block:
        return (WHY_A_LARGEST_END,) * (LARGEST_END in subexpressions(self.test))

    @cached_property
    def _lines(self) -> list[str]:
        indent = self.original.indent
        comments = [indent + WHY_A_LARGEST_END.text] * len(self._explanation)
        result = wrapped(indent, 1, "return ", self.test, ";")
        return [*self.original.local_names, *self.before, *comments, *result]

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", re.sub(r"//.*|(\.|->)\w+", "", "\n".join(self._lines))))

    @cached_property
    def _signature(self) -> KernelHead:
        texts = (part.text for part in subexpressions(self.test) if isinstance(part, Constant))
        may_hide_names = self.before or re.search(r"\b[A-Za-z_]", " ".join(texts))  # as a macro can
        return self.original.signature.trimmed_to(self._words, keeps_template=bool(may_hide_names))
