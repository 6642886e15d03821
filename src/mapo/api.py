"""The public functions. Each mirrors a command, takes kernels and returns a frozen dataclass.

A function imports its package when it is called: `analyze` should not wait for the rewriter to load.
"""

from __future__ import annotations

import math
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

import numpy as np

from mapo.atomic_write import open_atomically, require_writable, write_atomically
from mapo.errors import InputError
from mapo.kernel import Data, Kernel, LaunchOptions, SourceFile, parse_options, read_kernel

if TYPE_CHECKING:
    from mapo.analysis import Analysis
    from mapo.analysis.scoring import Score
    from mapo.analysis.sweep import Exploration
    from mapo.emulator import Check, Run
    from mapo.gpus import Gpu
    from mapo.hardware import Measurements
    from mapo.programs import Profile
    from mapo.progress import Progress
    from mapo.search import Optimization
    from mapo.verifier import Verdict

PathLike = str | os.PathLike[str]
Shape = int | str | Sequence[int | str]


def load(
    path: PathLike,
    *,
    kernel: str | None = None,
    grid: Shape | None = None,
    block: Shape | None = None,
    shared: int | str | None = None,
    args: Mapping[str, Any] | None = None,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Sequence[PathLike] = (),
    fast_math: bool = False,
    gpu: PathLike | None = None,
    cache: Literal["cold", "warm"] | None = None,
    clock: float | None = None,
) -> Kernel:
    """A kernel of a file. The keywords are the launch options, and win over the file's `// mapo:` lines.

    A value in `args` is a number, a NumPy array, or text as `--arg` takes it, such as "[n]:zeros".
    """
    single = {"kernel": kernel, "grid": grid, "block": block, "shared": shared}
    options = _options(defines, include_dirs, fast_math, **single, gpu=gpu, cache=cache, clock=clock)
    for argument in _arguments(args or {}):
        options = argument.overriding(options)
    return read_kernel(Path(path), options)


def analyze(
    kernel: Kernel, *, exact: bool = False, cache_model: Literal["drda", "hlrda"] = "drda"
) -> Analysis:
    """Counts for each line, the predicted time, and findings ranked by the time that they cost."""
    from mapo.analysis import analyze_kernel

    if kernel.c_function:
        raise InputError(
            "this is sequential C; `mapo optimize` makes kernels of it to analyse", kernel.location
        )
    return analyze_kernel(kernel, exact=exact, cache_model=cache_model)


def optimize(
    kernel: Kernel,
    *,
    output: PathLike | None = None,
    recipe: PathLike | None = None,
    keep_order: bool = False,
    keep_launch: bool = False,
    budget: float | None = None,
    measure: bool = False,
    finalists: int = 1,
    progress: Progress | None = None,
) -> Optimization:
    """A faster kernel that has been verified against this one, saved as `output` if that is given.

    `recipe` is a recipe file to replay in place of the search. `budget` is in seconds. With `measure`, this
    machine's GPU chooses among the best few. `finalists` is how many of the best candidates to verify.
    """
    from mapo.rewrite import Freedoms, parse_recipe
    from mapo.search import DEFAULT_BUDGET_SECONDS, Request, optimize_function, replay_recipe, search_kernel

    seconds = DEFAULT_BUDGET_SECONDS if budget is None else budget
    if not 0 < seconds <= 86_400:
        raise InputError(f"--budget is {seconds:g}, and must be above 0 and at most 86400 seconds")
    if output is not None:
        require_writable(Path(output), [*kernel.inputs, *([Path(recipe)] if recipe else [])])
    freedoms = Freedoms(keep_order=keep_order, keep_launch=keep_launch)
    folder = Path(output or kernel.source.path).parent
    request = Request(freedoms, folder, seconds, finalists, measure, progress)
    steps = None if recipe is None else parse_recipe(SourceFile.read(Path(recipe)).text, os.fspath(recipe))

    def improve(one: Kernel, asked: Request) -> Optimization:
        return search_kernel(one, asked) if steps is None else replay_recipe(one, steps, asked)

    result = optimize_function(kernel, request, improve) if kernel.c_function else improve(kernel, request)
    if output is not None and not result.failed:
        write_atomically(Path(output), result.source.encode())
    return result


def verify(original: Kernel, candidate: Kernel, *, keep_order: bool = False) -> Verdict:
    """Whether two kernels compute the same thing. With `keep_order`, floats must match bit for bit."""
    from mapo.verifier import verify_kernels

    return verify_kernels(original, candidate, exact=keep_order)


def check(kernel: Kernel) -> Check:
    """Races, bad accesses, divergent barriers and reads of unwritten shared memory."""
    from mapo.emulator import check_kernel

    return check_kernel(kernel)


