"""Optimizes every example through the `mapo` command, and prints the table of docs/examples.md.

python benchmarks/examples.py [NAME ...] [--gpu h100] [--keep FOLDER] [--start-up]

With --start-up it measures the first run after installing instead, which needs an otherwise idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from mapo.report.terminal import count, duration

EXAMPLES = Path(__file__).parent.parent / "examples"
PLENTY_OF_SECONDS = 600
WARM_UP = EXAMPLES / "transpose.cu"


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_seconds: float  # with its workers, as last seen
    peak_mb: float
    output: str


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--gpu", default="h100")
    parser.add_argument("--keep", type=Path, help="a folder for the optimized files and their JSON")
    parser.add_argument("--start-up", action="store_true")
    arguments = parser.parse_args()
    sources = [
        path for path in sorted(EXAMPLES.glob("*.c*")) if path.stem in (arguments.names or [path.stem])
    ]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        if arguments.start_up:
            os.environ["MAPO_CACHE_DIR"] = scratch
            print_start_up()
        else:
            print_examples(sources, arguments.gpu, arguments.keep or Path(scratch))


def print_start_up() -> None:
    first = mapo("analyze", WARM_UP, "--gpu", "t4")
    later = mapo("analyze", WARM_UP, "--gpu", "a100")
    print(f"first analyze after installing: {first.seconds - later.seconds:.1f} s more than a later one")
    print(f"--help: {statistics.median(mapo('--help').seconds for _ in range(5)):.2f} s\n")


def print_examples(sources: list[Path], gpu: str, folder: Path) -> None:
    print("| Example | Sectors | Wavefronts | Time | Speed-up | Limiter | Over the floor |")
    print("|---|--:|--:|--:|--:|---|--:|")
    folder.mkdir(parents=True, exist_ok=True)
    speedups = []
    for source in sources:
        output = folder / f"{source.stem}.cu"
        search = mapo("optimize", source, "--gpu", gpu, "--json", "-o", output, "--budget", PLENTY_OF_SECONDS)
        (folder / f"{source.stem}.json").write_text(search.output)
        result = json.loads(search.output)
        before, after = result["before"], result["after"]
        cells = [
            source.name,
            *(change(before, after, space) for space in ("global", "shared")),
            f"{duration(before['time_us'])} → {duration(after['time_us'])}",
            f"{result['speedup']:.2f}",
            after["limiter"],
            f"{after['time_us'] / after['floor_us']:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        speedups += [result["speedup"]] * (source.suffix == ".cu")
    if speedups:
        median, mean = statistics.median(speedups), statistics.geometric_mean(speedups)
        print(f"\nover the CUDA examples, predicted: median {median:.2f}, geometric mean {mean:.2f}")


def change(before: dict, after: dict, space: str) -> str:
    totals = [
        sum(access["transactions"] for access in analysis["accesses"] if access["space"] == space)
        for analysis in (before, after)
    ]
    return " → ".join(map(count, totals)) if any(totals) else ""


def mapo(*words: object) -> Timed:
    """Memory is the peak of the sum over the command and its workers, with shared pages counted once."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak, spent = time.perf_counter(), 0, dict[int, float]()
        command = [sys.executable, "-m", "mapo", *map(str, words)]
        process = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        while True:
            try:
                status = process.wait(0.25)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, memory_bytes(process))
                spent |= cpu_seconds(process)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"status {status} from: {' '.join(command)}")
        output.seek(0)
        return Timed(seconds, sum(spent.values()), peak / 2**20, output.read())


def cpu_seconds(process: psutil.Process) -> dict[int, float]:
    """Of the command, and of each worker with the tools that it has run."""
    try:
        workers = {one.pid: sum(one.cpu_times()[:4]) for one in process.children()}
        return {process.pid: sum(process.cpu_times()[:2]), **workers}
    except psutil.Error:
        return {}


def memory_bytes(process: psutil.Process) -> int:
    try:
        return sum(one.memory_full_info().pss for one in (process, *process.children(recursive=True)))
    except psutil.Error:  # one of them has just ended
        return 0


if __name__ == "__main__":
    main()
