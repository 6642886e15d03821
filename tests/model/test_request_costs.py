from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mapo.model.coalescing import request_costs

LANES = np.arange(32)


def cost(space, width, indices, active=None, op="load"):
    active = np.ones(32, bool) if active is None else np.array(active)
    addresses = np.where(active, indices, np.asarray(indices)[active.argmax()]) * width
    return {
        name: int(one[0])
        for name, one in request_costs(space, op, width, addresses[None], active[None]).items()
    }


requests = st.tuples(
    st.lists(st.integers(0, 300), min_size=32, max_size=32),
    st.lists(st.booleans(), min_size=32, max_size=32).filter(any),
)


@given(requests, st.sampled_from([1, 2, 4, 8, 16]))
def test_global_counts_equal_the_sets_of_bytes(request, width):
    indices, active = request
    touched = {
        index * width + byte for index, on in zip(indices, active, strict=True) if on for byte in range(width)
    }
    counted = cost("global", width, indices, active)
    assert counted["transactions"] == len({byte // 32 for byte in touched})
    assert counted["lines"] == len({byte // 128 for byte in touched})
    assert counted["ideal"] == -(-len(touched) // 32)
    assert counted["lanes"] == sum(active)


@given(requests, st.sampled_from([1, 2, 4]))
def test_narrow_wavefronts_are_the_most_words_in_one_bank(request, width):
    indices, active = request
    words = {index * width // 4 for index, on in zip(indices, active, strict=True) if on}
    assert cost("shared", width, indices, active)["transactions"] == max(
        Counter(w % 32 for w in words).values()
    )


@given(requests)
def test_atomic_conflicts_are_the_most_lanes_on_one_address(request):
    indices, active = request
    lanes = Counter(index for index, on in zip(indices, active, strict=True) if on)
    assert cost("global", 4, indices, active, "atomic")["atomic_conflicts"] == max(lanes.values()) - 1


@pytest.mark.parametrize(
    ("width", "indices", "wavefronts", "conflicts"),
    [
        (8, LANES, 2, 0),
        (8, LANES * 2, 4, 2),
        (8, LANES % 16, 2, 0),  # the halves are served apart, although they ask for the same words
        (8, LANES // 2, 1, 0),
        (8, LANES * 0, 1, 0),
        (16, LANES, 4, 0),
        (16, LANES * 8, 32, 28),
        (16, LANES // 2, 2, 0),
        (16, LANES * 9, 4, 0),
    ],
)
def test_wide_shared_accesses_go_by_half_and_quarter_warps(width, indices, wavefronts, conflicts):
    counted = cost("shared", width, indices)
    assert (counted["transactions"], counted["bank_conflicts"]) == (wavefronts, conflicts)


def test_an_idle_half_warp_takes_no_wavefront():
    assert cost("shared", 8, LANES, LANES < 16)["transactions"] == 1


@pytest.mark.parametrize(("stride", "cycles"), [(1, 1), (2, 2), (8, 8), (5, 2), (33, 8)])
def test_a_global_request_takes_the_longer_of_its_banks_and_its_tags(stride, cycles):
    assert cost("global", 4, LANES * stride)["l1_cycles"] == cycles


def test_local_memory_is_coalesced_when_threads_use_the_same_index():
    assert cost("local", 4, LANES * 0 + 5)["transactions"] == 4
    assert cost("local", 16, LANES * 0)["transactions"] == 16
    assert cost("local", 4, LANES)["transactions"] == 32


def test_constant_memory_serves_one_address_at_a_time():
    assert cost("constant", 4, LANES // 8)["transactions"] == 4
