"""Whatever nest a random cooperation gives must compute what the author's kernel does on the emulator."""

from functools import cache
from random import Random

import pytest
from support.random_cooperation import random_kernel
from support.rewriting import assert_equivalent, execute, kernel_of, resized, rewritten_kernel

from mapo.rewrite.ir.checking import check
from mapo.rewrite.lifting import lift
from mapo.rewrite.safeguards import original_of, untestable_overlaps

SEEDS = range(24)


@cache
def case(seed):
    original = kernel_of(random_kernel(Random(seed)))
    return original, lift(original)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_nest_is_right_or_the_note_says_why_there_is_none(seed):
    original, lifted = case(seed)
    if lifted.nest is None:
        assert "no parallel loop nest, because" in lifted.notes[-1]
        return
    check(lifted.nest)
    threads = " ".join(f"{d}={axis.index.name}:2" for d, axis in zip("xyz", lifted.nest.axes, strict=False))
    if untestable_overlaps(original_of(original)):
        original = kernel_of(f"// mapo: --assume distinct\n{original.source.text}")
    candidate = rewritten_kernel(original, f"cudaize {threads}")
    for n in (150, 5):
        if not execute(resized(original, n=n))[2]:
            assert_equivalent(original, candidate, {"n": n})


def test_the_property_is_not_met_by_refusing():
    assert sum(case(seed)[1].nest is not None for seed in SEEDS) >= len(SEEDS) / 2
