"""What a rewritten kernel does where its conditions fail, beside the original under the same launch."""

import numpy as np
import pytest
from support.rewriting import (
    assert_equivalent,
    assert_same_or_trap,
    execute,
    kernel_of,
    resized,
    rewrite,
    rewritten_kernel,
)

from mapo.frontends import rebuilt
from mapo.launch import Alias, Data, LaunchOptions, parse_options
from mapo.rewrite import Constraints, IllegalStepError
from mapo.search.strategy import derive_recipes


def by_rows(body, parameters="const float* x, float* y", before="", options=""):
    return kernel_of(f"""{before}
// mapo: --grid ceil(m/64) --block 64 --arg m=100 --arg n=40 {options}
__global__ void rows({parameters}, int m, int n) {{
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= m) return;
    {body}
}}
""")


REBASE = "const float base = x[r * n]; for (int j = 0; j < n; ++j) y[r * n + j] = x[r * n + j] - base;"
RUNNING = "for (int j = 0; j < n; ++j) y[r * n] += x[r * n + j] * x[r * n];"
IN_PLACE = LaunchOptions(args={"y": Alias("x")})
SIZES = {"m": 100, "n": 70}


def both_with(options, original, candidate):
    return rebuilt(original, options), rebuilt(candidate, options)


@pytest.mark.parametrize(
    ("body", "steps"),
    [
        (REBASE, "cudaize y=r:1; reduce j x=64"),
        (REBASE, "cudaize x=r:64; coarsen r 2; restrict"),
        (RUNNING, "copy_to_registers y"),
        (RUNNING, "copy_to_registers y; cudaize x=r:32"),
    ],
)
def test_in_place_the_original_code_runs(body, steps):
    original = by_rows(body)
    assert_equivalent(*both_with(IN_PLACE, original, rewritten_kernel(original, steps)), SIZES)


def test_a_helper_that_numbers_the_threads_is_followed():
    helper = "__device__ int row() { return blockIdx.x * blockDim.x + threadIdx.x; }"
    text = by_rows(REBASE, before=helper).source.text.replace(
        "r = blockIdx.x * blockDim.x + threadIdx.x", "r = row()"
    )
    original = kernel_of(text)
    candidate = rewritten_kernel(original, "cudaize y=r:1; reduce j x=64")
    assert_equivalent(*both_with(IN_PLACE, original, candidate), SIZES)


def test_a_kernel_with_shared_memory_has_it_once():
    original = kernel_of("""\
// mapo: --grid 2 --block 64 --arg n=8
__global__ void turn(const float* x, float* y, int n) {
    __shared__ float tile[10000];
    int i = blockIdx.x * 64 + threadIdx.x;
    tile[threadIdx.x] = x[i * n];
    __syncthreads();
    for (int j = 0; j < n; ++j) y[i * n] += x[i * n + j] * x[i * n] * tile[63 - threadIdx.x];
}
""")
    for steps in ("copy_to_registers y", "copy_to_registers y; fold x 2"):
        candidate = rewritten_kernel(original, steps)
        assert_equivalent(original, candidate, {})
        assert_equivalent(*both_with(IN_PLACE, original, candidate), {})


@pytest.mark.parametrize(
    ("parameters", "options"),
    [("const float* __restrict__ x, float* y", ""), ("const float* x, float* y", "--assume distinct")],
)
def test_what_is_declared_or_stated_is_not_tested(parameters, options):
    rewritten = rewrite(by_rows(REBASE, parameters, options=options), "cudaize y=r:1; reduce j x=64")
    assert not rewritten.above


GATHER = "for (int j = 0; j < n; ++j) y[r * n + j] = x[at[r] * n + j];"


