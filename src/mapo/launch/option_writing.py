"""Launch options as the text of `// mapo:` lines."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from mapo.launch.options import Alias, Argument, Buffer, Data, LaunchOptions, Scalar

_LINE_WIDTH = 100
_NEEDS_QUOTES = re.compile(r"[\s'\"]")


def format_options(options: LaunchOptions, folder: Path) -> list[str]:
    """The texts of `// mapo:` lines for a file in `folder`.

    What such a line cannot hold is left out: arrays that are not in a file, and paths outside the folder.
    """
    lines: list[str] = []
    for flag, value in _written_options(options, folder):
        if value is None:
            continue
        text = f"{flag} {shlex.quote(value) if _NEEDS_QUOTES.search(value) else value}".rstrip()
        if lines and len(f"// mapo: {lines[-1]} {text}") <= _LINE_WIDTH:
            lines[-1] += f" {text}"
        else:
            lines.append(text)
    if other := options.other_launch:
        launch = format_options(LaunchOptions(other.kernel, other.grid, other.block, other.shared), folder)
        lines.append(" ".join(["--if", shlex.quote(other.condition), *launch]))
    return lines


def _written_options(options: LaunchOptions, folder: Path) -> Iterator[tuple[str, str | None]]:
    yield "--kernel", options.kernel
    for flag, dimensions in (("--grid", options.grid), ("--block", options.block)):
        yield flag, _compact(",".join(dimensions)) if dimensions else None
    yield "--shared", options.shared and _compact(options.shared)
    for name, argument in options.args.items():
        value = _written_argument(argument, folder)
        yield "--arg", value and f"{name}={value}"
    for assumption in options.assumptions:
        yield "--assume", assumption
    for name, value in options.defines.items():
        yield "-D", f"{name}={value}"
    for directory in options.include_dirs:
        yield "-I", _inside(directory, folder)
    yield "--fast-math", "" if options.fast_math else None
    yield "--gpu", _inside(options.gpu_file, folder) if options.gpu_file else options.gpu
    yield "--cache", options.cache
    yield "--clock", f"{options.clock_mhz:.10g}" if options.clock_mhz else None


def _written_argument(argument: Argument, folder: Path) -> str | None:
    match argument:
        case Scalar(expression):
            return _compact(expression)
        case Buffer(fill=fill, element=element):
            return _compact(f"{element or ''}[{','.join(argument.extents)}]" + (f":{fill}" if fill else ""))
        case Data(path):
            inside = _inside(path, folder) if path else None
            return inside and f"@{inside}"
        case Alias(target):
            return target


def _compact(expression: str) -> str:
    return "".join(expression.split())


def _inside(path: Path, folder: Path) -> str | None:
    real_path, real_folder = Path(os.path.realpath(path)), os.path.realpath(folder)
    return real_path.relative_to(real_folder).as_posix() if real_path.is_relative_to(real_folder) else None
