"""Safeguards for a kernel that was written whole. Nothing is known of it but that it passed its trials."""

from __future__ import annotations

from dataclasses import replace

from mapo.errors import InputError
from mapo.launch import LaunchOptions
from mapo.rewrite.ir import Expression, Name
from mapo.rewrite.ir.build import binary, builtin
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import names_in
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.ir.values import integer_value
from mapo.rewrite.results import Rewritten
from mapo.rewrite.safeguards import fallback
from mapo.rewrite.safeguards.conditions import Conditions
from mapo.rewrite.safeguards.launcher import (
    Launcher,
    is_instance,
    notes_on_launches,
    shape_in_words,
)
from mapo.rewrite.safeguards.old_launch import as_code, covers
from mapo.rewrite.safeguards.original import Original, launch_sizes
from mapo.rewrite.safeguards.promises import with_restrict_inside


def guarded_text(launcher: Launcher, plain: Rewritten, body_at: int, *, keeps_launch: bool) -> Rewritten:
    """`body_at` is just after the opening brace of the definition."""
    original = launcher.original
    sites, signature, name = original.sites, original.signature, original.name_for
    options = original.kernel.options
    is_same = (plain.grid, plain.block, plain.shared) == (options.grid, options.block, options.shared)
    has_launcher = launcher.is_wanted and not keeps_launch
    takes_old = sites.some_stay or keeps_launch
    if takes_old and not is_same:
        line = sites.left[0][0] if sites.left else original.kernel.line
        raise InputError(f"the launch must stay as it is, since the one on line {line} cannot be changed")
    conditions = Conditions.of_unknown_code(original)
    is_marked = not is_same and not plain.shared and _could_be_partial(original, plain)
    plain = replace(plain, shared=str(fallback.MARK_BYTES)) if is_marked else plain
    is_tested = conditions.depend_on_arguments or bool(original.build)
    applies, covering = conditions.predicate(), covers(original, _old_launch(original))
    wrong = [f"!{format_expression(applies.holds())}"] * is_tested
    wrong += [f"!{is_instance(original)}"] * conditions.pins_instance
    above = [fallback.as_written(original, takes_positions=False, is_inlined=False)] if takes_old else []
    above += [launcher.original_kernel(original.body)] if has_launcher else []
    above += conditions.prelude()
    above += applies.definitions() if is_tested else []
    above += covering.definitions() if has_launcher else []
    leave = f"return {signature.call(name('as_written'))};" if takes_old else "__trap();"
    opening = _opening(original, plain, wrong, leave, is_marked=is_marked)
    head, body = with_restrict_inside(conditions, plain.definition[:body_at], plain.definition[body_at:])
    below = ""
    if has_launcher:
        made = [covering, *[applies] * is_tested]
        tests = [format_expression(each.holds(*launcher.settings[:2])) for each in made]
        before, new_launch = launcher.new_settings(plain.grid, plain.block, plain.shared)
        if plain.shared == options.shared:
            new_launch[2] = launcher.settings[2]
        below = launcher.definition(tests, new_launch, before=before, pins_instance=conditions.pins_instance)
    notes = notes_on_launches(
        launcher,
        shape_in_words(plain.grid, plain.block, plain.shared),
        has_launcher=has_launcher,
        old_launches_run=takes_old,
    )
    return replace(
        plain,
        definition=f"{head}{opening}{body}",
        assumptions=(*plain.assumptions, *conditions.sentences("Tested")),
        above="\n".join(above),
        below=below,
        edits=launcher.edits() if has_launcher else (),
        notes=() if keeps_launch else notes,
        can_defer=launcher.can_defer and not takes_old,
        other_launch=launcher.other_launch,
    )


def _opening(original: Original, new: Rewritten, wrong: list[str], leave: str, *, is_marked: bool) -> str:
    """Nothing is known of what the kernel does under another launch, even with a larger grid."""
    shapes = [
        " || ".join(
            f"{variable}.{axis} != {value}"
            for axis, value in zip(DIMENSIONS, _extents(original, extents), strict=True)
        )
        for variable, extents in (("blockDim", new.block), ("gridDim", new.grid))
    ]
    lines = ["// Mapo verified this kernel under one launch only."]
    if new.shared and new.shared != original.kernel.options.shared:
        size = original.name_for("dynamic_bytes")
        lines += fallback.reading_dynamic_bytes(size)
        wrong = [*wrong, f"{size} {'!=' if is_marked else '<'} {as_code(original, [new.shared])[0]}"]
    tests = " ||\n        ".join([*shapes, *wrong])
    return "".join(f"\n    {line}" for line in (*lines, f"if ({tests})", f"    {leave}"))


def _extents(original: Original, extents: tuple[str, ...]) -> list[str]:
    codes = as_code(original, (*extents, "1", "1")[:3])
    return [code if code.isdecimal() else f"unsigned({code})" for code in codes]


def _old_launch(original: Original) -> list[Expression]:
    """The one that the trials compared with."""
    options = original.kernel.options
    return [
        binary("==", builtin(variable, axis), Name(value, UNSIGNED))
        for variable, extents in (("gridDim", options.grid), ("blockDim", options.block))
        for axis, value in zip(DIMENSIONS, _extents(original, extents or ()), strict=True)
    ]


def _could_be_partial(original: Original, new: Rewritten) -> bool:
    """Whether the new launch is also one under which the original does part of the work."""
    launch = original.kernel.with_options(LaunchOptions(grid=new.grid, block=new.block)).resolve_launch()
    if (nest := original.lifted.nest) is None:
        return launch.block == original.launch.block
    sizes = launch_sizes(launch)
    failed = [test for test in nest.coverage if not integer_value(test, original.values | sizes)]
    return bool(failed) and all(names_in(test) - sizes.keys() for test in failed)
