"""Which of the file's launches go through the launcher, and how they are spelled then."""

import pytest
from support.rewriting import recipe_of

import mapo
from mapo.rewrite import Constraints, IllegalStepError
from mapo.rewrite.output import rewritten_file
from mapo.search.recipe_proposer import RecipeProposal

SCALE = """// mapo: --grid ceil(n/128) --block 128 --arg n=1000
__global__ void scale(const float* x, const float* w, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * w[i];
}
"""


@pytest.fixture
def output(write):
    def rewrite(host, steps="cudaize x=i:64; coarsen i 2", source=SCALE, **constraints):
        path = write(f"{source}void host(float* p, float* q, int m) {{\n    {host}\n}}\n")
        kernel, chosen = mapo.load(path), RecipeProposal(recipe_of(steps), Constraints(**constraints))
        return rewritten_file(kernel, chosen.recipe_text, chosen.rewrite(kernel), path.parent)

    return rewrite


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("scale<<<g, b>>>(p, p, q, m);", "scale_launch(g, b, 0, 0, p, p, q, m);"),
        ("scale << <g, b, 0, s >> > (p, p, q, m);", "scale_launch(g, b, 0, s, p, p, q, m);"),
        ("::scale<<<f(m), b, 8>>>(p++, p, q, next());", "scale_launch(f(m), b, 8, 0, p++, p, q, next());"),
        ("scale<<<g, b>>>(ARGUMENTS);", "scale_launch(g, b, 0, 0, ARGUMENTS);"),
        (
            "scale<<<g, b>>>(\n  p, p, // twice\n  q, m);",
            "scale_launch(g, b, 0, 0,\n  p, p, // twice\n  q, m);",
        ),
        (
            "\n#define GO(k) scale<<<g, b>>>(p, p, q, k)",
            "\n#define GO(k) scale_launch(g, b, 0, 0, p, p, q, k)",
        ),
    ],
)
def test_a_direct_launch_keeps_its_own_grid_block_and_arguments(output, old, new):
    result = output(old)
    assert f"    {new}\n" in result.source.text
    assert not any(note.startswith("Line") for note in result.notes)


@pytest.mark.parametrize(
    "launch",
    [
        "cudaLaunchKernel((void*)scale, g, b, args);",
        "scale<<<SHAPE>>>(p, p, q, m);",
        "\n#ifdef OTHER\n#define scale other\n#endif\nscale<<<g, b>>>(p, p, q, m);",
        "scale<<<g, b>>>(p, p, q, m); }\n#ifdef OTHER\n__global__ void scale(int*) {}\n#endif\nvoid last() {",
        "auto scale = other; scale<<<g, b>>>(p, p, q, m);",
        "[](void (*scale)(float*)) { scale<<<g, b>>>(0); };",
        "\n#define GO(scale) scale<<<g, b>>>(p, p, q, m)",
        "\n#define SHAPE g, b\nscale<<<SHAPE, 0, s>>>(p, p, q, m);",
    ],
)
def test_any_other_use_stays_and_the_kernel_takes_any_block(output, launch):
    result = output(launch)
    assert launch in result.source.text
    assert any("still runs the original code" in note for note in result.notes)
    assert "__launch_bounds__(1024)" in result.source.text


def test_a_variable_of_the_kernels_name_is_no_launch(output):
    result = output("float scale = 2; p[0] = scale;")
    assert "scale_as_written" not in result.source.text


def test_a_kept_launch_is_not_edited(output):
    launch = "scale<<<grid, block>>>(p, p, q, m);"
    assert launch in output(launch, "cudaize x=i:128", keep_launch=True).source.text


def test_a_kept_launch_in_another_file_may_have_any_block(output):
    text = output("", "cudaize x=i:128", keep_launch=True).source.text
    values = {"x": "[n]:ones", "w": "[n]:arange", "y": "[n]:zeros"}
    kernel = mapo.load(source=text, kernel="scale", grid=1, block=1024, args=values)
    assert mapo.run(kernel).buffers["y"].tolist() == list(range(1000))


@pytest.mark.parametrize(
    ("arguments", "restricted"),
    [("p, p, q", "xwy"), ("p, q, p", "w"), ("p, q, q", "x"), ("p, NULL, NULL", "xwy")],
)
def test_pointers_that_a_launch_makes_one_buffer_are_not_restricted(output, arguments, restricted):
    text = output(f"scale<<<8, 128>>>({arguments}, m);", "restrict").source.text
    assert "".join(name for name in "xwy" if f"__restrict__ {name}" in text) == restricted


def test_an_array_that_one_of_several_launches_overwrites_is_not_read_only(output):
    host = "scale<<<8, 128>>>(p, q, q, m); scale<<<8, 128>>>(p, q, p, m);"
    with pytest.raises(IllegalStepError, match="writes x"):
        output(host, "copy_to_texture x")


def test_the_launcher_is_named_with_its_namespace(output):
    source = f"namespace ops {{\n{SCALE}}}\nusing namespace ops;\n"
    assert (
        "ops::scale_launch(g, b, 0, 0, p" in output("scale<<<g, b>>>(p, p, q, m);", source=source).source.text
    )


def test_a_macro_with_ceil_in_its_name_changes_nothing(output):
    texts = [output(f"scale<<<{name}(m), 128>>>(p, p, q, m);").source.text for name in ("ceil_div", "blocks")]
    assert texts[0].replace("ceil_div", "blocks") == texts[1]


def test_a_launch_that_may_be_of_an_overload_defined_elsewhere_stays(output):
    source = f"__global__ void scale(const float*, const float*, float*, long);\n{SCALE}"
    assert (
        "scale<<<g, b>>>(p, p, q, 8L);" in output("scale<<<g, b>>>(p, p, q, 8L);", source=source).source.text
    )


@pytest.mark.parametrize(
    "host",
    [
        "\n#define GO(name) name##le<<<g, b>>>(p, p, q, m)\nGO(sca);",
        "short_name::scale<<<g, b>>>(p, p, q, m);",
    ],
)
def test_a_launch_under_a_pasted_name_or_an_alias_still_runs(output, host):
    source = f"namespace ops {{\n{SCALE}}}\nnamespace short_name = ops;\nusing namespace ops;\n"
    assert "scale_as_written" in output(host, source=source).source.text
