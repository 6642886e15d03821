"""Safeguards for a kernel whose parallel loops were given to other threads."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

from mapo.rewrite.emitting import as_threads, format_body, format_header, launch_shape
from mapo.rewrite.emitting.async_copies import with_async_copies
from mapo.rewrite.emitting.branches import with_fewer_tests, with_named_tests
from mapo.rewrite.emitting.grid import grid_axes, is_empty, lacks_blocks, other_block, trap_if
from mapo.rewrite.emitting.reduction_calls import with_helper_calls
from mapo.rewrite.emitting.threads import returns_early
from mapo.rewrite.ir import Barrier, Block, Call, Comment, Expression, If, Jump, Name, Program
from mapo.rewrite.ir.build import TRUE, any_of, conjuncts, negation
from mapo.rewrite.ir.printing import format_block, format_expression
from mapo.rewrite.ir.program import GRID_END
from mapo.rewrite.ir.statements import BLANK_LINE, DIMENSIONS
from mapo.rewrite.ir.traversal import expressions, loops, names_in, statements
from mapo.rewrite.ir.types import BOOL
from mapo.rewrite.normalize.locals import without_stray_blank_lines
from mapo.rewrite.results import Rewritten
from mapo.rewrite.safeguards import fallback
from mapo.rewrite.safeguards.conditions import Conditions
from mapo.rewrite.safeguards.constants import named_constants, with_tiles_that_fit
from mapo.rewrite.safeguards.launcher import Launcher, notes_on_launches, shape_in_words
from mapo.rewrite.safeguards.marks import Mark, mark_for
from mapo.rewrite.safeguards.old_launch import always_covers, covers
from mapo.rewrite.safeguards.original import Original
from mapo.rewrite.safeguards.plain import StandIn, plain_stand_in
from mapo.rewrite.safeguards.portable import defined_first, portable
from mapo.rewrite.safeguards.predicates import Predicate
from mapo.rewrite.safeguards.promises import enclosed
from mapo.rewrite.safeguards.standing_in import by_old_threads
from mapo.rewrite.safeguards.versions import WHY_IT_TRAPS, call_of, in_this_build, statement_of
from mapo.rewrite.steps.legality import refusal
from mapo.rewrite.steps.naming import in_authors_terms, unused_name
from mapo.rewrite.steps.nest import check_shared_size, shared_bytes

_END_OF_OPENING = Comment("// The tests end here.")


def guarded_nest(launcher: Launcher, program: Program) -> Rewritten:
    original = launcher.original
    if not program.block:
        raise refusal(program, "the recipe needs a cudaize step")
    if any(name.startswith("blockIdx.") for each in program.requirements for name in names_in(each)):
        raise refusal(program, "it needs a test that differs between the planes of the grid")
    program = program.requiring(*original.frozen_constants)
    if original.hides_positions:  # no thread can stand in for another, as when they work together
        program = replace(program, is_recovered=True)
    mark = mark_for(program)
    program = replace(program, marks_grid=mark is Mark.LAYERS)
    is_shared_out = any(loop.threads and not loop.is_parallel for loop in loops(program.body))
    cooperates = is_shared_out or Barrier() in statements(program.body)
    conditions = Conditions.of(original, program, cooperates=cooperates)
    return _Nest(original, launcher, program, conditions, mark).rewritten()


def _as_launched(grid: Sequence[str], old: Sequence[str]) -> tuple[str, ...]:
    """With the old grid's sizes where they stay."""
    return tuple(
        theirs if ours.startswith("gridDim.") else ours for ours, theirs in zip(grid, old, strict=False)
    )


