import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.synthetic import LANES, sample_of, traffic_of

from mapo.analysis.effort import QUICK

MB = 2**20


def sweeps(lines, times, name="load a"):
    return lambda *_: [(name, 32 * line + LANES) for _ in range(times) for line in range(lines)]


def copy(x, y, z, warp):
    first = 32 * (8 * x + warp)
    return [("load a", first + LANES), ("store c", first + LANES)]


@pytest.mark.parametrize("model", ["drda", "hlrda"])
@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 400), st.integers(0, 40)), min_size=1, max_size=60),
    st.integers(32, 48),
)
def test_one_warp_hits_as_in_a_plain_sectored_lru_cache(model, stream, size):
    requests = [("store a" if stores else "load a", first + step * LANES) for stores, first, step in stream]
    cache, hits = {}, 0
    for name, indices in requests:
        for sector in sorted(set(indices // 8)):
            valid = cache.pop(sector // 4, set())
            hits += name == "load a" and sector in valid
            cache[sector // 4] = valid | {sector}
            if len(cache) > size:
                del cache[next(iter(cache))]
    waiting = [event for request in requests for event in (request, "barrier")]
    traffic, _ = traffic_of(sample_of(lambda *_: waiting), {"l1.ways": size}, l1_lines=size, model=model)
    assert traffic.total("l1_hits", op="load") == pytest.approx(hits)


def test_warps_that_read_one_line_together_hit_in_flight_and_all_wait():
    traffic, breakdown = traffic_of(sample_of(sweeps(1, 1), warps=8))
    assert (breakdown.compulsory_misses, breakdown.hits_in_flight, breakdown.hits) == (4, 28, 0)
    assert traffic.sites[0].waits_for_dram == 1


def test_a_sweep_through_more_than_l1_holds_misses_for_capacity():
    _, breakdown = traffic_of(sample_of(sweeps(100, 3)), {"l1.ways": 64}, l1_lines=64)
    assert (breakdown.compulsory_misses, breakdown.capacity_misses, breakdown.conflict_misses) == (
        400,
        800,
        0,
    )


def test_a_direct_mapped_cache_misses_for_conflict_where_an_associative_one_hits():
    sampled = sample_of(sweeps(60, 3))
    assert traffic_of(sampled, {"l1.ways": 64}, l1_lines=64)[1].conflict_misses == 0
    _, direct = traffic_of(sampled, {"l1.ways": 1}, l1_lines=64)
    assert direct.conflict_misses > 100
    assert direct.capacity_misses == 0


def test_reservations_fail_for_want_of_an_mshr_or_of_a_line():
    sampled = sample_of(lambda *_: [("load a", 32 * LANES), ("load b", 32 * LANES)])
    _, few_mshrs = traffic_of(sampled, {"l1.ways": 64, "l1.mshrs": 32}, l1_lines=64)
    _, few_lines = traffic_of(sampled, {"l1.ways": 8}, l1_lines=8)
    assert (few_mshrs.no_free_mshr > 0, few_mshrs.no_free_line) == (True, 0)
    assert (few_lines.no_free_line > 0, few_lines.no_free_mshr) == (True, 0)


def test_stores_are_written_through_and_fetch_nothing():
    traffic, _ = traffic_of(sample_of(sweeps(10, 5, "store a")))
    assert (traffic.l2_write_sectors, traffic.dram_read_bytes, traffic.dram_write_bytes) == (200, 0, 0)


def test_a_read_before_a_write_fetches_and_a_read_after_it_does_not():
    for order, fetched in ((["load a", "store a"], 128), (["store a", "load a"], 0)):
        traffic, _ = traffic_of(sample_of(lambda *_, order=order: [(name, LANES) for name in order]))
        assert traffic.dram_read_bytes == fetched


def test_blocks_on_different_sms_share_a_line_in_l2_only():
    traffic, _ = traffic_of(sample_of(sweeps(10, 1), grid=(20,)))
    assert (traffic.l2_read_sectors, traffic.total("l2_misses")) == (800, 40)


@pytest.mark.parametrize("megabytes", [64, 4096])
def test_a_copy_reads_everything_and_leaves_half_of_l2_dirty(megabytes):
    sampled = sample_of(copy, grid=(megabytes * 1024,), warps=8, effort=QUICK)
    traffic, _ = traffic_of(sampled, {"l2.size": 16 * MB}, resident=6, effort=QUICK)
    assert traffic.dram_read_bytes == pytest.approx(megabytes * MB, rel=0.01)
    assert megabytes * MB - traffic.dram_write_bytes == pytest.approx(8 * MB, abs=MB + megabytes * MB / 500)


@pytest.mark.parametrize(("megabytes", "share"), [(2, 0), (64, 1)])
def test_a_warm_launch_spares_dram_only_if_its_data_fits(megabytes, share):
    sampled = sample_of(copy, grid=(megabytes * 1024,), warps=8, effort=QUICK)
    traffic, _ = traffic_of(sampled, {"l2.size": 16 * MB}, resident=6, effort=QUICK, warm=True)
    moved = traffic.dram_read_bytes + traffic.dram_write_bytes
    assert moved / (2 * megabytes * MB) == pytest.approx(share, abs=0.02)


def test_a_partitioned_l2_keeps_shared_data_twice():
    def every_sm_reads_all(x, y, z, warp):
        return [("load a", 1024 * (x // 2 % 96) + 32 * LANES)]

    sampled = sample_of(every_sm_reads_all, grid=(2 * 96 * 4,))
    footprint = 96 * 32 * 32
    figures = {"sms": 2, "l2.size": MB // 2, "l2.ways": 256}
    whole, _ = traffic_of(sampled, figures, l1_lines=32)
    halves, _ = traffic_of(sampled, figures | {"l2.partitions": 2}, l1_lines=32)
    assert whole.dram_read_bytes == footprint
    assert halves.dram_read_bytes > 2 * footprint
