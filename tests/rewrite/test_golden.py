"""What recipes emit, beside its input. `pytest --refresh-golden` writes the expected files anew."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.rewriting import assert_equivalent

from mapo.frontends import read_kernel, read_kernel_text
from mapo.rewrite import Constraints, apply_recipe, parse_recipe
from mapo.rewrite.output import launch_options, rewritten_file

GOLDEN = Path(__file__).parent / "golden"
EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = sorted(path.stem for path in GOLDEN.glob("*.recipe"))
SIZES = [((37, 75, 19), 0), ((136, 132, 24), 0), ((8, 132, 12), 1), ((1, 1, 1), 0)]


def rewritten(name):
    original = read_kernel(GOLDEN / f"{name}.cu")
    recipe = parse_recipe((GOLDEN / f"{name}.recipe").read_text())
    result = apply_recipe(original, recipe, Constraints())
    source = rewritten_file(original, str(recipe), result, GOLDEN).source
    return original, result, source


@pytest.mark.parametrize("name", NAMES)
def test_the_emitted_code_is_as_expected_and_computes_the_same(name, request):
    original, result, source = rewritten(name)
    expected = GOLDEN / f"{name}.expected.cu"
    if request.config.getoption("--refresh-golden"):
        expected.write_text(source.text)
    assert source.text == expected.read_text()
    candidate = read_kernel_text(source, launch_options(original, result))
    parameters = {parameter.name for parameter in original.parameters}
    for values, offset in SIZES:
        sizes = {size: value for size, value in zip("mnk", values, strict=True) if size in parameters}
        assert_equivalent(original, candidate, sizes, offset)


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.cu")))
def test_an_examples_recipe_gives_its_golden_output(name, request):
    """The recipe and the least sizes are the search's, and stand in the output's own comment."""
    expected, original = GOLDEN / "examples" / f"{name}.cu", read_kernel(EXAMPLES / f"{name}.cu")
    recipe = parse_recipe(re.search(r"//   mapo recipe 1\n(//   .*\n)+", expected.read_text())[0])
    condition = "".join(re.findall(r"--if '(.*)'", expected.read_text()))
    least_sizes = tuple((size, int(least)) for size, least in re.findall(r"(\w+) < (\d+)", condition))
    result = apply_recipe(original, recipe, Constraints(), least_sizes)
    text = rewritten_file(original, str(recipe), result, EXAMPLES).source.text
    if request.config.getoption("--refresh-golden"):
        expected.write_text(text)
    assert text == expected.read_text()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_the_emitted_code_builds_with_nvcc_without_warnings(tmp_path):
    whole = tmp_path / "all.cu"
    whole.write_text("".join(f'#include "{GOLDEN / name}.expected.cu"\n' for name in NAMES))
    command = ["nvcc", "-ptx", "-arch=sm_80", "-Werror=all-warnings", whole, "-o", tmp_path / "all.ptx"]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr
