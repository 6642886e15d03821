"""Running a bundle on this machine's GPU. It runs as it would anywhere else, in a process of its own."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from mapo.errors import UnsupportedError
from mapo.hardware.bundle import Bundle, write_runner
from mapo.hardware.results import Measurements, load_results
from mapo.hardware.runner.formats import DeviceFacts
from mapo.progress import Progress

_ADVICE = (
    "To measure on another machine, prepare a bundle here: `mapo measure FILE --bundle DIR`,"
    " or `mapo calibrate --bundle DIR`."
)


def local_device() -> DeviceFacts:
    """The GPU that measurements would use. An error that mentions bundles if there is none."""
    with tempfile.TemporaryDirectory(prefix="mapo-") as folder:
        write_runner(Path(folder))
        lines: list[str] = []
        try:
            _run(Path(folder), ["--describe"], lines.append)
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}. {_ADVICE}") from None
    device: DeviceFacts = json.loads(lines[-1])
    return device


def run_here(bundle: Bundle, job_seconds: float, progress: Progress | None) -> Measurements:
    def report(line: str) -> None:
        if progress and (match := re.match(r"(\d+)/(\d+) (.*)", line)):
            progress(f"Measuring: {match[3]}", int(match[1]) / int(match[2]))

    with tempfile.TemporaryDirectory(prefix="mapo-") as parent:
        folder = Path(parent, "bundle")
        bundle.write(folder, job_seconds=job_seconds)
        _run(folder, [], report)
        return load_results(folder)


def _run(folder: Path, arguments: Sequence[str], take_line: Callable[[str], None]) -> None:
    log = folder / "errors.log"
    command = [sys.executable, str(folder / "run.py"), *arguments]
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, errors="replace"
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                take_line(line)
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        raise UnsupportedError(log.read_text(errors="replace").strip() or f"status {process.returncode}")
