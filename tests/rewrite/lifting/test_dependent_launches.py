"""Kernels that start before the one ahead of them has ended."""

import re

import pytest
from support.rewriting import assert_equivalent, kernel_of, rewrite, rewritten_kernel

from mapo.rewrite import IllegalStepError

WAIT, TRIGGER = "cudaGridDependencySynchronize();", "cudaTriggerProgrammaticLaunchCompletion();"
STEPS = "cudaize x=i:64; coarsen i 4; vectorize i 4"


def doubling(before, inside, after=""):
    return kernel_of(f"""// mapo: --grid ceil(n/128) --block 128 --arg n=1000
__global__ void doubling(const float* x, float* y, int n) {{
    {before}
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    {inside}
    y[i] = 2 * x[i];
    {after}
}}""")


@pytest.mark.parametrize(
    ("places", "opening"),
    [
        ((TRIGGER, WAIT), ["launch_dependents", "wait"]),
        ((WAIT + TRIGGER, ""), ["wait", "launch_dependents"]),
        (("", 'asm volatile("griddepcontrol.wait;" ::: "memory");', TRIGGER), ["wait"]),
        (
            ("", 'asm volatile("griddepcontrol.wait;");', 'asm("griddepcontrol.launch_dependents;");'),
            ["wait"],
        ),
    ],
)
def test_the_rewrite_waits_before_any_access_and_lets_no_kernel_start_sooner(places, opening):
    original = doubling(*places)
    candidate = rewritten_kernel(original, STEPS)
    assert_equivalent(original, candidate, {})
    code = candidate.executable.compile().ptx_text.partition(".entry")[2]
    assert re.findall(r"griddepcontrol\.(\w+)", re.split(r"\bbra\b|(ld|st)\.global", code)[0]) == opening


@pytest.mark.parametrize("steps", ["restrict", "restrict x", "copy_to_texture x", f"{STEPS}; restrict x"])
def test_no_load_is_marked_as_one_of_data_that_never_changes(steps):
    rewrite(doubling("", ""), steps)
    with pytest.raises(IllegalStepError):
        rewrite(doubling("", WAIT), steps)
