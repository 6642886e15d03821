"""Reading kernels. libclang is loaded by the first call, so that importing this package stays quick."""

from pathlib import Path

from mapo.kernel.definition import Kernel
from mapo.kernel.options import NO_OPTIONS, LaunchOptions
from mapo.kernel.source_file import SourceFile


def read_kernel(path: Path, options: LaunchOptions = NO_OPTIONS) -> Kernel:
    return read_kernel_text(SourceFile.read(path), options)


def read_kernel_text(source: SourceFile, options: LaunchOptions = NO_OPTIONS) -> Kernel:
    """The text need not be on disk; its includes are found from its path."""
    from mapo.kernel.reading import read

    return read(source, options)


def list_kernels(path: Path, options: LaunchOptions = NO_OPTIONS) -> tuple[str, ...]:
    """Names for --kernel. A template has its arguments only if its comment line gives them."""
    from mapo.kernel.reading import kernel_names

    return kernel_names(SourceFile.read(path), options)
