"""Reads of a shared tile become the loads that filled it, and only where that is what it holds."""

from pathlib import Path

import pytest
from support.rewriting import assert_equivalent, kernel_of, resized, rewritten_kernel

from mapo.launch import Alias, LaunchOptions
from mapo.rewrite.ir.traversal import loops
from mapo.rewrite.lifting import lift

TWINS = Path(__file__).parents[3] / "benchmarks" / "twins"


@pytest.mark.parametrize(
    ("name", "steps", "sizes"),
    [
        ("matmul", "cudaize x=col:32 y=row:2", {"m": 19, "n": 35, "k": 21}),
        ("transpose", "cudaize x=out_col:32 y=out_row:2", {"rows": 45, "cols": 70}),
        ("stencil_2d", "cudaize x=j:32 y=i:2", {"nx": 33, "ny": 48}),
        ("convolution", "cudaize x=x:32 y=y:2", {"width": 35, "height": 17}),
        ("nbody", "cudaize x=i:32", {"n": 300}),
    ],
)
def test_a_tiled_kernel_is_its_plain_form(name, steps, sizes):
    original = resized(kernel_of((TWINS / f"{name}.cu").read_text()), **sizes)
    assert_equivalent(original, rewritten_kernel(original, steps), {})


@pytest.mark.parametrize("row", ["(tile * TILE + threadIdx.y)", "(size_t)(tile * TILE + threadIdx.y)"])
def test_the_loops_over_tiles_and_within_one_join_whatever_type_the_subscript_has(row):
    text = (TWINS / "matmul.cu").read_text().replace("b[(tile * TILE + threadIdx.y)", f"b[{row}")
    assert [each.index.name for each in loops(lift(kernel_of(text)).nest.body)] == ["row", "col", "i"]


def halo(left, right="if (t >= 62) s[t + 4] = i + 2 < n ? x[i + 2] : 0;"):
    return kernel_of(f"""\
// mapo: --grid ceil(n/64) --block 64 --arg n=150
__global__ void smooth(const int* x, int* y, int n) {{
    __shared__ int s[68];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    s[t + 2] = i < n ? x[i] : 0;
    {left} {right}
    __syncthreads();
    int sum = 0;
    for (int d = -2; d <= 2; d++) sum += s[t + 2 + d];
    if (i < n) y[i] = sum;
}}
""")


def test_halos_with_guards_of_their_own_are_one_formula():
    original = halo("if (t < 2) s[t] = i >= 2 ? x[i - 2] : 0;")
    candidate = rewritten_kernel(original, "cudaize x=i:32")
    for n in (150, 128, 1):
        assert_equivalent(original, candidate, {"n": n})


@pytest.mark.parametrize(
    "left",
    [
        "if (t < 2) s[t] = i >= 1 ? x[i - 1] : 0;",
        "if (t < 2) s[t] = i >= 2 ? x[i - 2] : 1;",
        "if (t < 2) s[t] = 0;",
        "if (t < 2) s[t] = i >= 100 ? x[i - 2] : 0;",
    ],
)
def test_a_halo_that_holds_something_else_is_not_forwarded(left):
    assert lift(halo(left)).nest is None


def product(fill):
    return kernel_of(f"""\
// mapo: --grid ceil(n/32) --block 32 --arg n=40 --arg k=70
__global__ void weigh(const int* x, const int* w, int* y, int n, int k) {{
    __shared__ int s[32];
    int t = threadIdx.x, i = blockIdx.x * 32 + t, sum = 0;
    for (int base = 0; base < k; base += 32) {{
        {fill}
        __syncthreads();
        if (i < n) for (int p = 0; p < 32; p++) sum += s[p] * x[i];
        __syncthreads();
    }}
    if (i < n) y[i] = sum;
}}
""")


def test_what_an_earlier_tile_left_behind_is_not_taken_for_zero():
    assert lift(product("if (base + t < k) s[t] = w[base + t];")).nest is None


