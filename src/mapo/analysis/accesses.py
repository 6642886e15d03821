"""Traffic by source line and array."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from mapo.analysis.result import Access
from mapo.compiler import ptx
from mapo.model.traffic import SiteTraffic, Traffic


@dataclass(frozen=True)
class LineTraffic:
    """The instructions of one source line that do one thing to one array."""

    line: int
    array: str
    space: str
    op: str
    rows: dict[int, SiteTraffic]  # by their place in `Traffic.sites`

    def total(self, field: str) -> float:
        return float(sum(getattr(row, field) for row in self.rows.values()))


def by_line(traffic: Traffic, lines: list[int]) -> Iterator[LineTraffic]:
    groups: dict[tuple[int, str, str, str], dict[int, SiteTraffic]] = defaultdict(dict)
    for number, row in enumerate(traffic.sites):
        groups[lines[row.site], row.array, row.space, row.op][number] = row
    for key in sorted(groups, key=lambda key: key[0]):
        yield LineTraffic(*key, groups[key])


def source_lines(module: ptx.Module, path: str, kernel_line: int) -> list[int]:
    """Each instruction's line. One that lies in another file is put at the kernel's first line."""
    locations = (instruction.location for instruction in module.instructions)
    return [(where.line if where.path == path else 0) or kernel_line for where in locations]


def to_access(group: LineTraffic) -> Access:
    counts = [round(group.total(field)) for field in ("requests", "transactions", "ideal")]
    l1_rate = l2_rate = None
    if (group.space, group.op) == ("global", "load"):
        l1_rate = group.total("l1_hits") / group.total("transactions")
        if asked := group.total("l2_sectors"):
            l2_rate = max(1 - group.total("l2_misses") / asked, 0.0)
    return Access(
        group.line, group.array, group.space, group.op, counts[0], counts[1], counts[2], l1_rate, l2_rate
    )
