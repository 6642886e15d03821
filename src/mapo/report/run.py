"""The result of `run`."""

from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType

from mapo.emulator import Run
from mapo.report.documents import document
from mapo.report.faults import fault_fields, faults_report
from mapo.report.terminal import indented, plain, table


def run_document(run: Run, output: Path) -> dict[str, Any]:
    buffers = {name: {"dtype": str(array.dtype), "length": array.size} for name, array in run.buffers.items()}
    warnings = [fault_fields(fault) for fault in run.faults]
    return document(output=output, buffers=buffers, printed=run.printed, warnings=warnings)


def run_report(run: Run, output: Path) -> RenderableType:
    buffers = table("buffer", ">elements", "type")
    for name, array in run.buffers.items():
        buffers.add_row(plain(name), f"{array.size:,}", plain(str(array.dtype)))
    printed = [plain(run.printed.removesuffix("\n"))] if run.printed else []
    return Group(*printed, faults_report(run.faults), plain(f"Wrote {output}", "bold"), indented(buffers))
