"""Launch options from the words of a command line or of a `// mapo:` comment."""

import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mapo.errors import InputError, Location
from mapo.launch.expressions import parse_condition, parse_expression, split_list
from mapo.launch.fills import parse_fill
from mapo.launch.options import (
    DATA_ASSUMPTIONS,
    Alias,
    Argument,
    Buffer,
    Data,
    LaunchOptions,
    OtherLaunch,
    Scalar,
)
from mapo.launch.type_names import EXAMPLES, named_type

_ARGUMENT_NAME = re.compile(r"[A-Za-z_]\w*((\.|::)\w+)*", re.ASCII)
_MACRO_NAME = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?", re.ASCII)
_BUFFER = re.compile(r"(?P<element>\w+)?\[(?P<length>[^\]]*)\](\s*:(?P<fill>.*))?")
_KERNEL_NAME = re.compile(r"(::)?[A-Za-z_][\w:<>,*&()\[\] .+\-/%=!|~^']*")


@dataclass(frozen=True)
class _Paths:
    folder: Path
    confined: bool

    def __call__(self, text: str) -> Path:
        if not text:
            raise InputError("the path is empty")
        path = self.folder / text
        if self.confined and not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder)):
            raise InputError(
                f"a path in a comment line must stay inside the source file's folder, and `{text}` leaves it;"
                " give it on the command line"
            )
        return path


def parse_options(
    words: Sequence[str], *, folder: Path, location: Location | None = None, confined: bool = False
) -> LaunchOptions:
    """Paths are relative to `folder`, and with `confined` must stay inside it. A later option wins."""
    options = LaunchOptions()
    include_dirs: tuple[Path, ...] = ()
    paths, end = _Paths(folder, confined), words.index("--if") if "--if" in words else len(words)
    try:
        other, later = _other_launch(words[end + 1 :], paths) if words[end:] else (None, [])
        for flag, value in (*_flags_and_values(words[:end]), *later):
            parsed = _parse_option(flag, value, paths)
            options = parsed.overriding(options)
            include_dirs += parsed.include_dirs
    except InputError as error:
        raise InputError(error.message, location) from None
    return LaunchOptions(include_dirs=include_dirs, other_launch=other).overriding(options)


def _other_launch(words: Sequence[str], paths: _Paths) -> tuple[OtherLaunch, list[tuple[str, str]]]:
    """From what follows `--if`, and the options after it that are not its own."""
    given, later = LaunchOptions(), list(_flags_and_values(words[1:]))
    while later and later[0][0] in ("--kernel", "--grid", "--block", "--shared"):
        given = _parse_option(*later.pop(0), paths).overriding(given)
    kernel, grid, block = given.kernel or "", given.grid, given.block
    if not (kernel.isidentifier() and grid and block):
        raise InputError("--if takes a condition, and then --kernel NAME, --grid, --block and any --shared")
    parse_condition(words[0])
    return OtherLaunch(words[0], kernel, grid, block, given.shared), later


def comment_options(lines: Iterable[tuple[str, Location]], folder: Path) -> LaunchOptions:
    """From what follows `// mapo:` on each line of a file in `folder`."""
    options = LaunchOptions()
    for text, location in lines:
        later = parse_options(split_words(text, location), folder=folder, location=location, confined=True)
        options = LaunchOptions(include_dirs=options.include_dirs).overriding(later.overriding(options))
    return options