def test_an_index_that_leads_into_the_output_traps():
    original = by_rows(GATHER, "const int* at, const float* x, float* y", options="--arg at=[m]:randint(0,m)")
    candidate = rewritten_kernel(original, "cudaize y=r:1; reduce j x=64")
    assert_equivalent(original, candidate, SIZES)
    # x starts one row before y, in the same buffer.
    shifted = kernel_of(
        candidate.source.text.replace("constexpr int BLOCK_X", "y += n; constexpr int BLOCK_X")
    )
    ones = parse_options(["--arg=y=x", "--arg=at=[m]:ones"], folder=None)
    assert "trap" in {fault.kind for fault in execute(shifted.with_options(ones), check=False)[2]}


def test_an_overlap_that_cannot_be_tested_needs_the_users_word():
    body = "for (int j = at[r]; j < at[r] + 1; ++j) y[j] = *(const volatile float*)&x[j] * x[at[r]];"
    original = by_rows(
        body, "const int* __restrict__ at, const float* x, float* y", options="--arg at=[m]:arange"
    )
    with pytest.raises(IllegalStepError, match=r"whether x and y overlap; .* --assume distinct"):
        rewrite(original, "restrict")
    assert "--assume distinct" in derive_recipes(original, original.gpu, Constraints()).notes[-1]
    stated = original.with_options(LaunchOptions(assumptions=("distinct",)))
    assert_equivalent(stated, rewritten_kernel(stated, "restrict"), SIZES)


CHOICES = {
    "helper": (
        "#if MODE > 1\n__device__ float at(const float* p) { return -*p; }\n"
        "#else\n__device__ float at(const float* p) { return *p; }\n#endif",
        "-DMODE=2",
    ),
    "inside a helper": (
        "__device__ float at(const float* p) {\n#ifdef FLIP\nreturn -*p;\n#endif\nreturn *p; }",
        "-DFLIP",
    ),
    "redefined macro": (
        "#define at(p) (*(p))\n#ifdef FLIP\n#undef at\n#define at(p) (-*(p))\n#endif",
        "-DFLIP",
    ),
    "type of a constant": (
        "#ifdef FLIP\nconstexpr double gain = 0.1;\n#else\nconstexpr int gain = 2;\n#endif\n"
        "__device__ float at(const float* p) { auto twice = gain * 2; return *p * twice; }",
        "-DFLIP",
    ),
    "default macro": ("#ifndef at\n#define at(p) (*(p))\n#endif", "-Dat(p)=(-*(p))"),
    "skipped overload": (
        "__device__ float at(const void* p) { return *(const float*)p; }\n"
        "#ifdef FLIP\n__device__ float at(const float* p) { return -*p; }\n#endif",
        "-DFLIP",
    ),
}


@pytest.mark.parametrize("choice", CHOICES)
def test_another_build_gets_its_own_definitions(choice):
    before, define = CHOICES[choice]
    original = by_rows("y[r] = at(x + r * n);", before=before)
    candidate = rewritten_kernel(original, "cudaize x=r:32; coarsen r 2")
    assert any("Tested" in line for line in rewrite(original, "cudaize x=r:32").assumptions)
    assert_equivalent(*both_with(parse_options([define], folder=None), original, candidate), SIZES)


def test_numbers_include_guards_and_unrelated_code_pin_nothing():
    before = """\
#ifndef ONCE
#define ONCE
#ifdef LARGE
#define SIZE 8
const int STEP = 2;
#else
#define SIZE 4
const int STEP = 1;
#endif
#ifdef VERBOSE
__device__ void report() {}
#endif
__device__ float at(const float* p) { return *p * SIZE + STEP; }
#endif"""
    original = by_rows("y[r] = at(x + r * n);", before=before)
    assert not rewrite(original, "cudaize x=r:32").assumptions
    large = parse_options(["-DLARGE"], folder=None)
    assert_equivalent(*both_with(large, original, rewritten_kernel(original, "cudaize x=r:32")), SIZES)


@pytest.mark.parametrize("instance", ["int", "unsigned", "long long"])
def test_every_instance_of_a_template_is_right(instance):
    original = kernel_of("""\
// mapo: --kernel largest<int> --grid ceil(n/256) --block 256 --arg n=3000 --arg best=[1]:zeros
template <typename T> __global__ void largest(const T* x, T* best, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicMax(best, x[i]);
}
""")
    candidate = rewritten_kernel(original, "cudaize x=i:256; coarsen i 4; privatize best")
    assert_equivalent(*both_with(LaunchOptions(kernel=f"largest<{instance}>"), original, candidate), {})