def test_padding_that_is_not_zero_still_counts():
    original = product("s[t] = base + t < k ? w[base + t] : 1;")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=i:64"), {})


def test_a_loop_that_stops_at_the_end_of_the_data_is_one_loop():
    text = product("s[t] = base + t < k ? w[base + t] : 1;").source.text
    original = kernel_of(text.replace("p < 32;", "p < 32 && base + p < k;"))
    assert_equivalent(original, rewritten_kernel(original, "cudaize y=i:2; reduce p x=32"), {})


WALKING = {
    "indices that step along": (
        "--block 8,8",
        """int tx = threadIdx.x, ty = threadIdx.y, first = k * 8 * blockIdx.y, down = 8 * n, sum = 0;
        for (int i = first, j = 8 * blockIdx.x; i <= first + k - 1; i += 8, j += down) {
            left[ty * 8 + tx] = a[i + k * ty + tx];
            right[ty * 8 + tx] = b[j + n * ty + tx];
            USE
        }
        c[n * 8 * blockIdx.y + 8 * blockIdx.x + n * ty + tx] = sum;""",
    ),
    "pointers, in a flat block": (
        "--block 64",
        """int tx = threadIdx.x % 8, ty = threadIdx.x / 8, sum = 0;
        a += blockIdx.y * 8 * k; b += blockIdx.x * 8; c += blockIdx.y * 8 * n + blockIdx.x * 8;
        for (int done = 0; done < k; done += 8) {
            left[ty * 8 + tx] = a[k * ty + tx];
            right[ty * 8 + tx] = b[n * ty + tx];
            a += 8; b += 8 * n;
            USE
        }
        c[n * ty + tx] = sum;""",
    ),
}


@pytest.mark.parametrize("name", WALKING)
def test_tiles_that_are_walked_to_give_the_plain_product(name):
    block, body = WALKING[name]
    use = """__syncthreads();
    for (int p = 0; p < 8; ++p) sum += left[ty * 8 + p] * right[p * 8 + tx];
    __syncthreads();"""
    original = kernel_of(f"""// mapo: --grid n/8,m/8 {block} --arg m=16 --arg n=40 --arg k=24
__global__ void product(const int* a, const int* b, int* c, int m, int n, int k) {{
    __shared__ int left[64], right[64];
    {body.replace("USE", use)}
}}
""")
    steps = "cudaize x=col:16 y=row:2; tile_by_index p=16; copy_to_shared a; copy_to_shared b; prefetch p"
    assert_equivalent(original, rewritten_kernel(original, steps), {})


@pytest.mark.parametrize("threads", ["x=out_col:32 y=out_row:3", "x=out_col:32 y=out_row:16"])
def test_in_place_the_new_threads_take_the_turns_of_the_old(threads):
    original = resized(kernel_of((TWINS / "transpose.cu").read_text()), rows=30, cols=30)
    pair = (original, rewritten_kernel(original, f"cudaize {threads}"))
    assert_equivalent(*(each.with_options(LaunchOptions(args={"out": Alias("in")})) for each in pair), {})


def test_a_flat_fill_may_use_the_names_that_its_readers_do():
    original = kernel_of("""// mapo: --grid ceil(w/8),ceil(h/8) --block 8,8 --arg w=21 --arg h=13
__global__ void blur(const float* in, float* out, int w, int h) {
    __shared__ float s[10][10];
    for (int i = threadIdx.y * 8 + threadIdx.x; i < 100; i += 64) {
        int y = blockIdx.y * 8 - 1 + i / 10, x = blockIdx.x * 8 - 1 + i % 10;
        s[i / 10][i % 10] = x >= 0 && x < w && y >= 0 && y < h ? in[y * w + x] : 0.0f;
    }
    __syncthreads();
    int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    if (x < w && y < h) out[y * w + x] = s[threadIdx.y][threadIdx.x + 2] - s[threadIdx.y + 2][threadIdx.x];
}
""")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=x:16 y=y:2"), {})
