"""Safeguards for a kernel whose threads do what they did. Its versions share one shared memory."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

from mapo.rewrite.emitting import as_threads, block_shape, folded, format_body, format_header
from mapo.rewrite.emitting.grid import other_block, trap_if
from mapo.rewrite.emitting.touching_up import touched_up
from mapo.rewrite.ir import Block, Constant, Declare, Expression, If, Name, Opaque, Program, Statement
from mapo.rewrite.ir.build import all_of, binary, negation
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.statements import BLANK_LINE, DIMENSIONS
from mapo.rewrite.ir.traversal import names_in, names_used
from mapo.rewrite.ir.types import BOOL, INT
from mapo.rewrite.lifting.opaque import unknown_code
from mapo.rewrite.normalize.locals import without_stray_blank_lines
from mapo.rewrite.results import Rewritten
from mapo.rewrite.safeguards import fallback
from mapo.rewrite.safeguards.conditions import Conditions
from mapo.rewrite.safeguards.launcher import Launcher, notes_on_launches, shape_in_words
from mapo.rewrite.safeguards.original import Original
from mapo.rewrite.safeguards.predicates import Predicate
from mapo.rewrite.safeguards.promises import enclosed
from mapo.rewrite.safeguards.versions import WHY_IT_TRAPS, in_this_build
from mapo.rewrite.steps.naming import in_authors_terms
from mapo.rewrite.steps.nest import MOST_SHARED_BYTES, check_shared_size, shared_bytes


def guarded_threads(launcher: Launcher, program: Program) -> Rewritten:
    original = launcher.original
    # Padding, folding and unrolling only move what the author spelled, whatever its types.
    is_generic = not program.needs_distinct_buffers and not original.has_deduced_types
    # An instance with wider elements or larger tiles may have no room for the padding.
    size = shared_bytes(program)
    is_generic &= size <= max(shared_bytes(original.lifted.as_written), MOST_SHARED_BYTES // 8)
    is_generic &= not original.sites.has_specializations
    conditions = Conditions.of(original, program, cooperates=False, pins_instance=not is_generic)
    return _Threads(original, launcher, program, conditions).rewritten()


@dataclass(frozen=True)
class _Threads:
    original: Original
    launcher: Launcher
    program: Program
    conditions: Conditions

    def rewritten(self) -> Rewritten:
        options = self.original.kernel.options
        block = block_shape(self._fast) if self.program.folding else options.block or ()
        shared = str(fallback.MARK_BYTES) if self._is_marked else options.shared
        shape = shape_in_words(options.grid or (), block, shared)
        notes = notes_on_launches(
            self.launcher, shape, has_launcher=self._has_launcher, old_launches_run=self._takes_any_launch
        )
        return Rewritten(
            self._definition(),
            options.grid or (),
            block,
            shared,
            tuple(self.conditions.sentences()),
            self.program.reorders_floats,
            above=self._above(),
            below=self._launcher(block) if self._has_launcher else "",
            edits=self.launcher.edits() if self._has_launcher else (),
            notes=notes if self.program.folding else (),
            can_defer=self.launcher.can_defer and bool(self.program.folding) and not self.program.keeps_grid,
            other_launch=self.launcher.other_launch,
        )

    @cached_property
    def _fast(self) -> Program:
        return folded(self.program, self.original.launch.block) if self.program.folding else self.program

    @cached_property
    def _plain(self) -> Program:
        return replace(self.original.lifted.as_written, reserved=self.program.reserved)

    @cached_property
    def _applies(self) -> Predicate:
        return self.conditions.predicate()

    @property
    def _is_tested(self) -> bool:
        return self.conditions.depend_on_arguments or bool(self.conditions.on_sizes)

    @property
    def _takes_any_launch(self) -> bool:
        return self.original.sites.some_stay

    @property
    def _is_marked(self) -> bool:
        """Whether a launch of the original could have the folded block."""
        if not self.program.folding:
            return False
        original, along = self.original, self.program.folding[0]
        threads = getattr(original.launch.block, along)
        has_factors = any(
            1 < value < threads and threads % value == 0 for value in original.whole_constants.values()
        )
        has_numbers = bool(re.search(r"[<, ]\d", original.kernel.name))
        follows_block = f"blockDim.{along}" in names_used(self.program.body)
        return follows_block or has_factors or has_numbers or self._takes_any_launch

    @property
    def _kept_constants(self) -> list[Expression]:
        """That those which may be the old block's size still are, or the block would be another."""
        if not self.program.folding or self._is_marked:
            return []
        threads = getattr(self.original.launch.block, self.program.folding[0])
        names = [name for name, value in self.original.whole_constants.items() if value == threads]
        return [binary("==", Constant(f"({name})", INT, threads), threads) for name in names]

    @cached_property
    def _most_dynamic_bytes(self) -> int | None:
        """Past the usual limit the host must opt in, which it will not have done for a kernel within it."""
        before, after = shared_bytes(self._plain), shared_bytes(self.program)
        dynamic = self.original.launch.shared_bytes
        if not self.original.kernel.options.shared or after <= before or before + dynamic > MOST_SHARED_BYTES:
            return None
        check_shared_size(self.program, dynamic)
        return MOST_SHARED_BYTES - after

    @property
    def _has_launcher(self) -> bool:
        is_needed = self._most_dynamic_bytes is not None or bool(self.program.folding)
        return is_needed and self.launcher.is_wanted and not self.program.keeps_grid

    @cached_property
    def _wrong_launch(self) -> list[Expression]:
        """Tests of which one holds under any launch but the folded one."""
        if not self.program.folding:
            return []
        wrong = [negation(self._is_new)] if self._is_marked else other_block(self._fast)
        return [*wrong, *map(negation, self._kept_constants)]

    def _definition(self) -> str:
        if text := self._touched_up():
            return self.program.header.text.replace("\r\n", "\n") + text
        original, wrong = self.original, self._wrong_launch
        takes_old = bool(wrong) and self._takes_any_launch
        traps = bool(wrong) and not takes_old
        threads = as_threads(
            self._fast, (BLANK_LINE, WHY_IT_TRAPS, trap_if(wrong), BLANK_LINE) if traps else ()
        )
        may_run_plain = self._is_tested or takes_old
        body = self._versions(threads, takes_old) if may_run_plain else threads.body
        # Other code that the kernel holds, or a specialization, must not inherit `__restrict__`.
        if may_run_plain or self.conditions.depend_on_build or original.sites.has_specializations:
            body = body if may_run_plain else enclosed(self.conditions, threads, body)
            threads = replace(threads, restricted=frozenset())
        text = in_this_build(self.conditions, format_body(threads, body), self._in_other_builds())
        head = format_header(threads, original.launch.block.size, takes_any_block=takes_old)
        return f"{head}{{\n{text}}}"

    def _touched_up(self) -> str | None:
        original, program = self.original, self.program
        if program.folding or program.restricted or self._is_tested or self.conditions.depend_on_build:
            return None
        first_line = original.kernel.source.text.count("\n", 0, original.kernel.body_span[0]) + 1
        return touched_up(original.lifted.as_written, program, original.body, first_line)

    def _versions(self, threads: Program, takes_old: bool) -> Block:
        """The fast code, and the author's for arguments or a launch that it is not right for."""
        original, wrong = self.original, self._wrong_launch
        common, rest = _apart(threads.body)
        start = rest.index(trap_if(wrong)) + 1 if wrong and not takes_old else 0
        body = enclosed(self.conditions, threads, without_stray_blank_lines(rest[start:]))
        if self._is_tested:
            careful = replace(self._plain, folding=self.program.folding)
            careful = as_threads(folded(careful, original.launch.block) if wrong else careful)
            body = (If(self._applies.holds(), body, _apart(careful.body)[1]),)
        if takes_old:
            is_new = in_authors_terms(self._fast, all_of(map(negation, wrong)))
            body = (If(is_new, body, _apart(self._plain.body)[1]),)
        return without_stray_blank_lines((*common, BLANK_LINE, *rest[:start], BLANK_LINE, *body))

    @property
    def _is_new(self) -> Expression:
        return Name(f"{self.original.name_for('is_new_launch')}()", BOOL)

    def _in_other_builds(self) -> Block:
        """The author's text needs the old block."""
        written = unknown_code(self.original.body[1:-1], [], 0)
        return (trap_if([self._is_new]), written) if self.program.folding else (written,)

    def _above(self) -> str:
        original, conditions, parts = self.original, self.conditions, []
        parts += [self.launcher.original_kernel(original.body)] if self._has_launcher else []
        parts += conditions.prelude()
        is_build_tested = self._has_launcher and self.program.folding and original.build.condition
        parts += self._applies.definitions() if self._is_tested or is_build_tested else []
        if self._is_marked or (self.program.folding and conditions.depend_on_build):
            test = in_authors_terms(self._fast, all_of(map(negation, other_block(self._fast))))
            parts.append(fallback.is_new_launch(original, test, is_marked_in_shared=self._is_marked))
        return "\n".join(parts)

    def _launcher(self, block: tuple[str, ...]) -> str:
        original, launcher = self.original, self.launcher
        grid, given, shared, _ = launcher.settings
        if not self.program.folding:
            # The host has opted in to larger sizes for this kernel, and not for the original.
            opted_in = MOST_SHARED_BYTES - shared_bytes(self._plain)
            test = f"{shared} <= {self._most_dynamic_bytes} || {shared} > {opted_in}"
            is_pinned = self.conditions.pins_instance and original.sites.has_specializations
            return launcher.definition([test], [grid, given, shared], pins_instance=is_pinned)
        tests = [f"{given}.{axis} == {getattr(original.launch.block, axis)}" for axis in DIMENSIONS]
        tests += map(format_expression, self._kept_constants)
        tests += [format_expression(self._applies.holds())] * bool(original.build.condition)
        new_launch = [grid, f"dim3({', '.join(block)})", str(fallback.MARK_BYTES * self._is_marked)]
        return launcher.definition(tests, new_launch, pins_instance=self.conditions.pins_instance)


def _apart(body: Block) -> tuple[Block, Block]:
    """The shared arrays with the constants and types that they may need, and the rest."""
    common = tuple(filter(_is_common, body))
    return common, without_stray_blank_lines(tuple(each for each in body if not _is_common(each)))


def _is_common(statement: Statement) -> bool:
    if isinstance(statement, Declare):
        is_constant = (
            statement.qualifier.startswith("const") and statement.value and not names_in(statement.value)
        )
        return statement.qualifier == "__shared__" or bool(is_constant)
    return isinstance(statement, Opaque) and bool(
        re.match(r"(typedef|using|(extern\s+)?__shared__)\b", statement.text)
    )
