"""The host function that the file's launches now call, and the author's kernel that it falls back on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mapo.launch import OtherLaunch, names_in
from mapo.rewrite.emitting.definition import refilled
from mapo.rewrite.ir import Name
from mapo.rewrite.ir.build import all_of
from mapo.rewrite.ir.printing import WIDTH, listed, wrapped
from mapo.rewrite.ir.types import BOOL
from mapo.rewrite.output.host_arithmetic import as_host_code, as_host_shape, in_variables
from mapo.rewrite.results import LeastSizes
from mapo.rewrite.safeguards.original import OPT_IN, Original
from mapo.rewrite.safeguards.probe import probe
from mapo.rewrite.safeguards.sites import call_of_launcher
from mapo.source_file import Span

_SETTINGS = (("dim3", "grid"), ("dim3", "block"), ("size_t", "shared"), ("cudaStream_t", "stream"))


@dataclass(frozen=True)
class Launcher:
    original: Original
    least_sizes: LeastSizes = ()

    @property
    def is_wanted(self) -> bool:
        """By the file's launches, or by those elsewhere, which cannot choose between two kernels."""
        return bool(self.original.sites.routed or self.least_sizes)

    @property
    def is_exported(self) -> bool:
        """Whether other files need it, and can link to it as they do to the kernel."""
        return bool(self.least_sizes) and self.original.is_linked_to

    @property
    def can_defer(self) -> bool:
        return self.original.signature.around_name is not None

    @property
    def other_launch(self) -> OtherLaunch | None:
        """The original's, for the sizes that are left to it."""
        old, name = self.original.kernel.options, self.original.name_for("original")
        condition = " or ".join(f"{size} < {least}" for size, least in self.least_sizes)
        return (
            OtherLaunch(condition, name, old.grid or (), old.block or (), old.shared) if condition else None
        )

    @property
    def settings(self) -> list[str]:
        """The names of its first four parameters, which take what stood between the chevrons."""
        return [self.original.local_name(name) for _, name in _SETTINGS]

    def original_kernel(self, body: str) -> str:
        signature = self.original.signature
        assert signature.around_name
        before, after = signature.around_name
        named = f"{before}{self.original.name_for('original')}".replace("\r\n", "\n")
        head = named + after.replace("\r\n", "\n")
        if after.startswith("("):
            head = refilled(head, len(named) + 1)
        return f"{head}{body}\n".replace("\r\n", "\n")

    def definition(
        self,
        tests: Sequence[str],
        new_launch: Sequence[str],
        *,
        pins_instance: bool,
        before: Sequence[str] = (),
    ) -> str:
        """`new_launch` is the grid, the block and the shared memory to use where all the `tests` hold.

        `before` are the declarations that those need.
        """
        original, indent, signature = self.original, self.original.indent, self.original.signature
        lines, opening = [], "if ("
        if pins_instance:
            other = signature.name if original.sites.has_specializations else original.name_for("original")
            lines = [
                f"{indent}if constexpr (!{is_instance(original)}) {{",
                *self._launch(other, self.settings),
            ]
            opening = "} else if ("
        least = dict(self.least_sizes)
        tests = [each for each in tests if not _follows_from(least, each)]
        tests += [f"{name} >= {size}" for name, size in least.items()]
        helpers = list[str]()
        if original.build_follows_gpu:
            test, *helpers = probe(original)
            tests = [*(f"({each})" if " || " in each else each for each in tests), test]
        lines += wrapped(indent, 1, opening, all_of(Name(each, BOOL) for each in tests), ") {")
        lines += [2 * indent + line for line in before]
        lines += [*self._launch(signature.name, [*new_launch, self.settings[-1]]), f"{indent}}} else {{"]
        lines += [*self._launch(original.name_for("original"), self.settings), f"{indent}}}", "}"]
        if any(one.serves_variants for one in original.sites.routed):
            lines.append(f"#define {self._marker}")
        wherever = "right and faster" if least else "right"
        comment = (
            f"// Takes the original's launch, and runs the rewritten kernel wherever that is {wherever}."
        )
        lines = [*helpers, comment, *self.head(" {"), *original.local_names, *lines]
        if not original.sites.routed:  # the file may be meant for NVRTC, which takes no host code
            lines = ["#ifndef __CUDACC_RTC__", *lines, "#endif"]
        return "\n".join(lines) + "\n"

    def new_settings(
        self, grid: Sequence[str], block: Sequence[str], shared: str | None
    ) -> tuple[list[str], list[str]]:
        """Declarations, and what then stands between the new launch's chevrons, before the stream."""
        named = {name for each in (*grid, *block) for name in names_in(each) if name.isupper()}
        macros = named - {*self.original.signature.arguments}  # which may lack parentheses
        spellings = {name: f"({name})" for name in macros}
        lines, new_grid = in_variables("new_grid", grid, spellings, self.original.local_name)
        return lines, [new_grid, as_host_shape(block, spellings), as_host_code(shared or "0", {})]

    def edits(self) -> tuple[tuple[Span, str], ...]:
        original, name = self.original, self.original.name_for("launch")
        sites = original.sites
        edits = [call_of_launcher(original.kernel, one, name, self._marker) for one in sites.routed]
        if sites.declare_at is not None:
            edits.append(((sites.declare_at, sites.declare_at), "\n".join(self.head(";")) + "\n\n"))
        return tuple(edits)

    @property
    def _marker(self) -> str:
        return self.original.name_for("is_rewritten").upper()

    def head(self, ending: str) -> list[str]:
        first = [f"{kind} {name}" for (kind, _), name in zip(_SETTINGS, self.settings, strict=True)]
        is_idle = not (self.original.sites.routed or self.original.signature.template)  # nvcc would warn
        kind = "void" if self.is_exported else "[[maybe_unused]] " * is_idle + "static inline void"
        return self.original.signature.head(kind, self.original.name_for("launch"), *first, ending=ending)

    def _launch(self, kernel: str, settings: Sequence[str]) -> list[str]:
        return [*self._opting_in(kernel), *self._chevrons(kernel, settings)]

    def _opting_in(self, kernel: str) -> list[str]:
        """The author's call for more shared memory names their kernel, and not this copy of it."""
        original = self.original
        if kernel == original.signature.name or not original.may_opt_in:
            return []
        arguments = [kernel + original.signature.template_arguments, OPT_IN, f"(int){self.settings[2]}"]
        return listed(f"{original.indent * 2}cudaFuncSetAttribute(", arguments, ");")

    def _chevrons(self, kernel: str, settings: Sequence[str]) -> list[str]:
        signature, margin = self.original.signature, self.original.indent * 2
        *lines, last = listed(f"{margin}{kernel}{signature.template_arguments}<<<", settings, ">>>(")
        if len(call := f"{last}{', '.join(signature.arguments)});") <= WIDTH:
            return [*lines, call]
        return [*lines, last, *listed(margin + self.original.indent, signature.arguments, ");")]


