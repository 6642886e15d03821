"""What the file's own launches do need not be what its `// mapo:` line says."""

import pytest

import mapo
from mapo.rewrite import Freedoms, IllegalStepError, parse_recipe
from mapo.rewrite.output import rewritten_file
from mapo.search.candidates import build_candidate
from mapo.search.strategy import RecipeProposal

SCALE = """// mapo: --grid ceil(n/128) --block 128 --arg n=1000
__global__ void scale(const float* x, const float* w, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * w[i];
}
"""
BATCHED = """const int BATCH = 8;
// mapo: --grid ceil(n/128),BATCH --block 128 --arg n=1000
__global__ void clear(float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, b = blockIdx.y;
    if (i < n) y[b * n + i] = 0;
}
"""


def proposal(*steps, **freedoms):
    return RecipeProposal(parse_recipe("\n".join(["mapo recipe 1", *steps]), "recipe"), Freedoms(**freedoms))


@pytest.fixture
def output(write):
    def rewrite(source, host, chosen):
        path = write(f"{source}void host(float* p, float* q, int m) {{\n    {host}\n}}\n")
        kernel = mapo.load(path)
        return rewritten_file(kernel, chosen.recipe_text, chosen.rewrite(kernel), path.parent)

    return rewrite


def test_a_kernel_that_traps_under_other_blocks_gets_its_own_though_the_comment_stays(output):
    result = output(SCALE, "scale<<<(m + 511) / 512, 512>>>(p, p, q, m);", proposal("cudaize x=i:128"))
    assert "scale<<<(m + 127) / 128, 128>>>" in result.source.text
    assert "traps" in result.notes[0]


@pytest.mark.parametrize("grid", ["m / 512 + 1", "(m - 1) / 512 + 1", "max(1, (m + 511) / 512)", "1024"])
def test_a_launch_that_was_valid_with_nothing_to_do_stays_valid(output, grid):
    host = f"int blocks = {grid}; scale<<<blocks, 512>>>(p, p, q, m);"
    text = output(SCALE, host, proposal("cudaize x=i:128")).source.text
    assert "scale<<<((m + 127) / 128 > 1 ? (m + 127) / 128 : 1), 128>>>" in text
    assert "if (n <= 0) return;" in text


def test_a_kept_launch_is_not_edited_and_its_block_is_an_assumption(output):
    launch = "scale<<<grid, block>>>(p, p, q, m);"
    text = output(SCALE, launch, proposal("cudaize x=i:128", keep_launch=True)).source.text
    assert launch in text
    assert "Every launch has block 128" in text


@pytest.mark.parametrize(
    ("arguments", "restricted"),
    [("p, p, q", "xwy"), ("p, q, p", "w"), ("p, q, q", "x"), ("p, NULL, NULL", "xwy")],
)
def test_pointers_that_a_launch_makes_one_buffer_are_not_restricted(output, arguments, restricted):
    result = output(SCALE, f"scale<<<8, 128>>>({arguments}, m);", proposal("restrict"))
    assert "".join(name for name in "xwy" if f"__restrict__ {name}" in result.source.text) == restricted
    assert any("one buffer" in note for note in result.notes) == (restricted != "xwy")


def test_an_array_that_one_of_several_launches_overwrites_is_not_read_only(output):
    host = "scale<<<8, 128>>>(p, q, q, m); scale<<<8, 128>>>(p, q, p, m);"
    with pytest.raises(IllegalStepError, match="writes x"):
        output(SCALE, host, proposal("copy_to_texture x"))


@pytest.mark.parametrize(
    ("host", "follows"),
    [
        ("clear<<<dim3(m / 128, BATCH), 128>>>(p, m);", True),
        ("int all = BATCH; dim3 grid(m / 128, all); clear<<<grid, 128>>>(p, m);", True),
        ("dim3 grid; grid.y = BATCH; grid.x = m / 128; clear<<<grid, 128>>>(p, m);", True),
        ("dim3 grid(m / 128, left); clear<<<grid, 128>>>(p, m);", False),
    ],
)
def test_a_launch_keeps_an_extent_that_the_comment_does_not_give(output, host, follows):
    result = output(BATCHED, host, proposal("cudaize x=i:64 y=b:1"))
    assert (host not in result.source.text) == follows
    assert any("needs BATCH" in note for note in result.notes) != follows


def test_a_constant_is_not_named_outside_its_namespace(output):
    source = SCALE.replace("ceil(n/128)", "N/128").replace("i < n", "i < N")
    launch = "ops::scale<<<ops::N / 128, 128>>>(p, p, q, m);"
    result = output(
        f"namespace ops {{\nconst int N = 1024;\n{source}}}\n", launch, proposal("cudaize x=i:64")
    )
    assert launch in result.source.text


def test_the_header_of_a_template_says_which_instance_was_verified(write):
    source = SCALE.replace("float", "T").replace("__global__", "template <class T>\n__global__")
    candidate = build_candidate(mapo.load(write(source), kernel="scale<float>"), proposal("restrict"))
    assert "only scale<float> was" in candidate.kernel.source.text
