"""One body for the build and the instance that were analysed, and another for the rest."""

from __future__ import annotations

from mapo.rewrite.ir import Block, Comment, Opaque, Statement
from mapo.rewrite.ir.printing import WIDTH, format_block, listed
from mapo.rewrite.safeguards.conditions import Conditions
from mapo.rewrite.safeguards.launcher import is_instance
from mapo.rewrite.safeguards.original import Original

WHY_IT_TRAPS = Comment("// Any other launch would give wrong numbers.")


def statement_of(call: str) -> Statement:
    return Opaque(f"{call};")


def call_of(original: Original, job: str, *first: str, depth: int = 2) -> Statement:
    """Of a function that takes `first` and then the kernel's arguments, `depth` levels in."""
    signature, margin = original.signature, " " * (len(original.indent.expandtabs(4)) * depth)
    callee, arguments = (
        f"{original.name_for(job)}{signature.template_arguments}(",
        [*first, *signature.arguments],
    )
    lines = listed(margin + callee, arguments, ");")
    if max(map(len, lines)) > WIDTH:
        lines = [callee, *listed(f"{margin}    ", arguments, ");")]
    return Opaque("\n".join(line.removeprefix(margin) for line in lines))


def in_this_build(conditions: Conditions, lines: str, otherwise: Block) -> str:
    """Lines of a function's body. `lines` are not even compiled where they may mean something else."""
    original, indent = conditions.original, conditions.original.indent
    if conditions.pins_instance:
        inside = format_block((Opaque(lines.rstrip("\n")),), indent, 1)
        other = f"{indent}}} else {{\n{format_block(otherwise, indent, 2)}" * bool(otherwise)
        lines = f"{indent}if constexpr ({is_instance(original)}) {{\n{inside}{other}{indent}}}\n"
    if original.build.condition:
        other = f"#else\n{format_block(otherwise, indent, 1)}" * bool(otherwise)
        lines = f"#if {original.build.condition}\n{lines}{other}#endif\n"
    return lines
