"""Trials on ties, thresholds, magnitudes, infinities and NaN: what they find, and what they let be."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.kernel_texts import elementwise

from mapo.frontends import read_kernel
from mapo.launch import BFLOAT16, BufferSpec
from mapo.tuning.verifying import judge_configuration
from mapo.verifier.patterns import Pattern, Planted, with_neighbours


def each(value, element="float", result=None, options=""):
    parameters = f"const {element}* x, const {element}* z, {result or element}* y"
    return elementwise(f"auto v = x[i], w = z[i]; y[i] = {value};", f"--arg n=1000 {options}", parameters)


def rows(body, result="float", element="float", options=""):
    """`EACH` loops over a row's values `v`, and `SET` stores one result for each."""
    before = (
        "#define EACH(...) for (int j = 0; j < k; j++) { auto v = x[i * k + j]; __VA_ARGS__; }\n"
        "#define SET(value) EACH(y[i * k + j] = value)"
    )
    parameters = f"const {element}* x, {result}* y, int k"
    return elementwise(body, f"--arg n=64 --arg k=100 {options}", parameters, before)


def softmax(start="-INFINITY", term="expf(v - m)"):
    return rows(f"float m = {start}, s = 0; EACH(m = fmaxf(m, v)) EACH(s += {term}) SET({term} / s)")


def online_softmax(start):
    step = "float t = fmaxf(m, v); s = s * expf(m - t) + expf(v - t); m = t"
    return rows(f"float m = {start}, s = 0; EACH({step}) SET(expf(v - m) / s)")


def argmax(step, start="float top = -INFINITY;"):
    return rows(f"int at = 0; {start} EACH({step}) y[i] = at;", "int")


def norm(statistics):
    return rows(f"float mean = 0, s = 0; {statistics} SET((v - mean) * rsqrtf(s / k + 1e-5f))")


TWO_PASSES = norm("EACH(mean += v) mean /= k; EACH(s += (v - mean) * (v - mean))")
FIRST_MAXIMUM = argmax("if (v > top) top = v, at = j")
FROM_THE_FIRST = argmax("if (v > x[i * k + at]) at = j", "")
PLAIN_SUM = rows("float s = 0; EACH(s += v) y[i] = s;")
KAHAN = rows("float s = 0, c = 0; EACH(float d = v - c, t = s + d; c = (t - s) - d; s = t) y[i] = s;")
NEUMAIER = rows(
    "float s = 0, c = 0; EACH(float t = s + v; c += fabsf(s) >= fabsf(v) ? (s - t) + v : (v - t) + s; s = t)"
    " y[i] = s + c;"
)

