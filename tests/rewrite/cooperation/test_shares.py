"""The ways in which threads share out a range. The oracle is the author's own kernel, on the emulator."""

from itertools import islice

import pytest
from support.rewriting import assert_equivalent, kernel_of, rewritten_kernel

from mapo.rewrite import Constraints
from mapo.rewrite.ir.checking import check
from mapo.rewrite.lifting import lift
from mapo.search.strategy.deriving import derived_in_turn

TREE = """s[t] = v; __syncthreads();
for (int h = 32; h > 0; h /= 2) { if (t < h) s[t] += s[t + h]; __syncthreads(); }"""
STORED = f"{TREE} if (t == 0) y[row] = s[0];"
LADDER = "for (int d = 16; d; d /= 2) v += __shfl_xor_sync(0xffffffff, v, d);"
ROWS, PIECES = "--grid rows --block 64", "--grid 5 --block 64"

KERNELS = {
    "a chunk for each lane": f"""int each = (n + 63) / 64;
        for (int c = t * each; c < min(t * each + each, n); ++c) v += in[c];
        {STORED}""",
    "four items for each lane": f"""for (int k = 0; k < 4; ++k) if (t * 4 + k < n) v += in[t * 4 + k];
        {STORED}""",
    "turns of the whole block": f"""for (int base = 0; base < n; base += 64)
            if (base + t < n) v += in[base + t];
        {STORED}""",
    "a tree in each turn": f"""float total = 0;
        for (int base = 0; base < n; base += 64) {{
            v = base + t < n ? in[base + t] : 0.0f;
            {TREE} total += s[0]; __syncthreads();
        }}
        if (t == 0) y[row] = total;""",
    "a ladder in each turn": (
        "--grid rows --block 32",
        f"""float top = 0;
        for (int base = 0; base < n; base += 32) {{
            v = base + t < n ? in[base + t] : 0.0f;
            {LADDER} top = fmaxf(top, v);
        }}
        if (t == 0) y[row] = top;""",
    ),
    "a sum that starts outside its guard": (
        "--grid rows --block 32",
        f"if (row < rows) {{ for (int c = t; c < n; c += 32) v += in[c]; {LADDER} if (t == 0) y[row] = v; }}",
    ),
    "unrolled by hand": f"""float u = 0; int c = t;
        for (; c + 64 < n; c += 128) {{ v += in[c]; u += in[c + 64]; }}
        for (; c < n; c += 64) v += in[c];
        v = v + u; {STORED}""",
    "sums in the lane's own cell": """s[t] = 0;
        for (int c = t; c < n; c += 64) s[t] += in[c];
        __syncthreads();
        for (int h = 32; h > 0; h /= 2) { if (t < h) s[t] += s[t + h]; __syncthreads(); }
        if (t == 0) y[row] = s[0];""",
    "a shared atomic for each element": """if (t == 0) s[0] = 0; __syncthreads();
        for (int c = t; c < n; c += 64) atomicAdd(&s[0], in[c]);
        __syncthreads();
        if (t == 0) y[row] = s[0];""",
    "a shared atomic under a test of data": """if (t == 0) s[0] = 0; __syncthreads();
        if (t < n && in[t] > 0) atomicAdd(&s[0], 1.0f);
        __syncthreads();
        if (t == 0) y[row] = s[0];""",
    "two sums in an array": """float sum[2] = {0, 0};
        for (int c = t; c < n; c += 64) { sum[0] += in[c]; sum[1] += in[c] * in[c]; }
        for (int k = 0; k < 2; ++k) s[k * 64 + t] = sum[k];
        __syncthreads();
        for (int h = 32; h > 0; h /= 2) {
            if (t < h) for (int k = 0; k < 2; ++k) s[k * 64 + t] += s[k * 64 + t + h];
            __syncthreads();
        }
        if (t < 2) y[2 * row + t] = s[t * 64];""",
    "a row in registers": f"""float kept[8];
        for (int k = 0; k < 8; ++k) {{ int c = k * 64 + t; kept[k] = c < n ? in[c] : 0.0f; v += kept[k]; }}
        {TREE}
        for (int k = 0; k < 8; ++k) {{
            int c = k * 64 + t; if (c < n) y[row * n + c] = kept[k] - s[0] / n; }}""",
    "CUB's items": """typedef cub::BlockReduce<float, 64> Reduce;
        __shared__ typename Reduce::TempStorage storage;
        float items[4];
        for (int k = 0; k < 4; ++k) items[k] = t * 4 + k < n ? in[t * 4 + k] : 0.0f;
        v = Reduce(storage).Sum(items);
        if (t == 0) y[row] = v;""",
    "planes of a channel": f"""for (int b = 0; b < 3; ++b)
            for (int c = t; c < n; c += 64) v += x[(b * rows + row) * n + c];
        {STORED}""",
    "planes in one index": f"""for (int i = t; i < 3 * n; i += 64)
            v += x[(i / n * rows + row) * n + i % n];
        {STORED}""",
    "a block of rows": (
        "--grid rows --block 16,4",
        f"""for (int b = threadIdx.y; b < 6; b += 4)
            for (int c = threadIdx.x; c < n; c += 16) v += x[(b * rows + row) * n + c];
        t = threadIdx.y * 16 + threadIdx.x; {STORED}""",
    ),
    "rows that three indices number": (
        "--grid rows,rows,ceil(n/400) --block 64",
        f"""row += (blockIdx.z * rows + blockIdx.y) * rows;
        for (int c = t; c < n; c += 64) v += x[row * n + c] * (blockIdx.y + 2 * blockIdx.z);
        {STORED}""",
    ),
    "a partial sum for each block": (
        PIECES,
        f"for (int i = row * 64 + t; i < n; i += gridDim.x * 64) v += x[i]; {STORED}",
    ),
    "two elements in each turn of the grid": (
        PIECES,
        f"""for (unsigned i = row * 128 + t; i < n; i += gridDim.x * 128) {{
            v += x[i]; if (i + 64 < n) v += x[i + 64]; }}
        {STORED}""",
    ),
    "the first addition during the load": (
        "--grid ceil(n/128) --block 64",
        f"""int i = row * 128 + t; v = i < n ? x[i] : 0.0f; if (i + 64 < n) v += x[i + 64];
        {STORED}""",
    ),
    "pieces of a row, with atomics": (
        "--grid ceil(n/64),rows --block 64",
        f"""int c = blockIdx.x * 64 + t; v = c < n ? x[blockIdx.y * n + c] : 0.0f;
        {LADDER} if (t % 32 == 0) atomicAdd(&y[blockIdx.y], v);""",
    ),
    "a tile for each block of the grid": (
        "--grid ceil(n/64) --block 64",
        """for (int tile = 0; tile < gridDim.x; ++tile) {
            s[t] = x[tile * 64 + t]; __syncthreads();
            for (int j = 0; j < 64; ++j) v += fabsf(s[j] - x[row * 64 + t]);
            __syncthreads();
        }
        y[row * 64 + t] = v;""",
    ),
    "threads that only load the halo": (
        "--grid ceil(n/62) --block 64",
        """int i = row * 62 + t - 1;
        s[t] = i >= 0 && i < n ? x[i] : 0.0f; __syncthreads();
        if (t >= 1 && t < 63 && i < n) y[i] = s[t - 1] + 2 * s[t] - s[t + 1];""",
    ),
}


