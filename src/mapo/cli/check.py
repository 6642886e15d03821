from typing import TYPE_CHECKING

from mapo.cli.answer import answer
from mapo.cli.options import File, Json, with_launch_options

if TYPE_CHECKING:
    from mapo.kernel import LaunchOptions


@with_launch_options
def check(file: File, options: "LaunchOptions", as_json: Json = False) -> None:
    """Find races, bad accesses, divergent barriers and unwritten shared memory."""
    from mapo import api
    from mapo.kernel import read_kernel
    from mapo.report.faults import check_document, check_report

    result = api.check(read_kernel(file, options))
    answer(as_json, check_document(result), check_report(result), ok=not result.errors)
