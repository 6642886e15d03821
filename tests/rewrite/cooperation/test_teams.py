"""Which threads share a reduction, and over which elements. The oracle is the author's kernel."""

import pytest
from support.rewriting import assert_equivalent, kernel_of, rewritten_kernel
from support.row_kernels import ALL, GROUP_SUM, GROUPS, SUMMED, TREE, row_kernel

from mapo.launch import LaunchOptions, Scalar


def test_an_element_a_thread_is_computed_again_after_the_reduction():
    original = row_kernel(
        f"float v = t < cols ? expf(in[t]) : 0.0f; {TREE} if (t < cols) y[row * cols + t] = v / s[0];"
    )
    candidate = rewritten_kernel(original, "cudaize y=row:4; reduce t x=32")
    for cols in (300, 77):
        assert_equivalent(original, candidate, {"cols": cols})


def test_the_rows_of_a_block_can_be_the_team():
    original = kernel_of("""\
// mapo: --grid ceil(cols/32) --block 32,8 --arg rows=50 --arg cols=70
__global__ void columns(const int* x, int* y, int rows, int cols) {
    __shared__ int s[8][33];
    int col = blockIdx.x * 32 + threadIdx.x, most = -5;
    if (col < cols) for (int r = threadIdx.y; r < rows; r += blockDim.y) most = max(most, x[r * cols + col]);
    s[threadIdx.y][threadIdx.x] = most;
    __syncthreads();
    if (threadIdx.y == 0 && col < cols) {
        for (int r = 1; r < 8; r++) most = max(most, s[r][threadIdx.x]);
        y[col] = most;
    }
}
""")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=col:16; reduce r y=4"), {})


def test_what_stands_in_for_missing_data_still_counts_once():
    original = row_kernel(
        """s[t] = t < cols ? in[t] - 9 : -2.0f; __syncthreads();
        for (int h = 64; h > 0; h /= 2) { if (t < h) s[t] = fmaxf(s[t], s[t + h]); __syncthreads(); }
        if (t == 0) y[row] = s[0];"""
    )
    candidate = rewritten_kernel(original, "cudaize y=row:4; reduce t x=32; vectorize t 4")
    for cols in (300, 128, 76):
        assert_equivalent(original, candidate, {"cols": cols})


def test_the_warps_of_a_flat_block_can_be_the_team():
    original = kernel_of("""\
// mapo: --grid cols/32 --block 128 --arg rows=50 --arg cols=64
__global__ void columns(const float* x, float* y, int rows, int cols) {
    __shared__ float s[128];
    int warp = threadIdx.x / 32, col = blockIdx.x * 32 + threadIdx.x % 32;
    float sum = 0;
    for (int r = warp; r < rows; r += 4) sum += x[r * cols + col];
    s[threadIdx.x] = sum;
    __syncthreads();
    sum = 0;
    if (warp == 0) {
        for (int w = 0; w < 4; w++) sum += s[w * 32 + threadIdx.x];
        y[col] = sum;
    }
}
""")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=col:16; reduce r y=8"), {})


def test_several_totals_of_a_launch_each_get_a_register():
    original = kernel_of(f"""\
// mapo: --grid 3 --block 64 --arg n=1000
__global__ void moments(const int* x, int* totals, int n) {{
    int sum = 0, squares = 0;
    for (int i = blockIdx.x * 64 + threadIdx.x; i < n; i += gridDim.x * 64) {{
        sum += x[i]; squares += x[i] * x[i]; }}
    int copy = sum;
    for (int d = 16; d; d /= 2) {{
        copy += __shfl_xor_sync({ALL}, copy, d); squares += __shfl_xor_sync({ALL}, squares, d); }}
    if (threadIdx.x % 32 < 4) if (threadIdx.x % 32 == 0) {{
        atomicAdd(totals, copy); atomicAdd(totals + 1, squares); }}
}}
""")
    assert_equivalent(
        original, rewritten_kernel(original, "cudaize x=i:64; coarsen i 4; privatize totals"), {}
    )


def test_a_tile_whose_size_is_a_value_is_the_team():
    original = kernel_of(f"""{GROUPS}{GROUP_SUM}
// mapo: --grid rows/4 --block 64 --arg rows=12 --arg cols=70
__global__ void sums(const float* x, float* y, int rows, int cols) {{
    __shared__ float s[64];
    cg::thread_block block = cg::this_thread_block();
    cg::thread_group tile = cg::tiled_partition(block, 16);
    int own = block.thread_rank() / 16, row = block.group_index().x * 4 + own;
    float v = 0;
    for (int c = tile.thread_rank(); c < cols; c += tile.size()) v += x[row * cols + c];
    v = over(tile, s + 16 * own, v);
    if (tile.thread_rank() == 0) y[row] = v;
}}
""")
    assert_equivalent(original, rewritten_kernel(original, "cudaize y=row:2; reduce c x=32"), {})


def test_a_total_by_ranks_in_the_grid_and_the_hardwares_reduction():
    original = kernel_of(f"""{GROUPS}
// mapo: --grid 3 --block 64 --arg n=1000
__global__ void total(const int* x, int* y, int n) {{
    cg::grid_group grid = cg::this_grid();
    int v = 0;
    for (int i = grid.thread_rank(); i < n; i += grid.size()) v += x[i];
    v = __reduce_add_sync({ALL}, v);
    if (threadIdx.x % 32 == 0) atomicAdd(y, v);
}}
""")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=i:64; coarsen i 4; privatize y"), {})


@pytest.mark.parametrize(("block", "sizes"), [("cols", (64, 37, 128)), ("min(cols,64)", (64, 300, 24))])
def test_a_block_that_follows_an_argument_is_rewritten_for_its_size_and_kept_for_others(block, sizes):
    body = f"{SUMMED} {TREE} if (t == 0) y[row] = s[0];"
    original = row_kernel(body, block=block).with_options(LaunchOptions(args={"cols": Scalar("64")}))
    candidate = rewritten_kernel(original, "cudaize y=row:4; reduce c x=32")
    assert candidate.resolve_launch().block == (32, 4, 1)
    for cols in sizes:  # at 37 and 24 the tree drops terms, and so must the result
        assert_equivalent(original, candidate, {"cols": cols})
