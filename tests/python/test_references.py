import sys

import numpy as np
import pytest
import torch

import mapo

SOFTMAX = """
#include <cuda_bf16.h>
__global__ void softmax(const ELEMENT* x, ELEMENT* y, int cols) {
    x += blockIdx.x * cols, y += blockIdx.x * cols;
    float top = START, sum = 0;
    for (int i = 0; i < cols; i++) top = fmaxf(top, x[i]);
    for (int i = 0; i < cols; i++) sum += __expf((float)x[i] - top);
    for (int i = threadIdx.x; i < cols; i += 32) y[i] = SCALE * __expf((float)x[i] - top) / sum;
}
"""
EACH = """
__global__ void each(float* x, float* y, int n) {
    int i = blockIdx.x * 64 + threadIdx.x;
    %s
}
"""


def softmax(dtype=torch.float32, **defines):
    x = torch.randn(6, 100, generator=torch.Generator().manual_seed(0)).to(dtype)
    ctype = "float" if dtype == torch.float32 else "__nv_bfloat16"
    defines = {"ELEMENT": ctype, "START": "-INFINITY", "SCALE": 1, **defines}
    args = {"x": x, "y": torch.empty_like(x), "cols": 100}
    kernel = mapo.load(source=SOFTMAX, grid=6, block=32, args=args, defines=defines)
    return mapo.verify(lambda x: {"y": x.softmax(-1)}, kernel)


def each(statement, **options):
    args = {"x": "[n]", "y": "[n]", "n": 256}
    return mapo.load(source=EACH % statement, grid="ceil(n/64)", block=64, args=args, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_right_kernel_passes(dtype):
    verdict = softmax(dtype)
    assert verdict
    assert sum(trial.result == "passed" for trial in verdict.trials) >= 8


def test_a_maximum_that_starts_at_zero_passes_allclose_but_not_this():
    verdict = softmax(START=0)
    assert not verdict
    assert verdict.trials[0].result == "passed"
    assert "large negative values" in repr(verdict)


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float32, "1.0002f"), (torch.bfloat16, "1.012f")])
def test_a_slightly_wrong_constant_fails(dtype, scale):
    assert not softmax(dtype, SCALE=scale)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("y[i] = x[i] > 0.5f ? x[i] : 0;", "goes out of bounds at line 4"),
        ("if (i < n) y[i] = x[i] >= 0.5f ? x[i] : 0;", "is 0.5, and the reference gives 0.0"),
        ("if (i < n) { y[i] = x[i] > 0.5f ? x[i] : 0; x[i] = 1; }", "changes x[0]"),
        ("if (i < n) { y[i / 2] = 0; y[i] = x[i] > 0.5f ? x[i] : 0; }", "races"),
    ],
)
def test_what_one_random_input_hides(statement, reason):
    verdict = mapo.verify(lambda x: {"y": np.where(x > 0.5, x, 0)}, each(statement))
    assert not verdict.equivalent
    assert reason in verdict.reason


def of_types(statement, types, **args):
    source = EACH.replace("float* x, float* y", types) % f"if (i < n) {{ {statement} }}"
    args = {"x": "[n]", "y": "[n]", "n": 256, **args}
    return mapo.load(source=source, grid="ceil(n/64)", block=64, args=args, assume="finite")


@pytest.mark.parametrize("limit", [np.finfo(np.float16).max, 1e9])
def test_a_dropped_clamp_fails(limit):
    def clamped(x):
        return {"y": np.minimum(x, np.float32(limit))}

    assert not mapo.verify(clamped, each("if (i < n) y[i] = x[i];", assume="finite"))
    assert mapo.verify(clamped, each(f"if (i < n) y[i] = fminf(x[i], {float(limit)}f);"))


