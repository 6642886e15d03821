"""The whole search, with its workers, over examples/ at small sizes."""

from contextlib import nullcontext
from pathlib import Path

import pytest
from support.rewriting import assert_equivalent

import mapo
from mapo.search.recipe_proposer import RecipeProposal
from mapo.workers.pool import open_workers

EXAMPLES = Path(__file__).parents[2] / "examples"
SQUARE = {"rows": 1024, "cols": 1024}
# A search costs by its candidates. One that is bound by memory ends soonest where it fills the GPU.
SIZES = {
    "channels_last": {"batch": 2},
    "convolution": {"width": 1024, "height": 1024},
    "dot": {"n": 2**23},
    "histogram": {"n": 2**22},
    "kmeans": {"n": 2**13},
    "layer_norm": {"tokens": 8192, "features": 128},
    "matmul": {"m": 512, "n": 512, "k": 64},
    "matmul_accumulate": {"m": 128, "n": 128, "k": 32},
    "matvec": SQUARE,
    "matvec_transposed": {"rows": 2048, "cols": 4096},
    "nbody": {"n": 256},
    "row_norms": {"rows": 8192},
    "sgemm": {"M": 128, "N": 128, "K": 32},
    "softmax": {"rows": 4096, "cols": 256},
    "stencil_2d": {"nx": 4096, "ny": 2048},
    "stencil_3d": {"nz": 32},
    "sum": {"n": 2**20},
    "syrk": {"n": 128, "k": 32},
    "transpose": SQUARE,
    "transpose_shared": {"width": 2048, "height": 1024},
}


@pytest.fixture(scope="module")
def workers():
    with open_workers() as opened:
        yield opened


@pytest.fixture
def thrifty(workers, monkeypatch):
    """The workers start once, and the report's time after each step, which decides nothing, is left out."""
    monkeypatch.setattr("mapo.search.loop.open_workers", lambda _: nullcontext(workers))
    monkeypatch.setattr(RecipeProposal, "stages", lambda _: [])


def test_every_example_has_a_size():
    assert SIZES.keys() == {path.stem for path in EXAMPLES.glob("*.cu")}


@pytest.mark.parametrize("name", SIZES)
def test_the_search_finds_a_faster_kernel_that_is_right_at_another_size(name, thrifty):
    original = mapo.load(EXAMPLES / f"{name}.cu", args=SIZES[name])
    result = mapo.optimize(original, budget=600)
    assert result.changed and result.speedup > 1.25 and not result.rejections
    assert result.candidates <= 20
    if name == "transpose_shared":  # its own tile, padded and folded, is as fast as a new one
        assert "cudaize" not in result.recipe
    assert_equivalent(original, result.kernel, {size: min(value, 37) for size, value in SIZES[name].items()})
