import numpy as np
from support.rewriting import assert_equivalent, kernel_of, rewritten_kernel

import mapo
from mapo.rewrite import Rewritten
from mapo.rewrite.output import replaced_launch, rewritten_file

OPTIONS = "// mapo: --grid ceil(n/128) --block 128 --arg n=1000\n"
OLD = "__global__ void clear(float* out, int n) {\n    out[0] = 0;\n}"
NEW = "__global__ void clear(float* out, int n) {\n    out[1] = 0;\n}"
RECIPE = "mapo recipe 1\nstep one\n"


def rewrite(path, *, grid=("ceil(n/8)",), block=("32", "8"), shared=None, folder=None, **options):
    rewritten = Rewritten(NEW, grid, block, shared, ("buffers do not overlap",), reorders_floats=False)
    return rewritten_file(mapo.load(path, **options), RECIPE, rewritten, folder or path.parent)


def test_the_header_gives_recipe_assumptions_and_both_launches(write):
    assert rewrite(write(f"int x;\n{OPTIONS}{OLD}\n")).source.text == (
        "int x;\n"
        "// Rewritten by Mapo, with this recipe:\n"
        "//   mapo recipe 1\n"
        "//   step one\n"
        "// buffers do not overlap\n"
        "// The launch was: --grid ceil(n/128) --block 128\n"
        "// mapo: --grid ceil(n/8) --block 32,8 --arg n=1000\n"
        f"{NEW}\n"
    )


def test_other_bytes_stay_and_new_lines_end_as_the_old_ones_do(write):
    head, tail = b"\xef\xbb\xbf// \xc8\xa1\xc5\xbc\r\n", b"  // \xb1\xea\r\n\r\nint   y ;"
    output = rewrite(write(head + (OPTIONS + OLD).replace("\n", "\r\n").encode() + tail)).source.encode()
    assert output.startswith(head + b"// Rewritten")
    assert output.endswith(b"}" + tail)
    assert b"\n" not in output.replace(b"\r\n", b"")


def test_a_byte_order_mark_stays_first(write):
    output = rewrite(write("\ufeff" + OPTIONS + OLD)).source.text
    assert output.startswith("\ufeff// Rewritten")
    assert output.count("\ufeff") == 1


def test_the_output_loads_with_no_options_and_recalls_the_old_launch(write):
    source = f"__global__ void other() {{}}\n\n// Clears.\n{OLD}\n"
    original = mapo.load(write(source), kernel="clear", grid=8, block=128, args={"n": 1000}, defines={"A": 2})
    rewritten = Rewritten(NEW, ("ceil(n/8)",), ("256",), None, (), reorders_floats=False)
    text = rewritten_file(original, RECIPE, rewritten, original.source.path.parent).source.text
    loaded = mapo.load(write(text, "out.cu"))
    assert (loaded.name, loaded.options.grid, loaded.options.defines) == ("clear", ("ceil(n/8)",), {"A": "2"})
    assert (replaced_launch(loaded).grid, replaced_launch(loaded).block) == (("8",), ("128",))


def test_data_that_the_comment_cannot_name_is_reported(write, tmp_path):
    np.save(tmp_path / "data.npy", np.zeros(4, np.float32))
    path = write(OPTIONS.replace("\n", " --arg out=@data.npy\n") + OLD)
    assert "--arg out=@data.npy" in rewrite(path).source.text
    elsewhere = rewrite(path, folder=tmp_path / "elsewhere")
    assert "data.npy" not in elsewhere.source.text
    assert any("data.npy" in note for note in elsewhere.notes)


def test_a_kernel_may_be_defined_outside_its_namespace():
    original = kernel_of("""namespace ops { __global__ void twice(const float*, float*, int); }
// mapo: --grid ceil(n/32) --block 32 --arg n=100
__global__ void ops::twice(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
""")
    assert_equivalent(original, rewritten_kernel(original, "cudaize x=i:64"), {})