def kernel_named(name):
    launch, body = KERNELS[name] if isinstance(KERNELS[name], tuple) else (ROWS, KERNELS[name])
    return written(launch, body)


def written(launch, body):
    return kernel_of(f"""{"#include <cub/block/block_reduce.cuh>" * ("cub::" in body)}
// mapo: {launch} --arg rows=7 --arg n=1000
__global__ void shared_out(const float* x, float* y, int rows, int n) {{
    __shared__ float s[128];
    int t = threadIdx.x, row = blockIdx.x;
    const float* in = x + row * n;
    float v = 0;
    {body}
}}
""")


@pytest.mark.parametrize("name", KERNELS)
def test_the_range_is_shared_out_again(name):
    original = kernel_named(name)
    lifted = lift(original)
    assert lifted.nest, lifted.notes
    check(lifted.nest)
    recipes = derived_in_turn(original, original.options.target, Constraints())
    (recipe,) = islice((each for each in recipes if "cudaize" in str(each).lower()), 1)
    candidate = rewritten_kernel(original, recipe)
    for n in (1000, 256, 131, 3):
        assert_equivalent(original, candidate, {"n": n})


def test_a_total_is_never_one_lanes_own():
    body = f"""v = in[t];
    if (row < rows) {{ v += in[t + 32]; {LADDER} if (t == 0) y[row] = v; }} else y[rows + t] = v;"""
    assert lift(written("--grid rows --block 32", body)).nest is None


