"""A kernel's template and parameters, for declaring and calling functions that take the same."""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import dataclass, replace

from clang.cindex import Cursor, CursorKind

from mapo.errors import Location
from mapo.frontends import SourceKernel
from mapo.frontends.cuda.launch_sites import split_at_commas
from mapo.frontends.cuda.syntax import syntax_of
from mapo.frontends.cuda.tokens import LexedFile, outside_brackets, partner, spelled, template_end
from mapo.rewrite.ir.printing import listed
from mapo.rewrite.steps.legality import IllegalStepError

_TEMPLATE_PARAMETERS = (
    CursorKind.TEMPLATE_TYPE_PARAMETER,
    CursorKind.TEMPLATE_NON_TYPE_PARAMETER,
    CursorKind.TEMPLATE_TEMPLATE_PARAMETER,
)
_BEFORE_NO_PARAMETERS = ("__attribute__", "__launch_bounds__", "noexcept")


@dataclass(frozen=True)
class KernelHead:
    name: str  # without qualifiers
    template: str  # `template <typename T>`; empty for a specialization too
    template_arguments: str  # `<T>`
    parameters: tuple[str, ...]  # their declarations, with any default values
    arguments: tuple[str, ...]  # what passes them on
    around_name: tuple[str, str] | None  # the rest of the kernel's head, unless its name is not plain
    conditional_at: Location | None  # of a directive among the parameters

    def head(self, kind: str, name: str, *first: str, ending: str = " {") -> list[str]:
        """The lines that open a function which takes `first`, and then what the kernel does."""
        if self.conditional_at:
            raise IllegalStepError(
                "no fallback can be written, since `#if` chooses the parameters", self.conditional_at
            )
        parameters = [re.sub(r"__grid_constant__\s*", "", each) for each in self.parameters]
        return [
            *filter(None, [self.template]),
            *listed(f"{kind} {name}(", [*first, *parameters], f"){ending}"),
        ]

    def call(self, name: str, *first: str) -> str:
        return f"{name}{self.template_arguments}({', '.join((*first, *self.arguments))})"

    def trimmed_to(self, words: Set[str], *, keeps_template: bool) -> KernelHead:
        """For a function whose body has only these words."""
        kept, needed = dict[str, str](), set(words)
        for name, declared in reversed([*zip(self.arguments, self.parameters, strict=False)]):
            if name.removesuffix("...") in needed:
                kept = {name: declared} | kept
                needed.update(re.findall(r"\w+", declared))
        head = replace(self, arguments=tuple(kept), parameters=tuple(kept.values()))
        if keeps_template or needed & set(re.findall(r"\w+", self.template_arguments)):
            return head
        return replace(head, template="", template_arguments="")

    def restricted(self, name: str) -> str:
        """The declaration of a plain pointer, with `__restrict__`."""
        declared = self.parameters[self.arguments.index(name)].partition("=")[0].rstrip()
        return f"{declared.removesuffix(name).rstrip()} __restrict__ {name}"


def signature_of(kernel: SourceKernel) -> KernelHead:
    declaration = syntax_of(kernel).declaration
    lexed, cursor = declaration.file.lexed, declaration.cursor
    tokens = lexed.code_in(declaration.head)
    texts = [token.text for token in tokens]
    first = texts.index("template") if "template" in texts else None
    last = None if first is None else template_end(tokens, first + 1)
    children = list(cursor.get_children())
    names = [_passed(lexed, one) for one in children if one.kind in _TEMPLATE_PARAMETERS]
    named = names[: names.index("{}")] if "{}" in names else names
    openings = [
        at
        for at in outside_brackets(tokens)
        if texts[at] == "(" and at > (last or 0) and texts[at - 1] not in _BEFORE_NO_PARAMETERS
    ]
    opening = openings[-1] if openings else len(tokens) - 1
    inside = tokens[opening + 1 : partner(tokens, opening)]
    parameters = tuple(spelled(lexed.code_in(span)) for span in split_at_commas(inside))
    is_plain = texts[opening - 1] == declaration.name and texts[opening - 2] != "::"
    name = lexed.characters((tokens[opening - 1].start, tokens[opening - 1].end))
    text = kernel.source.text
    directives = [
        one.span[0] for one in lexed.directives if declaration.head[0] < one.span[0] < declaration.head[1]
    ]
    return KernelHead(
        declaration.name,
        spelled(tokens[first : last + 1]) if names and last else "",
        f"<{', '.join(named)}>" if names else "",
        () if parameters == ("void",) else parameters,
        tuple(_passed(lexed, one) for one in children if one.kind == CursorKind.PARM_DECL),
        (text[kernel.definition_span[0] : name[0]], text[name[1] : kernel.body_span[0]])
        if is_plain
        else None,
        declaration.file.location_at(directives[0]) if directives else None,
    )


def _passed(lexed: LexedFile, parameter: Cursor) -> str:
    before = lexed.code[lexed.index_at(parameter.location.offset) - 1]
    return str(parameter.spelling + "..." * (before.text == "...") or "{}")
