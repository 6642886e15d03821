import os
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mapo.model.reuse_distance import FIRST_TOUCH, reuse_distances

accesses = st.lists(st.tuples(st.integers(-3, 12), st.integers(1, 15)), min_size=1, max_size=120)


def distances_of(stream):
    lines, masks = zip(*stream, strict=True)
    return reuse_distances(np.array(lines), np.array(masks, np.uint8))


@given(accesses)
def test_whole_lines_have_their_depth_in_an_lru_stack(stream):
    stack, expected = [], []
    for line, _ in stream:
        expected.append(stack.index(line) if line in stack else FIRST_TOUCH)
        stack = [line, *(other for other in stack if other != line)]
    assert distances_of([(line, 15) for line, _ in stream]).tolist() == [[depth] * 4 for depth in expected]


@given(accesses, st.integers(1, 10))
def test_one_profile_gives_the_hits_of_a_sectored_lru_cache_of_any_size(stream, size):
    cache = {}
    for (line, mask), distances in zip(stream, distances_of(stream), strict=True):
        valid = cache.pop(line, 0)
        cache[line] = valid | mask
        if len(cache) > size:
            del cache[next(iter(cache))]
        assert sum(1 << sector for sector in range(4) if 0 <= distances[sector] < size) == valid & mask


def test_cached_machine_code_runs_without_importing_numba():
    distances_of([(1, 1)])
    script = (
        "import sys, numpy as np; from mapo.model.reuse_distance import reuse_distances;"
        "print(reuse_distances(np.array([7, 8, 7]), np.ones(3, np.uint8))[2, 0], 'numba' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ)
    assert done.stdout.split() == ["1", "False"]
