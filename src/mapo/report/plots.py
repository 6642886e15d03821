"""Saving a plot. Matplotlib is slow to import, so it is imported only when one is asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mapo.atomic_write import open_atomically, require_writable
from mapo.errors import InputError, Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")


def require_plottable(path: Path, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"a plot's name must end in {', '.join(_FORMATS)}", Location(str(path)))
    require_writable(path, inputs)


@contextlib.contextmanager
def plotting(path: Path, size_inches: tuple[float, float]) -> Iterator[Figure]:
    """A figure that is saved when the block ends. Dollar signs in a user's names stay dollar signs."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3}):
        figure = Figure(figsize=size_inches, layout="constrained")
        yield figure
        with open_atomically(path) as stream:
            figure.savefig(stream, format=path.suffix.lower().removeprefix("."), dpi=150)
