"""Predicting a kernel, on one GPU or on variants of it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mapo.api.keywords import PathLike, several
from mapo.atomic_write import require_writable
from mapo.errors import InputError
from mapo.kernel import Kernel
from mapo.pipeline import Pipeline

if TYPE_CHECKING:
    from mapo.analysis import Analysis
    from mapo.analysis.sweep import Exploration
    from mapo.progress import Progress
    from mapo.search.predictors import Predictor


def analyze(
    kernel: Kernel | Pipeline,
    *,
    exact: bool = False,
    cache_model: Literal["drda", "hlrda"] = "drda",
    predictor: PathLike = "analytic",
) -> Analysis:
    """Counts for each line, the predicted time, and findings ranked by the time that they cost.

    Of a pipeline they are totals, and `parts` has the analysis of each launch.
    """
    from mapo.analysis.pipelines import analyze_pipeline
    from mapo.analysis.remembering import remembered_analysis
    from mapo.frontends import as_dispatched

    if isinstance(kernel, Pipeline):
        return analyze_pipeline(
            kernel, lambda one: analyze(one, exact=exact, cache_model=cache_model, predictor=predictor)
        )
    if kernel.executable.is_sequential:
        raise InputError(
            "this is sequential C, not a kernel; run `mapo optimize` on it first, and analyse the"
            " CUDA that it writes",
            kernel.location,
        )
    kernel, learned = as_dispatched(kernel), open_predictor(predictor)
    analysis = remembered_analysis(kernel, exact=exact, cache_model=cache_model)
    return learned.correct(kernel, analysis) if learned else analysis


def open_predictor(choice: PathLike) -> Predictor | None:
    """`choice` is analytic, which gives None, the name of shipped weights, or a folder of trained ones."""
    if choice == "analytic":
        return None
    from mapo.learn.predictor.learned import open_learned

    return open_learned(os.fspath(choice))


def explore(
    kernel: Kernel,
    settings: Mapping[str, Sequence[float | str]],
    *,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    progress: Progress | None = None,
) -> Exploration:
    """The kernel on every combination of GPU figures, as in `{"l1.size": ["32K", "64K"]}`.

    `output` is a CSV file to save, and `plot` a .png, .svg or .pdf.
    """
    from mapo.analysis.sweep import sweep_designs
    from mapo.report.explore import plot_exploration, write_exploration
    from mapo.report.plots import require_plottable

    if output is not None:
        require_writable(Path(output), kernel.inputs)
    if plot is not None:
        require_plottable(Path(plot), kernel.inputs)
    result = sweep_designs(kernel, {name: several(values) for name, values in settings.items()}, progress)
    if output is not None:
        write_exploration(result, Path(output))
    if plot is not None:
        plot_exploration(result, Path(plot))
    return result
