"""Pointers that a caller may leave out, as in `if (bias) sum += bias[i];`."""

from mapo.compiler import ptx
from mapo.verifier.execution import Subject


def optional_pointers(subject: Subject) -> list[str]:
    """The parameters that the kernel compares with null."""
    instructions = subject.compiled.module.instructions
    tested = {
        one.operands[1]
        for one in instructions
        if one.opcode == "setp" and one.operands[2] == ptx.Immediate(0)
    }
    sources = {one.operands[1] for one in instructions if one.opcode == "ld" and one.operands[0] in tested}
    return [
        parameter.name
        for parameter, slot in zip(
            subject.kernel.parameters, subject.compiled.function.parameters, strict=True
        )
        if parameter.is_pointer and ptx.Address(ptx.Symbol(slot.name, 0), 0) in sources
    ]
