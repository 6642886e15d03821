import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.emulated import execute, launch

LANES = np.arange(32, dtype=np.int32)
SHUFFLES = """
__global__ void k(int* out, int n, int width) {
    int t = threadIdx.x;
    out[t] = __shfl_sync(~0u, t, n, width);
    out[t + 32] = __shfl_up_sync(~0u, t, n, width);
    out[t + 64] = __shfl_down_sync(~0u, t, n, width);
    out[t + 96] = __shfl_xor_sync(~0u, t, n, width);
}"""


@given(st.integers(0, 31), st.sampled_from([2, 4, 8, 16, 32]))
def test_shuffles_stay_in_their_segment(n, width):
    out, place = np.zeros((4, 32), np.int32), LANES % width
    launch(SHUFFLES, out, n, width)
    assert (out[0] == LANES - place + n % width).all()
    assert (out[1] == np.where(place >= n, LANES - n, LANES)).all()
    assert (out[2] == np.where(place + n < width, LANES + n, LANES)).all()
    assert (out[3] == np.where((LANES ^ n) // width <= LANES // width, LANES ^ n, LANES)).all()


def mask_of(flags):
    return sum(1 << int(lane) for lane in np.flatnonzero(flags))


@given(st.lists(st.integers(-2, 2), min_size=32, max_size=32))
def test_votes_matches_and_reductions_by_half_warp(values):
    values, halves = np.int32(values), np.where(LANES < 16, 0xFFFF, 0xFFFF0000).astype(np.uint32)
    text = """vote.sync.ballot.b32 $0, $6, $7; vote.sync.all.pred $1, $6, $7; match.any.sync.b32 $2, $5, $7;
        redux.sync.add.s32 $3, $5, $7; redux.sync.min.s32 $4, $5, $7"""
    types = (np.uint32, np.bool, np.uint32, np.int32, np.int32)
    got = zip(*execute(text, types, values, values != 0, halves), strict=True)
    for lane, row in enumerate(got):
        mine = lane // 16 == LANES // 16
        ballot, peers = mask_of(mine & (values != 0)), mask_of(mine & (values == values[lane]))
        assert row == (ballot, values[mine].all(), peers, values[mine].sum(), values[mine].min())


def test_lanes_meet_across_different_shuffle_instructions():
    code = """__global__ void k(int* out) {
        int t = threadIdx.x;
        if (t % 2) out[t] = __shfl_xor_sync(~0u, t * 10, 1);
        else atomicAdd(out + t, __shfl_down_sync(~0u, t, 1));
    }"""
    launch(code, out := np.zeros(32, np.int32))
    assert (out == np.where(LANES % 2, LANES - 1, (LANES + 1) * 10)).all()


def test_lanes_that_have_exited_are_not_waited_for():
    code = (
        "__global__ void k(unsigned* out) { if (threadIdx.x < 5) out[threadIdx.x] = __ballot_sync(~0u, 1); }"
    )
    launch(code, out := np.zeros(5, np.uint32))
    assert (out == 31).all()


def in_turn(update, start, values):
    seen = [start]
    for value in values:
        seen.append(update(seen[-1], value))
    return seen[-1], seen[:-1]


@pytest.mark.parametrize(
    ("ctype", "dtype", "call", "update"),
    [
        ("int", np.int32, "atomicSub(p, v)", lambda old, v: old - v),
        ("int", np.int32, "atomicMin(p, -v)", lambda old, v: min(old, -v)),
        ("int", np.int32, "atomicCAS(p, v, v + 3)", lambda old, v: v + 3 if old == v else old),
        ("unsigned", np.uint32, "atomicInc(p, v)", lambda old, v: 0 if old >= v else old + 1),
        ("unsigned", np.uint32, "atomicDec(p, v)", lambda old, v: v if old == 0 or old > v else old - 1),
        ("unsigned long long", np.uint64, "atomicXor(p, v)", lambda old, v: old ^ v),
        ("float", np.float32, "atomicExch(p, v)", lambda old, v: v),
        ("float", np.float32, "atomicAdd(p, v)", lambda old, v: old + v),
        ("double", np.float64, "atomicAdd_block(p, v)", lambda old, v: old + v),
        ("__half", np.float16, "atomicAdd(p, v)", lambda old, v: old + v),
    ],
)
def test_atomics_apply_lane_by_lane(ctype, dtype, call, update):
    code = (
        "#include <cuda_fp16.h>\n" * (ctype == "__half")
        + f"""
    __global__ void k({ctype}* p, {ctype}* io) {{ auto v = io[threadIdx.x]; io[threadIdx.x] = {call}; }}"""
    )
    values = np.random.default_rng(0).integers(1, 9, 64).tolist()
    launch(code, total := np.array([5], dtype), io := np.array(values, dtype), block=64)
    assert (total[0], io.tolist()) == in_turn(update, 5, values)


def test_vector_atomics():
    code = "__global__ void k(float4* p) { atomicAdd(p, make_float4(1, 2, threadIdx.x, -1)); }"
    launch(code, total := np.zeros(4, np.float32))
    assert total.tolist() == [32, 64, 496, -32]
