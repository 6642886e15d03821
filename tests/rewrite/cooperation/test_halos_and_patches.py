"""Tiles with unusual halos, and threads that hold several results. The oracle is the author's kernel."""

import pytest
from support.rewriting import (
    assert_equivalent,
    execute,
    kernel_of,
    nest_of,
    rebuilt,
    rewrite,
    rewritten_kernel,
)

import mapo
from mapo.launch import Alias, LaunchOptions
from mapo.rewrite import IllegalStepError
from mapo.rewrite.ir.accesses import accesses
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.ir.types import INT
from mapo.rewrite.lifting import lift


def line_kernel(body, grid="ceil(n/32)"):
    return kernel_of(f"""// mapo: --grid {grid} --block 32 --arg n=160 --arg r=2
__global__ void line(const int* in, int* out, int n, int r) {{
    __shared__ int s[128];
    int t = threadIdx.x, i = blockIdx.x * 32 + t;
    {body}
}}
""")


HALOS = {
    "clamped": """if (i < n) s[t + 1] = in[i];
        if (t == 0) s[0] = in[max(i - 1, 0)];
        if (t == 31 || i == n - 1) s[t + 2] = in[min(i + 1, n - 1)];
        __syncthreads();
        if (i < n) out[i] = s[t] - 3 * s[t + 1] + 7 * s[t + 2];""",
    "left in global memory": """bool inside = i < n;
        if (inside) s[t] = in[i];
        __syncthreads();
        if (inside && i > 0) out[i] = s[t] - (t > 0 ? s[t - 1] : in[i - 1]);""",
    "zeroed first": """__shared__ int other[32];
        s[t] = other[t] = 0;
        if (i + 1 < n) s[t] = in[i + 1];
        if (i > 0 && i < n) other[t] = in[i - 1];
        __syncthreads();
        if (i < n) out[i] = s[t] - other[t];""",
    "two tiles in one array": """int* other = s + 64;
        if (i < n) { s[t] = in[i]; other[t] = in[n + i]; }
        __syncthreads();
        if (i < n) out[i] = s[t] - 2 * other[t];""",
}


@pytest.mark.parametrize("name", HALOS)
def test_a_stencil_is_one_loop_whatever_its_halo(name):
    original = line_kernel(HALOS[name])
    (axis,) = nest_of(original).axes
    assert axis.index.name == "i"
    for n in (160, 97, 1):
        assert_equivalent(original, rewritten_kernel(original, "cudaize x=i:64"), {"n": n})


WRAPPED = """s[t + 1] = in[i];
if (t == 0) s[0] = in[(i + n - 1) % n];
if (t == 31) s[33] = in[(i + 1) % n];
__syncthreads();
out[i] = s[t] - 2 * s[t + 2];"""


def test_a_halo_may_wrap_around_if_the_grid_ends_with_the_data():
    original = line_kernel(WRAPPED, grid="n/32")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=i:64"), {})
    assert lift(line_kernel(WRAPPED)).nest is None  # the last block's own cells may then lie past the end


def test_a_halo_from_elsewhere_is_no_copy():
    assert lift(line_kernel(HALOS["clamped"].replace("max(i - 1, 0)", "max(i - 2, 0)"))).nest is None


def unsigned_tile(value, use="out[i] = s[t];"):
    return kernel_of(f"""// mapo: --grid n/32 --block 32 --arg n=96 --arg seed=4294967290
__global__ void line(const unsigned* in, int* out, int n, unsigned seed) {{
    __shared__ int s[32];
    int t = threadIdx.x, i = blockIdx.x * 32 + t;
    s[t] = {value};
    __syncthreads();
    {use}
}}
""")


@pytest.mark.parametrize(
    "parts",
    [
        ["((int)in[i] - 500) / 4"],
        ["abs((int)in[i] - (int)in[i + 1])"],
        ["in[max((int)in[i] - 5, 0)]"],
        ["~in[i]", "if (i > 40) out[i] = s[t] >> 4; else out[i] = (unsigned)s[t] >> 4;"],
    ],
)
def test_a_tile_of_integers_keeps_its_casts(parts):
    original = unsigned_tile(*parts)
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=i:64"), {})


