"""Reading and writing GPU files. docs/gpus.md describes the format."""

import dataclasses
import functools
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from mapo.errors import InputError, Location, UnsupportedError
from mapo.gpus.figures import Figure, build_gpu, figures_of, labels_of, parse_figure
from mapo.gpus.gpu import Gpu

DEFAULT_GPU = "h100"
FORMAT_VERSION = 1
SIZE_LIMIT_BYTES = 2**20

_CARDS = Path(__file__).parent / "cards"
_ARCHITECTURES = Path(__file__).parent / "architectures"
_FLOAT_PRODUCTS = "rates.tensor_fp32"
_LABELS = ("name", "title", "arch", "checked", "like")


@dataclasses.dataclass(frozen=True)
class _Contents:
    labels: dict[str, str]
    figures: dict[str, Figure]
    sources: dict[str, str]


def load_gpu(name_or_path: str) -> Gpu:
    """A GPU that Mapo knows by name, or the one that a TOML file describes."""
    if name_or_path.lower().endswith(".toml"):
        return _read_gpu(Path(name_or_path))
    return _known_gpu(name_or_path.lower())


def list_gpus() -> tuple[Gpu, ...]:
    """Every GPU that Mapo knows, the oldest architecture first."""
    return tuple(sorted(map(_known_gpu, _names_in(_CARDS)), key=lambda gpu: (gpu.generation, gpu.name)))


def format_gpu(gpu: Gpu, *, whole: bool = False) -> str:
    """A file that `load_gpu` reads back. Unless `whole`, it leaves out what the architecture says."""
    base = _implied(gpu.arch, gpu.title)
    groups: dict[str, list[str]] = {}
    for name, value in figures_of(gpu).items():
        if whole or (value, gpu.sources[name]) != (base.figures.get(name), base.sources.get(name)):
            written = list(value) if isinstance(value, tuple) else value
            groups.setdefault(gpu.sources[name], []).append(f"{name} = {written}\n")
    return tomli_w.dumps({"format": FORMAT_VERSION, **labels_of(gpu)}) + "".join(
        f"\n[[figures]]\n{tomli_w.dumps({'source': source})}{''.join(lines)}"
        for source, lines in groups.items()
    )


def _names_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


@functools.cache
def _known_gpu(name: str) -> Gpu:
    if name not in (names := _names_in(_CARDS)):
        raise InputError(f"unknown GPU {name!r}; give a .toml file or one of {', '.join(names)}")
    return _read_gpu(_CARDS / f"{name}.toml")


@functools.cache
def _architecture(arch: str) -> _Contents:
    if arch not in (names := _names_in(_ARCHITECTURES)):
        raise InputError(f"arch must be one of {', '.join(names)}, not {arch!r}")
    return _read_contents(_ARCHITECTURES / f"{arch}.toml")


def _read_gpu(path: Path) -> Gpu:
    try:
        own = _read_contents(path)
        labels = {"name": path.stem, "title": own.labels.get("name", path.stem), "checked": ""} | own.labels
        base = _starting_point(labels.pop("like", None), labels.get("arch"), labels["title"])
        return build_gpu(base.labels | labels, base.figures | own.figures, base.sources | own.sources)
    except InputError as error:
        raise InputError(error.message, error.location or Location(str(path))) from error


def _implied(arch: str, title: str) -> _Contents:
    """A GeForce adds products into floats at half the rate, which a file from release 0.1.0 does not say."""
    base = _architecture(arch)
    if "GeForce" not in title:
        return base
    half = {_FLOAT_PRODUCTS: base.figures[_FLOAT_PRODUCTS] // 2}  # type: ignore[operator]
    return dataclasses.replace(base, figures=base.figures | half)


def _starting_point(like: str | None, arch: str | None, title: str) -> _Contents:
    if like is None and arch is not None:
        return _implied(arch, title)
    if like is None or arch is not None:
        raise InputError('give either an architecture, arch = "sm_90", or a GPU to start from, like = "h100"')
    gpu = _known_gpu(like.lower())
    return _Contents({"arch": gpu.arch}, figures_of(gpu), dict(gpu.sources))


def _read_contents(path: Path) -> _Contents:
    text, document = _read_toml(path)
    version = document.pop("format", None)
    if type(version) is not int or version < 1:
        raise InputError(f"a GPU file starts with `format = {FORMAT_VERSION}`")
    if version > FORMAT_VERSION:
        message = f"this GPU file has format {version}, and this Mapo reads {FORMAT_VERSION}: upgrade Mapo"
        raise UnsupportedError(message, _locate(path, text, "format"))
    labels = {key: _text(key, document.pop(key)) for key in _LABELS if key in document}
    groups = document.pop("figures", [])
    if not isinstance(groups, list) or not all(isinstance(group, dict) for group in groups):
        raise InputError("write each group of figures under [[figures]]", _locate(path, text, "figures"))
    contents = _Contents(labels, {}, {})
    for group in (document, *groups):
        source = _text("source", group.pop("source", path.name))
        for name, value in _flatten(group):
            try:
                if name in contents.figures:
                    raise InputError(f"{name} is given twice")
                contents.figures[name] = parse_figure(name, value)
            except InputError as error:
                raise InputError(error.message, _locate(path, text, name)) from error
            contents.sources[name] = source
    return contents


def _read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(SIZE_LIMIT_BYTES + 1)
        if len(text) > SIZE_LIMIT_BYTES:
            raise UnsupportedError(
                "this file is over 1 MiB, which is the limit for a GPU file", Location(str(path))
            )
        return text, tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not TOML in UTF-8: {error}") from error


def _flatten(group: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for key, value in group.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{name}", figure) for name, figure in value.items())
        else:
            yield key, value


def _text(key: str, value: object) -> str:
    if not isinstance(value, str) or not all(map(_is_shown, value)):
        raise InputError(f"{key} must be one line of text in quotes, not {value!r}")
    return value


def _is_shown(character: str) -> bool:
    """Python calls no space but ASCII's printable, and NVIDIA's pages put no-break ones in names."""
    return character.isprintable() or unicodedata.category(character) == "Zs"


def _locate(path: Path, text: str, name: str) -> Location:
    """The line that sets a figure, spelled whole or under its section. tomllib keeps no positions."""
    section, found = "", 0
    for number, line in enumerate(text.split("\n"), start=1):
        if header := re.match(r"\s*\[+(?:figures\.?)?([\w.]*)\]", line):
            section = f"{header[1]}." if header[1] else ""
        elif section + line.partition("=")[0].strip().strip("\"'") == name:
            found = number
    return Location(str(path), found)
