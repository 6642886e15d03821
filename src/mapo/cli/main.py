"""The entry point: the list of commands, and how an error becomes a message and an exit status."""

import gc
import importlib
import io
import os
import sys
from typing import Annotated

import typer

from mapo.cli.interrupts import ending_at_interrupts
from mapo.errors import MapoError

# In the order of --help, each with a shorter line for it where its own is too long.
_COMMANDS = {
    "analyze": None,
    "optimize": None,
    "tune": "Choose values for a kernel's own parameters.",
    "verify": "Test a kernel against another, or against a Python function.",
    "check": None,
    "run": None,
    "profile": None,
    "measure": "Time kernels on a real GPU.",
    "calibrate": "Describe a real GPU, for --gpu.",
    "score": None,
    "explore": "Predict a kernel on variants of a GPU.",
    "gpus": None,
    "dataset": "Make a data set to train the predictor on.",
    "mcp": "Serve Mapo's tools to a coding agent.",
}


def build_app(only: str | None = None) -> typer.Typer:
    """Typer takes its time over each option, so a command that is named is the only one set up."""
    app = typer.Typer(
        help="Make CUDA kernels faster by fixing how they use memory, with no GPU needed.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Rich would double the time that --help takes
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        callback=_common_options,
    )
    for name in [only] if only in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f"mapo.cli.{name}")
        kind = module.ProgramCommand if name == "profile" else None
        app.command(cls=kind, short_help=_COMMANDS[name])(getattr(module, name))
    if only not in _COMMANDS:
        train = typer.Typer(help="Train the learned predictor, or a language model.", no_args_is_help=True)
        for name in ("predictor", "policy"):
            train.command()(getattr(importlib.import_module(f"mapo.cli.train_{name}"), name))
        app.add_typer(train, name="train")
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mapo {version('mapo')}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    try:
        with ending_at_interrupts():
            build_app(next(iter(sys.argv[1:]), None))(prog_name="mapo")
    except Exception as error:
        if os.environ.get("MAPO_DEBUG"):
            raise
        from mapo.report.terminal import printable

        print(printable(f"mapo: {_describe(error)}"), file=sys.stderr)
        sys.exit(2)


def _describe(error: Exception) -> str:
    if isinstance(error, MapoError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "out of memory; try a smaller launch"
    return f"internal error, {type(error).__name__}: {error}\nSet MAPO_DEBUG=1 to see where, and report it."