def run(kernel: Kernel, *, output: PathLike | None = None, seed: int = 0) -> Run:
    """Every buffer after the whole launch has run on the CPU, saved as `output` (.npz) if that is given."""
    from mapo.emulator import run_kernel

    if output is not None:
        require_writable(Path(output), kernel.inputs)
    result = run_kernel(kernel, seed)
    if output is not None:
        # Not np.savez, whose own keywords would take the buffers called `file` and `allow_pickle`.
        with open_atomically(Path(output)) as stream, zipfile.ZipFile(stream, "w") as archive:
            for name, array in result.buffers.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array.view(np.lib.format.drop_metadata(array.dtype)))
    return result


def score(
    table: PathLike,
    *,
    plot: PathLike | None = None,
    cache_model: Literal["drda", "hlrda"] = "drda",
    progress: Progress | None = None,
) -> Score:
    """Predictions against a table of measurements, on all cores. `plot` is a .png, .svg or .pdf to save."""
    from mapo.analysis.scoring import predict_row, score_rows
    from mapo.analysis.table import read_table
    from mapo.report.plots import require_plottable
    from mapo.report.score import plot_score
    from mapo.search.workers import local_workers

    rows = read_table(Path(table))
    if plot is not None:
        require_plottable(Path(plot), inputs=[Path(table)])
    results = []
    with local_workers() as workers:
        for done, task in enumerate([workers.submit(predict_row, row, cache_model) for row in rows]):
            if progress:
                progress(f"Predicting: row {done + 1} of {len(rows)}", done / len(rows))
            results.append(task.result())
    result = score_rows(results)
    if not result.rows:
        raise InputError(f"no row could be analysed; the first: {result.skipped[0].reason}", rows[0].location)
    if plot is not None:
        plot_score(result, Path(plot))
    return result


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
    result = sweep_designs(kernel, {name: _several(values) for name, values in settings.items()}, progress)
    if output is not None:
        write_exploration(result, Path(output))
    if plot is not None:
        plot_exploration(result, Path(plot))
    return result


def measure(
    kernels: Kernel | Sequence[Kernel],
    *,
    output: PathLike | None = None,
    counters: bool = False,
    timeout: float = 120,
    progress: Progress | None = None,
) -> Measurements:
    """Times on this machine's GPU, saved as the table `output` if that is given. `timeout` is in seconds."""
    from mapo.hardware import measure_kernels

    chosen = [kernels] if isinstance(kernels, Kernel) else kernels
    table = None if output is None else Path(output)
    return measure_kernels(chosen, table, counters=counters, timeout=timeout, progress=progress)


def calibrate(*, output: PathLike | None = None) -> Gpu:
    """This machine's GPU as microbenchmarks find it. `output` is a .toml file to save, for `gpu=`."""
    from mapo.hardware import calibrate_here

    return calibrate_here(None if output is None else Path(output))


def profile(
    sources: PathLike | Sequence[PathLike],
    arguments: Sequence[str] = (),
    *,
    kernel: str | None = None,
    launch_skip: int = 0,
    launch_count: int | None = None,
    every_launch: bool = False,
    capture: PathLike | None = None,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Sequence[PathLike] = (),
    nvcc_flags: Sequence[str] = (),
    fast_math: bool = False,
    gpu: PathLike | None = None,
    cache: Literal["cold", "warm"] | None = None,
    clock: float | None = None,
    stdout: IO[Any] | None = None,
) -> Profile:
    """Builds a whole program, runs it with its kernels on the CPU, and analyses its launches.

    This runs the program's host code. What it prints goes to the open file `stdout`, if that is given.
    """
    from mapo.programs import Selection, profile_program

    return profile_program(
        [Path(one) for one in _several(sources)],
        [str(one) for one in _several(arguments)],
        _options(defines, include_dirs, fast_math, gpu=gpu, cache=cache, clock=clock),
        Selection(kernel, launch_skip, launch_count, every_launch),
        capture=None if capture is None else Path(capture),
        nvcc_flags=_several(nvcc_flags),
        stdout=stdout.fileno() if stdout else 1,
    )


def _options(
    defines: Mapping[str, Any] | None, include_dirs: Sequence[PathLike], fast_math: bool, **single: Any
) -> LaunchOptions:
    words = [f"--{name}={_option_text(value)}" for name, value in single.items() if value is not None]
    words += [
        f"-D{name}={_option_text(1 if value is None else value)}" for name, value in (defines or {}).items()
    ]
    words += [f"-I{os.fspath(folder)}" for folder in _several(include_dirs)]
    words += ["--fast-math"] * fast_math
    return parse_options(words, folder=Path())


def _several(values: Any) -> list[Any]:
    """A lone value stands for a list of one: a string must not fall apart into its letters."""
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _option_text(value: Any) -> str:
    return ",".join(str(int(one) if isinstance(one, bool) else one) for one in _several(value))


def _arguments(args: Mapping[str, Any]) -> Iterator[LaunchOptions]:
    for name, given in args.items():
        value = given.item() if isinstance(given, np.number | np.bool_) else given
        if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            yield parse_options([f"--arg={name}={_option_text(value)}"], folder=Path())
        else:
            yield LaunchOptions(args={name: Data(array=np.asarray(value))})
