"""Groups, libraries and casts that a nest sees through must mean the same in every launch and build."""

import numpy as np
import pytest
from support.rewriting import assert_equivalent, assert_same_or_trap, kernel_of, rebuilt, rewritten_kernel

import mapo
from mapo.rewrite.lifting import lift

GROUPS = """#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;"""
BY_WARPS = "cudaize y=row:4; reduce c x=32"
SUMMED = "float v = 0; for (int c = t; c < cols; c += 32) v += x[row * cols + c];"
LADDER = """template <int N> __device__ float ladder(float v) {
    for (int d = N / 2; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
    return v;
}"""


def default(name, value):
    return f"#ifndef {name}\n#define {name} {value}\n#endif\n"


def flat(prelude, body):
    return kernel_of(f"""{prelude}
// mapo: --grid 2 --block 64 --arg n=1000
__global__ void flat(const float* x, float* y, int n) {{ {body} }}""")


def per_row(prelude, body, options="", types=("float", "float")):
    return kernel_of(f"""{prelude}
// mapo: --grid rows --block 32 --arg rows=5 --arg cols=200 {options}
__global__ void per_row(const {types[0]}* x, {types[1]}* y, int rows, int cols) {{
    int t = threadIdx.x, row = blockIdx.x;
    {body}
}}""")


@pytest.mark.parametrize(
    ("prelude", "body"),
    [
        (
            GROUPS,
            "auto g = cg::this_grid(); for (int i = g.thread_rank(); i < n; i += g.size()) y[i] += x[i];",
        ),
        (
            """__device__ void add(const float* x, float* y, int n) {
                for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n / 2; i += gridDim.x * blockDim.x) {
                    float2 a = ((const float2*)x)[i]; a.x *= 2; a.y *= 2; ((float2*)y)[i] = a;
                }
            }""",
            "add(x, y, n);",
        ),
    ],
    ids=["a group", "a helper with a cast"],
)
def test_in_place_where_parameters_cannot_stand_in_for_positions(prelude, body):
    candidate = rewritten_kernel(flat(prelude, body), "cudaize x=i:32; coarsen i 2; vectorize i 2")
    x = np.arange(1000, dtype=np.float32)
    in_place = mapo.load(source=candidate.source.text, args={"x": x, "y": "x"})
    np.testing.assert_array_equal(mapo.run(in_place).buffers["x"], 2 * x)


@pytest.mark.parametrize(
    ("prelude", "total"),
    [
        (
            f"{GROUPS}\n{default('WIDTH', 32)}",
            "cg::reduce(cg::tiled_partition<WIDTH>(cg::this_thread_block()), v, cg::plus<float>())",
        ),
        (
            f"""#ifdef WIDTH\nconstexpr int LANES = 16;\n#else\nconstexpr int LANES = 32;\n#endif\n{LADDER}
            __device__ float total(float v) {{ return ladder<LANES>(v); }}""",
            "total(v)",
        ),
    ],
    ids=["of a tile", "that only a helper names"],
)
def test_a_width_in_a_template_argument_is_tested(prelude, total):
    original = per_row(prelude, f"{SUMMED} v = {total}; if (t == 0) y[row] = v;")
    candidate = rewritten_kernel(original, BY_WARPS)
    assert_equivalent(original, candidate, {})
    assert_same_or_trap(rebuilt(original, WIDTH="16"), rebuilt(candidate, WIDTH="16"), {})


@pytest.mark.parametrize(
    ("prelude", "vector", "lifts"),
    [
        ("typedef float4 Four;", "Four", True),
        (default("VECTOR", "float4"), "VECTOR", False),
        (default("VECTOR", "float4") + "typedef VECTOR Vector;", "Vector", False),
        (default("N", 4) + "#define PASTE(a, b) a##b\n#define FLOATS(n) PASTE(float, n)", "FLOATS(N)", False),
    ],
)
def test_a_cast_to_a_vector_that_a_build_chooses_stays_as_written(prelude, vector, lifts):
    body = f"""for (int i = blockIdx.x * 64 + threadIdx.x; i < n; i += gridDim.x * 64)
        y[i] = ((const {vector}*)x)[i].y;"""
    nest = lift(flat(prelude, body)).nest
    assert (nest is not None and "float4" in str(nest.arrays)) == lifts


def test_a_tolerance_that_a_build_can_raise_is_a_threshold():
    body = """float v = -INFINITY; int at = -1;
    for (int c = t; c < cols; c += 32) if (x[row * cols + c] > v) { v = x[row * cols + c]; at = c; }
    for (int d = 16; d; d /= 2) {
        float w = __shfl_xor_sync(~0u, v, d); int other = __shfl_xor_sync(~0u, at, d);
        if (w > v + MARGIN || (w == v && other < at)) { v = w; at = other; }
    }
    if (t == 0) y[row] = at;"""
    assert lift(per_row("", body.replace("MARGIN", "0.0f"), "--assume finite")).nest
    assert not lift(per_row(default("MARGIN", "0.0f"), body, "--assume finite")).nest


def test_a_reduction_converts_its_argument_as_the_call_did():
    body = """int v = 0; for (int c = t; c < cols; c += 32) v |= x[row * cols + c];
    long long all = __reduce_or_sync(~0u, v); if (t == 0) y[row] = all;"""
    candidate = rewritten_kernel(
        per_row("", body, "--arg x=[]:randint(-1,0)", ("int", "long long")), BY_WARPS
    )
    assert mapo.run(candidate).buffers["y"].tolist() == [2**32 - 1] * 5


def test_an_enumerator_named_like_a_macro_with_arguments_is_not_tested_as_that_macro():
    prelude = f"""#define MAX(a, b) ((a) > (b) ? (a) : (b))\nenum class Way {{ MAX, SUM }};\n{LADDER}
template <Way way> struct Joining {{ static __device__ float of(float v) {{ return ladder<32>(v); }} }};
template <> struct Joining<Way::MAX> {{ static __device__ float of(float v) {{ return MAX(v, 0); }} }};"""
    original = per_row(prelude, f"{SUMMED} v = Joining<Way::SUM>::of(v); if (t == 0) y[row] = v;")
    assert_equivalent(original, rewritten_kernel(original, BY_WARPS), {})
