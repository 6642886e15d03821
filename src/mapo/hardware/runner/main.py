"""The command line of a bundle's run.py."""

import argparse
import json
import math
import signal
import sys
from pathlib import Path

from mapo.errors import MapoError
from mapo.hardware.runner.formats import RESULTS_NAME, Result, read_manifest, read_results

_LONGEST_SECONDS = 7 * 86_400


def main(folder: Path) -> int:
    arguments = _parser().parse_args()
    # A batch system's notice then unwinds as Ctrl-C does, and stops the worker.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(folder, arguments)
    except ImportError as error:
        print(f"this needs NumPy and cuda-bindings 13: {error}", file=sys.stderr)
        return 2
    except MapoError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Run this Mapo bundle on the GPU. A second run resumes.")
    parser.add_argument("--results", type=Path, metavar="FILE", help=f"default: {RESULTS_NAME} in the bundle")
    parser.add_argument("--seconds", type=_seconds, help="stop after this long")
    parser.add_argument("--job-seconds", type=_seconds, help="give up on one job after this long")
    parser.add_argument("--describe", action="store_true", help="only show which GPU this is")
    parser.add_argument(
        "--launch", type=int, metavar="JOB", help="only launch this job twice, for a profiler"
    )
    return parser


def _seconds(text: str) -> float:
    seconds = float(text) if text.replace(".", "", 1).isdecimal() else math.nan
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise argparse.ArgumentTypeError(f"give a number above 0 and up to {_LONGEST_SECONDS}")
    return seconds


def _run(folder: Path, arguments: argparse.Namespace) -> None:
    # Here, so that a missing package gives a message.
    from mapo.hardware.runner.driver import open_device
    from mapo.hardware.runner.launching import launch_twice
    from mapo.hardware.runner.schedule import job_title, run_jobs

    if arguments.describe:
        print(json.dumps(open_device()))
        return
    manifest = read_manifest(folder)
    if arguments.launch is not None:
        launches = {index: job["launch"] for index, job in enumerate(manifest["jobs"]) if "launch" in job}
        if arguments.launch not in launches:
            raise MapoError(f"job {arguments.launch} launches no kernel")
        open_device()
        launch_twice(folder, launches[arguments.launch])
        return
    manifest["seconds"] = arguments.seconds or manifest["seconds"]
    manifest["job_seconds"] = arguments.job_seconds or manifest["job_seconds"]
    path, total = arguments.results or folder / RESULTS_NAME, len(manifest["jobs"])
    for result in run_jobs(folder, manifest, path):
        line = f"{result['job'] + 1}/{total} {job_title(result)}: {_summary(result)}"
        print(ascii(line)[1:-1], flush=True)
    done = len({result["job"] for result in read_results(path)[1]})
    print(f"{path} holds {done} of {total} jobs." + " The same command goes on from here." * (done < total))


def _summary(result: Result) -> str:
    if result["status"] != "done":
        return f"{result['status']}, {result['message']}"
    median_us = result["values"].get("median_us")
    differences = [
        f"differs from the {other}: {text}" for other, text in result.get("checks", {}).items() if text
    ]
    return ", ".join(["done" if median_us is None else f"{median_us:.1f} us", *differences])
