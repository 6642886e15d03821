"""Progress of a long command, on standard error."""

import contextlib
from collections.abc import Iterator

from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from mapo.progress import Progress
from mapo.report.terminal import console, printable


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar in a terminal; in a log, a line for each stage."""
    stderr = console(stderr=True)
    columns = (
        SpinnerColumn(),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    stages: set[str] = set()
    with Bar(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("", total=1)

        def show(activity: str, share_done: float) -> None:
            bar.update(task, description=printable(activity), completed=share_done)
            stage = activity.partition(":")[0]
            if bar.disable and stage not in stages:
                stages.add(stage)
                stderr.print(printable(stage))

        yield show