def test_each_lane_starts_afresh_from_what_all_change_alike():
    body = f"float w = 1; for (int k = 0; k < 4; ++k) {{ v += w * in[t * 4 + k]; w /= 2; }} {STORED}"
    original = written(ROWS, body)
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=row:32"), {})


def test_no_lane_goes_on_from_the_counter_of_another():
    assert lift(written(ROWS, f"for (int k = 1; k < n; k *= 2) v += in[t + k]; {STORED}")).nest is None


@pytest.mark.parametrize("loop", ["for (int c = t; c < n; c += 64)", "for (int c = 63 - t; c < n; c += 64)"])
def test_a_tie_goes_to_the_first_position_and_not_to_the_first_lane(loop):
    original = written(
        f"{ROWS} --assume finite",
        f"""__shared__ int places[64];
    float best = -1e30f; int at = 0;
    {loop} {{ v = floorf(2 * in[c]); if (v > best) {{ best = v; at = c; }} }}
    s[t] = best; places[t] = at; __syncthreads();
    for (int h = 32; h > 0; h /= 2) {{
        if (t < h && (s[t + h] > s[t] || (s[t + h] == s[t] && places[t + h] < places[t]))) {{
            s[t] = s[t + h]; places[t] = places[t + h];
        }}
        __syncthreads();
    }}
    if (t == 0) y[row] = places[0];""",
    )
    if "63" not in loop or lift(original).nest:
        assert_equivalent(original, rewritten_kernel(original, "cudaize x=row:32"), {})


def test_an_unrolled_loop_stays_if_its_counter_is_read_afterwards():
    original = kernel_of("""// mapo: --grid ceil(rows/32) --block 32 --arg rows=7 --arg n=11
__global__ void pairs(const int* x, int* y, int rows, int n) {
    int row = blockIdx.x * 32 + threadIdx.x, c = 0, sum = 0;
    if (row >= rows) return;
    for (; c + 1 < n; c += 2) sum += x[row * n + c] + x[row * n + c + 1];
    for (int rest = c; rest < n; ++rest) sum += x[row * n + rest];
    y[row] = sum * c;
}
""")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=row:64"), {})


def test_a_factor_too_large_for_an_int_still_wraps_around():
    body = """unsigned long long mixed = blockIdx.x * 64 * 2654435761u + threadIdx.x * 2654435761u;
    y[row * 64 + t] = mixed >> 20;"""
    original = written("--grid ceil(n/64) --block 64", body)
    axis = lift(original).nest.axes[0].index.name
    assert_equivalent(original, rewritten_kernel(original, f"cudaize x={axis}:32"), {})


@pytest.mark.parametrize(
    "work",
    [
        "for (unsigned c = t - 1; c < n; c += 64) v += in[c];",
        "long end = n; int c = blockIdx.x * 64 + t; if (c < end / 2) v += x[c];",
    ],
)
def test_indices_of_other_types_keep_their_meaning(work):
    original = written(ROWS, f"{work} {STORED}")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=row:32"), {})
