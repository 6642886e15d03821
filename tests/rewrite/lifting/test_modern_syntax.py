"""One piece of C++ must not hide a reduction. The oracle is the author's own kernel, on the emulator."""

import pytest
from support.rewriting import assert_equivalent, kernel_of, rewritten_kernel

from mapo.rewrite.ir.checking import check
from mapo.rewrite.lifting import lift

HELPERS = """#include <type_traits>
#define ADD(a) do { v += (a); } while (0)
__device__ float scaled(const float* p, int i, float by = -2.5f) { using T = float; return T(p[i] * by); }
__device__ float quick_tanh(float a) { float r; asm("tanh.approx.f32 %0, %1;" : "=f"(r) : "f"(a)); return r; }
__device__ int lane_id() { int r; asm volatile("mov.u32 %0, %%laneid;" : "=r"(r)); return r; }
__device__ int clock_now() { int r; asm("mov.u32 %0, %%clock;" : "=r"(r)); return r; }
__device__ float or_seven(const float* p) { return p ? p[1] : 7; }
template <class F> __device__ float twice(F f, int c) { return f(c) + f(c / 2); }
struct Line {
    float slope = 3, offset = -1;
    __device__ float operator()(float a) const { return slope * a + this->offset; }
    __device__ Line& operator+=(const Line& other) { slope += other.slope; offset += slope; return *this; }
    __device__ float& first() { return slope; }
};
struct Pair {
    float low; int high;
    __device__ Pair() : low(1), high{2} {}
    __device__ Pair(int high) : high(high) { low = 5; }
    __device__ Pair(float low, int high) : low(low), high(high) {}
};
struct Span { float from, to; __device__ Span(float from, float to) : from(from), to(to) {} };
__device__ Span around(const float* p, int c) { if (c % 2) return Span(p[c], 1); return Span(2, p[c]); }
__device__ int at_least(const float* p, int low = -2147483647 - 1) { return max(low, (int)(*p * 9)); }
struct Counter { mutable int n; __device__ void step() const { n += 1; } };
struct Swapped { float a, b; __device__ Swapped(float p, float q) : a(q), b(p) {} };
"""

# What comes before the loop, and its body.
SPELLINGS = {
    "hints": ("(void)z; __builtin_assume(cols > 0);", "if (__builtin_expect(in[c] > 0, 1)) v += in[c];"),
    "traits": ("", "if constexpr (std::is_same_v<int, int>) v += in[c] * sizeof(in[0]); else v += 1;"),
    "a default argument": ("", "v += scaled(in, c);"),
    "a macro's loop": ("", "ADD(in[c]);"),
    "a choice of sums": ("", "v = in[c] < 0 ? v : v + in[c];"),
    "assignments as values": ("float e;", "if ((e = in[c]) > 0) v += (at[row * cols + c] = 9 * e);"),
    "an if with a variable": ("", "if (float e = in[c]; e > 0) v += e; else v += 3 * e;"),
    "a switch": (
        "",
        """switch (c % 5) {
            case 0: v += 1; break;
            case 4: default: { v += in[c]; break; }
            case 1: case 2: v += 2 * in[c];
        }""",
    ),
    "assembly": ("int lane = lane_id();", "v += quick_tanh(in[c]) + (lane == t % 32);"),
    "bits": ("", "float e = in[c]; v += *(int*)&e >> 28;"),
    "a pointer or null": ("const float* p = row % 2 ? in : nullptr;", "if (p) v += p[c]; v += or_seven(p);"),
    "a parameter or null": ("x = row % 2 ? x : nullptr;", "v += x ? in[c] : 3;"),
    "one of two rows": ("const float* p = row % 2 ? x : in;", "v += p[c];"),
    "bytes": ("auto p = (const float*)((const char*)x + row * cols * sizeof(float));", "v += p[c];"),
    "a void pointer": ("auto p = static_cast<const float*>(z);", "v += p[row * cols + c];"),
    "lambdas": (
        "auto get = [=](int i) { return in[i]; }; auto add = [&](float a) { v += a; };",
        "add(get(c) + twice([&](int i) { return in[i] * c; }, c));",
    ),
    "a lambda that captures nothing": ("auto half = [](int i) { return i / 2; };", "v += in[half(c)];"),
    "a struct that needs arguments": ("", "Span span = around(in, c); v += 3 * span.from + span.to;"),
    "the lowest default": ("", "v += at_least(in + c);"),
    "methods": ("Line f, g{2}; f += g; f += f; g.first() = 7;", "v += f(in[c]) * g(1);"),
    "constructors": (
        "Pair a, b(7), d(0.5f, 3);",
        "v += in[c] * (a.low + 2 * a.high + b.low) + b.high * d.low;",
    ),
}

