"""The result of `gpus`."""

from collections.abc import Sequence
from typing import Any

from rich.console import Group, RenderableType

from mapo.gpus import DEFAULT_GPU, Gpu
from mapo.report.documents import document
from mapo.report.terminal import plain, table


def gpus_document(gpus: Sequence[Gpu]) -> dict[str, Any]:
    return document(gpus=list(gpus))


def gpus_report(gpus: Sequence[Gpu]) -> RenderableType:
    rows = table("name", "GPU", "arch", ">SMs", ">MHz", ">L2 MiB", ">GB/s", "checked against measurements")
    for gpu in gpus:
        figures = (gpu.sms, gpu.clock_mhz, gpu.l2.size / 2**20, gpu.dram.bandwidth_gbs)
        checked = plain(gpu.checked) if gpu.checked else plain("no", "dim")
        rows.add_row(plain(gpu.name), plain(gpu.title), gpu.arch, *(f"{one:g}" for one in figures), checked)
    hint = f"\nThe default is {DEFAULT_GPU}. `mapo gpus NAME` gives every figure of one, with its source."
    return Group(rows, plain(hint, "dim"))
