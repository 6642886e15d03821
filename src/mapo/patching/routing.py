"""Sending a kernel's launches in other files through the launcher of its rewrite.

The rewriter changes only the kernel's own file. So the other files first call a stub there, whose one launch
it then treats like any other. Whatever the stub calls afterwards is what they must call. Where their
launches must stay, the stub takes the kernel's address, so that the rewrite accepts any launch.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from mapo.frontends import SourceKernel
from mapo.frontends.cuda.launch_sites import LaunchSite
from mapo.frontends.cuda.outline import Declaration, qualified_name
from mapo.frontends.cuda.program_uses import FileUses, plain_name, real_path
from mapo.patching.project import Project, Texts
from mapo.regrouping.edits import CannotChangeError, edited
from mapo.rewrite.safeguards.signature import signature_of
from mapo.source_file import SourceFile, Span

_SETTINGS = ("dim3 mapo_grid", "dim3 mapo_block", "size_t mapo_shared", "cudaStream_t mapo_stream")
_PRIVATE = "static inline "


class Routing:
    def __init__(self, project: Project, kernel: SourceKernel) -> None:
        self._project, self._kernel, self._name = project, kernel, plain_name(kernel.name)
        self._home, self._stub = kernel.source.path.resolve(), f"{self._name}_mapo_stub"
        uses = project.sources.uses_of(self._name)
        self._elsewhere = [one for one in uses if one.path != self._home]
        self._launching = [one for one in self._elsewhere if one.launches]
        self._is_external = any(not self._sees_definition(one) for one in self._launching)
        self.obstacle = next(self._obstacles(uses), None)
        """Why its launch must stay as it is."""

    def _sees_definition(self, uses: FileUses) -> bool:
        return self._home in map(real_path, uses.outline.unit.files)

    def _obstacles(self, uses: list[FileUses]) -> Iterator[str]:
        shown, declarations = self._project.shown, [(one, each) for one in uses for each in one.declarations]
        yield from (
            f"{shown(one.path)}:{line} names it without launching it"
            for one in self._elsewhere
            for line in one.other_lines
        )
        yield from (
            f"{shown(path)}, which this build does not compile, launches it" for path in self._unbuilt(uses)
        )
        if not self._launching:
            return
        if len({(one.path, each.span) for one, each in declarations if each.body}) > 1 or (
            len({qualified_name(each.cursor) for _, each in declarations}) > 1
        ):
            yield "other kernels have its name"
        signature = signature_of(self._kernel)
        if (
            signature.around_name is None
            or signature.conditional_at
            or (signature.template and self._is_external)
        ):
            yield "other files cannot be given a function that launches it"
        for one in self._launching:
            for site in one.launches:
                function = one.function_around(site)
                if len(site.configuration) < 2 or (function and function.is_kernel):
                    yield f"the launch at {shown(one.path)}:{site.line} cannot be changed"

    def _unbuilt(self, uses: list[FileUses]) -> Iterator[Path]:
        """A file that defines such a kernel itself is another program."""
        name, built = re.escape(self._name), {one.path for one in uses}
        for path in (one for one in self._project.tree.sources if one not in built):
            text = path.read_text(errors="replace")
            is_launched = self._name in text and re.search(rf"\b{name}\s*(<[^;]*>\s*)?<<\s*<", text)
            if is_launched and not re.search(rf"\b{name}\s*\([^;{{]*\)\s*\{{", text):
                yield path

    @property
    def is_needed(self) -> bool:
        return bool(self._launching or self.obstacle)

    def with_stub(self) -> Texts:
        if self.obstacle:
            instance = "".join(self._kernel.name.partition("<")[1:])
            return self._home_with(
                [f"inline void* {self._stub}() {{", f"return (void*){self._name}{instance};"]
            )
        signature = signature_of(self._kernel)
        settings, arguments = ", ".join(one.split()[1] for one in _SETTINGS), ", ".join(signature.arguments)
        launch = f"{signature.name}{signature.template_arguments}<<<{settings}>>>({arguments});"
        lines = [*signature.head("void", self._stub, *_SETTINGS), launch]
        return {**self._home_with(lines), **self._routed(self._stub)}

    def _home_with(self, lines: list[str]) -> Texts:
        mark, end = f"/* {self._stub} */", self._kernel.definition_span[1]
        stub = f"\n{mark} " + "\n".join([*lines, f"}} {mark}"])
        return {self._home: edited(self._kernel.source.text, [((end, end), stub)])}

    def without_stub(self, rewritten: SourceFile) -> Texts:
        """All files that `with_stub` changed, as they must finally be."""
        mark = re.escape(f"/* {self._stub} */")
        stub = re.search(rf"\r?\n{mark}(.*){mark}", rewritten.text, re.S)
        assert stub
        text = rewritten.text.replace(stub[0], "")
        called = re.search(r"(\w+)(<[^;]*>)?\(\s*mapo_grid,", stub[1])
        if not called:  # the launch stays as it was
            return {self._home: text, **{one.path: one.file.source.text for one in self._elsewhere}}
        if self._is_external:
            text = re.sub(rf"{_PRIVATE}(void {called[1]}\([^;{{]*)", _made_public, text)
            if not re.search(rf"\bvoid {called[1]}\(", text):
                raise CannotChangeError("other files cannot call its launcher")
        return {self._home: text, **self._routed(called[1])}

    def _routed(self, launcher: str) -> Texts:
        texts: dict[Path, str] = {}
        for uses in self._elsewhere:
            text = uses.file.source.text
            edits = [self._call(text, site, launcher) for site in uses.launches]
            edits += [self._prototype(one, launcher) for one in uses.declarations if self._is_external]
            texts |= {uses.path: edited(text, edits)} if edits else {}
        return texts

    def _call(self, text: str, site: LaunchSite, launcher: str) -> tuple[Span, str]:
        callee = re.sub(rf"\b{re.escape(self._name)}\b", launcher, text[slice(*site.callee)], count=1)
        settings = text[site.configuration[0][0] : site.configuration[-1][1]] + ", 0" * (
            4 - len(site.configuration)
        )
        opening = text.index("(", site.configuration[-1][1]) + 1
        gap = "" if not site.arguments else "," if text[opening].isspace() else ", "
        return (site.span[0], opening), f"{callee}({settings}{gap}"

    def _prototype(self, declaration: Declaration, launcher: str) -> tuple[Span, str]:
        start, end = declaration.file.lexed.characters(declaration.span)
        text = declaration.file.source.text[start:end]
        parameters = re.split(rf"\b{re.escape(self._name)}\s*\(", text, maxsplit=1)[-1]
        gap = "" if re.match(r"\s*(void\s*)?\)", parameters) else ", "
        settings = ", ".join(_SETTINGS).replace("mapo_", "")
        types = ", ".join(one.split()[0] for one in _SETTINGS)
        names = set(re.findall(r"\w+", parameters))
        first = types if names & {"grid", "block", "shared", "stream"} else settings
        return (end, end), f"\nvoid {launcher}({first}{gap}{parameters if gap else ');'}"


def _made_public(head: re.Match[str]) -> str:
    return head[1].replace("\n" + " " * len(_PRIVATE), "\n")
