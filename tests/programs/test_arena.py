import contextlib
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from mapo.programs.arena import BASE, CAPACITY, SIZE, Arena


@given(st.lists(st.integers(1, 2**33) | st.integers(-5, -1), max_size=30))
def test_blocks_lie_apart_and_within_the_capacity(steps):
    with contextlib.closing(Arena()) as arena:
        for step in steps:
            if step > 0:
                fits = step <= CAPACITY - sum(block.data.size for block in arena.blocks)
                assert (arena.allocate(step) is not None) == fits
            elif arena.blocks:
                address = arena.blocks[step % len(arena.blocks)].address
                assert [arena.free(address), arena.free(address)] == [True, False]
        assert all(one.end < other.address for one, other in pairwise(arena.blocks))


def test_addresses_are_used_again_once_they_run_out():
    with contextlib.closing(Arena()) as arena:
        kept = arena.allocate(8)
        kept.data[:] = 1
        for _ in range(3 * SIZE // 2**33):
            block = arena.allocate(2**33)
            assert kept.end < block.address < block.end < BASE + SIZE
            assert block.data[0] == 0
            block.data[0] = 2
            arena.free(block.address)
        assert kept.data.tolist() == [1] * 8
