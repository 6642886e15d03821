"""Sizes at which a rewrite is predicted to lose are left to the original."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from support.inline_workers import InlineWorkers
from support.rewriting import kernel_of, recipe_of, resized

import mapo
from mapo.compiler.nvrtc import run_nvrtc
from mapo.errors import InputError
from mapo.faults import KernelFaultError
from mapo.launch import LaunchOptions, format_options, parse_options
from mapo.launch.option_text import split_words
from mapo.rewrite import Constraints, apply_recipe
from mapo.search.candidates import build_candidate
from mapo.search.recipe_proposer import RecipeProposal
from mapo.search.small_sizes import deferring_small_sizes

SUMS = """\
namespace ops {
// mapo: --kernel ops::sums<float> --grid ceil(m/128) --block 128 --arg m=8192 --arg n=512
template <typename T> __global__ void sums(const T* x, T* y, int m, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < m) { T v = 0; for (int j = 0; j < n; ++j) v += x[i * n + j]; y[i] = v; }
}
}
"""
PLAIN = re.sub(r"\bT\b", "float", SUMS.replace("template <typename T> ", "").replace("<float>", ""))
ANOTHER_FILE = """\
namespace ops { void sums_launch(dim3, dim3, size_t, cudaStream_t, const float*, float*, int, int); }
int main() {
    float *x, *y;
    cudaMallocManaged(&x, 128 * 256 * sizeof(float));
    cudaMallocManaged(&y, 128 * sizeof(float));
    for (int i = 0; i < 128 * 256; ++i) x[i] = 1;
    for (int n = 1; n <= 256; n *= 256) {
        ops::sums_launch(1, 128, 0, 0, x, y, 128, n);
        cudaDeviceSynchronize();
        if (y[0] != n || y[127] != n) return 1;
    }
}
"""
A_WARP_A_ROW = "cudaize y=i:4; reduce j x=32"


def finished(original, steps, **forbidden):
    proposal = RecipeProposal(recipe_of(steps), Constraints(**forbidden))
    return deferring_small_sizes(original, build_candidate(original, proposal), InlineWorkers()).kernel


@pytest.fixture(scope="module")
def sums():
    original = kernel_of(SUMS)
    return original, kernel_of(finished(original, A_WARP_A_ROW).source.text)


@pytest.mark.parametrize("n", [1, 4, 16, 64])
def test_the_outputs_own_lines_never_launch_something_slower(sums, n):
    before, after = (mapo.analyze(resized(each, n=n)) for each in sums)
    assert after.time_us <= 1.05 * before.time_us
    if n in (1, 64):  # 31 of a warp's lanes would idle, or none
        assert after.kernel == ("ops::sums_original<float>" if n == 1 else "ops::sums<float>")


def test_a_launch_that_is_given_is_the_one_analysed(sums):
    given = resized(sums[1], n=1).with_options(LaunchOptions(grid=sums[1].options.grid))
    assert mapo.analyze(given).kernel == "ops::sums<float>"


def test_a_fault_of_the_rewritten_kernel_is_found_at_a_size_that_is_left_to_the_original(sums):
    text = sums[1].source.text
    broken = kernel_of(text.replace("v = warp_sum(v);", "v = warp_sum(v) + 1;"))
    assert not mapo.verify(resized(sums[0], m=64, n=1), resized(broken, m=64, n=1)).equivalent


def test_check_and_run_take_the_rewritten_kernel_at_every_size(sums):
    broken = kernel_of(sums[1].source.text.replace("v = warp_sum(v);", "__trap();"))
    small = resized(broken, m=64, n=1)
    assert [fault.kind for fault in mapo.check(small).errors] == ["trap"]
    with pytest.raises(KernelFaultError):
        mapo.run(small)


def test_the_report_shows_the_kernel_that_it_analysed(sums, write, cli):
    shown = cli("analyze", write(sums[1].source.text), "--arg", "n=1").out
    assert "ops::sums_original<float> on h100" in shown and "warp_sum" not in shown


def test_a_program_gets_from_the_launcher_what_the_lines_say(write, tmp_path):
    original = mapo.load(write(PLAIN))
    recipe = write(str(recipe_of(A_WARP_A_ROW)), "rows.recipe")
    result = mapo.optimize(original, recipe=recipe, output=tmp_path / "fast.cu")
    assert any("Change it to sums_launch(" in note for note in result.notes)
    profile = mapo.profile([write(ANOTHER_FILE, "main.cu"), result.output])
    assert (profile.exit_status, profile.faults) == (0, ())
    launched = [launch.kernel for launch in profile.launches]
    assert launched == ["ops::sums_original", "ops::sums"]
    assert launched == [mapo.analyze(mapo.load(result.output, args={"n": n})).kernel for n in (1, 256)]


@pytest.mark.parametrize(
    ("prototype", "word"),
    [("", "static"), ("", "inline"), ("static __global__ void sums(const float*, float*, int, int);", "")],
)
def test_a_launcher_is_private_where_several_files_may_hold_the_kernel(prototype, word):
    original = kernel_of(
        PLAIN.replace("// mapo", f"{prototype}\n// mapo").replace("\n__global__", f"\n{word} __global__")
    )
    output = apply_recipe(original, recipe_of(A_WARP_A_ROW), Constraints(), (("n", 8),))
    assert "static inline void sums_launch(" in output.below


def test_a_file_with_no_launch_still_builds_with_nvrtc(sums):
    text = sums[1].source.text
    assert "void sums_launch(" in text
    assert run_nvrtc("k.cu", text, [], ["-arch=compute_80"], "ops::sums_original<float>").ptx


def test_a_second_rewrite_keeps_the_first_ones_limit(sums):
    again = finished(sums[1], "unroll_to_depth 1")
    assert again.options.other_launch == sums[1].options.other_launch


def test_options_that_follow_a_second_launch_are_the_kernels_own(sums):
    options = sums[1].options
    words = split_words(" ".join([*format_options(options, Path()), "--gpu=t4"]), sums[1].location)
    assert parse_options(words, folder=Path()) == replace(options, gpu="t4")


def test_a_kept_launch_gets_no_second_kernel():
    output = finished(kernel_of(SUMS), "cudaize x=i:128; unroll j 8", keep_launch=True)
    assert "sums_original" not in output.source.text


def test_an_embedding_made_at_batch_8_keeps_its_vectors_at_batch_1():
    original = mapo.load(Path(__file__).parents[2] / "benchmarks" / "embedding.cu")
    steps = "cudaize x=column:32 y=token_column:8 z=token_row:1; coarsen column 8; vectorize column 8"
    output = finished(original, steps)
    stores = [each for each in mapo.analyze(resized(output, batch=1)).accesses if each.op == "store"]
    assert sum(each.requests for each in stores) == 1024 * 768 // (8 * 32)


@pytest.mark.parametrize("line", ["--if n<8", "--if n<8 --kernel k --grid 1", "--if"])
def test_a_second_launch_needs_a_kernel_and_a_shape(line):
    with pytest.raises(InputError, match="--if takes a condition"):
        kernel_of(SUMS.replace("template", f"// mapo: {line}\ntemplate"))
