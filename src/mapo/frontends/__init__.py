"""From what people write to a `Kernel`. libclang is loaded only when a source has to be parsed."""

from mapo.frontends.cuda.source_kernel import SourceKernel
from mapo.frontends.loading import (
    as_dispatched,
    list_kernels,
    read_kernel,
    read_kernel_text,
    read_source_kernel,
    read_string,
    rebuilt,
    relaunched,
    with_source,
)

__all__ = [
    "SourceKernel",
    "as_dispatched",
    "list_kernels",
    "read_kernel",
    "read_kernel_text",
    "read_source_kernel",
    "read_string",
    "rebuilt",
    "relaunched",
    "with_source",
]
