"""Progress of a long command, on standard error."""

import contextlib
from collections.abc import Callable, Iterator

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from mapo.report.terminal import console, printable


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Gives a function that takes what is going on and the share done. A log gets a line for each stage."""
    stderr = console(stderr=True)
    columns = (
        SpinnerColumn(),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    stages: set[str] = set()
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("", total=1)

        def show(activity: str, share_done: float) -> None:
            bar.update(task, description=printable(activity), completed=share_done)
            stage = activity.partition(":")[0]
            if bar.disable and stage not in stages:
                stages.add(stage)
                stderr.print(printable(stage))

        yield show