@pytest.mark.parametrize(
    "parts",
    [
        ["in[i * 2654435761u % 96]"],
        ["in[i] ^ (seed + i) >> 3"],
        ["in[(long)(blockIdx.x * 32 + t - 1) < n ? i : 7]"],
        ["in[i]", "out[i] = s[(threadIdx.x - 1) % 32];"],
    ],
)
def test_what_wraps_around_is_not_taken_for_a_true_number(parts):
    original = unsigned_tile(*parts)
    if nest := lift(original).nest:
        recipe = f"cudaize x={nest.axes[0].index.name}:64"
        assert_equivalent(original, rewritten_kernel(original, recipe), {})


def test_a_width_that_lays_out_the_tile_is_pinned_and_others_run_the_original():
    original = kernel_of("""// mapo: --grid ceil(w/8),ceil(h/8) --block 8,8 --arg w=21 --arg h=13 --arg k=3
__global__ void box(const int* __restrict__ in, int* __restrict__ out, int w, int h, int k) {
    __shared__ int s[400];
    int side = 8 + k - 1, x0 = blockIdx.x * 8, y0 = blockIdx.y * 8;
    for (int at = threadIdx.y * 8 + threadIdx.x; at < side * side; at += 64) {
        int y = y0 + at / side - k / 2, x = x0 + at % side - k / 2;
        s[at] = x >= 0 && x < w && y >= 0 && y < h ? in[y * w + x] : 0;
    }
    __syncthreads();
    int col = x0 + threadIdx.x, row = y0 + threadIdx.y, sum = 0;
    for (int p = 0; p < k; p++)
        for (int q = 0; q < k; q++) sum += (p + 2 * q) * s[(threadIdx.y + p) * side + threadIdx.x + q];
    if (col < w && row < h) out[row * w + col] = sum;
}
""")
    for k in (3, 5):
        assert_equivalent(original, rewritten_kernel(original, "cudaize x=col:16 y=row:2"), {"k": k})


def product(work, store):
    return kernel_of(f"""// mapo: --grid n/8,n/8 --block 4,4 --arg n=24
__global__ void product(const int* a, const int* b, int* c, int n) {{
    __shared__ int sa[8][4], sb[4][8];
    int tx = threadIdx.x, ty = threadIdx.y, row0 = blockIdx.y * 8, col0 = blockIdx.x * 8;
    int sum[4] = {{0}}, left[2];
    for (int base = 0; base < n; base += 4) {{
        for (int k = 0; k < 8; k += 4) {{
            sa[ty + k][tx] = a[(row0 + ty + k) * n + base + tx];
            sb[ty][tx + k] = b[(base + ty) * n + col0 + tx + k];
        }}
        __syncthreads();
        for (int p = 0; p < 4; ++p) {{
            for (int i = 0; i < 2; ++i) left[i] = sa[2 * ty + i][p];
            for (int i = 0; i < 2; ++i) for (int j = 0; j < 2; ++j) {work};
        }}
        __syncthreads();
    }}
    for (int i = 0; i < 2; ++i) for (int j = 0; j < 2; ++j) {{
        int row = row0 + 2 * ty + i, col = col0 + tx + 4 * j;
        c[row * n + col] = {store};
    }}
}}
""")


WORK = "sum[2 * i + j] += left[i] * sb[p][tx + 4 * j]"


def test_a_patch_in_registers_gives_the_plain_product():
    original = product(WORK, "sum[2 * i + j]")
    assert "[4]" not in format_block(nest_of(original).body)
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=col:16 y=row:2"), {})


@pytest.mark.parametrize(
    ("work", "store"),
    [
        (WORK.replace("2 * i + j", "i"), "sum[i]"),
        (WORK.replace("left[i]", "left[1 - i]"), "sum[2 * i + j]"),
        (WORK, "sum[2 * j + i]"),
    ],
)
def test_items_that_share_registers_keep_their_results(work, store):
    original = product(work, store)
    threads = " ".join(
        f"{d}={axis.index.name}:2" for d, axis in zip("xy", nest_of(original).axes, strict=True)
    )
    assert_equivalent(original, rewritten_kernel(original, f"cudaize {threads}"), {})


