"""Splicing a rewritten kernel into the user's file. Every other byte stays as it was."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mapo.frontends import SourceKernel
from mapo.gpus import DEFAULT_GPU
from mapo.launch import Data, LaunchOptions, format_options
from mapo.rewrite.output.header import header_lines
from mapo.rewrite.results import Rewritten
from mapo.source_file import SourceFile


@dataclass(frozen=True)
class OutputFile:
    source: SourceFile  # under the original's path, so that its includes resolve
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]  # what the user still has to do


def launch_options(original: SourceKernel, rewritten: Rewritten) -> LaunchOptions:
    """Where the file gains a kernel, --kernel says which is meant."""
    options, name = original.options, original.name if rewritten.below else None
    return dataclasses.replace(
        options,
        kernel=options.kernel or name,
        grid=rewritten.grid,
        block=rewritten.block,
        shared=rewritten.shared,
        other_launch=rewritten.other_launch or options.other_launch,
    )


def rewritten_file(original: SourceKernel, recipe: str, rewritten: Rewritten, folder: Path) -> OutputFile:
    """`folder` is where the file will be saved: paths in its `// mapo:` lines are relative to that."""
    text, options = original.source.text, launch_options(original, rewritten)
    stated = [f"As stated with --assume: {each}." for each in options.assumptions]
    assumptions = (*stated, *rewritten.assumptions)
    comment = header_lines(original, recipe, assumptions)
    comment += [f"// mapo: {line}" for line in format_options(options, folder)]
    above = f"{rewritten.above}\n" if rewritten.above else ""
    below = f"\n\n{rewritten.below}".removesuffix("\n") if rewritten.below else ""
    rest_of_line = text[original.definition_span[1] :].partition("\n")[0].strip()
    edits = [
        (original.comment_span, above + "".join(f"{_indentation(original)}{line}\n" for line in comment)),
        (original.definition_span, rewritten.definition + below + "\n" * bool(below and rest_of_line)),
        *rewritten.edits,
    ]
    newline = "\r\n" if "\r\n" in text else "\n"
    for (start, end), replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement.replace("\r\n", "\n").replace("\n", newline) + text[end:]
    notes = (*rewritten.notes, *_notes_on_paths(original, folder))
    if including := original.options.included_by:
        notes += (f"The output replaces {original.source.path}, which {including} includes for the kernel.",)
    return OutputFile(SourceFile(original.source.path, text), assumptions, notes)


def _indentation(kernel: SourceKernel) -> str:
    line = kernel.source.text[: kernel.definition_span[0]].rpartition("\n")[2]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _notes_on_paths(kernel: SourceKernel, folder: Path) -> Iterator[str]:
    """A comment line may only name paths inside its own file's folder."""
    options = kernel.options
    single = {f"-I {path}": LaunchOptions(include_dirs=(path,)) for path in options.include_dirs}
    single[f"--gpu {options.gpu}"] = LaunchOptions(gpu=options.gpu or DEFAULT_GPU)
    data = {name: argument for name, argument in options.args.items() if isinstance(argument, Data)}
    for name, argument in data.items():
        if argument.path:
            single[f"--arg {name}=@{argument.path}"] = LaunchOptions(args={name: argument})
    if lost := [text for text, option in single.items() if not format_options(option, folder)]:
        yield f"The `// mapo:` line cannot name what is outside its folder; give again: {' '.join(lost)}"
    if in_memory := [name for name, argument in data.items() if not argument.path]:
        yield f"The output does not hold the data of {', '.join(in_memory)}; on its own it gets made-up data."
