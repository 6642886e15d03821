"""Predicted traffic under the names that Nsight Compute gives its counters."""

from mapo.model.timing import Workload

# Name, then the field, space and operation to sum.
_SUMS = (
    ("l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum", "requests", "global", "load"),
    ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", "transactions", "global", "load"),
    ("l1tex__t_requests_pipe_lsu_mem_global_op_st.sum", "requests", "global", "store"),
    ("l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum", "transactions", "global", "store"),
    ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum", "transactions", "shared", "load"),
    ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum", "transactions", "shared", "store"),
    ("lts__t_sectors_srcunit_tex_op_read.sum", "l2_sectors", None, "load"),
    ("lts__t_sectors_srcunit_tex_op_read_lookup_miss.sum", "l2_misses", None, "load"),
    ("lts__t_sectors_srcunit_tex_op_write.sum", "l2_sectors", None, "store"),
)


def nsight_metrics(workload: Workload, registers: int) -> dict[str, float]:
    traffic = workload.traffic
    total = traffic.total
    l1_sectors = total("transactions", "global") + total("transactions", "local")
    return {
        **{name: round(total(field, space, op)) for name, field, space, op in _SUMS},
        "l1tex__t_sector_pipe_lsu_mem_global_op_ld_hit_rate.pct": _percent(
            total("l1_hits", "global", "load"), total("transactions", "global", "load")
        ),
        "l1tex__t_sector_hit_rate.pct": _percent(total("l1_hits"), l1_sectors),
        "lts__t_sector_hit_rate.pct": _percent(total("l2_sectors") - total("l2_misses"), total("l2_sectors")),
        "dram__bytes_read.sum": round(traffic.dram_read_bytes),
        "dram__bytes_write.sum": round(traffic.dram_write_bytes),
        "smsp__inst_executed.sum": round(workload.sass_counts.sum()),
        "launch__registers_per_thread": registers,
        "sm__maximum_warps_per_active_cycle_pct": _percent(workload.occupancy.fraction, 1),
    }


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 2) if whole else 0.0
