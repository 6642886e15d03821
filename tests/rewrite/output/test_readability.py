"""What a reviewer of the output would object to."""

import difflib
import re
from pathlib import Path

import pytest
from support.rewriting import assert_equivalent, kernel_of, resized, rewrite, rewritten_kernel

import mapo

ROOT = Path(__file__).parents[3]
TRANSPOSE = (ROOT / "benchmarks" / "twins" / "transpose.cu").read_text()


def test_a_pad_and_an_unroll_change_only_their_own_lines():
    original = kernel_of(TRANSPOSE)
    old = TRANSPOSE[slice(*original.definition_span)].splitlines()
    new = rewrite(original, "pad tile; unroll j@1 4").definition.splitlines()
    assert [line for line in difflib.ndiff(old, new) if line[0] in "+-"] == [
        "-     __shared__ float tile[TILE][TILE];",
        "+     __shared__ float tile[TILE][TILE + 1];",
        "+     #pragma unroll 4",
    ]


def test_an_index_that_is_set_twice_does_not_become_an_array():
    original = kernel_of((ROOT / "examples" / "transpose_shared.cu").read_text())
    assert "[ITEMS]" not in rewrite(original, "fold y 4").definition
    assert_equivalent(original, rewritten_kernel(original, "fold y 4"), {"width": 45, "height": 70})


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "rewrite" / "golden").rglob("*.cu")), ids=lambda path: path.name
)
def test_no_golden_output_has_a_numbered_name_a_repeated_test_or_an_idle_constant(path):
    text = path.read_text()
    assert not re.findall(r"\w+_\d+_\d+\b", text)
    tests = re.findall(r"\(size_t\)(\w+)(?: \||\)? % \d+)", text)
    assert len(tests) == len(set(tests))
    assert all(len(re.findall(rf"\b{name}\b", text)) > 1 for name in re.findall(r"constexpr int (\w+)", text))


EMBEDDING = """\
// mapo: --grid ceil(n/64),batch --block 64 --arg batch=8 --arg n=256
__global__ void shift(const float* x, float* y, int batch, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, b = blockIdx.y;
    if (b < batch && i < n) y[b * n + i] = x[b * n + i] + 1;
}
"""


@pytest.mark.parametrize("steps", ["cudaize x=i:32 y=b:8", "cudaize x=i:32 y=b:2; coarsen b 4"])
def test_a_batch_of_one_is_still_moved_in_vectors(steps):
    original = kernel_of(EMBEDDING)
    candidate = resized(rewritten_kernel(original, f"{steps}; coarsen i 4; vectorize i 4"), batch=1)
    requests = sum(each.requests for each in mapo.analyze(candidate).accesses if each.op == "load")
    assert requests == 256 // (4 * 32)


def test_helpers_hide_the_authors_own_and_build_with_c_linkage():
    original = kernel_of("""\
#define value 3
extern "C" {
__device__ float warp_sum(float v) { return 0; }
// mapo: --grid ceil(m/64) --block 64 --arg m=9 --arg n=200
__global__ void totals(const float* x, float* y, int m, int n) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= m) return;
    float sum = 0;
    for (int j = 0; j < n; ++j) sum += x[r * n + j];
    y[r] = sum;
}
}
""")
    candidate = rewritten_kernel(original, "cudaize y=r:1; reduce j x=64")
    assert "sum = block_sum(sum, sum_shared);" in candidate.source.text
    assert_equivalent(original, candidate, {})


def test_comments_go_with_the_code_that_they_are_about():
    original = kernel_of("""// mapo: --grid rows --block 32 --arg rows=8 --arg cols=64
__global__ void sums(const float* x, float* y, int rows, int cols) {
    int t = threadIdx.x;  // the lane
    // add up a share
    float v = 0;
    for (int c = t; c < cols; c += 32) v += x[blockIdx.x * cols + c];
    // a ladder of shuffles
    for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);
    // store the sum
    if (t == 0)
        y[blockIdx.x] = v;
}""")
    text = rewrite(original, "cudaize y=row:4; reduce c x=16").definition
    assert re.findall(r"// (.*)", text.partition("__trap")[2]) == ["add up a share", "store the sum"]


def test_a_comment_stands_once_and_a_test_for_null_reads_as_one():
    original = kernel_of("""// mapo: --grid ceil(m/64) --block 64 --arg m=8 --arg n=256
__global__ void sums(const float* x, float* y, int m, int n) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= m) return;
    float v = 0;
    for (int j = 0; j < n; ++j) {
        // in units of two
        v += 2 * x[r * n + j];
    }
    if (y != nullptr) y[r] = v;
}""")
    steps = "cudaize y=r:4; reduce j x=32; vectorize j 4"
    text = rewrite(original, steps).definition
    assert text.count("// in units of two") == 1
    assert "if (threadIdx.x == 0 && y != nullptr) y[r] = v;" in text
    assert_equivalent(original, rewritten_kernel(original, steps), {"n": 131})


def test_a_barrier_of_the_blocks_group_does_not_stop_a_fold():
    text = (ROOT / "examples" / "transpose_shared.cu").read_text()
    text = text.replace(
        "__syncthreads();", "auto block = cooperative_groups::this_thread_block(); block.sync();"
    )
    original = kernel_of(f"#include <cooperative_groups.h>\n{text}")
    assert_equivalent(original, rewritten_kernel(original, "fold y 4"), {"width": 45, "height": 70})
