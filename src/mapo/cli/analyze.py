import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mapo.cli.answer import answer, answering_faults
from mapo.cli.folders import folder_status, run_on_folder
from mapo.cli.options import CacheModel, FileOrFolder, Html, Json, PredictorChoice, Ray, with_launch_options
from mapo.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from mapo.analysis import Analysis
    from mapo.analysis.surveyed import KernelOutcome
    from mapo.kernel import Kernel
    from mapo.launch import LaunchOptions
    from mapo.pipeline import Pipeline


@with_launch_options
def analyze(
    file: FileOrFolder,
    options: "LaunchOptions",
    exact: Annotated[
        bool, typer.Option("--exact", help="Run every block instead of a sample, however long that takes.")
    ] = False,
    cache_model: CacheModel = "drda",
    predictor: PredictorChoice = "analytic",
    html: Html = None,
    sarif: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the findings as SARIF, for code scanning in CI."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Exit with status 1 if a kernel is worse than in this earlier --json output."
        ),
    ] = None,
    max_slowdown: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT", help="How much slower than in --baseline a kernel may be.  [default: 5%]"
        ),
    ] = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Show which lines waste memory traffic, and what that costs."""
    from mapo import api
    from mapo.analysis.surveyed import survey_kernel
    from mapo.api.reporting import require_targets, write_reports
    from mapo.frontends.pipelines import read_launches
    from mapo.gating import judge, parse_slowdown, read_baseline
    from mapo.pipeline import Pipeline
    from mapo.report.gate import gate_fields, gate_report

    if max_slowdown is not None and baseline is None:
        raise InputError("--max-slowdown needs --baseline")
    allowed = parse_slowdown(max_slowdown)
    old = read_baseline(baseline) if baseline else None
    read = None if file.is_dir() else read_launches(file, options)
    kernel = read.interface if isinstance(read, Pipeline) else read
    require_targets([html, sarif], [baseline, *(kernel.inputs if kernel else ())])

    command = functools.partial(api.analyze, exact=exact, cache_model=cache_model, predictor=predictor)
    entries = (
        [survey_kernel(kernel, lambda one: command(read or one))]
        if kernel
        else run_on_folder(file, options, command, ray)
    )
    gate = judge(entries, old, allowed, whole=not (kernel or options.kernel)) if old else None
    write_reports(file, entries, gate, html=html, sarif=sarif)

    verdict = {"gate": gate_fields(gate)} if gate else {}
    with answering_faults(as_json, kernel=entries[0].kernel, **verdict):
        document, report = _file_answer(read, entries[0]) if read else _folder_answer(entries)
    answer(as_json, {**document, **verdict}, gate_report(gate) if gate else report)
    raise typer.Exit(gate.status if gate else folder_status(entries))


def _file_answer(
    kernel: "Kernel | Pipeline", entry: "KernelOutcome[Analysis]"
) -> "tuple[dict[str, Any], RenderableType]":
    from mapo.faults import KernelFaultError
    from mapo.frontends import as_dispatched
    from mapo.pipeline import Pipeline
    from mapo.report.analysis import analysis_document, analysis_report

    if entry.result is None:
        raise KernelFaultError(entry.faults)
    shown = kernel if isinstance(kernel, Pipeline) else as_dispatched(kernel)
    return analysis_document(entry.result), analysis_report(shown, entry.result)


def _folder_answer(entries: "list[KernelOutcome[Analysis]]") -> "tuple[dict[str, Any], RenderableType]":
    from mapo.report.analysis import analysis_document, analysis_summary
    from mapo.report.survey import survey_document, survey_report

    return survey_document(entries, analysis_document), survey_report(entries, analysis_summary)
