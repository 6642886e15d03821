from typing import Annotated

import typer

from mapo.cli.answer import answer
from mapo.cli.options import Json


def gpus(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Print this GPU as a file that --gpu reads.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the GPUs, and say which were checked against measurements."""
    from mapo.gpus import format_gpu, list_gpus, load_gpu
    from mapo.report.gpus import gpus_document, gpus_report

    chosen = [load_gpu(name)] if name else list_gpus()
    if name and not as_json:
        print(format_gpu(chosen[0], whole=True), end="")
    else:
        answer(as_json, gpus_document(chosen), gpus_report(chosen))
