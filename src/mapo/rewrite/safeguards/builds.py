"""What another build could change under a rewrite: code behind `#if`, and macros that -D can replace.

A rewrite inlines helpers, expands macros and relies on types. Named numbers stay symbols, and may change.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

from clang.cindex import CursorKind

from mapo.frontends import SourceKernel
from mapo.frontends.cuda.conditionals import Branch, Conditional, conditionals
from mapo.frontends.cuda.finding import Found
from mapo.frontends.cuda.outline import Declaration
from mapo.frontends.cuda.syntax import syntax_of
from mapo.frontends.cuda.tokens import Directive, spelled
from mapo.frontends.cuda.unit import UnitFile
from mapo.source_file import Span

# Mapo's parser and the user's compiler disagree on these, and code behind them means the same on both.
_TOOLCHAIN = re.compile(
    r"__(CUDACC\w*|NVCC__|HIP\w*|cplusplus|GNUC\w*|clang\w*|linux__|APPLE__|has_\w+)|_OPENMP|_MSC_VER|_?WIN(32|64)"
    r"|CUDA(RT)?_VERSION|defined"
)
_ALIASES = (CursorKind.TYPEDEF_DECL, CursorKind.TYPE_ALIAS_DECL)
_DECLARING = frozenset(
    ("typedef", "using", "struct", "class", "union", "enum", "namespace", "template", "operator")
)
_QUALIFIERS = frozenset(("__device__", "__host__", "__forceinline__"))


@dataclass(frozen=True)
class BuildSettings:
    condition: str  # for `#if`, true of the build that was analysed; empty if no `#if` matters
    macros: tuple[tuple[str, str], ...]  # a use of each macro that -D can replace, and what it stands for
    shared_condition: str  # for code that the host runs too, which leaves the GPU's tests to the probe
    set_by_gpu: frozenset[str]  # the names that `__CUDA_ARCH__` decides, which host code sees otherwise

    def __bool__(self) -> bool:
        return bool(self.condition or self.macros)


def build_settings(
    kernel: SourceKernel, tested_numbers: Set[str] | None = None, *, pins_numbers: bool = False
) -> BuildSettings:
    """Where constants went in as their values, all but the `tested_numbers` count like any other code.

    So do those that the GPU sets, if the rewrite `pins_numbers`: a launcher cannot test their values.
    """
    found = syntax_of(kernel)
    unit = found.outline.unit
    files = [file for file in unit.files if file is not unit.system]
    by_gpu = _set_by_gpu(found, files)
    numbers = _numbers(kernel, found, files) - (by_gpu if pins_numbers else set())
    names = found.reach.names - (numbers if tested_numbers is None else numbers & tested_numbers)
    tests, macros = list[str](), dict[str, str]()
    for file, group in _deciding_groups(found, files, names):
        tested = {
            word.text for branch in group.deciding for word in branch.directive.words if word.is_identifier
        }
        if all(map(_TOOLCHAIN.fullmatch, tested)):
            continue
        if _still_hold(found, file, group, tested):
            tests += [_test(branch) for branch in group.deciding]
            continue
        for name in sorted(names):
            for directive in unit.macros.get(name, [])[-1:]:
                if directive in file.lexed.directives and group.branch_at(directive.span[0]):
                    macros |= [_use_and_body(directive)]
    for use, body in kernel.options.defines.items():
        if use.partition("(")[0] in names and not unit.macros.get(use):
            macros[use] = body
    tests = list(dict.fromkeys(tests))
    shared = (
        f"(!defined(__CUDA_ARCH__) || {test})" if by_gpu.intersection(re.findall(r"\w+", test)) else test
        for test in tests
    )
    return BuildSettings(" && ".join(tests), tuple(macros.items()), " && ".join(shared), frozenset(by_gpu))


def _set_by_gpu(found: Found, files: Sequence[UnitFile]) -> set[str]:
    """`__CUDA_ARCH__`, and the macros and constants that follow from it."""
    own, sources = found.declaration, defaultdict[str, set[str]](set)
    variables = [one for one in found.reach.declarations if one.kind == CursorKind.VAR_DECL]
    for file in files:
        definitions = [
            (one.words[0].text, one.span, one.words[1:])
            for one in file.lexed.directives
            if one.name in ("define", "undef") and one.words
        ]
        definitions += [
            (one.name, one.span, tuple(file.lexed.code_in(one.span))) for one in variables if one.file is file
        ]
        groups = [  # a test around the kernel holds wherever that is launched
            group
            for group in conditionals(found.outline.unit, file)
            if not (file is own.file and _overlap(group.span, own.span))
        ]
        for name, span, words in definitions:
            around = (each for group in groups if _overlap(group.span, span) for each in group.branches)
            sources[name].update(
                word.text for word in chain(words, *(each.directive.words for each in around))
            )
    names = {"__CUDA_ARCH__"}
    while more := {name for name, each in sources.items() if each & names} - names:
        names |= more
    return names


def _numbers(kernel: SourceKernel, found: Found, files: Sequence[UnitFile]) -> set[str]:
    """The macros and constants that are a number of one kind in every build."""
    texts = {name: [value] for name, value in kernel.options.defines.items()}
    for file in files:
        for directive in file.lexed.directives:
            if directive.name == "define" and directive.words:
                texts.setdefault(directive.words[0].text, []).append(spelled(directive.words[1:]))

    def is_number(text: str, depth: int = 8) -> bool:
        words = re.findall(r"(?<![\w.])[A-Za-z_]\w*", text)
        is_arithmetic = bool(re.fullmatch(r"[-+*/%()<>\s\w.]+", text)) and not re.search(r"\w\s*\(", text)
        return is_arithmetic and all(
            depth and word in texts and all(is_number(one, depth - 1) for one in texts[word])
            for word in words
        )

    macros = {
        name
        for name in found.reach.names & texts.keys()
        if all(map(is_number, texts[name])) and len({"." in text for text in texts[name]}) == 1
    }
    variables = {one.name for one in found.reach.declarations if one.kind == CursorKind.VAR_DECL}
    types: dict[str, set[str]] = {name: set() for name in variables & kernel.signature.constants.keys()}
    for code in (file.lexed.code for file in files):
        for before, name, after, value in zip(code, code[1:], code[2:], code[3:], strict=False):
            if name.text in types and after.text == "=":
                types[name.text].add(value.text if before.text == "auto" else before.text)
    return macros | {name for name, spellings in types.items() if len(spellings) == 1}


def _deciding_groups(
    found: Found, files: Sequence[UnitFile], names: Set[str]
) -> Iterator[tuple[UnitFile, Conditional]]:
    """Those that choose something which the kernel uses, but not the kernel itself."""
    own = found.declaration
    used = [one for one in found.reach.declarations if one.name in names and not one.is_kernel]
    spans = {file: [one.span for one in used if one.file is file] for file in files}
    for file in files:
        spans[file] += [
            one.span
            for one in file.lexed.directives
            if one.name in ("define", "undef") and one.words and one.words[0].text in names
        ]
    for _ in files:
        for file in files:
            needed = [
                (at, at + 1)
                for at, other in file.includes.items()
                if spans.get(other) and other is not own.file
            ]
            spans[file] += [span for span in needed if span not in spans[file]]
    for file in files:
        bodies = [one.body for one in found.outline.declarations if one.file is file and one.body]
        for group in conditionals(found.outline.unit, file):
            if file is own.file and _overlap(group.span, own.span):
                if own.body and own.body[0] < group.span[0] and group.span[1] < own.body[1]:
                    yield file, group
                continue
            is_outside_functions = not any(_overlap(group.span, body) for body in bodies)
            skipped = [file.lexed.code_in(one.span) for one in group.branches if not one.is_taken]
            if any(_overlap(group.span, span) for span in spans[file]) or (
                is_outside_functions
                and any(_may_matter(found, [token.text for token in each], used) for each in skipped)
            ):
                yield file, group


def _may_matter(found: Found, skipped: Sequence[str], used: Sequence[Declaration]) -> bool:
    """Whether it could redeclare or overload something. Unrelated functions that only name a type cannot."""
    named = [one for one in used if one.name in skipped]
    if not named or any(one.kind not in _ALIASES for one in named) or _DECLARING.intersection(skipped):
        return bool(named)
    depths = accumulate((text == "{") - (text == "}") for text in skipped)
    outside = {text for text, depth in zip(skipped, depths, strict=True) if not depth}
    called = {text for text, after in pairwise(skipped) if after == "("} & outside
    return bool(called & found.reach.names or outside & found.outline.unit.macros.keys() - _QUALIFIERS)


def _still_hold(found: Found, file: UnitFile, group: Conditional, tested: Set[str]) -> bool:
    """Whether its tests give the same at the kernel, which `#ifndef X` around `#define X` does not."""
    own = found.declaration
    end = own.span[0] if file is own.file else len(file.lexed.content)
    later = [
        one
        for one in file.lexed.directives
        if min(group.span[0], end) < one.span[0] < max(end, group.span[1])
    ]
    later += [one for one in own.file.lexed.directives if one.name == "undef" and file is not own.file]
    return not any(
        one.name in ("define", "undef") and one.words and one.words[0].text in tested for one in later
    )


def _test(branch: Branch) -> str:
    name, text = branch.directive.name, spelled(branch.directive.words)
    if name.endswith("def"):
        return f"defined({text})" if branch.is_taken != name.endswith("ndef") else f"!defined({text})"
    is_operand = re.fullmatch(r"\w+|defined\s*\(\s*\w+\s*\)", text)
    return "!" * (not branch.is_taken) + (text if is_operand else f"({text})")


def _use_and_body(directive: Directive) -> tuple[str, str]:
    words = directive.words
    end = [word.text for word in words].index(")") + 1 if directive.takes_arguments else 1
    return spelled(words[:end]).replace("...", "__VA_ARGS__"), spelled(words[end:])


def _overlap(first: Span, second: Span) -> bool:
    return first[0] < second[1] and second[0] < first[1]