def test_an_infinite_factor_meets_no_zero_that_fills_a_tile():
    original = kernel_of("""\
// mapo: --grid ceil(n/16),ceil(n/16) --block 16,16 --arg n=64 --arg a=[n*n]:ones --arg b=[n*n]:ones
__global__ void product(const float* a, const float* b, float* c, int n, float alpha) {
    int j = blockIdx.x * 16 + threadIdx.x, i = blockIdx.y * 16 + threadIdx.y;
    if (i >= n || j >= n) return;
    float sum = 0;
    for (int p = 0; p < n; ++p) sum += alpha * a[i * n + p] * b[p * n + j];
    c[i * n + j] = sum;
}
""")
    steps = "cudaize x=j:16 y=i:16; tile_by_index p=16; copy_to_shared a; copy_to_shared b"
    infinite = LaunchOptions(args={"alpha": Data(array=np.float32("inf"))})
    device, _, _ = execute(resized(rewritten_kernel(original, steps), n=20).with_options(infinite))
    assert (device.contents("c", 0, 400) == np.inf).all()


@pytest.mark.parametrize(
    "steps", ["cudaize x=r:64; coarsen r 4", "cudaize x=r:128", "cudaize y=r:1; reduce j x=64"]
)
@pytest.mark.parametrize(
    "launch", [("1", "64"), ("1", "128"), ("1", "256"), ("2", "64"), ("4", "64"), ("200", "64")]
)
def test_a_launch_that_was_not_shown_is_right_or_traps(steps, launch):
    original = by_rows(REBASE)
    shape = LaunchOptions(grid=launch[:1], block=launch[1:])
    assert_same_or_trap(*both_with(shape, original, rewritten_kernel(original, steps)), {"m": 200, "n": 9})


def test_a_block_that_looks_folded_is_not_taken_for_one():
    original = kernel_of("""\
// mapo: --grid 1 --block 128
__global__ void turn(int* a) {
    __shared__ int s[128];
    s[threadIdx.x] = a[threadIdx.x]; __syncthreads(); a[threadIdx.x] = s[blockDim.x - 1 - threadIdx.x];
}
""")
    half = LaunchOptions(block=("64",), shared="0")
    assert_same_or_trap(*both_with(half, original, rewritten_kernel(original, "fold x 2")), {})


def test_offsets_that_fit_32_bits_one_by_one_need_not_together():
    original = kernel_of("""\
// mapo: --grid ceil(n/32) --block 32 --arg n=32 --arg first=0 --arg second=0
__global__ void mark(char* flags, int first, int second, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    char* part = flags + first;
    if (i < n) part[second + i] = 1;
}
""")
    far = resized(rewritten_kernel(original, "cudaize x=i:64"), first=2**31 - 64, second=1024)
    assert execute(far)[0].touched("flags") == (2**31 + 960, 2**31 + 992)


def test_a_pitch_that_becomes_zero_is_noticed():
    body = "for (int j = 0; j < n; ++j) y[r * n + j * STEP] += x[r * n + j];"
    original = by_rows(body, before="#ifndef STEP\n#define STEP 1\n#endif")
    candidate = rewritten_kernel(original, "cudaize y=r:1; reduce j x=64")
    assert_equivalent(*both_with(parse_options(["-DSTEP=0"], folder=None), original, candidate), SIZES)


def test_one_thread_that_strides_over_overlapping_buffers_keeps_its_order():
    original = kernel_of("""\
// mapo: --grid 4 --block 64 --arg n=500
__global__ void next(const float* x, float* y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        y[i + 1] = x[i] + 1;
}
""")
    assert "next_applies" in rewrite(original, "cudaize x=i:256").definition
    alone = IN_PLACE.overriding(LaunchOptions(grid=("1",), block=("1",)))
    assert_equivalent(*both_with(alone, original, rewritten_kernel(original, "cudaize x=i:256")), {})


