"""Chooses the front end for a file."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

from mapo.errors import Location, UnsupportedError
from mapo.frontends.capture import SUFFIX, read_capture
from mapo.frontends.cuda.source_kernel import SourceKernel
from mapo.frontends.given_data import with_shared_memory_joined
from mapo.frontends.ptx import reading as ptx_reading
from mapo.frontends.remembering import remembered_reading
from mapo.frontends.resizing import resized
from mapo.frontends.stated_types import with_stated_types
from mapo.frontends.triton import reading as triton_reading
from mapo.frontends.triton.reading import TritonKernel
from mapo.kernel import Kernel
from mapo.launch import NO_OPTIONS, LaunchOptions, Scalar, evaluate, holds
from mapo.source_file import SourceFile


def read_kernel(path: Path, options: LaunchOptions = NO_OPTIONS) -> Kernel:
    """`path` is a source file, PTX, or a capture."""
    if path.suffix != SUFFIX:
        return _read_any(SourceFile.read(path), options)
    path, captured = read_capture(path)
    return resized(_read_any(SourceFile.read(path), options.overriding(captured)), captured, options)


def read_string(text: str, options: LaunchOptions = NO_OPTIONS) -> Kernel:
    """CUDA or PTX. It is named like no real file, and its includes are found from the working folder."""
    is_ptx = re.search(r"^\s*\.target\s+sm_", text, re.M) and "__global__" not in text
    return _read_any(SourceFile.of(Path("<source>.ptx" if is_ptx else "<source>.cu"), text), options)


def _read_any(source: SourceFile, options: LaunchOptions) -> Kernel:
    if source.path.suffix == ".py":
        raise UnsupportedError(
            "Mapo does not import a Python file to find a kernel; pass the Triton function or the CUDA string"
            " to mapo.load, or run the file with `mapo profile`",
            Location(str(source.path)),
        )
    is_ptx = source.path.suffix == ptx_reading.SUFFIX
    kernel = ptx_reading.read(source, options) if is_ptx else remembered_reading(_read, source, options)
    return with_shared_memory_joined(with_stated_types(kernel))


def read_source_kernel(path: Path, options: LaunchOptions = NO_OPTIONS) -> SourceKernel:
    return with_source(read_kernel(path, options))


def with_source(kernel: Kernel) -> SourceKernel:
    """For the commands that read or change a kernel's text."""
    if isinstance(kernel, TritonKernel):
        message = "Mapo does not rewrite Triton; `tune` ranks its block sizes, warps and stages"
        raise UnsupportedError(message, kernel.location)
    if not isinstance(kernel, SourceKernel):
        message = (
            "this command needs a kernel's CUDA or C source; PTX can only be analysed,"
            " checked, run and verified"
        )
        raise UnsupportedError(message, kernel.location)
    return kernel


def read_kernel_text(source: SourceFile, options: LaunchOptions = NO_OPTIONS) -> SourceKernel:
    """The text need not be on disk; its includes are found from its path."""
    return with_stated_types(_read(source, options))


def _read(source: SourceFile, options: LaunchOptions) -> SourceKernel:
    from mapo.frontends.c import read_function
    from mapo.frontends.cuda.reading import read

    is_sequential = source.path.suffix == ".c" and "__global__" not in source.text
    return read_function(source, options) if is_sequential else read(source, options)


def rebuilt(kernel: SourceKernel, overrides: LaunchOptions) -> SourceKernel:
    """Its text read again, under another -D, -I, --gpu or --kernel."""
    options = overrides.overriding(kernel.options)
    return read_kernel_text(
        kernel.as_written, dataclasses.replace(options, kernel=options.kernel or kernel.name)
    )


def as_dispatched(kernel: Kernel) -> Kernel:
    """The one that its `--if` line names, where that condition holds."""
    other = kernel.options.other_launch
    if not other or not isinstance(kernel, SourceKernel) or not holds(other.condition, kernel.launch_names()):
        return kernel
    name = re.sub(r"\w+(?=<|$)", other.kernel, kernel.name, count=1)
    options = dataclasses.replace(
        kernel.options,
        kernel=name,
        grid=other.grid,
        block=other.block,
        shared=other.shared,
        other_launch=None,
    )
    return read_kernel_text(kernel.as_written, options)


def relaunched(kernel: Kernel, scalars: Mapping[str, Scalar]) -> Kernel:
    """As its author's code would launch it with these values."""
    if isinstance(kernel, TritonKernel) and scalars:
        return triton_reading.read(
            kernel.call.with_args({name: evaluate(one.expression, {}) for name, one in scalars.items()})
        )
    return kernel.with_options(LaunchOptions(args=scalars))


def list_kernels(path: Path, options: LaunchOptions = NO_OPTIONS) -> tuple[str, ...]:
    """Names for --kernel. A template has those of its comment line, or one for each launched instance."""
    from mapo.frontends.cuda.reading import kernel_names

    if path.suffix == SUFFIX:
        path, captured = read_capture(path)
        options = options.overriding(captured)
    source = SourceFile.read(path)
    return (
        ptx_reading.kernel_names(source)
        if source.path.suffix == ptx_reading.SUFFIX
        else kernel_names(source, options)
    )