DIFFERING = {
    "a mask at zero": (each("v > 0 ? w : 0"), each("v >= 0 ? w : 0")),
    "a small step at a threshold": (each("v > 0.3f ? v * 1.01f : v"), each("v >= 0.3f ? v * 1.01f : v")),
    "a threshold that is a little off": (each("v > 37.5f ? 1 : v"), each("v > 37.501f ? 1 : v")),
    "a zero divisor": (each("w != 0 ? v / w : 0"), each("v / w")),
    "a guard that the original lacks": (each("v / w"), each("w != 0 ? v / w : 0")),
    "halves": (each("roundf(v)"), each("rintf(v)")),
    "NaN replaced": (each("v < 0 ? 0 : v"), each("fmaxf(v, 0)")),
    "NaN in a test": (each("v > w", result="int"), each("!(v <= w)", result="int")),
    "infinity times zero": (each("i % 2 ? v : 0"), each("v * (i % 2)")),
    "squares that overflow": (each("hypotf(v, w)"), each("sqrtf(v * v + w * w)")),
    "tiny arguments": (each("log1pf(fabsf(v))"), each("logf(1 + fabsf(v))")),
    "a byte's threshold": (each("v > 200", "unsigned char"), each("v >= 200", "unsigned char")),
    "a halved negative": (each("v / 2", "int"), each("v >> 1", "int")),
    "an int's limit in a long": (
        each("min(v, w)", "long long"),
        each("min(v, min(w, 1ll << 40))", "long long"),
    ),
    "the last of a tie": (FIRST_MAXIMUM, argmax("if (v >= top) top = v, at = j")),
    "the last of a tie in a long row": (
        FIRST_MAXIMUM.replace("k=100", "k=2000"),
        argmax("if (v > top || (v == top && j - at > 600)) top = v, at = j"),
    ),
    "a NaN that should win": (
        argmax("if (v > top || (v != v && top == top)) top = v, at = j"),
        FIRST_MAXIMUM,
    ),
    "a factor in a loop": (
        rows("EACH(float u = v; if (j % 3) u *= x[j]; y[i * k + j] = u > 900 ? 0 : u)"),
        rows("EACH(float u = v; if (j % 3) u *= x[j]; y[i * k + j] = u > 9e6f ? 0 : u)"),
    ),
    "a product that stops at zero": (
        rows("float s = 1; EACH(s *= v) y[i] = s;"),
        rows("float s = 1; EACH(if (v) s *= v) y[i] = s;"),
    ),
    "a hinge in a sum": (
        elementwise("if (x[i] > 1) atomicAdd(y, x[i]);"),
        elementwise("if (x[i] >= 1) atomicAdd(y, x[i]);"),
    ),
    "a finite start": (softmax(), softmax("-1e30f")),
    "a start near the limit": (softmax(), softmax("-1e38f")),
    "no maximum": (softmax(term="expf((v - m) / 64)"), softmax(term="expf(v / 64)")),
    "a masked start of a row": (softmax(), online_softmax("-INFINITY")),
    "a variance from the mean square": (
        TWO_PASSES,
        norm("EACH(mean += v; s += v * v) mean /= k; s -= k * mean * mean;"),
    ),
    "a sum in place of a test of each value": (
        rows("int bad = 0; EACH(bad |= !isfinite(v)) y[i] = bad;", "int"),
        rows("float s = 0; EACH(s += v) y[i] = !isfinite(s);", "int"),
    ),
    "a sum of four in place of that test": (
        each("isfinite(v.x) && isfinite(v.y) && isfinite(v.z) && isfinite(v.w) ? v.x : 0", "float4", "float"),
        each("isfinite(v.x + v.y + v.z + v.w) ? v.x : 0", "float4", "float"),
    ),
    "Kahan's compensation": (KAHAN, PLAIN_SUM),
    "Neumaier's compensation": (NEUMAIER, PLAIN_SUM),
}
ALIKE = {
    "a load that the original skips": (
        elementwise("y[i] = x[i] > 0 ? z[i] : 0;", parameters="float* x, float* z, float* y"),
        elementwise(
            "float w = ((volatile float*)z)[i]; y[i] = x[i] > 0 ? w : 0;",
            parameters="float* x, float* z, float* y",
        ),
    ),
    "a reciprocal": (each("v / w"), each("v * (1 / w)")),
    "a gate's order": (each("v / (1 + expf(-v)) * w"), each("v * w * __frcp_rn(1 + __expf(-v))")),
    "a part that overflows unseen": (each("v / (1 + expf(-v)) * v"), each("v * v / (1 + expf(-v))")),
    "a long product in two parts": (
        rows("float s = 1; EACH(s *= v) y[i] = s;"),
        rows("float s = 1, t = 1; EACH((j % 2 ? s : t) *= v) y[i] = s * t;"),
    ),
    "a product's order": (each("v * w * v * w"), each("(v * v) * (w * w)")),
    "what does not overflow": (each("logf(1 + expf(v))"), each("v > 20 ? v : logf(1 + expf(v))")),
    "an online softmax": (softmax(), online_softmax("-3.402823466e38f")),
    "powers of two": (softmax(), softmax(term="exp2f(v * 1.442695041f - m * 1.442695041f)")),
    "Welford's variance": (
        TWO_PASSES,
        norm("EACH(float d = v - mean; mean += d / (j + 1); s += d * (v - mean))"),
    ),
    "two passes for Welford's": (
        norm("EACH(float d = v - mean; mean += d / (j + 1); s += d * (v - mean))"),
        TWO_PASSES,
    ),
    "a row of one, and a first NaN": (FROM_THE_FIRST, FIRST_MAXIMUM),
    "a factor taken out of a sum": (
        elementwise("atomicAdd(y, 0.1f * x[i]);"),
        elementwise("if (!i) { float s = 0; for (int j = 0; j < n; j++) s += x[j]; *y += 0.1f * s; }"),
    ),
    "ties that rounding breaks": (
        rows("float a = 0, b = 0; EACH((j % 2 ? a : b) += 0.1f * v) y[i] = a > b;", "int"),
        rows("float a = 0, b = 0; EACH((j % 2 ? a : b) += v) y[i] = a > b;", "int"),
    ),
    "doubles for a compensation": (NEUMAIER, rows("double s = 0; EACH(s += v) y[i] = s;")),
    "a compensation that is added": (
        rows("float s = 0; EACH(s += v * v) y[i] = s;"),
        KAHAN.replace("d = v -", "d = v * v -"),
    ),
}


@pytest.mark.parametrize("name", DIFFERING)
def test_kernels_that_differ_only_on_special_values_are_refused(verify, name):
    assert not verify(*DIFFERING[name]).equivalent


@pytest.mark.parametrize("name", ALIKE)
def test_rounding_and_overflow_refuse_no_right_kernel(verify, name):
    original, candidate = ALIKE[name]
    if "compensation" in name:  # a compensation makes NaN of an infinity
        original = original.replace("--arg n=", "--assume finite --arg n=")
    verdict = verify(original, candidate)
    assert verdict.equivalent, verdict.reason


def test_a_stated_range_is_kept_to(verify):
    options = "--arg x=[n]:uniform(0,1) --assume finite"
    assert verify(each("fminf(fabsf(v), 1)", options=options), each("v")).equivalent


def test_one_buffer_of_indices_does_not_spare_the_others(verify):
    original = elementwise(
        "y[i] = x[i] > -1000000 ? x[at[i]] : 0;", parameters="const int* at, const int* x, int* y"
    )
    assert not verify(original, original.replace("> -", ">= -")).equivalent