@pytest.mark.parametrize(
    ("statement", "reference", "is_right"),
    [
        ("y[i] = x[i] / 2;", lambda x: {"y": x // 2}, False),
        ("y[i] = x[i] >> 1;", lambda x: {"y": x // 2}, True),
        ("y[i] = (float)x[i];", lambda x: {"y": x}, False),
        ("y[i] = x[i] * x[i];", lambda x: {"y": x.astype(np.int64) ** 2}, True),
        ("y[i] = 1 << x[i];", lambda x: {"y": 2**x}, True),
        ("y[i] = x[x[i] % n];", lambda x, n: {"y": x[x % n]}, True),
        (
            "int s = 0; for (int j = 0; j < x[i]; j++) s = 3 * s + 1; y[i] = s;",
            lambda x: {"y": 3**x // 2},
            True,
        ),
    ],
)
def test_made_up_integers_vary_unless_they_steer_the_kernel(statement, reference, is_right):
    assert mapo.verify(reference, of_types(statement, "int* x, int* y")).equivalent == is_right


@pytest.mark.parametrize(("ctype", "given"), [("float", 1.0), ("bool", True)])
def test_a_scalar_that_the_kernel_ignores(ctype, given):
    for statement, is_right in (("y[i] = x[i];", False), ("y[i] = a * x[i];", True)):
        kernel = of_types(statement, f"float* x, float* y, {ctype} a", a=given)
        assert mapo.verify(lambda x, a: {"y": a * x}, kernel).equivalent == is_right


def test_a_kernel_that_counts_on_zeros_is_told_so():
    def verdict(statement, y):
        return mapo.verify(lambda x: {"y": x}, of_types(statement, "float* x, float* y", y=y))

    assert not verdict("y[i] += x[i];", "[n]")
    assert "as long as the caller fills y first" in verdict("y[i] += x[i];", "[n]:zeros").reason
    assert "caller" not in verdict("y[i] = x[i];", "[n]:zeros").reason


@pytest.mark.parametrize(("test", "is_right"), [(">", True), (">=", False)])
def test_ties_reach_the_code_that_the_given_sizes_miss(test, is_right):
    kernel = each(f"""if (n % 2 == 0 && i < n / 2) {{
        float2 v = ((float2*)x)[i];
        ((float2*)y)[i] = make_float2(v.x > 0.5f, v.y > 0.5f);
    }}
    if (n % 2 && i < n) y[i] = x[i] {test} 0.5f;""")
    assert mapo.verify(lambda x: {"y": (x > 0.5).astype(x.dtype)}, kernel).equivalent == is_right


def test_trials_keep_to_assumptions():
    verdict = mapo.verify(lambda x: {"y": -x}, each("y[i] = -x[i];", assume="n % 64 == 0"))
    assert verdict
    assert {trial.scalars["n"] for trial in verdict.trials} > {256}


def test_a_nan_counts_only_where_the_reference_handles_it():
    relu = each("if (i < n) y[i] = fmaxf(x[i], 0);")
    assert mapo.verify(lambda x: {"y": np.maximum(x, 0)}, relu)
    copy = "if (i < n) y[i] = x[i];"
    assert not mapo.verify(lambda x: {"y": np.where(x == x, x, 0)}, each(copy))
    assert mapo.verify(lambda x: {"y": np.where(x == x, x, 0)}, each(copy, assume="finite"))


def test_one_lost_term_of_a_long_sum_fails():
    source = """__global__ void total(const float* x, float* y, int n) {
        float sum = 0;
        for (int i = threadIdx.x; i < n - LOST; i += 256) sum += x[i];
        atomicAdd(y, sum);
    }"""
    args = {"x": torch.full((200_000,), 0.1), "y": torch.zeros(()), "n": 200_000}
    for lost in (0, 1):
        kernel = mapo.load(source=source, grid=1, block=256, args=args, defines={"LOST": lost})
        assert mapo.verify(lambda x: {"y": x.sum()}, kernel).equivalent == (not lost)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda z: {"y": z}, "takes `z`, and the kernel's arguments are x, y, n"),
        (lambda x: {"out": x}, "returns `out`, and the buffers are x, y"),
        (lambda x: {"y": x[1:]}, r"shape \[255\] for y, which has \[256\]"),
        (lambda x: x, "return buffers by name"),
        (lambda x: {"y": x.softmax(-1)}, r"test_references.py:\d+: the reference raises AttributeError"),
    ],
)
def test_a_reference_that_does_not_fit(reference, message):
    with pytest.raises(mapo.InputError, match=message):
        mapo.verify(reference, each("if (i < n) y[i] = x[i];"))


def test_from_the_command_line(cli, write, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    file = write(EACH % "if (i < n) y[i] = 2 * x[i];")
    python = write(
        "print('hello')\ndef twice(x): return {'y': x + x}\ndef same(x): return {'y': x}\n", "ref.py"
    )
    launch = ["--grid=ceil(n/64)", "--block=64", "--arg=n=100", "--arg=x=[n]", "--json"]
    assert cli("verify", file, "--reference", f"{python}:twice", *launch).json["equivalent"]
    assert cli("verify", file, "--reference", f"{python}:same", *launch).status == 1
    assert "there are: twice, same" in cli("verify", file, "--reference", f"{python}:other", *launch).err


@pytest.mark.parametrize(("base", "is_right"), [(10000, True), (10001, False)])
@pytest.mark.parametrize("written", ["positions", "torch", "numpy", "complex", "imported"])
def test_a_large_angle_may_be_off_by_its_own_rounding(written, base, is_right):
    source = f"""__global__ void wave(const int* places, float* y) {{
        y[blockIdx.x * 48 + threadIdx.x] = sinf(places[blockIdx.x] / powf({base}, threadIdx.x / 48.f));
    }}"""
    args = {"places": np.arange(8, dtype=np.int32) * 900, "y": np.zeros((8, 48), np.float32)}

    def from_positions(places):
        return {"y": np.sin(np.outer(places, 1e4 ** (-np.arange(48) / 48)))}

    angles, sin = np.outer(args["places"], 1e4 ** (-np.arange(48) / 48)), np.sin
    references = {
        "positions": from_positions,
        "torch": lambda: {"y": torch.outer(torch.arange(8) * 900.0, 1e4 ** (-torch.arange(48) / 48)).sin()},
        "numpy": lambda: {"y": np.sin(angles)},
        "complex": lambda: {"y": np.exp(1j * angles).imag},
        "imported": eval("lambda: {'y': sin(angles)}", {"sin": sin, "angles": angles}),
    }
    kernel = mapo.load(source=source, grid=8, block=48, args=args)
    assert mapo.verify(references[written], kernel).equivalent == is_right
    assert np.sin is sin


@pytest.mark.parametrize(("sine", "is_right"), [("sin", True), ("sinf", False)])
def test_an_angle_in_double_has_only_the_rounding_of_a_double(sine, is_right):
    source = f"__global__ void wave(double* y) {{ y[threadIdx.x] = {sine}(1 + threadIdx.x / 128.); }}"
    kernel = mapo.load(source=source, grid=1, block=32, args={"y": np.zeros(32)})
    assert mapo.verify(lambda: {"y": np.sin(1 + np.arange(32) / 128)}, kernel).equivalent == is_right
