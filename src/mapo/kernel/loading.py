"""Reading kernels. libclang is loaded by the first call, so that importing this package stays quick."""

from pathlib import Path

from mapo.kernel.capture import SUFFIX, read_capture
from mapo.kernel.definition import Kernel
from mapo.kernel.options import NO_OPTIONS, LaunchOptions
from mapo.kernel.source_file import SourceFile


def read_kernel(path: Path, options: LaunchOptions = NO_OPTIONS) -> Kernel:
    """`path` is a source file, or a capture."""
    return read_kernel_text(*_source_and_options(path, options))


def read_kernel_text(source: SourceFile, options: LaunchOptions = NO_OPTIONS) -> Kernel:
    """The text need not be on disk; its includes are found from its path."""
    from mapo.kernel.reading import read
    from mapo.kernel.sequential import read_function

    is_sequential = source.path.suffix == ".c" and "__global__" not in source.text
    return read_function(source, options) if is_sequential else read(source, options)


def list_kernels(path: Path, options: LaunchOptions = NO_OPTIONS) -> tuple[str, ...]:
    """Names for --kernel. A template has its arguments only if its comment line gives them."""
    from mapo.kernel.reading import kernel_names

    return kernel_names(*_source_and_options(path, options))


def _source_and_options(path: Path, options: LaunchOptions) -> tuple[SourceFile, LaunchOptions]:
    if path.suffix == SUFFIX:
        path, captured = read_capture(path)
        options = options.overriding(captured)
    return SourceFile.read(path), options
