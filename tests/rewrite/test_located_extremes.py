"""A shared loop finds the same maximum or minimum, and the same one of several that tie."""

import numpy as np
import pytest
from support.rewriting import assert_equivalent, execute, kernel_of, rewrite, rewritten_kernel

from mapo.rewrite import IllegalStepError

SHARINGS = [
    "cudaize y=i:4; reduce p x=8",
    "cudaize y=i:2; reduce p x=32; vectorize p 4",
    "cudaize y=i:1; reduce p x=64",
    "cudaize x=i:8; coarsen i 2; reduce p y=4; jam p",
]


def searching(update, first="0", position="int"):
    """The small integers of `a` often tie."""
    return kernel_of(f"""\
// mapo: --grid ceil(m/64) --block 64 --arg m=9 --arg k=200
__global__ void search(const int* a, float* value, int* where, int m, int k) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= m) return;
    float best = {first};
    {position} at = 77;
    for (int p = 0; p < k; ++p) {{ float v = a[i * k + p]; {update} }}
    value[i] = best;
    where[i] = at;
}}
""")


@pytest.mark.parametrize("steps", SHARINGS)
@pytest.mark.parametrize(
    ("update", "first", "expected"),
    [
        ("if (v > best) { best = v; at = p; }", "-1", np.argmax),
        ("if (best > v) { at = p; best = v; }", "1e9f", np.argmin),
    ],
)
def test_the_first_of_a_tie_wins(update, first, expected, steps):
    original = searching(update, first)
    candidate = rewritten_kernel(original, steps)
    device, _, faults = execute(candidate)
    rows = device.contents("a", 0, 9 * 200).reshape(9, 200)
    assert not faults
    assert (rows == rows.max(axis=1, keepdims=True)).sum() > 2 * len(rows)
    np.testing.assert_array_equal(device.contents("where", 0, 9), expected(rows, axis=1))
    for k in (0, 3, 71):
        assert_equivalent(original, candidate, {"k": k})


@pytest.mark.parametrize("first", ["a[i * k + 5]", "1e9f"])
def test_a_start_that_nothing_beats_keeps_its_position(first):
    original = searching("if (v > best) { best = v; at = p; }", first)
    assert_equivalent(original, rewritten_kernel(original, SHARINGS[0]), {"m": 50, "k": 12})


def test_it_keeps_the_order_of_floats_and_assumes_nothing_about_zeros():
    result = rewrite(searching("if (v > best) { best = v; at = p; }"), SHARINGS[0], keep_order=True)
    assert not [text for text in result.assumptions if "-0" in text]


@pytest.mark.parametrize(
    ("update", "position"),
    [
        ("if (v >= best) { best = v; at = p; }", "int"),
        ("if (v > best) { best = v; at = k - p; }", "int"),
        ("if (v + at > best) { best = v + at; at = p; }", "int"),
        ("if (v > best) { best = v; at = p; } else at = 0;", "int"),
        ("if (v > best) { best = v; at = p; } best -= 1;", "int"),
        ("if (v > best) { best = v; at = p; }", "signed char"),
        ("if (best == 0 || v < best) { best = v; at = p; }", "int"),
        ("if (best == -1 || v < best) { best = v; at = p; }", "int"),
        ("if (best != best || v < best) { best = v; at = p; }", "int"),
        ("if (at == -1 || v < best) { best = v; at = p; }", "int"),
    ],
)
def test_anything_else_is_refused(update, position):
    with pytest.raises(IllegalStepError, match="passes between iterations of p"):
        rewrite(searching(update, position=position), SHARINGS[0])
