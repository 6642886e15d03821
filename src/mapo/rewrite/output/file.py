"""Splicing a rewritten kernel into the user's file. Every other byte stays as it was."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mapo.gpus import DEFAULT_GPU
from mapo.kernel import Data, Kernel, LaunchOptions, SourceFile, Span, format_options
from mapo.rewrite.output.header import header_lines
from mapo.rewrite.output.in_place import notes_on_shared_buffers
from mapo.rewrite.output.launches import update_launches
from mapo.rewrite.results import Rewritten


@dataclass(frozen=True)
class OutputFile:
    source: SourceFile  # under the original's path, so that its includes resolve
    notes: tuple[str, ...]  # what the user still has to do


def launch_options(original: Kernel, rewritten: Rewritten) -> LaunchOptions:
    return dataclasses.replace(
        original.options, grid=rewritten.grid, block=rewritten.block, shared=rewritten.shared
    )


def rewritten_file(original: Kernel, recipe: str, rewritten: Rewritten, folder: Path) -> OutputFile:
    """`folder` is where the file will be saved: paths in its `// mapo:` lines are relative to that."""
    text, options = original.source.text, launch_options(original, rewritten)
    launches = update_launches(original, rewritten)
    comment = header_lines(original, recipe, rewritten.assumptions)
    comment += [f"// mapo: {line}" for line in format_options(options, folder)]
    newline = "\r\n" if "\r\n" in text else "\n"
    edits: dict[Span, str] = {
        original.comment_span: "".join(f"{_indentation(original)}{line}{newline}" for line in comment),
        original.definition_span: rewritten.definition.replace("\r\n", "\n").replace("\n", newline),
        **launches.edits,
    }
    for (start, end), replacement in sorted(edits.items(), reverse=True):
        text = text[:start] + replacement + text[end:]
    notes = (*launches.notes, *notes_on_shared_buffers(original), *_notes_on_paths(original, folder))
    if including := original.options.included_by:
        notes += (f"The output replaces {original.source.path}, which {including} includes for the kernel.",)
    return OutputFile(SourceFile(original.source.path, text), notes)


def _indentation(kernel: Kernel) -> str:
    line = kernel.source.text[: kernel.definition_span[0]].rpartition("\n")[2]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _notes_on_paths(kernel: Kernel, folder: Path) -> Iterator[str]:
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
