"""Kernels that look alike to a rule, and need different advice."""

import pytest

from mapo.analysis.analyze import analyze_kernel
from mapo.frontends import read_kernel

KERNEL = """struct Big {{ float a, b, c, d, rest[12]; }};
// mapo: --arg n=64 --gpu h100 {launch}
__global__ void kernel(const float* a, const int* index, Big* big, float* out, int n) {{
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t; float sum = 0;
    {body}
}}"""
WIDE, SMALL = "--grid 8192 --block 256", "--grid 64 --block 256"
BUTTERFLY = (
    "for (int h = 128; h; h /= 2) { __syncthreads(); sum = s[t] - s[t ^ h] + s[t ^ 1];"
    " __syncthreads(); s[t] = sum; }"
)


@pytest.fixture
def findings(write):
    def run(body, launch):
        return analyze_kernel(read_kernel(write(KERNEL.format(body=body, launch=launch)))).findings

    return run


# The kernel, its launch, words of a fix that must be there, and words that no fix may have.
CASES = {
    "rows of a sparse matrix": (
        "for (int k = i * 16 + index[i]; k < i * 16 + 16; k++) sum += a[k]; out[i] = sum;",
        f"{SMALL} --arg index=[16384]:randint(0,8)",
        "each row to a warp",
        "Sort",
    ),
    "one label in each row": (
        "out[i] = a[i * 100 + index[i]];",
        f"{SMALL} --arg index=[16384]:randint(0,100)",
        "Pack the elements",
        "Sort",
    ),
    "a histogram's banks": (
        "__shared__ int s[256]; s[t] = 0; __syncthreads(); atomicAdd(s + index[i], 1); __syncthreads();"
        " out[i] = s[t];",
        f"{SMALL} --arg index=[16384]:randint(0,256)",
        "data picks the banks",
        "Pad the rows",
    ),
    "every other element of a row": (
        "out[threadIdx.y * 512 + i] = a[threadIdx.y * 1024 + 2 * i];",
        "--grid 64 --block 8,8",
        "one vector access",
        "axes",
    ),
    "a value for each row of a block": (
        "out[threadIdx.y * 1024 + i] = a[threadIdx.y * n] + a[4096 + i * 64];",
        "--grid 64 --block 16,16",
        "axes",
        "32 threads wide",
    ),
    "the edge of a tile": (
        "__shared__ float s[8][33]; const float* tile = a + blockIdx.x * 32;"
        " s[t / 32][t % 32] = tile[t / 32 * 4096 + t % 32];\n if (t < 8) s[t][32] = tile[t * 4096 + 32];"
        " __syncthreads(); out[i] = s[t / 32][t % 32 + 1];",
        SMALL,
        "wider tiles",
        "neighbouring threads",
    ),
    "powers": ("out[i] = powf(a[i], 0.3f * n) + sinf(a[i]);", WIDE, "__powf", "index arithmetic"),
    "indices by division": (
        "long long at = i, w = n; ((double*)out)[i] = a[at % w + at / w % (w + 1) + at / (w * w) % (w + 2)];",
        WIDE,
        "reciprocal that the host",
        "__powf",
    ),
    "a butterfly": (
        f"__shared__ float s[256]; s[t] = a[i]; {BUTTERFLY} out[i] = sum;",
        WIDE,
        "shared memory less often",
        "reduce",
    ),
    "a few long rows": (
        "for (int k = t; k < n * 2048; k += 256) sum += a[blockIdx.x * n * 2048 + k]; out[i] = sum;",
        "--grid 16 --block 256",
        "share out each thread's loop",
        "16-byte",
    ),
    "blocks of one warp": ("out[i] = a[i];", "--grid 65536 --block 32", "larger blocks", "Unroll"),
}


@pytest.mark.parametrize(("body", "launch", "right", "wrong"), CASES.values(), ids=CASES)
def test_the_advice_applies(findings, body, launch, right, wrong):
    fixes = " ".join(one.fix for one in findings(body, launch))
    assert right in fixes
    assert wrong not in fixes


def test_lines_with_one_flaw_are_told_and_priced_together(findings):
    body = "".join(f"big[i].{name} = a[i] + index[{k}];\n" for k, name in enumerate("abcd"))
    (finding,) = (one for one in findings(body, "--grid 1024 --block 256") if one.kind == "uncoalesced")
    assert "3 other places" in finding.message
    assert "each field in an array" in finding.fix
