"""A kernel's typed syntax tree.

`threadIdx` and its kin are variables of type uint3 or dim3. Math functions and intrinsics are those of
NVIDIA's headers. Macros are expanded: a node that comes from one has the span of the whole macro call.
"""

from clang.cindex import Cursor

from mapo.errors import UnsupportedError
from mapo.kernel.definition import Kernel
from mapo.kernel.reading import Found, find

_KEPT_TREES = 4
_recent: list[tuple[Kernel, Found]] = []


def syntax_of(kernel: Kernel) -> Found:
    for other, syntax in _recent:
        if other.device_code is kernel.device_code:
            return syntax
    syntax = find(kernel.source, kernel.options, kernel.name, kernel.libraries)
    _recent[:] = [(kernel, syntax), *_recent[: _KEPT_TREES - 1]]
    return syntax


def kernel_cursor(kernel: Kernel) -> Cursor:
    """The definition, instantiated if it is a template. A tree with errors has gaps, so it is refused."""
    if kernel.parse_error:
        raise UnsupportedError(f"libclang cannot parse the kernel: {kernel.parse_error}", kernel.location)
    function: Cursor = syntax_of(kernel).function
    return function
