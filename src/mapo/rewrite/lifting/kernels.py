"""Lifts a kernel: first as written, and then, where that is sound, to a parallel nest."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

from mapo.errors import UnsupportedError
from mapo.frontends import SourceKernel
from mapo.frontends.cuda.nesting import refusing_recursion
from mapo.frontends.cuda.syntax import kernel_cursor
from mapo.rewrite.cooperation.signs import cooperates
from mapo.rewrite.ir import Header, Lifted, Opaque, Program
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.ir.traversal import names_declared, names_used, statements
from mapo.rewrite.lifting.as_written import lift_body
from mapo.rewrite.lifting.dependent_launches import with_grid_controls_first
from mapo.rewrite.lifting.effects import UnitFunctions
from mapo.rewrite.lifting.geometry import LaunchGeometry
from mapo.rewrite.lifting.header import header_of, restrict_position
from mapo.rewrite.lifting.nest import parallel_nest
from mapo.rewrite.lifting.opaque import unknown_code
from mapo.rewrite.lifting.recovered import recovered_nest, with_named_axes
from mapo.rewrite.normalize.comments import without_stale_comments
from mapo.rewrite.normalize.loops import with_whiles_as_text
from mapo.rewrite.normalize.spelling import normalized
from mapo.rewrite.normalize.views import with_whole_vectors
from mapo.rewrite.refusals import InexpressibleError, LiftError

_KEPT = 8
_recent: list[tuple[SourceKernel, Lifted]] = []


def lift(kernel: SourceKernel) -> Lifted:
    """At worst the body is one piece of text, and the notes say why."""
    for other, lifted in _recent:
        if other is kernel or other == kernel:
            return lifted
    lifted = _lift(kernel)
    _recent[:] = [(kernel, lifted), *_recent[: _KEPT - 1]]
    return lifted


def _lift(kernel: SourceKernel) -> Lifted:
    try:
        with refusing_recursion(kernel.location):
            return _Lifter(kernel).lifted()
    except InexpressibleError as reason:
        return _unlifted(kernel, f"because of {reason}")
    except UnsupportedError as error:
        return _unlifted(kernel, f"because {error.message}")


class _Lifter:
    def __init__(self, kernel: SourceKernel) -> None:
        self._kernel, cursor = kernel, kernel_cursor(kernel)
        self._unit = UnitFunctions(cursor.translation_unit)
        self._function = self._unit.function(cursor)
        if self._function.body.macro:
            raise InexpressibleError("a macro that supplies its braces")
        if "__cluster_dims__" in _header_text(kernel):
            raise InexpressibleError("`__cluster_dims__`, which another grid need not be a multiple of")

    def lifted(self) -> Lifted:
        """Where text or cooperation is in the way, the nest comes from expanded code."""
        written, notes = self._program(expands=False)
        attempts, failures = [(written, notes)], []
        if notes or cooperates(written.body):
            with suppress(InexpressibleError):
                expanded = self._program(expands=True)
                is_clearer = _text_in(expanded[0]) < _text_in(written) or cooperates(expanded[0].body)
                attempts[:0] = [expanded] * is_clearer
        for program, own_notes in attempts:
            try:
                is_expanded = program is not written
                nest = self._nest(program, is_expanded=is_expanded)
            except LiftError as failure:
                failures.append(failure)
                continue
            in_order = None
            if is_expanded and nest.reorders_floats and not nest.is_recovered:
                with suppress(LiftError):
                    in_order = self._nest(written, is_expanded=False)
            return Lifted(written, nest, own_notes, is_expanded, in_order)
        error = failures[0]
        where = error.location if error.location and error.location.line else self._kernel.location
        return Lifted(
            written, None, (*attempts[0][1], f"{where}: no parallel loop nest, because {error.message}")
        )

    def _nest(self, program: Program, *, is_expanded: bool) -> Program:
        kernel = self._kernel
        taken = {
            *re.findall(r"\w+", kernel.source.text),
            *kernel.signature.constants,
            *names_used(program.body),
        }
        program, geometry = normalized(program, taken), LaunchGeometry(kernel, program.scalars)
        if is_expanded and cooperates(program.body):
            nest = recovered_nest(program, geometry, taken, is_finite=kernel.options.assumed.finite)
            texts = (kernel.source.text, *kernel.executable.device_code.headers.values())
            macros = re.findall(r"#\s*define\s+(\w+)", "\n".join(texts))
            code = re.findall(r"\w+", re.sub(r"//.*|/\*(?s:.*?)\*/", "", kernel.source.text))
            return with_named_axes(
                replace(nest, body=without_stale_comments(nest.body, kernel.source.text)),
                {*code, *macros, *kernel.options.defines, *names_used(program.body)},
                names_declared(program.body),
            )
        body = with_whiles_as_text(program.body, program.header.indent)
        return parallel_nest(replace(program, body=body), geometry, taken)

    def _program(self, *, expands: bool) -> tuple[Program, tuple[str, ...]]:
        kernel, function = self._kernel, self._function
        path, text = str(kernel.source.path), _header_text(kernel)
        body = lift_body(self._unit, function, kernel.resolve_launch().aliases, expands=expands)
        positions = {
            each.cursor.spelling: restrict_position(function, text, each) for each in function.parameters
        }
        arrays = tuple(replace(array, restrict_at=positions.get(array.name)) for array in body.arrays)
        program = Program(
            path,
            header_of(function, text),
            body.scalars,
            arrays,
            body.statements,
            freezes_constants=body.freezes_constants,
            pointers=body.pointers,
        )
        program = with_grid_controls_first(program, kernel)
        return with_whole_vectors(program, set(re.findall(r"\w+", kernel.source.text))), body.notes(path)


def _text_in(program: Program) -> int:
    return len(format_block(tuple(each for each in statements(program.body) if isinstance(each, Opaque))))


def _unlifted(kernel: SourceKernel, reason: str) -> Lifted:
    text = _header_text(kernel)
    start, end = kernel.body_span
    names = [each.name for each in kernel.parameters] + [each.name for each in kernel.variables]
    body = unknown_code(kernel.source.text[start + 1 : end - 1].replace("\r\n", "\n"), names, kernel.line)
    program = Program(str(kernel.source.path), Header(text, (len(text), len(text))), (), (), (body,))
    return Lifted(program, None, (f"{kernel.location}: the kernel is kept as written, {reason}",))


def _header_text(kernel: SourceKernel) -> str:
    return kernel.source.text[kernel.definition_span[0] : kernel.body_span[0]].replace("\r\n", "\n")
