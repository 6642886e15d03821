"""Reading two files for a comparison, where only one of them may say how to launch."""

import dataclasses
from pathlib import Path

from mapo.errors import MapoError
from mapo.kernel import Argument, Kernel, LaunchOptions, read_kernel
from mapo.rewrite.output import replaced_launch


def read_pair(first: Path, second: Path, options: LaunchOptions) -> tuple[Kernel, Kernel]:
    """What a file's own lines leave unsaid comes from the command line, and then from the other file."""
    shape = LaunchOptions(grid=options.grid, block=options.block, shared=options.shared)
    common = _without_shape(options)
    # A rewritten copy in another folder still includes the original's headers.
    candidate = read_kernel(second, common.overriding(LaunchOptions(include_dirs=(first.parent,))))
    original = _read_beside(first, common, candidate)
    if _has_shape(original) == _has_shape(candidate):
        original, candidate = original.with_options(shape), candidate.with_options(shape)
    elif _has_shape(original):
        candidate = _completed(candidate.with_options(shape), original.options)
    else:
        original = _completed(original.with_options(shape), replaced_launch(candidate))
    return _completed(original, candidate.options), _completed(candidate, original.options)


def arguments_for(kernel: Kernel, options: LaunchOptions) -> dict[str, Argument]:
    """Those that name a parameter or a variable of this kernel."""
    names = {parameter.name for parameter in kernel.parameters} | {item.name for item in kernel.variables}
    return {name: value for name, value in options.args.items() if name.partition(".")[0] in names}


def _read_beside(path: Path, options: LaunchOptions, other: Kernel) -> Kernel:
    try:
        kernel = read_kernel(path, options)
    except MapoError:
        kernel = None
    if kernel and _has_shape(kernel) and not other.options.kernel:
        return kernel
    # `optimize` wrote the --kernel and -D that it was given into the other file.
    try:
        return read_kernel(path, options.overriding(_compile_options(other, kernel)))
    except MapoError:
        if kernel is None:
            raise
        return kernel


def _compile_options(other: Kernel, own: Kernel | None) -> LaunchOptions:
    theirs = LaunchOptions(kernel=other.options.kernel, defines=other.options.defines)
    return LaunchOptions(defines=own.options.defines).overriding(theirs) if own else theirs


def _has_shape(kernel: Kernel) -> bool:
    return bool(kernel.options.grid and kernel.options.block)


def _without_shape(options: LaunchOptions) -> LaunchOptions:
    return dataclasses.replace(options, grid=None, block=None, shared=None)


def _completed(kernel: Kernel, fallback: LaunchOptions) -> Kernel:
    args = arguments_for(kernel, fallback)
    missing = LaunchOptions(grid=fallback.grid, block=fallback.block, shared=fallback.shared, args=args)
    return kernel.with_options(
        kernel.options.overriding(_without_shape(missing) if _has_shape(kernel) else missing)
    )