def split_words(line: str, location: Location) -> list[str]:
    """A comment line's words. Quotes group them as in a shell, and so do unclosed brackets."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    words: list[str] = []
    try:
        for word in lexer:
            if words and _is_unfinished(words[-1]) and not word.startswith("--"):
                words[-1] += f" {word}"
            else:
                words.append(word)
    except ValueError:
        raise InputError("a quotation mark is not closed", location) from None
    return words


def _is_unfinished(word: str) -> bool:
    return word.endswith(",") or word.count("(") + word.count("[") > word.count(")") + word.count("]")


def _flags_and_values(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if word == "--fast-math":
            yield word, ""
        elif word[:2] in ("-D", "-I") and word[2:]:
            yield word[:2], word[2:]
        elif flag not in _PARSERS or flag == "--fast-math":
            raise InputError(f"{word!r} is not a launch option; they are {', '.join(_PARSERS)}")
        elif equals:
            yield flag, value
        elif (following := next(remaining, "--")).startswith("--"):
            raise InputError(f"{flag} needs a value")
        else:
            yield flag, following


def _parse_option(flag: str, value: str, paths: _Paths) -> LaunchOptions:
    try:
        if not value.isprintable():
            raise InputError(f"{value!r} holds a character that cannot be printed")
        if value.strip().startswith("--"):
            raise InputError(f"{value!r} is an option, not a value")
        return _PARSERS[flag](value.strip(), paths)
    except InputError as error:
        raise InputError(f"{flag}: {error.message}") from None


def _expression(text: str) -> str:
    parse_expression(text)
    return text.strip()


def _dimensions(text: str) -> tuple[str, ...]:
    parts = split_list(text)
    if len(parts) > 3:
        raise InputError(f"`{text}` has more than three dimensions")
    return tuple(_expression(part) for part in parts)


def listed_kernels(text: str) -> list[str]:
    """The names in `first,second`. A comma inside `<>` or `()` is part of a name."""
    names, depth = [""], 0
    for character in text:
        depth += (character in "<(") - (character in ">)")
        if character == "," and not depth:
            names.append("")
        else:
            names[-1] += character
    return [name.strip() for name in names]


def _kernel(text: str, _: _Paths) -> LaunchOptions:
    if not _KERNEL_NAME.fullmatch(text):
        raise InputError(f"{text!r} is not the name of a kernel")
    return LaunchOptions(kernel=text)


def _argument(text: str, paths: _Paths) -> LaunchOptions:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not _ARGUMENT_NAME.fullmatch(name):
        raise InputError(f"{text!r} is not NAME=VALUE, as in n=4096 or a=[n]")
    argument: Argument
    if value.startswith("@"):
        argument = Data(paths(value[1:]))
    elif buffer := _BUFFER.fullmatch(value):
        length, fill = buffer["length"].strip(), buffer["fill"]
        if fill is not None:
            parse_fill(fill := fill.strip())
        if buffer["element"] and named_type(buffer["element"]) is None:
            raise InputError(f"`{buffer['element']}` is not a type such as {EXAMPLES}")
        argument = Buffer.of_shape(
            tuple(map(_expression, split_list(length))) if length else (), fill, buffer["element"]
        )
    elif _ARGUMENT_NAME.fullmatch(value):
        argument = Alias(value)
    else:
        argument = Scalar(_expression(value))
    return LaunchOptions(args={name: argument})


def _define(text: str, _: _Paths) -> LaunchOptions:
    name, equals, value = text.partition("=")
    if not _MACRO_NAME.fullmatch(name):
        raise InputError(f"{text!r} is not NAME or NAME=VALUE")
    return LaunchOptions(defines={name: value if equals else "1"})


def _gpu(text: str, paths: _Paths) -> LaunchOptions:
    is_name = re.fullmatch(r"[\w -]+", text)
    return LaunchOptions(gpu=text if is_name else str(paths(text)))


def _cache(text: str, _: _Paths) -> LaunchOptions:
    if text not in ("cold", "warm"):
        raise InputError(f"{text!r} is neither cold nor warm")
    return LaunchOptions(cache="cold" if text == "cold" else "warm")


def _clock(text: str, _: _Paths) -> LaunchOptions:
    try:
        clock_mhz = float(text)
    except ValueError:
        clock_mhz = math.nan
    if not 1 <= clock_mhz <= 100_000:
        raise InputError(f"{text!r} is not a clock in MHz, from 1 to 100000")
    return LaunchOptions(clock_mhz=clock_mhz)


def _assumption(text: str, _: _Paths) -> LaunchOptions:
    if text.isidentifier() and text not in DATA_ASSUMPTIONS:
        raise InputError(
            f"{text!r} is none of {', '.join(DATA_ASSUMPTIONS)}, nor a condition such as 'n > 0'"
        )
    if text not in DATA_ASSUMPTIONS:
        parse_condition(text)
    return LaunchOptions(assumptions=(" ".join(text.split()),))


_PARSERS: Mapping[str, Callable[[str, _Paths], LaunchOptions]] = {
    "--kernel": _kernel,
    "--function": _kernel,
    "--grid": lambda text, _: LaunchOptions(grid=_dimensions(text)),
    "--block": lambda text, _: LaunchOptions(block=_dimensions(text)),
    "--shared": lambda text, _: LaunchOptions(shared=_expression(text)),
    "--arg": _argument,
    "--assume": _assumption,
    "-D": _define,
    "-I": lambda text, paths: LaunchOptions(include_dirs=(paths(text),)),
    "--fast-math": lambda _text, _: LaunchOptions(fast_math=True),
    "--gpu": _gpu,
    "--cache": _cache,
    "--clock": _clock,
}
