"""From CUDA source to PTX and SASS, with no driver, toolkit or host compiler."""

from mapo.compiler.diagnostics import CompileError
from mapo.compiler.program import Assembled, Compiled, Program, assemble, compile_kernel, compile_program

__all__ = [
    "Assembled",
    "CompileError",
    "Compiled",
    "Program",
    "assemble",
    "compile_kernel",
    "compile_program",
]
