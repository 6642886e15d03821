"""Applies recipes to kernels given as text, and runs the result beside the original."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mapo.emulator import Device
from mapo.frontends import read_kernel_text
from mapo.launch import LaunchOptions, Scalar
from mapo.rewrite import Constraints, Recipe, apply_recipe, parse_recipe
from mapo.rewrite.applying import run_step
from mapo.rewrite.ir.checking import check
from mapo.rewrite.lifting import lift
from mapo.rewrite.output import launch_options, rewritten_file
from mapo.source_file import SourceFile


def checked_step(program, step):
    check(program)
    check(result := run_step(program, step))
    return result


def kernel_of(text):
    return read_kernel_text(SourceFile(Path("kernel.cu"), text))


def nest_of(kernel):
    lifted = lift(kernel)
    assert lifted.nest, lifted.notes
    check(lifted.nest)
    return lifted.nest


def recipe_of(steps):
    """From steps separated by semicolons."""
    return steps if isinstance(steps, Recipe) else parse_recipe("mapo recipe 1\n" + steps.replace(";", "\n"))


def rewrite(kernel, steps, **forbidden):
    return apply_recipe(kernel, recipe_of(steps), Constraints(**forbidden))


def rewritten_kernel(kernel, steps):
    rewritten = rewrite(kernel, steps)
    source = rewritten_file(kernel, "", rewritten, kernel.source.path.parent).source
    return read_kernel_text(source, launch_options(kernel, rewritten))


def rebuilt(kernel, **defines):
    return read_kernel_text(kernel.source, replace(kernel.options, defines=defines))


def resized(kernel, **sizes):
    return kernel.with_options(LaunchOptions(args={name: Scalar(str(size)) for name, size in sizes.items()}))


def execute(kernel, offset=0, blocks=None, check=True):
    """With every check on, and every pointer `offset` elements off its alignment."""
    launch = kernel.resolve_launch()
    buffers = {name: replace(buffer, offset=offset) for name, buffer in launch.buffers.items()}
    device = Device(kernel.executable.compile(), kernel, replace(launch, buffers=buffers), check=check)
    return (
        device,
        buffers,
        [fault for fault in device.run(blocks and np.array(blocks)).faults if not fault.is_warning],
    )


def assert_same_or_trap(original, candidate, sizes):
    if {fault.kind for fault in execute(resized(candidate, **sizes))[2]} != {"trap"}:
        assert_equivalent(original, candidate, sizes)


def assert_equivalent(original, candidate, sizes, offset=0):
    """The same results, no race or other fault, and no access outside the span that the original touches."""
    expected, buffers, faults = execute(resized(original, **sizes), offset)
    assert not faults, f"the original is at fault: {faults[0].message}"
    actual, _, faults = execute(resized(candidate, **sizes), offset)
    assert not faults, f"{sizes}: {faults[0].message}"
    for name in buffers:
        (first, end), (new_first, new_end) = expected.touched(name), actual.touched(name)
        assert new_first == new_end or first <= new_first < new_end <= end, f"{sizes}: the span of {name}"
        left, right = expected.contents(name, 0, end), actual.contents(name, 0, end)
        for field in left.dtype.names or [None]:
            wanted, found = (each[field] if field else each for each in (left, right))
            tolerance = 1e-4 if wanted.dtype.kind == "f" else 0
            scale = np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(
                found, wanted, atol=tolerance * scale, rtol=0, err_msg=f"{sizes}: {name}"
            )
