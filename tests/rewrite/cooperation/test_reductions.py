"""Reductions are recognised by what they do. The oracle is the author's own kernel, on the emulator."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rewriting import assert_equivalent, execute, kernel_of, rewritten_kernel

from mapo.launch import LaunchOptions, Scalar
from mapo.rewrite.ir.checking import check
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.lifting import lift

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


def nest_of(kernel):
    lifted = lift(kernel)
    assert lifted.nest, lifted.notes
    check(lifted.nest)
    return lifted.nest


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


ARGMAX = """__shared__ int place[128];
float best = -INFINITY; int i = 0;
for (int c = t; c < cols; c += 128) if (floorf(in[c] * 4) > best) { best = floorf(in[c] * 4); i = c; }
s[t] = best; place[t] = i; __syncthreads();
for (int h = 64; h > 0; h /= 2) {
    if (t < h && (s[t + h] > s[t] TIES)) { s[t] = s[t + h]; place[t] = place[t + h]; }
    __syncthreads();
}
if (t == 0) { y[row] = s[0]; at[row] = place[0]; }"""

WHOLE = {
    "a maximum with its position": (
        ARGMAX.replace("TIES", "|| (s[t + h] == s[t] && place[t + h] < place[t])"),
        "",
        {},
    ),
    "a maximum whose every step breaks ties": (
        ARGMAX.replace("TIES", "|| (s[t + h] == s[t] && place[t + h] < place[t])").replace(
            "> best)", "> best || (floorf(in[c] * 4) == best && c < i))"
        ),
        "",
        {},
    ),
    "Welford": (
        f"""Moments m = {{0, 0, 0}};
        for (int c = t; c < cols; c += 32) {{ m.n += 1; float d = in[c] - m.mean;
        m.mean += d / m.n; m.m2 += d * (in[c] - m.mean); }}
        for (int d = 16; d > 0; d /= 2)
            m = merge(m, {{__shfl_xor_sync({ALL}, m.n, d), __shfl_xor_sync({ALL}, m.mean, d),
        __shfl_xor_sync({ALL}, m.m2, d)}});
        for (int c = t; c < cols;
        c += 32) y[row * cols + c] = (in[c] - m.mean) * rsqrtf(m.m2 / m.n + 1e-5f);""",
        """struct Moments { float n, mean, m2; };
        __device__ Moments merge(Moments a, Moments b) {
            float n = a.n + b.n, d = b.mean - a.mean;
            if (n == 0) return a;
            return {n, (a.n * a.mean + b.n * b.mean) / n, a.m2 + b.m2 + d * d * a.n * b.n / n};
        }""",
        {"block": "32"},
    ),
    "the online softmax": (
        f"""float m = -1e30f, d = 0;
        for (int c = t; c < cols; c += 32) {{ float old = m; m = fmaxf(m, in[c]);
        d = d * __expf(old - m) + __expf(in[c] - m); }}
        for (int k = 16; k > 0; k /= 2) {{
            float m2 = __shfl_xor_sync({ALL}, m, k), d2 = __shfl_xor_sync({ALL}, d, k);
            if (m2 > m) {{ d = d * __expf(m - m2) + d2; m = m2; }} else d += d2 * __expf(m2 - m);
        }}
        for (int c = t; c < cols; c += 32) y[row * cols + c] = __expf(in[c] - m) / d;""",
        "",
        {"block": "32"},
    ),
    "the online softmax, with one merge for elements and for parts": (
        f"""Part own; own.top = -1e30f; own.sum = 0;
        for (int c = t; c < cols; c += 32) {{ Part one; one.top = in[c]; one.sum = 1; own.take(one); }}
        for (int k = 16; k > 0; k /= 2)
            own.take({{__shfl_xor_sync({ALL}, own.top, k), __shfl_xor_sync({ALL}, own.sum, k)}});
        for (int c = t; c < cols; c += 32) y[row * cols + c] = __expf(in[c] - own.top) / own.sum;""",
        """struct Part {
            float top, sum;
            __device__ void take(Part other) {
                Part high = top > other.top ? *this : other, low = top > other.top ? other : *this;
                sum = high.sum + low.sum * __expf(low.top - high.top);
                top = high.top;
            }
        };""",
        {"block": "32"},
    ),
    "a softmax that rescales between two reductions": (
        f"""float m = -1e30f, d = 0;
        for (int c = t; c < cols; c += 32) {{ float old = m; m = fmaxf(m, in[c]);
        d = d * expf(old - m) + expf(in[c] - m); }}
        float top = m;
        for (int k = 16; k > 0; k /= 2) top = fmaxf(top, __shfl_xor_sync({ALL}, top, k));
        d *= expf(m - top);
        for (int k = 16; k > 0; k /= 2) d += __shfl_xor_sync({ALL}, d, k);
        for (int c = t; c < cols; c += 32) y[row * cols + c] = expf(in[c] - top) / d;""",
        "",
        {"block": "32"},
    ),
    "a row that is parked in shared memory": (
        f"""extern __shared__ float kept[];
        float v = 0;
        for (int c = t; c < cols; c += 128) {{ kept[c] = in[c]; v += kept[c]; }}
        {TREE}
        for (int c = t; c < cols; c += 128) kept[c] = kept[c] - s[0] / cols;
        __syncthreads();
        for (int c = t; c < cols; c += 128) y[row * cols + c] = 2 * kept[c];""",
        "",
        {"options": "--shared cols*4"},
    ),
    "a total that every lane starts from": (
        f"float v = 1; for (int c = t; c < cols; c += 128) v += in[c]; {TREE} if (t == 0) y[row] = s[0];",
        "",
        {},
    ),
}


@pytest.mark.parametrize("name", WHOLE)
def test_the_recovered_kernel_is_shared_out_again(name):
    body, prelude, launch = WHOLE[name]
    original = row_kernel(body, prelude, **launch)
    candidate = rewritten_kernel(original, "cudaize y=row:1; reduce c x=64")
    for cols in (300, 7):
        assert_equivalent(original, candidate, {"cols": cols})


def test_one_infinite_score_leaves_the_others_at_zero():
    body, prelude, launch = WHOLE["the online softmax, with one merge for elements and for parts"]
    original = row_kernel(body.replace("in[c]", "(c == 40 ? INFINITY : in[c])"), prelude, **launch)
    device = execute(rewritten_kernel(original, "cudaize y=row:2; reduce c x=16"))[0]
    assert not device.contents("y", 0, 40).any()


def test_a_tree_that_breaks_ties_its_own_way_is_left_alone():
    assert lift(row_kernel(ARGMAX.replace("TIES", ""))).nest is None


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


def test_cubs_maximum_with_its_position_keeps_the_first_of_a_tie():
    original = row_kernel(
        """using Pair = cub::KeyValuePair<int, float>; using Reduce = cub::BlockReduce<Pair, 128>;
        __shared__ typename Reduce::TempStorage storage;
        Pair best(0, -1000.0f);
        for (int c = t; c < cols; c += 128) {
            float v = rintf(in[c]); if (v > best.value) { best.value = v; best.key = c; } }
        best = Reduce(storage).Reduce(best, cub::ArgMax());
        if (t == 0) at[row] = best.key;""",
        "#include <cub/block/block_reduce.cuh>",
        options="--assume finite",
    )
    assert_equivalent(original, rewritten_kernel(original, "cudaize y=row:4; reduce c x=32"), {})


@pytest.mark.parametrize(("block", "sizes"), [("cols", (64, 37, 128)), ("min(cols,64)", (64, 300, 24))])
def test_a_block_that_follows_an_argument_is_rewritten_for_its_size_and_kept_for_others(block, sizes):
    body = f"{SUMMED} {TREE} if (t == 0) y[row] = s[0];"
    original = row_kernel(body, block=block).with_options(LaunchOptions(args={"cols": Scalar("64")}))
    candidate = rewritten_kernel(original, "cudaize y=row:4; reduce c x=32")
    assert candidate.resolve_launch().block == (32, 4, 1)
    for cols in sizes:  # at 37 and 24 the tree drops terms, and so must the result
        assert_equivalent(original, candidate, {"cols": cols})


def test_a_minimum_and_a_maximum_may_start_from_one_element():
    original = row_kernel(
        f"""float low = in[0], high = low;
        for (int c = t; c < cols; c += 32) {{ low = fminf(low, in[c]); high = fmaxf(high, in[c]); }}
        for (int d = 16; d; d /= 2) {{
            low = fminf(low, __shfl_xor_sync({ALL}, low, d));
            high = fmaxf(high, __shfl_xor_sync({ALL}, high, d));
        }}
        if (t == 0) y[row] = high - low;""",
        block="32",
    )
    assert_equivalent(original, rewritten_kernel(original, "cudaize y=row:4; reduce c x=16"), {})
