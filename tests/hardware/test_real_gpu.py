"""`pytest -m gpu` on a machine with a GPU."""

from pathlib import Path

import pytest

import mapo
from mapo.hardware import local_device

pytestmark = pytest.mark.gpu

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module", autouse=True)
def device():
    try:
        return local_device()
    except mapo.UnsupportedError as error:
        pytest.skip(str(error))


def test_examples_give_the_emulators_output():
    kernels = [mapo.load(EXAMPLES / f"{name}.cu") for name in ("transpose", "matmul", "softmax", "histogram")]
    assert [row.checks for row in mapo.measure(kernels).rows] == [{"emulator": ""}] * 4


def test_latency_grows_with_the_level(device):
    gpu = mapo.calibrate()
    assert 10 < gpu.l1.latency < gpu.l2.latency < gpu.dram.latency < 3000
    assert gpu.l1.size >= device["shared_per_sm"]