def test_items_that_depend_on_one_another_are_not_taken_apart():
    assert lift(product(WORK, "sum[2 * i + j] - sum[0]")).nest is None
    assert lift(product(WORK.replace("2 * i + j", "i + j"), "sum[i + j]")).nest is None


def masked_tree(fill, step="s[t] += s[t + h]"):
    return line_kernel(f"""{fill}
    for (int h = 16; h > 0; h /= 2) {{ __syncthreads(); if (t < h && i + h < n) {step}; }}
    __syncthreads();
    if (t == 0) out[blockIdx.x] = s[0];""")


@pytest.mark.parametrize("step", ["s[t] += s[t + h]", "s[t] = min(s[t], s[t + h])"])
def test_a_tree_may_step_around_the_missing_data(step):
    original = masked_tree("if (i < n) s[t] = in[i] + 1;", step)
    (axis,) = nest_of(original).axes
    for n in (160, 97, 1):
        assert_equivalent(original, rewritten_kernel(original, f"cudaize x={axis.index.name}:32"), {"n": n})


@pytest.mark.parametrize("fill", ["s[t] = i < n ? in[i] : 5;", "s[t] = in[i];", "if (i <= n) s[t] = in[i];"])
def test_a_mask_that_hides_data_is_kept(fill):
    assert lift(masked_tree(fill)).nest is None


def test_halves_are_widened_once_if_they_are_only_read_as_floats():
    text = """#include <cuda_fp16.h>
// mapo: --grid ceil(n/8),ceil(n/8) --block 8,8 --arg n=37
__global__ void product(const half* a, const half* b, float* c, int n) {
    int col = blockIdx.x * 8 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
    if (row >= n || col >= n) return;
    float sum = 0;
    for (int p = 0; p < n; ++p) sum += __half2float(a[row * n + p]) * (float)b[p * n + col];
    c[row * n + col] = sum;
}
"""
    steps = "cudaize x=col:8 y=row:8; tile_by_index p=8; copy_to_shared a element=float"
    candidate = rewritten_kernel(
        original := kernel_of(text), f"{steps}; copy_to_shared b element=float width=4"
    )
    assert "float a_tile" in candidate.source.text
    for n in (37, 32):
        assert_equivalent(original, candidate, {"n": n})
    with pytest.raises(IllegalStepError, match="no tile is copied"):
        rewrite(original, f"{steps} width=8; prefetch p via=async")
    with pytest.raises(IllegalStepError, match="a is not only read as a float"):
        rewrite(kernel_of(text.replace("a[row * n + p]", "__hneg(a[row * n + p])")), steps)


def test_the_whole_tiles_of_a_batched_product_get_a_trial():
    original = kernel_of("""// mapo: --grid ceil(n/16),ceil(m/16),batch --block 16,16
// mapo: --arg batch=16 --arg m=256 --arg n=256 --arg k=256
__global__ void products(const float* a, const float* b, float* c, int batch, int m, int n, int k) {
    __shared__ float left[16][16], right[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, z = blockIdx.z;
    int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    float sum = 0;
    for (int base = 0; base < k; base += 16) {
        left[ty][tx] = row < m && base + tx < k ? a[(z * m + row) * k + base + tx] : 0;
        right[ty][tx] = col < n && base + ty < k ? b[(z * k + base + ty) * n + col] : 0;
        __syncthreads();
        for (int p = 0; p < 16; ++p) sum += left[ty][p] * right[p][tx];
        __syncthreads();
    }
    if (row < m && col < n) c[(z * m + row) * n + col] = sum;
}
""")
    patch = "cudaize x=col:16 y=row:8 z=z:1; coarsen col 8 run=4; coarsen row 8 run=4; tile_by_index p=16"
    steps = f"{patch}; copy_to_shared a along=row pad=4 width=4; copy_to_shared b width=4"
    assert mapo.verify(original, rewritten_kernel(original, steps)).equivalent


