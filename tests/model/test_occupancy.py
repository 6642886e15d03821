import pytest

from mapo.errors import InputError
from mapo.gpus import load_gpu
from mapo.model.occupancy import occupancy

KIB = 1024


@pytest.mark.parametrize(
    ("gpu", "threads", "registers", "shared", "blocks", "limiter"),
    [
        ("h100", 256, 32, 0, 8, "warps"),
        ("h100", 256, 33, 0, 6, "registers"),  # 33 round up to 40: 12 warps a scheduler
        ("h100", 32, 16, 0, 32, "blocks"),
        ("rtx4070", 32, 16, 0, 24, "blocks"),
        ("rtx4070", 1024, 16, 0, 1, "warps"),
        ("rtx4070", 33, 168, 0, 6, "registers"),  # 33 threads take two warps
        ("a100", 128, 32, 41 * KIB, 3, "shared memory"),  # four would fit, but for 1 KiB reserved in each
        ("t4", 128, 32, 16 * KIB, 4, "shared memory"),  # which Turing does not reserve
    ],
)
def test_blocks_on_an_sm(gpu, threads, registers, shared, blocks, limiter):
    result = occupancy(load_gpu(gpu), threads, registers, shared)
    assert (result.blocks_per_sm, result.limiter) == (blocks, limiter)


@pytest.mark.parametrize(("shared", "l1"), [(0, 120), (4, 96), (8, 64), (48, 28)])
def test_l1_is_what_the_carve_out_leaves(shared, l1):
    assert occupancy(load_gpu("rtx4070"), 256, 32, shared * KIB).l1_bytes == l1 * KIB


def test_a_block_that_cannot_launch_is_refused():
    with pytest.raises(InputError, match="too little room for its registers"):
        occupancy(load_gpu("h100"), 1024, 65, 0)