def test_a_whole_number_that_becomes_a_fraction_is_noticed():
    body = "int sum = 0; for (int j = 0; j < n; ++j) sum += (x[r * n + j] - 3) * SCALE; y[r] = sum;"
    original = by_rows(body, "const int* x, int* y", before="#ifndef SCALE\n#define SCALE 2\n#endif")
    candidate = rewritten_kernel(original, "cudaize y=r:1; reduce j x=64")
    assert_equivalent(*both_with(parse_options(["-DSCALE=0.5f"], folder=None), original, candidate), SIZES)


@pytest.mark.parametrize("length", [0, 3, 64])
def test_a_constant_that_sizes_a_tile_may_outgrow_shared_memory(length):
    body = "float sum = 0; for (int j = 0; j < n; ++j) for (int k = 0; k < LEN; ++k) sum += x[j * LEN + k];"
    original = by_rows(f"{body} y[r] = sum;", before="#ifndef LEN\n#define LEN 4\n#endif")
    candidate = rewritten_kernel(original, "cudaize x=r:128; tile_by_index j=256; copy_to_shared x; restrict")
    assert_equivalent(*both_with(parse_options([f"-DLEN={length}"], folder=None), original, candidate), SIZES)


@pytest.mark.parametrize("opening", ["enum { N = 20 };", "using namespace config;"])
def test_a_constant_that_only_the_body_can_name_is_tested_too(opening):
    text = by_rows(
        REBASE.replace("j < n", "j < N"), before="namespace config { const int N = 20; }"
    ).source.text
    original = kernel_of(text.replace("int r =", f"{opening}\n    int r ="))
    candidate = rewritten_kernel(original, "cudaize y=r:1; reduce j x=64")
    assert_equivalent(*both_with(IN_PLACE, original, candidate), SIZES)


def test_two_buffers_of_unknown_extent_are_tested_access_by_access():
    body = "for (int j = 0; j < length[r]; ++j) y[r * n + j] = x[r * n + j] * 2;"
    original = by_rows(
        body, "const int* length, const float* x, float* y", options="--arg length=[m]:randint(0,n)"
    )
    candidate = rewritten_kernel(original, "cudaize y=r:1; reduce j x=64")
    assert_equivalent(original, candidate, SIZES)
    assert_equivalent(*both_with(IN_PLACE, original, candidate), SIZES)
    shifted = kernel_of(
        candidate.source.text.replace("constexpr int BLOCK_X", "y += 1; constexpr int BLOCK_X")
    )
    assert "trap" in {fault.kind for fault in execute(shifted.with_options(IN_PLACE), check=False)[2]}


def test_two_optional_pointers_that_are_null_do_not_overlap():
    body = (
        "for (int j = 0; j < n; ++j) { y[r * n + j] = bias ? bias[j] : 1; if (saved) saved[r * n + j] = 2; }"
    )
    original = by_rows(
        body, "const float* bias, float* saved, float* y", options="--arg bias=null --arg saved=null"
    )
    text = rewritten_kernel(original, "cudaize y=r:1; reduce j x=64").source.text
    fall_back = "rows_as_written(bias, saved, y, m, n);"
    assert fall_back in text
    assert_equivalent(original, kernel_of(text.replace(fall_back, "__trap();")), SIZES)


def test_a_folded_kernel_takes_a_launch_that_was_left_as_it_is():
    original = kernel_of("""\
// mapo: --grid 1 --block 128
__global__ void turn(int* a) {
    __shared__ int s[256];
    s[threadIdx.x] = a[threadIdx.x]; __syncthreads(); a[threadIdx.x] = s[blockDim.x - 1 - threadIdx.x];
}
void* address = (void*)turn;
""")
    candidate = rewritten_kernel(original, "fold x 2")
    assert_equivalent(original, candidate, {})
    for block in ("64", "256"):
        assert_equivalent(*both_with(LaunchOptions(block=(block,), shared="0"), original, candidate), {})