@dataclass(frozen=True)
class _Nest:
    original: Original
    launcher: Launcher
    program: Program
    conditions: Conditions
    mark: Mark

    @property
    def has_launcher(self) -> bool:
        return self.launcher.is_wanted and not self.program.keeps_grid

    @property
    def takes_any_launch(self) -> bool:
        """Whether launches will reach the kernel as they were written, as --keep-launch says that they do."""
        return self.original.sites.some_stay or self.program.keeps_grid or bool(self.program.pinned_sizes)

    @property
    def has_fallback(self) -> bool:
        return self.takes_any_launch or self.conditions.depend_on_arguments or self.conditions.depend_on_build

    @property
    def _is_told_apart(self) -> bool:
        """Whether `NAME_falls_back` is written, which tells old launches from the new one."""
        return self.has_fallback and self.mark is not Mark.NOTHING

    @cached_property
    def _applies(self) -> Predicate:
        is_in_other_builds = self._is_told_apart and bool(self.original.build.condition)
        return self.conditions.predicate(is_shared=self.has_launcher or is_in_other_builds)

    @cached_property
    def _covers(self) -> Predicate:
        original, coverage = self.original, self.program.coverage
        tests_own_launch = self._is_told_apart and not always_covers(original, coverage)
        return covers(original, coverage, is_shared=self.has_launcher or tests_own_launch)

    @cached_property
    def _plain_stand_in(self) -> StandIn:
        can_fail = self._applies.holds() != TRUE or self.conditions.pins_instance
        return (
            plain_stand_in(self.conditions, self._covers) if self._is_told_apart and can_fail else StandIn()
        )

    @property
    def _lends_positions(self) -> bool:
        """Whether the new launch's threads stand in for the old ones, which those that meet cannot."""
        return self.mark is not Mark.NOTHING and not self.program.is_recovered

    @property
    def _known(self) -> set[str]:
        return {*self.original.kernel.signature.constants, *self.original.kernel.options.defines}

    def rewritten(self) -> Rewritten:
        options = self.original.kernel.options
        if self.has_fallback:  # each copy of the author's code has shared arrays of its own
            copies = 1 + (
                self.program.is_recovered and "__shared__" in "".join(self._plain_stand_in.functions)
            )
            check_shared_size(self.program, copies * shared_bytes(self.original.lifted.as_written))
        grid, block, shared = options.grid or (), options.block or (), options.shared
        if not self.program.keeps_grid:
            grid, block = launch_shape(self.program, self._known)
            shared = self._plain_stand_in.shared if self.program.is_recovered else shared
            shared = str(fallback.MARK_BYTES) if self.mark is Mark.SHARED else shared
        below = [self._original_kernel()] if self.has_launcher and self.has_fallback else []
        below += [self._launcher(block, shared)] if self.has_launcher else []
        grid = _as_launched(grid, (*(options.grid or ()), "1", "1"))
        grid, block = (
            self._or_old(grid, options.grid or (), "1"),
            self._or_old(block, options.block or (), "1"),
        )
        if shared or options.shared:
            (shared,) = self._or_old((shared or "0",), (options.shared or "0",), "0")
            shared = None if shared == "0" else shared
        shape = shape_in_words(grid, block, shared)
        notes = notes_on_launches(
            self.launcher, shape, has_launcher=self.has_launcher, old_launches_run=self.has_fallback
        )
        return Rewritten(
            self._definition(),
            grid,
            block,
            shared,
            tuple(self.conditions.sentences()),
            self.program.reorders_floats,
            above=self._above(),
            below="\n".join(below),
            can_defer=self.launcher.can_defer and not self.program.keeps_grid,
            other_launch=self.launcher.other_launch,
            holds_for=self.program.pinned_sizes,
            edits=self.launcher.edits() if self.has_launcher else (),
            notes=() if self.program.keeps_grid else notes,
        )

    def _or_old(self, new: tuple[str, ...], old: tuple[str, ...], unused: str) -> tuple[str, ...]:
        """For arguments that give the author another block, the launch stays, and runs the author's code."""
        if not (test := "&&".join(self.program.pinned_sizes)):
            return new
        pairs = zip_longest(new, old, fillvalue=unused)
        return tuple(ours if ours == theirs else f"if({test},{ours},{theirs})" for ours, theirs in pairs)

    @cached_property
    def _threads(self) -> tuple[Program, int, list[tuple[str, str]]]:
        """With where the statements after its opening tests start, and the functions that they call."""
        threads = as_threads(self.program, (*self._opening(), _END_OF_OPENING))
        body, reducing = with_helper_calls(threads, threads.body, self.original.local_name)
        body, copying = with_async_copies(threads, body, self.original.local_name)
        start = body.index(_END_OF_OPENING)
        fast = with_named_tests(threads, with_fewer_tests(body[start + 1 :]))
        return replace(threads, body=body[:start] + fast), start, [*reducing, *copying]

    def _definition(self) -> str:
        original, (threads, start, helpers) = self.original, self._threads
        body = with_tiles_that_fit(threads, self.program, start)
        if self.has_fallback:
            fast = without_stray_blank_lines(body[start:])
            body = (*body[:start], BLANK_LINE, *enclosed(self.conditions, threads, fast))
            threads = replace(threads, restricted=frozenset())
        called = {
            part.function.partition("<")[0] for part in expressions(threads.body) if isinstance(part, Call)
        }
        names = sorted({name for name, _ in helpers} & called)
        body = (*(statement_of(f"using {original.name_for('helpers')}::{each}") for each in names), *body)
        text = format_body(threads, without_stray_blank_lines(body))
        if self._is_told_apart:
            test = Name(original.signature.call(original.name_for("falls_back")), BOOL)
            leave = format_block((If(test, (Jump("return"),)),), original.indent, 1)
            text = f"{leave}\n{in_this_build(self.conditions, text, ())}"
        elif self.has_fallback:
            text = in_this_build(self.conditions, text, self._under_old_launch())
        head = format_header(threads, original.launch.block.size, takes_any_block=self.takes_any_launch)
        return f"{head}{{\n{self._grid_controls()}{text}}}"

    def _grid_controls(self) -> str:
        """Before the tests, since the code that they fall back on needs them too."""
        indent = self.original.indent
        lines = "".join(
            f'{indent}asm volatile("{each};" ::: "memory");\n' for each in self.program.grid_controls
        )
        return lines and f"#if __CUDA_ARCH__ >= 900\n{lines}#endif\n"

    def _opening(self) -> Block:
        program, grid, applies = self.program, grid_axes(self.program), self._applies
        wrong, tests = lacks_blocks(grid), Block()
        if not self._is_told_apart:
            wrong = [*other_block(program), *wrong]
            wrong += map(negation, defined_first(program, program.coverage) if program.keeps_grid else ())
            wrong += map(negation, conjuncts(applies.holds()))
        if self.has_fallback and not self._is_told_apart:
            tests = (*applies.explanation, If(any_of(wrong), (*self._under_old_launch(), Jump("return"))))
        elif wrong:
            if self.mark is Mark.SHARED and not self.has_fallback:
                tests, unmarked = fallback.lacks_shared_mark(unused_name(program, "dynamic_bytes"))
                wrong = [unmarked, *wrong]
            tests += (WHY_IT_TRAPS, trap_if(wrong))
        empty = [] if returns_early(program) else is_empty(grid)
        return (BLANK_LINE, *tests, *([If(any_of(empty), (Jump("return"),))] if empty else []))

    def _under_old_launch(self) -> Block:
        run = call_of(self.original, "as_written", *fallback.POSITIONS * self._lends_positions)
        is_tested = not self.takes_any_launch and self._covers.holds() != TRUE
        return (trap_if([negation(self._covers.holds())]), run) if is_tested else (run,)

    def _above(self) -> str:
        original, conditions, parts = self.original, self.conditions, []
        # Inlined helpers are those of one build and one instance.
        can_stand_in = not (original.helpers_read_positions and (original.build or conditions.pins_instance))
        if self.has_fallback:
            parts.append(
                fallback.as_written(original, takes_positions=self._lends_positions, is_inlined=can_stand_in)
            )
        elif self.has_launcher:
            parts.append(self.launcher.original_kernel(original.body))
        functions = self._falls_back(can_stand_in) if self._is_told_apart else []
        uses_covers = self.has_launcher or (self.has_fallback and not self.takes_any_launch)
        uses_covers |= any(original.name_for("covers") in each for each in functions)
        parts += [*conditions.prelude(), *self._applies.definitions()]
        parts += self._covers.definitions() if uses_covers else []
        return "\n".join([*parts, *functions, *self._helpers()])

    def _falls_back(self, can_stand_in: bool) -> list[str]:
        """After the functions that it calls."""
        original, program, conditions = self.original, self.program, self.conditions
        parts, stand_in = list[str](), ""
        if program.is_recovered:
            parts, stand_in = list(self._plain_stand_in.functions), self._plain_stand_in.lines
        elif can_stand_in:
            stand_in = by_old_threads(original, program, self._covers)
        if self._applies.holds() == TRUE and not conditions.pins_instance:
            parts, stand_in = [], ""
        function = fallback.falls_back(
            original,
            [in_authors_terms(program, test) for test in other_block(program)],
            self._under_old_launch(),
            self._applies,
            stand_in,
            is_marked_in_shared=self.mark is Mark.SHARED,
            pins_instance=conditions.pins_instance,
        )
        return [*parts, function]

    def _helpers(self) -> list[str]:
        """In a namespace of their own, since another file of the build may have some of the same names."""
        original, helpers = self.original, self._threads[2]
        texts = dict.fromkeys(text for _, text in helpers)
        text = f"namespace {original.name_for('helpers')} {{\n" + "\n".join(texts) + "}  // namespace\n"
        is_in_c = re.search(r'extern\s*"C"\s*\{', original.kernel.source.text)  # which allows no templates
        return [f'extern "C++" {{\n{text}}}\n' if is_in_c else text] if helpers else []

    def _original_kernel(self) -> str:
        call = call_of(self.original, "as_written", *fallback.POSITIONS * self._lends_positions, depth=1)
        return self.launcher.original_kernel(f"{{\n{format_block((call,), self.original.indent, 1)}}}")

    def _check_that_host_knows(self, *sizes: Expression) -> None:
        text = " ".join(format_expression(portable(self.program, each)) for each in sizes)
        if unknown := self.original.build.set_by_gpu.intersection(re.findall(r"\w+", text)):
            reason = f"the new launch depends on {min(unknown)}, and host code does not see __CUDA_ARCH__"
            raise refusal(self.program, reason)

    def _launcher(self, block: tuple[str, ...], shared: str | None) -> str:
        program, launcher, axes = self.program, self.launcher, grid_axes(self.program)
        self._check_that_host_knows(*(each.length for each in axes), *program.coverage)
        made = [each.holds(*launcher.settings[:2]) for each in (self._covers, self._applies)]
        # The new grid would be empty, which is an error, where the old one may not have been.
        made += [portable(program, negation(each.is_empty)) for each in axes if each.axis.stop != GRID_END]
        tests = [format_expression(each) for each in made if each != TRUE]
        # A launch option cannot name these, so the new grid has their values.
        lengths = (portable(program, each.length) for each in axes)
        frozen = {part for each in lengths for part in named_constants(each) if part.text not in self._known}
        tests += sorted(f"{part.text} == {part.value}" for part in frozen)
        grid = launch_shape(program, self._known, may_be_empty=False)[0]
        grid = _as_launched(grid, [f"{launcher.settings[0]}.{each}" for each in DIMENSIONS])
        before, new_launch = launcher.new_settings(grid, block, shared)
        return launcher.definition(
            tests, new_launch, before=before, pins_instance=self.conditions.pins_instance
        )
