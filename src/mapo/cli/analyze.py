from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mapo.cli.answer import answer, answering_faults
from mapo.cli.options import File, Json, with_launch_options

if TYPE_CHECKING:
    from mapo.kernel import LaunchOptions


@with_launch_options
def analyze(
    file: File,
    options: "LaunchOptions",
    exact: Annotated[bool, typer.Option("--exact", help="Run every block, however long it takes.")] = False,
    cache_model: Annotated[Literal["drda", "hlrda"], typer.Option(help="The cache model.")] = "drda",
    as_json: Json = False,
) -> None:
    """Show which lines waste memory traffic, and what that costs."""
    from mapo import api
    from mapo.kernel import read_kernel
    from mapo.report.analysis import analysis_document, analysis_report

    kernel = read_kernel(file, options)
    with answering_faults(as_json, kernel=kernel.name):
        analysis = api.analyze(kernel, exact=exact, cache_model=cache_model)
    answer(as_json, analysis_document(analysis), analysis_report(kernel, analysis))