@pytest.mark.parametrize(
    ("parameter", "original", "candidate"),
    [
        ("int p", "x[((i + p) % n + n) % n]", "x[(i + p) % n]"),
        ("int p", "i + p >= 0 && i + p < n ? x[i + p] : 0", "i + p < n ? x[i + p] : 0"),
        ("int p", "x[i] + (p > 700)", "x[i] + (p >= 700)"),
        ("float p", "x[i] + (p > 12.5f)", "x[i] + (p >= 12.5f)"),
    ],
)
def test_scalars_go_negative_and_to_their_thresholds(verify, parameter, original, candidate):
    options, parameters = "--arg n=1000 --arg p=5", f"float* x, float* y, {parameter}"
    texts = (elementwise(f"y[i] = {value};", options, parameters) for value in (original, candidate))
    assert not verify(*texts).equivalent


@pytest.mark.parametrize(
    ("parameters", "value", "original", "candidate"),
    [
        ("float* x, float* y, float p", "0.37", "x[i] > p", "x[i] >= p"),
        ("int* x, float* y, int p", "500", "x[i] < p", "x[i] <= p"),
        ("int* x, float* y, int p", "-100", "x[i] == p ? 0 : y[n + x[i]]", "y[n + x[i]]"),
    ],
)
def test_data_is_also_equal_to_the_scalars(verify, parameters, value, original, candidate):
    options = f"--arg n=1000 --arg p={value}"
    texts = (elementwise(f"y[i] = {one};", options, parameters) for one in (original, candidate))
    assert not verify(*texts).equivalent


def test_an_input_that_is_given_as_ones_has_ties_too(verify):
    assert not verify(each("v > 0", options="--arg x=[n]:ones"), each("v >= 0")).equivalent


def test_a_launch_of_one_large_size_is_sampled_on_special_values(verify):
    kernel = """// mapo: --grid 4096 --block 256
    __global__ void mask(const float* x, float* y) {{
        int i = blockIdx.x * 256 + threadIdx.x;
        y[i] = x[i] {} 0;
    }}"""
    assert "whole numbers" in verify(kernel.format(">"), kernel.format(">=")).reason


def test_an_original_that_amplifies_rounding_noise_sets_no_standard(verify):
    """The difference of two equal sums, divided by its own size."""
    body = "float a = 0, b = 0; EACH(a += 0.3f * v; b += 0.3f * x[i * k + {}])"
    body += " y[i] = k < 70 ? a : (a - b) / (fabsf(a - b) + 1e-30f);"
    original, candidate = (rows(body.format(at)) for at in ("k - 1 - j", "(j + k / 2) % k"))
    verdict = verify(original, candidate)
    assert verdict.equivalent, verdict.reason
    assert "not at the given sizes" in verdict.reason
    assert not verify(original, candidate.replace("? a :", "? -a :")).equivalent


@settings(max_examples=25, derandomize=True)
@given(st.integers(0, 3000), st.integers(0, 3000), st.sampled_from([1, 0.25, None]))
def test_planted_values_do_not_depend_on_the_range_that_is_read(start, length, share):
    spec = BufferSpec(np.dtype([("key", "i1"), ("value", "f2")]))
    data = Planted(Pattern((math.inf, 7.0, 1e30), (-100, 1000), share), spec, "x", 1)
    whole = data[0:6000]
    assert data[start : start + length].tobytes() == whole[start : start + length].tobytes()
    assert set(whole["value"][np.abs(whole["value"]) > 2].tolist()) == {math.inf, 7.0}
    assert set(whole["key"][whole["key"] < 0].tolist()) == {-100}


@pytest.mark.parametrize(
    ("dtype", "step"), [(np.dtype("f4"), 2**-21), (np.dtype("f2"), 2**-8), (BFLOAT16, 2**-5)]
)
def test_a_constants_neighbours_are_those_of_its_type(dtype, step):
    assert sorted(with_neighbours([6.0, 0.0], dtype)) == [6 - step, 6, 6 + step]


def test_a_tuned_configuration_may_need_its_sizes_but_not_other_data(write):
    first = read_kernel(write(each("v > 0")))
    for value, is_right in (("v > 0 && n % 8 == 0", True), ("v >= 0 && n % 8 == 0", False)):
        assert judge_configuration(first, read_kernel(write(each(value), "b.cu"))).is_right == is_right


def test_a_variance_that_cancels_in_a_few_short_rows_may_be_summed_in_another_order(verify):
    def normalized(column, epsilon="1e-5f"):
        body = f"""{{
            float sum = 0, squares = 0;
            for (int c = 0; c < 3; ++c) {{ float v = x[i * 3 + {column}]; sum += v; squares += v * v; }}
            y[i] = (x[i * 3] - sum / 3) * rsqrtf(squares / 3 - sum * sum / 9 + {epsilon});
        }}"""
        return elementwise(body, "--arg n=20000 --assume distinct")

    verdict = verify(normalized("c"), normalized("2 - c"))
    assert verdict.equivalent, verdict.reason
    assert not verify(normalized("c"), normalized("2 - c", "1.1e-5f")).equivalent
