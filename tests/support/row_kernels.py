"""A kernel with a block for each row, and pieces of the reductions that go in it."""

from support.rewriting import kernel_of

ALL = "0xffffffff"
GROUPS = """#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;"""
GROUP_SUM = """
__device__ float over(cg::thread_group group, float* part, float v) {
    for (int h = group.size() / 2, t = group.thread_rank(); h; h /= 2) {
        part[t] = v; group.sync(); if (t < h) v += part[t + h]; cg::sync(group);
    }
    return v;
}"""
SUMMED = "float v = 0; for (int c = t; c < cols; c += blockDim.x) v += in[c];"
TREE = """s[t] = v; __syncthreads();
for (int h = blockDim.x / 2; h > 0; h /= 2) { if (t < h) s[t] += s[t + h]; __syncthreads(); }"""


def row_kernel(body, prelude="", block="128", grid="rows", options=""):
    return kernel_of(f"""{prelude}
// mapo: --grid {grid} --block {block} --arg rows=9 --arg cols=300 {options}
__global__ void per_row(const float* x, float* y, int* at, int rows, int cols) {{
    __shared__ float s[256];
    int t = threadIdx.x, row = blockIdx.x;
    const float* in = x + row * cols;
    {body}
}}
""")
