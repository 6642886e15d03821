"""Kernels whose grid counts a batch along y or z, for which they have no parameter."""

import pytest
from support.rewriting import assert_equivalent, kernel_of, rewrite, rewritten_kernel

from mapo.launch import Alias, LaunchOptions
from mapo.rewrite import IllegalStepError
from mapo.rewrite.ir.checking import check
from mapo.rewrite.lifting import lift

ELEMENTS = """int i = blockIdx.x * blockDim.x + threadIdx.x;
if (i < n) y[blockIdx.y * n + i] = x[blockIdx.y * n + i] * gridDim.y + blockIdx.y;"""
TRANSPOSES = """int c = blockIdx.x * 16 + threadIdx.x, r = blockIdx.y * 8 + threadIdx.y, b = blockIdx.z;
if (r < m && c < n) y[(b * n + c) * m + r] = x[(b * m + r) * n + c];"""
ROWS = """int row = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
float v = 0;
for (int c = threadIdx.x; c < n; c += 32) v += x[row * n + c];
for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
for (int c = threadIdx.x; c < n; c += 32) y[row * n + c] = x[row * n + c] - v;"""
TOTALS = """int i = blockIdx.x * blockDim.x + threadIdx.x;
if (i < n) atomicAdd(&y[blockIdx.y / 2], x[blockIdx.y * n + i]);"""


def batched(body, launch):
    return kernel_of(f"""// mapo: {launch} --arg m=20 --arg n=200
__global__ void batched(const float* x, float* y, int m, int n) {{ {body} }}""")


def with_planes(kernel, **sizes):
    grid = dict(zip("xyz", (*kernel.options.grid, "1", "1"), strict=False)) | sizes
    return kernel.with_options(LaunchOptions(grid=tuple(map(str, grid.values()))))


@pytest.mark.parametrize(
    ("body", "launch", "steps", "planes"),
    [
        (ELEMENTS, "--grid ceil(n/64),3 --block 64", "cudaize x=i:32; coarsen i 4; vectorize i 4", "y"),
        (ELEMENTS, "--grid ceil(n/64),3 --block 64 --arg y=x", "cudaize x=i:32; coarsen i 2", "y"),
        (
            TRANSPOSES,
            "--grid ceil(n/16),ceil(m/8),3 --block 16,8",
            "cudaize x=r:32 y=c:4; coarsen c 8; copy_to_shared x pad=1",
            "z",
        ),
        (ROWS, "--grid 5 --block 32", "cudaize y=block:2; reduce c x=32; vectorize c 4", "yz"),
        (ROWS, "--grid 5,2,3 --block 32 --arg y=x", "cudaize y=block:1; reduce c x=64", "yz"),
        (TOTALS, "--grid ceil(n/64),4 --block 64", "cudaize x=i:32; coarsen i 4; privatize y", "y"),
    ],
    ids=["elements", "in place", "tiles", "one plane of rows", "rows in place", "totals"],
)
def test_the_rewrite_takes_as_many_planes_as_it_is_launched_with(body, launch, steps, planes):
    original = batched(body, launch)
    check(nest := lift(original).nest)
    assert nest.planes == tuple(planes)
    candidate = rewritten_kernel(original, steps)
    for count in (1, 2, 5):
        pair = (with_planes(each, **dict.fromkeys(planes, count)) for each in (original, candidate))
        assert_equivalent(*pair, {"n": 200 - count % 2})


@pytest.mark.parametrize(
    ("body", "launch", "steps"),
    [
        (ELEMENTS, "--grid ceil(n/64),3 --block 64", "cudaize x=i:32; coarsen i 4; restrict"),
        (ROWS, "--grid 5,2,3 --block 32", "cudaize y=block:2; reduce c x=16; restrict"),
    ],
    ids=["by the old threads", "by plain loops"],
)
def test_the_fallback_stays_in_its_plane(body, launch, steps):
    original = batched(body, launch)
    pair = (original, rewritten_kernel(original, steps))
    assert_equivalent(*(each.with_options(LaunchOptions(args={"y": Alias("x")})) for each in pair), {})


def test_no_loop_gets_a_dimension_that_the_planes_have():
    body = """int row = (blockIdx.z * gridDim.y + blockIdx.y) * m + blockIdx.x;
    for (int c = 0; c < n; ++c) y[row * n + c] = x[row * n + c];"""
    with pytest.raises(IllegalStepError, match="no dimension left for c"):
        rewrite(batched(body, "--grid m,2,2 --block 1"), "cudaize x=c:32 y=block_x:1")
