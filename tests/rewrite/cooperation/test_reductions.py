"""Reductions that carry more than a plain sum. The oracle is the author's kernel."""

import pytest
from support.rewriting import assert_equivalent, execute, rewritten_kernel
from support.row_kernels import ALL, TREE, row_kernel

from mapo.rewrite.lifting import lift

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
