"""Gathers the evidence for the visual report, from the trace that an analysis has made anyway."""

from collections import Counter

from mapo.analysis.evidence import Evidence, Flow, Work
from mapo.analysis.findings import AnalyzedLaunch
from mapo.analysis.typical_request import typical_request
from mapo.model.timing.tensor_cores import multiply_adds, peak_rate
from mapo.model.traffic import SECTOR_BYTES, Traffic
from mapo.trace import WARP_SIZE

_FLOATING = {
    "FP16": {"HADD2": 2, "HMUL2": 2, "HFMA2": 4},
    "FP32": {"FADD": 1, "FMUL": 1, "FFMA": 2},
    "FP64": {"DADD": 1, "DMUL": 1, "DFMA": 2},
}


def gather_evidence(subject: AnalyzedLaunch) -> Evidence:
    kernel, gpu, traffic = subject.kernel, subject.gpu, subject.workload.traffic
    first, last = kernel.executable.lines
    return Evidence(
        path=str(kernel.source.path),
        text=kernel.source.text,
        first_line=first,
        last_line=last,
        inputs=tuple(str(path.absolute()) for path in kernel.inputs),
        requests=tuple(
            ((group.place, group.array, group.space, group.op), request)
            for group in subject.groups
            if (request := typical_request(subject.recording, group))
        ),
        to_l1=_flow(traffic, "transactions"),
        to_l2=_flow(traffic, "l2_sectors"),
        to_dram=Flow(traffic.dram_read_bytes, traffic.dram_write_bytes),
        work=_work(subject),
        gpu_title=gpu.title,
        l2_bytes=gpu.l2.size,
        dram_bytes_per_us=1000 * gpu.dram.bandwidth_gbs,
    )


def _flow(traffic: Traffic, sectors: str) -> Flow:
    def moved(*ops: str) -> float:
        return SECTOR_BYTES * sum(
            traffic.total(sectors, space, op) for space in ("global", "local") for op in ops
        )

    return Flow(moved("load"), moved("store", "atomic"))


def _work(subject: AnalyzedLaunch) -> dict[str, Work]:
    gpu, workload = subject.gpu, subject.workload
    cycles_per_us = gpu.sms * (subject.kernel.options.clock_mhz or gpu.clock_mhz)
    runs: Counter[str] = Counter()
    for instruction, count in zip(workload.sass.instructions, workload.sass_counts.tolist(), strict=True):
        if "-RZ, RZ" not in instruction.operands:  # ptxas loads constants with such an HFMA2
            runs[instruction.opcode] += WARP_SIZE * count
    work = {
        precision: Work(
            sum(runs[opcode] * operations for opcode, operations in opcodes.items()),
            2 * getattr(gpu.rates, precision.lower()) * cycles_per_us,
        )
        for precision, opcodes in _FLOATING.items()
    }
    counted = zip(workload.sass.instructions, workload.sass_counts.tolist(), strict=True)
    products = [(count * multiply_adds(one), one) for one, count in counted if count and multiply_adds(one)]
    peak = peak_rate(gpu.rates, max(products, key=lambda pair: pair[0])[1]) if products else gpu.rates.tensor
    work["Tensor"] = Work(2 * sum(terms for terms, _ in products), 2 * peak * cycles_per_us)
    issue_peak = WARP_SIZE * gpu.rates.schedulers * cycles_per_us
    return {**work, "instructions": Work(WARP_SIZE * float(workload.sass_counts.sum()), issue_peak)}
