"""Applying a recipe to a kernel."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from mapo.errors import InputError
from mapo.frontends import SourceKernel
from mapo.launch import Dim3, evaluate, names_in
from mapo.rewrite.emitting import fits_old_grid
from mapo.rewrite.ir import Call, Constant, Program
from mapo.rewrite.ir.traversal import copied, expressions, names_declared
from mapo.rewrite.lifting import lift
from mapo.rewrite.recipe import Recipe
from mapo.rewrite.results import Constraints, LeastSizes, Rewritten
from mapo.rewrite.safeguards import Launcher, guarded_nest, guarded_threads, original_of
from mapo.rewrite.steps import Cudaize, Step
from mapo.rewrite.steps.legality import IllegalStepError

REORDERED_SUMS = "Floating-point sums are added up in another order, which changes their rounding."
_EITHER_ZERO = "Where -0 and +0 tie for a maximum or a minimum, either will do."


def apply_recipe(
    kernel: SourceKernel, recipe: Recipe, constraints: Constraints, least_sizes: LeastSizes = ()
) -> Rewritten:
    """A recipe with `cudaize` rewrites the kernel's loop nest; any other, what one thread runs."""
    start = PartialRewrite.of(kernel, constraints, as_nest=binds_loops(recipe))
    return start.then(*recipe.steps).finish(least_sizes)


def run_step(program: Program, step: Step) -> Program:
    try:
        result = step.apply(program)
    except IllegalStepError as error:
        raise IllegalStepError(f"cannot {step}: {error.message}", error.location) from None
    return replace(result, body=copied(result.body))


def binds_loops(recipe: Recipe) -> bool:
    return any(isinstance(step, Cudaize) for step in recipe.steps)


@dataclass(frozen=True)
class PartialRewrite:
    """A kernel after the first steps of a recipe."""

    kernel: SourceKernel
    constraints: Constraints
    program: Program
    steps: tuple[Step, ...] = ()

    @staticmethod
    def of(kernel: SourceKernel, constraints: Constraints, *, as_nest: bool) -> PartialRewrite:
        lifted = lift(kernel)
        nest = (constraints.keep_order and lifted.nest_in_order) or lifted.nest
        program = nest if as_nest else lifted.as_written
        if program is None:
            reason = "; ".join(lifted.notes) or "it is not a nest of parallel loops"
            raise IllegalStepError(f"cannot cudaize {kernel.name}: {reason}", kernel.location)
        words = _words_in_reach(kernel) | _words_inlined(program)
        program = replace(
            program,
            authors_words=words,
            reserved=words | names_declared(program.body),
            keeps_grid=constraints.keep_launch,
            assumes_aligned=kernel.options.assumed.aligned,
        )
        return PartialRewrite(kernel, constraints, replace(program, never_zero=_sizes_never_zero(kernel)))

    def then(self, *steps: Step) -> PartialRewrite:
        program = self.program
        for step in steps:
            program = run_step(program, step)
            if program.reorders_floats and self.constraints.keep_order:
                message = f"cannot {step}: it reorders floating-point operations, and --keep-order is given"
                raise IllegalStepError(message, step.location or self.kernel.location)
        return replace(self, program=program, steps=(*self.steps, *steps))

    def finish(self, least_sizes: LeastSizes = ()) -> Rewritten:
        original = original_of(self.kernel)
        try:
            if self.program.folding:
                self._check_folding()
            elif self.program.block and self.constraints.keep_launch:
                self._check_launch()
            guarded = guarded_nest if self.program.axes else guarded_threads
            rewritten = guarded(Launcher(original, least_sizes), self.program)
        except IllegalStepError as error:
            raise IllegalStepError(f"cannot follow the recipe: {error.message}", error.location) from None
        rounding = [REORDERED_SUMS] * self.program.reorders_floats
        rounding += [_EITHER_ZERO] * self.program.may_take_either_zero
        return replace(rewritten, assumptions=(*rounding, *rewritten.assumptions))

    def _check_folding(self) -> None:
        kernel = self.kernel
        if self.constraints.keep_launch:
            raise IllegalStepError("it changes the launch, and --keep-launch is given", kernel.location)
        named = {name.partition(".")[0] for extent in kernel.options.block or () for name in names_in(extent)}
        if named & {scalar.name for scalar in self.program.scalars}:
            raise IllegalStepError("the block's shape depends on an argument", kernel.location)

    def _check_launch(self) -> None:
        counts = {str(dimension): int(count.value) for dimension, count in self.program.block}
        if Dim3(**counts) != self.kernel.resolve_launch().block or not fits_old_grid(self.program):
            raise IllegalStepError("it changes the launch, and --keep-launch is given", self.kernel.location)


def _sizes_never_zero(kernel: SourceKernel) -> frozenset[str]:
    """Those for which 0 gives a grid of no blocks, and so an error. A launcher tests them."""
    extents, values = kernel.options.grid or (), kernel.launch_names()

    def vanishes(extent: str, size: str) -> bool:
        try:
            return evaluate(extent, {name: values[name] for name in names_in(extent)} | {size: 0}) <= 0
        except InputError:
            return False

    return frozenset(size for extent in extents for size in names_in(extent) if vanishes(extent, size))


def _words_in_reach(kernel: SourceKernel) -> frozenset[str]:
    """Every word that a new name could hide or be replaced by. Too many do no harm."""
    start, end = kernel.definition_span
    texts = (kernel.source.text, *kernel.executable.device_code.headers.values())
    macros = [line for text in texts for line in re.findall(r"#\s*define\b(?:.*\\\r?\n)*.*", text)]
    own = re.sub(r"//.*", "", kernel.source.text[start:end])
    used = set(re.findall(r"\w+", own))
    words = [re.findall(r"\w+", macro)[1:] for macro in macros]
    return frozenset(
        used.union(kernel.options.defines, *(each if set(each[:1]) & used else each[:1] for each in words))
    )


def _words_inlined(program: Program) -> set[str]:
    """Helpers and macros bring in constants and functions that the kernel's own text does not name."""
    parts = list(expressions(program.body))
    texts = [part.text for part in parts if isinstance(part, Constant)]
    texts += [part.function for part in parts if isinstance(part, Call)]
    return set(re.findall(r"\w+", " ".join(texts)))
