"""Operations that are one word in the source and dozens of instructions on the GPU."""

import contextlib
import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapo.analysis.findings.flaw import AnalyzedLaunch
from mapo.analysis.places import Place
from mapo.compiler import ptx
from mapo.model.timing.accesses import ACCESS_OPCODES

# These are inlined with no mark in the PTX, so only the source line shows them.
_FUNCTIONS = re.compile(
    r"(?<![\w.])(a?(sin|cos|tan)h?|sincos|atan2|exp(m1|10)?|log(2|10|1p)?|pow|erfc?)f?\s*\("
)


class Costly(NamedTuple):
    words: str
    fix: str


INDEX_DIVISIONS = Costly(
    "integer divisions and remainders",
    "Take the indices from the grid's axes, or multiply by a reciprocal that the host computes; 32 bits are "
    "cheaper than 64.",
)
_DIVISIONS = Costly(
    "exact divisions and square roots",
    "Compute each once, outside the loop if it can be, and multiply by it; __fdividef and rsqrtf are cheaper "
    "but less exact.",
)
_FLOAT_FUNCTIONS = Costly(
    "exact functions such as sinf, expf and powf",
    "Compute each once, and where a few last places do not matter, call __sinf, __expf or __powf, "
    "or build with --use_fast_math.",
)
_DOUBLES = Costly(
    "divisions, roots and functions in double precision",
    "Compute each once, multiply by reciprocals, and use float where its precision is enough.",
)


def costly_instructions(subject: AnalyzedLaunch) -> dict[Costly, NDArray[np.float64]]:
    """How often warps run each SASS instruction that is part of such an operation."""
    module, sass = subject.recording.compiled.module, subject.workload.sass
    executed = (module.instructions[site] for site in np.flatnonzero(subject.workload.traffic.executed))
    in_double = {subject.places[one.index] for one in executed if "f64" in one.modifiers}

    @functools.cache
    def lines_of(file: str | None) -> list[str]:
        with contextlib.suppress(OSError):
            text = Path(file).read_text(errors="replace") if file else subject.kernel.source.text
            return text.split("\n")
        return []

    @functools.cache
    def of_line(place: Place) -> Costly | None:
        if not any(map(_FUNCTIONS.search, lines_of(place.file)[place.line - 1 : place.line])):
            return None
        if place in in_double:
            return _DOUBLES
        return None if subject.kernel.options.fast_math else _FLOAT_FUNCTIONS

    kinds: list[Costly | None] = []
    callers: dict[int, Costly | None] = {}  # a routine of ptxas's own has no site, and is what its caller is
    routine = None
    for index, one in enumerate(sass.instructions):
        routine = callers.get(index) if index in sass.routines else routine
        kind = routine
        if one.site is not None and not routine and one.opcode not in ACCESS_OPCODES:
            kind = _of_instruction(module.instructions[one.site]) or of_line(subject.places[one.site])
        if one.opcode == "CALL":
            callers.update(dict.fromkeys(one.targets, kind))
        kinds.append(kind)
    counts = subject.workload.sass_counts
    return {kind: counts * [one is kind for one in kinds] for kind in dict.fromkeys(kinds) if kind}


def _of_instruction(one: ptx.Instruction) -> Costly | None:
    if one.opcode not in ("div", "rem", "sqrt", "rcp") or {"approx", "full"} & {*one.modifiers}:
        return None
    return {"f32": _DIVISIONS, "f64": _DOUBLES}.get(one.modifiers[-1], INDEX_DIVISIONS)