def _follows_from(least: Mapping[str, int], test: str) -> bool:
    size, _, bound = test.partition(" > ")
    return bound.isdecimal() and least.get(size, 0) > int(bound)


def is_instance(original: Original) -> str:
    return f"{original.name_for('instance')}{original.signature.template_arguments}::is_rewritten"


def instance_test(original: Original) -> str:
    """Declares what `is_instance` names, with no header."""
    name, arguments = original.name_for("instance"), original.kernel.name[original.kernel.name.index("<") :]
    lines = [f"struct {each};" for each in original.later_types]
    for head, value in (
        (f"{original.signature.template} struct {name}", "false"),
        (f"template <> struct {name}{arguments}", "true"),
    ):
        lines.append(f"{head} {{ static constexpr bool is_rewritten = {value}; }};")
    return "\n".join(lines) + "\n"


def shape_in_words(grid: Sequence[str], block: Sequence[str], shared: str | None) -> str:
    shape = f"grid {','.join(grid)} and block {','.join(block)}"
    return f"{shape}, with its dynamic shared memory at {shared}" if shared else shape


def notes_on_launches(
    launcher: Launcher, shape: str, *, has_launcher: bool, old_launches_run: bool
) -> tuple[str, ...]:
    original = launcher.original
    name, sites = original.kernel.name, original.sites
    notes = [
        f"The file's launches now call {original.name_for('launch')}, which runs the original where it must."
    ] * (has_launcher and bool(sites.routed))
    outcome = "runs the original code" if old_launches_run else "traps"
    advice = f"If it covers the whole range, change it to {shape}."
    if other := launcher.other_launch:
        call = f"{original.name_for('launch')}(grid, block, shared, stream, ...)"
        advice = (
            f"Change it to {call} with the same values{'' if launcher.is_exported else ', from this file'}."
            f" That runs the original where {other.condition}, since it is predicted to be faster there."
        )
    notes.append(f"A launch of {name} in another file {outcome}. {advice}")
    notes += [
        f"Line {line} of the input still runs the original code, since {why}." for line, why in sites.left
    ]
    return tuple(notes)
