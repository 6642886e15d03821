"""A sum is recognised by what it does, however it is spelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rewriting import nest_of
from support.row_kernels import ALL, GROUP_SUM, GROUPS, SUMMED, TREE, row_kernel

from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.lifting import lift

SUMS = {
    "halving tree": (f"{TREE} if (t == 0) y[row] = s[0];", ""),
    "strided tree": (
        """s[t] = v; __syncthreads();
        for (int d = 1; d < 128; d <<= 1) { int i = 2 * d * t; if (i < 128) s[i] += s[i + d];
        __syncthreads(); }
        if (!t) y[row] = *s;""",
        "",
    ),
    "one thread adds": (
        """s[t] = v; __syncthreads(); if (t == 5) { float u = 0; for (int i = 0; i < 128;
        i++) u += s[i]; y[row] = u; }""",
        "",
    ),
    "do loop": (
        """s[t] = v; int h = 64;
        do { __syncthreads(); if (t < h) s[t] = s[t + h] + s[t]; h >>= 1; } while (h);
        if (t < 1) y[row] = s[t];""",
        "",
    ),
    "unrolled last warp": (
        """s[t] = v; __syncthreads(); if (t < 64) s[t] += s[t + 64]; __syncthreads();
        if (t < 32) last<128>(s, t);
        if (t == 0) y[row] = s[0];""",
        """template <int N> __device__ void last(volatile float* s, int t) {
            if (N >= 64) s[t] += s[t + 32];
            s[t] += s[t + 16]; s[t] += s[t + 8]; s[t] += s[t + 4]; s[t] += s[t + 2]; s[t] += s[t + 1];
        }""",
    ),
    "shared atomics": (
        f"""if (t == 0) s[0] = 0; __syncthreads();
        for (int d = 16; d; d /= 2) v += __shfl_down_sync({ALL}, v, d);
        if (t % 32 == 0) atomicAdd(s, v); __syncthreads();
        if (t == 0) y[row] = s[0];""",
        "",
    ),
    "helper with a functor": (
        "v = across<Add>(v); if (t == 0) y[row] = v;",
        f"""struct Add {{ __device__ float operator()(float a, float b) const {{ return a + b; }} }};
        template <class Op, class T> __device__ T in_warp(T v) {{
            for (int m = 16; m > 0; m >>= 1) v = Op()(v, __shfl_xor_sync({ALL}, v, m, 32));
            return v;
        }}
        template <class Op, class T> __device__ T across(T v) {{
            static __shared__ T part[32];
            int lane = threadIdx.x & 0x1f, warp = threadIdx.x >> 5;
            v = in_warp<Op>(v);
            if (lane == 0) part[warp] = v;
            __syncthreads();
            v = threadIdx.x < blockDim.x / 32.f ? part[lane] : (T)0.0f;
            if (warp == 0) v = in_warp<Op>(v);
            return v;
        }}""",
    ),
    "helper with a function": (
        "y[row] = across<in_warp>(v);",
        f"""__device__ float in_warp(float v) {{
            for (int m = 1; m < 32; m *= 2) v += __shfl_xor_sync({ALL}, v, m);
            return v;
        }}
        template <float (*F)(float)> __device__ float across(float v) {{
            __shared__ float part[32];
            v = F(v);
            part[threadIdx.x / 32] = v;
            __syncthreads();
            return F(threadIdx.x % 32 < 4 ? part[threadIdx.x % 32] : 0.0f);
        }}""",
    ),
    "cooperative groups": (
        """cg::thread_block block = cg::this_thread_block();
        cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
        v = cg::reduce(warp, v, cg::plus<float>());
        if (warp.thread_rank() == 0) s[warp.meta_group_rank()] = v;
        block.sync();
        v = block.thread_rank() < 4 ? s[t] : 0.0f;
        for (int d = warp.size() / 2; d > 0; d /= 2) v += warp.shfl_down(v, d);
        if (block.thread_rank() == 0) y[row] = v;""",
        GROUPS,
    ),
    "a group of no fixed size": (
        "v = over(cg::this_thread_block(), s, v); if (t == 0) y[row] = v;",
        GROUPS + GROUP_SUM,
    ),
    "shared memory from a helper": (
        """float* p = Memory<float>(); p[t] = v; __syncthreads();
        for (int h = 64; h; h /= 2) { if (t < h) p[t] = v = v + p[t + h]; __syncthreads(); }
        if (t == 0) y[row] = v;""",
        """template <class T> struct Memory {
            __device__ operator T*() { extern __shared__ int raw[]; return (T*)raw; }
        };""",
    ),
    "the active mask": (
        """unsigned mask = __activemask(); for (int d = 16; d; d /= 2) v += __shfl_xor_sync(mask, v, d);
        s[t / 32] = v; __syncthreads(); if (t == 0) y[row] = s[0] + s[1] + s[2] + s[3];""",
        "",
    ),
    "CUB": (
        """typedef cub::BlockReduce<float, 128> Reduce;
        __shared__ typename Reduce::TempStorage storage;
        v = Reduce(storage).Reduce(v, [](float a, float b) { return a + b; }, blockDim.x);
        if (t == 0) y[row] = v;""",
        "#include <cub/block/block_reduce.cuh>",
    ),
}


@pytest.mark.parametrize("spelling", SUMS)
def test_every_spelling_of_a_sum_is_the_plain_loop(spelling):
    ending, prelude = SUMS[spelling]
    nest = nest_of(row_kernel(f"{SUMMED} {ending}", prelude))
    (loop,) = (line.strip() for line in format_block(nest.body).splitlines()[1:] if "for" in line)
    assert loop.startswith("for (int c = 0; c < cols; ++c) ") and loop.endswith(
        " += x[(long long)(row * cols) + c];"
    )
    assert nest.reorders_floats


WRONG_SUMS = {
    "a step is missing": """s[t] = v; __syncthreads(); for (int h = 64; h > 1; h /= 2) {
        if (t < h) s[t] += s[t + h]; __syncthreads(); } if (t == 0) y[row] = s[0];""",
    "a part counts twice": f"{TREE} if (t == 0) y[row] = s[0] + s[1];",
    "only one warp": f"""for (int d = 16; d; d /= 2) v += __shfl_down_sync({ALL}, v, d);
        if (t == 0) y[row] = v;""",
    "the wrong lane": f"{TREE} if (t == 0) y[row] = s[1];",
    "weights": """s[t] = v; __syncthreads(); for (int h = 64; h > 0; h /= 2) {
        if (t < h) s[t] += 2 * s[t + h]; __syncthreads(); } if (t == 0) y[row] = s[0];""",
    "a mask is counted": f"{TREE} if (t == 0) y[row] = s[0] + __popc(__activemask());",
    "a scan": """s[t] = v; __syncthreads(); for (int d = 1; d < 128; d *= 2) {
        float u = t >= d ? s[t - d] : 0; __syncthreads(); s[t] += u; __syncthreads();
        } y[row * 128 + t] = s[t];""",
}


@pytest.mark.parametrize("fault", WRONG_SUMS)
def test_what_only_looks_like_a_reduction_is_left_alone(fault):
    lifted = lift(row_kernel(f"{SUMMED} {WRONG_SUMS[fault]}"))
    assert lifted.nest is None and "no parallel loop nest" in lifted.notes[-1]


@settings(max_examples=25)
@given(
    st.sampled_from(["xor", "down"]),
    st.lists(st.sampled_from([1, 2, 4, 8, 16]), min_size=4, max_size=6) | st.permutations([1, 2, 4, 8, 16]),
)
def test_a_ladder_is_a_sum_just_where_it_counts_each_lane_once(mode, distances):
    holds = [[lane] for lane in range(32)]
    for distance in distances:
        sources = [lane ^ distance if mode == "xor" else lane + distance for lane in range(32)]
        holds = [holds[lane] + holds[source if source < 32 else lane] for lane, source in enumerate(sources)]
    steps = " ".join(f"v += __shfl_{mode}_sync({ALL}, v, {distance});" for distance in distances)
    nest = lift(row_kernel(f"{SUMMED} {steps} if (t == 0) y[row] = v;", block="32")).nest
    assert (nest is not None) == (sorted(holds[0]) == list(range(32)))
