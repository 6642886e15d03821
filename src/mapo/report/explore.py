"""The result of `explore`."""

import csv
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType

from mapo.analysis.sweep import Design, Exploration
from mapo.analysis.table import METRICS
from mapo.atomic_write import write_atomically
from mapo.report.documents import document, fields_of
from mapo.report.plots import plotting
from mapo.report.terminal import bullets, count, duration, indented, plain, printable, table

_HIT_RATES = ("l1tex__t_sector_pipe_lsu_mem_global_op_ld_hit_rate.pct", "lts__t_sector_hit_rate.pct")
_COUNTS = ("lts__t_sectors_srcunit_tex_op_read.sum", "dram__bytes_read.sum")


def exploration_document(exploration: Exploration) -> dict[str, Any]:
    return document(**fields_of(exploration))


def exploration_report(exploration: Exploration) -> RenderableType:
    names = list(exploration.baseline.settings)
    titles = (*names, "time", "speed-up", "L1 hits", "L2 hits", "L2 sectors\nread", "DRAM bytes\nread")
    rows = table("", *(f">{title}" for title in titles), "limiter")
    for design in (exploration.baseline, *exploration.designs):
        rows.add_row(
            "as built" if design is exploration.baseline else "",
            *(_figure(value) for value in design.settings.values()),
            duration(design.time_us),
            f"{exploration.baseline.time_us / design.time_us:.2f}x",
            *(f"{design.metrics[name]:.1f}%" for name in _HIT_RATES),
            *(count(design.metrics[name]) for name in _COUNTS),
            design.limiter,
        )
    title = plain(f"{exploration.kernel} on variants of {exploration.gpu}, predicted", "bold")
    return Group(title, indented(rows), bullets(exploration.warnings, "yellow"))


def write_exploration(exploration: Exploration, path: Path) -> None:
    """One row a design. Every cell is a number or one of Mapo's own names."""
    rows = [
        {**design.settings, "time_us": design.time_us, "limiter": design.limiter, **design.metrics}
        for design in exploration.designs
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode())


def plot_exploration(exploration: Exploration, path: Path) -> None:
    """The first figure runs along the axis, with a line for each choice of the others."""
    across, *others = exploration.baseline.settings
    lines: dict[str, list[Design]] = defaultdict(list)
    for design in sorted(exploration.designs, key=lambda design: design.settings[across]):
        lines[", ".join(f"{name}={_figure(design.settings[name])}" for name in others)].append(design)
    with plotting(path, (12, 4)) as figure:
        time_axes, *rate_axes = figure.subplots(1, 1 + len(_HIT_RATES))
        for label, designs in lines.items():
            ticks = [_figure(design.settings[across]) for design in designs]
            time_axes.plot(ticks, [design.time_us for design in designs], marker="o", label=label)
            for axes, name in zip(rate_axes, _HIT_RATES, strict=True):
                axes.plot(ticks, [design.metrics[name] for design in designs], marker="o")
                axes.set(xlabel=across, ylabel=f"{METRICS[name]} (%)", ylim=(-2, 102))
        time_axes.set(xlabel=across, ylabel="time (µs)", ylim=(0, 1.1 * time_axes.get_ylim()[1]))
        figure.suptitle(printable(f"{exploration.kernel} on variants of {exploration.gpu}, predicted"))
        if others:
            figure.legend(loc="outside right upper", fontsize="small")


def _figure(value: float) -> str:
    for suffix, size in (("M", 2**20), ("K", 2**10)):
        if value >= size and value % size == 0:
            return f"{value / size:g}{suffix}"
    return f"{value:.10g}"
