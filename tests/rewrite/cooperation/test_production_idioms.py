"""Rows as inference engines write them: carved shared memory, oversized CUB types and template switches."""

import pytest
from support.rewriting import assert_equivalent, kernel_of, rewritten_kernel

from mapo.rewrite.lifting import lift

STRIDED = "for (int c = t; c < cols; c += 64) {"
FROM_ZERO = "for (int at = 0; at < cols; at += 64) {{ const int c = at + t; if (c >= cols) {};"


def per_row(body, prelude="", template="", options=""):
    return kernel_of(f"""{prelude}
// mapo: --grid rows --block 64 --shared (2*cols+64)*4 --arg rows=5 --arg cols=200 {options}
{template} __global__ void per_row(const float* x, float* y, int rows, int cols) {{
    const int t = threadIdx.x;
    x += blockIdx.x * cols, y += blockIdx.x * cols;
    {body}
}}""")


def scaled(layout, first=STRIDED, last=STRIDED):
    return f"""extern __shared__ float memory[];
    {layout}
    float sum = 0;
    {first} kept[c] = x[c] * x[c]; sum += kept[c]; }}
    parts[t] = sum;
    for (int half = 32; half; half /= 2) {{ __syncthreads(); if (t < half) parts[t] += parts[t + half]; }}
    __syncthreads();
    {last} y[c] = kept[c] / parts[0]; }}"""


def assert_lifts_rightly(original):
    candidate = rewritten_kernel(original, "cudaize y=row:2; reduce c x=32")
    for cols in (200, 64, 37):
        assert_equivalent(original, candidate, {"cols": cols})


@pytest.mark.parametrize(
    "layout", ["float *parts = memory, *kept = memory + 64;", "float *kept = memory, *parts = memory + cols;"]
)
def test_a_row_and_a_tree_may_share_the_dynamic_memory(layout):
    assert_lifts_rightly(per_row(scaled(layout)))


@pytest.mark.parametrize(
    "layout",
    ["float *parts = memory, *kept = memory + 63;", "float *kept = memory, *parts = memory + cols - 1;"],
)
def test_parts_of_it_that_overlap_are_not_taken_apart(layout):
    assert lift(per_row(scaled(layout))).nest is None


def test_a_loop_from_zero_may_be_left_where_the_row_ends():
    layout = "float* parts = memory; float* kept = IN_SHARED ? memory + 64 : y;"
    body = scaled(layout, FROM_ZERO.format("break"), FROM_ZERO.format("return"))
    assert_lifts_rightly(
        per_row(body, template="template <bool IN_SHARED>", options="--kernel per_row<true>")
    )


def test_a_block_may_be_smaller_than_the_type_of_its_reduction():
    body = f"""using Reducer = cub::BlockReduce<float, 1024>;
    __shared__ typename Reducer::TempStorage storage;
    float sum = 0;
    {STRIDED} sum += x[c]; }}
    sum = Reducer(storage).Sum(sum, blockDim.x);
    if (t == 0) y[0] = sum;"""
    assert_lifts_rightly(per_row(body, "#include <cub/cub.cuh>"))


def test_a_helper_may_choose_its_operator_by_an_enumerator():
    prelude = """enum class Way { LARGEST, SUM };
template <Way way> __device__ float joined(float a, float b) {
    if constexpr (way == Way::LARGEST) return fmaxf(a, b); else return a + b;
}"""
    body = f"""__shared__ float parts[2];
    float sum = 0;
    {STRIDED} sum += x[c]; }}
    for (int d = 16; d; d /= 2) sum = joined<Way::SUM>(sum, __shfl_xor_sync(~0u, sum, d));
    if (t % 32 == 0) parts[t / 32] = sum;
    __syncthreads();
    if (t == 0) y[0] = joined<Way::SUM>(parts[0], parts[1]);"""
    assert_lifts_rightly(per_row(body, prelude))


def test_a_template_may_size_an_array_by_a_constant_of_its_own():
    body = """const int items = 2;
    float scale[items];
    scale[0] = FACTOR, scale[1] = 3;
    if (t < cols) y[t] = x[t] * scale[t % 2];"""
    original = per_row(body, template="template <int FACTOR>", options="--kernel per_row<2>")
    assert not any("kept as written" in note for note in lift(original).notes)


@pytest.mark.parametrize(
    "body",
    [
        "y[t] = *own; if (halved(y + t) && IS_ON) y[t] = 1;",
        "int k = 0; const float* from = k++ > 0 || !IS_ON ? own : x; y[t] = *from + k;",
    ],
    ids=["branch", "pointer"],
)
def test_a_condition_that_a_template_settles_keeps_its_effects(body):
    prelude = """__device__ bool halved(float* p) {
        while (*p > 0.1f) { *p *= 0.5f; if (*p < 0.2f) return true; }
        return false;
    }"""
    original = kernel_of(f"""{prelude}
// mapo: --kernel each<false> --grid ceil(n/64) --block 64 --arg n=200
template <bool IS_ON> __global__ void each(const float* x, float* y, int n) {{
    const int t = blockIdx.x * 64 + threadIdx.x;
    if (t >= n) return;
    const float* own = x + t;
    {body}
}}""")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=t:32"), {})


def test_a_tree_with_its_own_order_of_ties_is_told_how_to_take_the_first():
    body = f"""float best = -INFINITY;
    int index = 0;
    {STRIDED} if (x[c] > best) best = x[c], index = c; }}
    __shared__ float values[64];
    __shared__ int places[64];
    values[t] = best, places[t] = index;
    for (int half = 32; half; half /= 2) {{
        __syncthreads();
        if (t < half && values[t + half] > values[t])
            values[t] = values[t + half], places[t] = places[t + half];
    }}
    if (t == 0) y[0] = places[0];"""
    lifted = lift(per_row(body))
    assert lifted.nest is None and "other == best && other_index < index" in lifted.notes[-1]