def test_in_place_a_tile_in_dynamic_memory_keeps_that_memory():
    original = kernel_of("""// mapo: --grid ceil(n/64) --block 64 --shared (64+r)*4 --arg n=50 --arg r=3
__global__ void window(const int* in, int* out, int n, int r) {
    extern __shared__ int s[];
    using sum_t = int;
    int i = blockIdx.x * 64 + threadIdx.x;
    for (int k = threadIdx.x; k < 64 + r; k += 64)
        s[k] = blockIdx.x * 64 + k < n ? in[blockIdx.x * 64 + k] : 0;
    __syncthreads();
    sum_t sum = 0;
    for (int j = 0; j <= r; ++j) sum += s[threadIdx.x + j];
    if (i < n) out[i] = sum;
}
""")
    in_place = LaunchOptions(args={"out": Alias("in")})
    candidate = rewritten_kernel(original, "cudaize x=i:32").with_options(in_place)
    for r in (3, 40):
        assert_equivalent(original.with_options(in_place), candidate, {"r": r})
    starved = candidate.with_options(LaunchOptions(shared="16"))
    assert {fault.kind for fault in execute(starved)[2]} == {"trap"}


def test_padding_that_would_win_against_nan_stays_masked():
    kernel = kernel_of("""// mapo: --grid ceil(n/32) --block 32 --arg n=100
__global__ void top(const float* in, float* out, int n) {
    __shared__ float s[32];
    int t = threadIdx.x, i = blockIdx.x * 32 + t;
    s[t] = i < n ? in[i] : -INFINITY;
    for (int h = 16; h > 0; h /= 2) { __syncthreads(); if (t < h && i + h < n) s[t] = fmaxf(s[t], s[t + h]); }
    if (t == 0) out[blockIdx.x] = s[0];
}
""")
    assert lift(kernel).nest is None


def test_an_unsigned_subscript_still_reaches_past_the_largest_int():
    original = kernel_of("""// mapo: --grid n/8,n/8 --block 8,8 --arg n=24
__global__ void flip(const char* in, char* out, int n) {
    __shared__ char s[8][8];
    s[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 8 + threadIdx.y) * n + blockIdx.x * 8 + threadIdx.x];
    __syncthreads();
    out[(blockIdx.x * 8 + threadIdx.y) * n + blockIdx.y * 8 + threadIdx.x] = s[threadIdx.x][threadIdx.y];
}
""")
    for access in accesses(nest_of(original).body):
        assert access.element.subscripts[0].type != INT


def test_tiles_that_are_counted_in_an_int_may_hold_more_elements_than_one():
    original = kernel_of("""// mapo: --grid 1 --block 32 --arg n=100
__global__ void add_up(const float* in, float* out, long long n) {
    int tiles = (n + 31) / 32;
    float sum = 0;
    for (int tile = 0; tile < tiles; ++tile)
        if (tile * 32LL + threadIdx.x < n) sum += in[blockIdx.x * n + tile * 32LL + threadIdx.x];
    for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(0xffffffff, sum, d);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
""")
    assert "tile < tiles" in format_block(nest_of(original).body)


def test_a_count_of_tiles_follows_its_macro():
    original = kernel_of("""#ifndef SIZE
#define SIZE 32.0
#endif
// mapo: --grid ceil(n/32) --block 32 --arg n=100
__global__ void add_up(const int* in, int* out, int n) {
    __shared__ int s[32];
    int t = threadIdx.x, i = blockIdx.x * 32 + t, sum = 0;
    for (int tile = 0; tile < (int)ceil(n / SIZE); ++tile) {
        s[t] = in[tile * 32 + t]; __syncthreads();
        for (int j = 0; j < 32; ++j) sum += s[j];
        __syncthreads();
    }
    if (i < n) out[i] = sum;
}
""")
    pair = (original, rewritten_kernel(original, "cudaize x=i:64"))
    assert_equivalent(*(rebuilt(each, SIZE="64.0") for each in pair), {})