LOOKALIKES = {
    "a copy that goes stale": (
        "int k = 1; auto get = [=](int i) { return in[i] * k; }; k = 2;",
        "v += get(c);",
    ),
    "a copy of a reference": (
        "int k = 1; int& same = k; auto get = [=](int i) { return in[i] * same; }; k = 2;",
        "v += get(c);",
    ),
    "a step after a use": ("", "int k = c; int2 p{k, k++}; v += in[c] * p.x;"),
    "an assignment after a use": ("", "int k = 0; at[row * cols + (k = c)] = k; v += in[c];"),
    "a const method that counts": ("", "Counter k{c / 2}; const float* p = in + k.n; k.step(); v += *p;"),
    "the place of what may be null": ("const float* p = row % 2 ? in : nullptr;", "v += p > x ? 1 : in[c];"),
    "an atomic that decides on null": ("", "v += *(atomicAdd(at, 1) >= 0 ? in + c : nullptr);"),
    "assembly with long numbers": (
        'double e; asm("fma.rn.f64 %0, 0d3FF0000000000000, 0d4000000000000000, t;" : "=d"(e));',
        "v += in[c] * e;",
    ),
    "a lambda that counts": ("auto next = [k = 0]() mutable { return ++k; };", "v += in[c] * next();"),
    "cases that run on": ("", "switch (c % 2) { case 0: v += 1; case 1: v += in[c]; }"),
    "a break inside a case": ("", "switch (c % 2) { case 0: if (c > 9) break; v += 1; break; }"),
    "assembly that reads the clock": ("", "v += in[c] * clock_now();"),
    "a constructor that swaps": ("Swapped p{1, 2};", "p = Swapped(in[c], 3); v += p.a;"),
    "an offset that only a good pointer may load": (
        "const float* p = row < 2 ? x + at[row] : nullptr;",
        "if (p) v += p[c];",
    ),
    "part of a vector": ("auto p = (const float*)(const float4*)(x + 1);", "v += p[c];"),
}


def row_sum(before, term):
    return kernel_of(f"""{HELPERS}
// mapo: --grid rows --block 64 --arg rows=5 --arg cols=150 --arg z=float[750]
__global__ void row_sum(const float* x, float* y, int* at, const void* z, int rows, int cols) {{
    __shared__ float s[64];
    int t = threadIdx.x, row = blockIdx.x;
    const float* in = x + row * cols;
    float v = 0;
    {before}
    for (int c = t; c < cols; c += 64) {{ {term} }}
    s[t] = v;
    for (int h = 32; h > 0; h /= 2) {{ __syncthreads(); if (t < h) s[t] += s[t + h]; }}
    if (t == 0) y[row] = s[0];
}}
""")


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_sum_is_still_found(name):
    original = row_sum(*SPELLINGS[name])
    lifted = lift(original)
    assert lifted.nest and not lifted.notes, lifted.notes
    check(lifted.nest)
    assert_equivalent(original, rewritten_kernel(original, "cudaize y=row:2"), {})


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_only_looks_as_plain_is_left_alone(name):
    lifted = lift(row_sum(*LOOKALIKES[name]))
    assert lifted.nest is None and "kept as written" in lifted.notes[0]


VOTES = {
    "a count by the block": "int k = __syncthreads_count(is_big); if (threadIdx.x == 0) y[blockIdx.x] = k;",
    "any of the block": """int k = __syncthreads_or(i < n && x[i] > 0.99f);
        if (threadIdx.x == 0) y[blockIdx.x] = k;""",
    "all of a warp": "int k = __all_sync(~0u, i >= n || x[i] < 0.98f); if (i % 32 == 0) y[i / 32] = k;",
    "the bits of a ballot": """unsigned votes = __ballot_sync(0xffffffff, is_big);
        if (threadIdx.x % 32 == 0) atomicAdd(y, __popc(votes));""",
}


def voting(body):
    return kernel_of(f"""// mapo: --grid ceil(n/64) --block 64 --arg n=1000
__global__ void vote(const float* x, int* y, int n) {{
    int i = blockIdx.x * 64 + threadIdx.x;
    bool is_big = i < n && x[i] > 0.5f;
    {body}
}}
""")


@pytest.mark.parametrize("name", VOTES)
def test_a_vote_is_a_reduction(name):
    original = voting(VOTES[name])
    (axis,) = lift(original).nest.axes
    assert_equivalent(original, rewritten_kernel(original, f"cudaize x={axis.index.name}:32"), {})


def test_a_ballot_whose_bits_are_kept_is_no_count():
    body = "unsigned m = __ballot_sync(~0u, is_big); if (i % 32 == 0) y[i / 32] = m + __popc(m);"
    assert lift(voting(body)).nest is None


@pytest.mark.parametrize(
    "counting",
    [
        "float m = {}; int k = __popc(m);",
        "unsigned m = {}; auto f = [&] {{ return __popc(m); }}; int k = f();",
    ],
)
def test_a_ballot_that_is_counted_indirectly_is_no_count(counting):
    body = counting.format("__ballot_sync(~0u, is_big)") + " if (i % 32 == 0) y[i / 32] = k;"
    assert lift(voting(body)).nest is None
