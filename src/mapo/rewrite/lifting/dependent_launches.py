"""Programmatic dependent launch: a kernel may start while the one before it runs, and then waits for that.

To wait sooner is always right. So is to let the next kernel start later, which it does when this one ends.
A nest is therefore free of both, and its kernel opens with them.
"""

from __future__ import annotations

import re
from dataclasses import replace

from clang.cindex import Cursor, CursorKind

from mapo.frontends import SourceKernel
from mapo.rewrite.ir import Assign, Block, Call, Comment, Declare, Evaluate, Program, Statement
from mapo.rewrite.ir.traversal import names_used, rewrite_statements, statements
from mapo.rewrite.ir.types import VOID

_WAIT, _TRIGGER = "griddepcontrol.wait", "griddepcontrol.launch_dependents"
_FUNCTIONS = {"cudaGridDependencySynchronize": _WAIT, "cudaTriggerProgrammaticLaunchCompletion": _TRIGGER}
_ASSEMBLY = re.compile(
    r'_*asm_*(?:_*volatile_*)?\("\s*(griddepcontrol\.\w+)\s*;(?:\s|\\n)*"(?::*|:::"memory")\)'
)


def grid_control(code: Cursor) -> Statement | None:
    """For inline assembly, or the call of a library's function."""
    name = _FUNCTIONS.get(code.spelling)
    if code.kind == CursorKind.ASM_STMT:
        found = _ASSEMBLY.fullmatch("".join(token.spelling for token in code.get_tokens()))
        name = found[1] if found else None
    return _marker(name) if name in (_WAIT, _TRIGGER) else None


def with_grid_controls_first(program: Program, kernel: SourceKernel) -> Program:
    """The trigger is kept if the author gave it before any work. Code that stayed text may wait too."""
    controls = {_marker(name): name for name in (_WAIT, _TRIGGER)}
    arrays, first = {each.name for each in program.arrays}, list[str]()
    for statement in program.body:
        if statement in controls:
            first.append(controls[statement])
        elif names_used((statement,)) & arrays or not isinstance(statement, Comment | Declare | Assign):
            break
    found = {controls[each] for each in statements(program.body) if each in controls}
    if _WAIT in found and _WAIT not in first:
        first.append(_WAIT)

    def rule(statement: Statement) -> Block | None:
        return () if statement in controls else None

    return replace(
        program,
        body=rewrite_statements(program.body, rule) if found else program.body,
        grid_controls=tuple(dict.fromkeys(first)),
        overlaps_earlier_kernel=_waits(kernel),
    )


def _waits(kernel: SourceKernel) -> bool:
    code = kernel.executable.device_code
    texts = (code.text, *code.headers.values())
    is_named = any(name in text for text in texts for name in (_WAIT, *_FUNCTIONS))
    return is_named and _WAIT in kernel.executable.compile().ptx_text


def _marker(name: str) -> Statement:
    return Evaluate(Call(name, (), VOID))
