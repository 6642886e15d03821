"""What was assumed of a cooperative kernel is tested when it runs."""

from dataclasses import replace

import pytest
from support.rewriting import assert_equivalent, execute, kernel_of, rebuilt, rewrite, rewritten_kernel

from mapo.launch import Alias, LaunchOptions
from mapo.rewrite import IllegalStepError

NORMALIZE = """\
#ifndef THREADS
#define THREADS 64
#endif
// mapo: --grid rows --block THREADS --arg rows=5 --arg cols=200
__global__ void normalize(const float* x, float* y, int rows, int cols) {
    __shared__ float s[THREADS];
    int t = threadIdx.x, row = blockIdx.x;
    float sum = 0;
    for (int c = t; c < cols; c += THREADS) {
        y[row * cols + c] = x[row * cols + c] * x[row * cols + c];
        sum += y[row * cols + c];
    }
    s[t] = sum;
    __syncthreads();
    for (int h = 32; h > 0; h /= 2) {
        if (t < h) s[t] += s[t + h];
        __syncthreads();
    }
    for (int c = t; c < cols; c += THREADS) y[row * cols + c] /= s[0];
}
"""
STEPS = "cudaize y=row:1; reduce c x=32; keep_rows c length=128 width=4"


@pytest.fixture(scope="module")
def pair():
    original = kernel_of(NORMALIZE)
    return original, rewritten_kernel(original, STEPS)


def faults(kernel):
    return {fault.kind for fault in execute(kernel)[2]}


@pytest.mark.parametrize(("cols", "offset"), [(200, 0), (128, 0), (36, 0), (37, 0), (200, 1), (0, 0)])
def test_a_kept_row_may_be_longer_shorter_or_misaligned(pair, cols, offset):
    assert_equivalent(*pair, {"cols": cols}, offset)


def test_a_kept_row_is_stored_once(pair):
    assert rewrite(pair[0], STEPS).definition.count("*reinterpret_cast<float4*>(&y[") == 1


def test_the_authors_launch_runs_the_authors_code(pair):
    original, candidate = pair
    old = replace(candidate.options, grid=original.options.grid, block=original.options.block, shared="0")
    assert_equivalent(original, candidate.with_options(old), {})


def test_the_new_block_under_the_old_grid_traps(pair):
    assert faults(pair[1].with_options(LaunchOptions(grid=("rows",)))) == {"trap"}


def test_in_place_the_new_launch_runs_plain_loops(pair):
    assert_equivalent(*(each.with_options(LaunchOptions(args={"y": Alias("x")})) for each in pair), {})


def test_a_build_in_which_the_tree_means_something_else_traps(pair):
    assert faults(rebuilt(pair[1], THREADS="128")) == {"trap"}


def test_keep_order_forbids_it(pair):
    with pytest.raises(IllegalStepError, match="keep-order"):
        rewrite(pair[0], "cudaize x=row:32", keep_order=True)


def test_a_total_that_lies_in_its_own_input_is_updated_after_the_block_has_read_it():
    original = kernel_of("""\
// mapo: --grid ceil(n/64) --block 64 --arg n=50
__global__ void add_up(const int* x, int* total, int n) {
    __shared__ int s[64];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    s[t] = i < n ? x[n - 1 - i] : 0;
    for (int h = 32; h > 0; h /= 2) {
        __syncthreads();
        if (t < h) s[t] += s[t + h];
    }
    if (t == 0) atomicAdd(total, s[0]);
}
""")
    pair = (original, rewritten_kernel(original, "cudaize x=i:32"))
    assert_equivalent(*(each.with_options(LaunchOptions(args={"total": Alias("x")})) for each in pair), {})


def test_in_place_a_block_whose_last_threads_return_before_the_barrier_runs_in_turns():
    original = kernel_of("""\
// mapo: --grid ceil(n/64) --block 64 --arg n=50
__global__ void differences(const float* x, float* y, int n) {
    __shared__ float s[65];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    if (i >= n) return;
    s[t + 1] = x[i];
    if (t == 0 && i > 0) s[0] = x[i - 1];
    __syncthreads();
    if (i > 0) y[i] = s[t + 1] - s[t];
}
""")
    pair = (original, rewritten_kernel(original, "cudaize x=i:32"))
    assert_equivalent(*(each.with_options(LaunchOptions(args={"y": Alias("x")})) for each in pair), {})


def test_totals_that_overwrite_other_columns_are_stored_after_the_whole_block_has_read_them():
    original = kernel_of("""\
// mapo: --grid ceil(cols/32) --block 32,4 --arg rows=13 --arg cols=7
__global__ void totals(const float* x, float* y, int rows, int cols) {
    __shared__ float s[4][32];
    int c = blockIdx.x * 32 + threadIdx.x;
    float sum = 0;
    if (c < cols) for (int r = threadIdx.y; r < rows; r += 4) sum += x[r * cols + c];
    s[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y == 0 && c < cols) {
        for (int k = 1; k < 4; ++k) sum += s[k][threadIdx.x];
        y[cols - 1 - c] = sum;
    }
}
""")
    pair = (original, rewritten_kernel(original, "cudaize x=c:8; reduce r y=8"))
    assert_equivalent(*(each.with_options(LaunchOptions(args={"y": Alias("x")})) for each in pair), {})


def test_a_total_that_other_teams_of_the_block_read_is_updated_after_they_all_have():
    original = kernel_of("""\
// mapo: --grid ceil(cols/4) --block 4,8 --arg rows=9 --arg cols=3
__global__ void add_up(const int* x, int* total, int rows, int cols) {
    __shared__ int s[8][4];
    int c = blockIdx.x * 4 + threadIdx.x, sum = 0;
    for (int r = threadIdx.y; r < rows; r += 8) if (c < cols) sum += x[r] + c;
    s[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y == 0 && c < cols) {
        for (int k = 1; k < 8; ++k) sum += s[k][threadIdx.x];
        atomicAdd(total, sum);
    }
}
""")
    pair = (original, rewritten_kernel(original, "cudaize x=c:32 y=r:2; privatize total"))
    assert_equivalent(*(each.with_options(LaunchOptions(args={"total": Alias("x")})) for each in pair), {})
