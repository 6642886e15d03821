"""Lets a launcher learn whether the `#if` that a rewrite needs held when the device's code was built."""

from __future__ import annotations

from mapo.rewrite.safeguards.original import Original

_PROBE = """\
// Host code does not see __CUDA_ARCH__, so it reads the outcome of this test from a kernel's limit.
#if {condition}
static __global__ void {kernel}() {{}}
#else
static __global__ void __launch_bounds__(1) {kernel}() {{}}
#endif

static inline bool {function}() {{
{indent}cudaFuncAttributes {found};
{indent}if (cudaFuncGetAttributes(&{found}, {kernel}) != cudaSuccess) return false;
{indent}return {found}.maxThreadsPerBlock > 1;
}}
"""


def probe(original: Original) -> tuple[str, str]:
    """The host's test, and the definitions that it needs."""
    function = original.name_for("is_built")
    return f"{function}()", _PROBE.format(
        condition=original.build.condition,
        kernel=original.name_for("probe"),
        function=function,
        found=original.local_name("attributes"),
        indent=original.indent,
    )
