"""The text of a kernel's definition."""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.ir import (
    Assign,
    Block,
    Call,
    Element,
    Expression,
    Loop,
    Member,
    Opaque,
    Program,
    Statement,
    Unary,
)
from mapo.rewrite.ir.build import integer, literal_value, substituted
from mapo.rewrite.ir.printing import WIDTH, format_address, format_block
from mapo.rewrite.ir.traversal import rewrite, rewrite_block, rewrite_statements, root
from mapo.rewrite.ir.types import POINTER
from mapo.rewrite.primitives.nest import thread_count
from mapo.rewrite.primitives.vectors import vector_type


def format_definition(program: Program) -> str:
    """Of a program in the form as written."""
    body = rewrite_statements(program.body, lambda statement: _vector_copy(program, statement))
    body = rewrite_block(body, lambda part: _read_only_load(program, part))
    return f"{_header(program)}{{\n{format_block(body, program.header.indent, 1)}}}"


def _header(program: Program) -> str:
    edits = [
        (array.restrict_at, array.restrict_at, "__restrict__ ")
        for array in program.arrays
        if array.name in program.restricted and array.restrict_at is not None
    ]
    if program.block:
        limits = ", ".join(str(each) for each in (thread_count(program), program.resident_blocks) if each)
        start, end = program.header.bounds_span
        edits.append((start, end, f"__launch_bounds__({limits})" + ("\n" if start == end else "")))
    text = program.header.text
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    name = program.header.bounds_span[1] + sum(
        len(new) - (end - start) for start, end, new in edits if end <= program.header.bounds_span[1]
    )
    return (_refilled(text, text.find("(", name) + 1) if edits else text).replace("\r\n", "\n")


def _refilled(header: str, first_parameter: int) -> str:
    """With the parameters lined up after their parenthesis, unless a comment or directive could be cut."""
    opening, parameters = header[:first_parameter], header[first_parameter:]
    if any(mark in parameters for mark in ("//", "/*", "#", "\\")):
        return header
    *lines, line = opening.split("\n")
    margin = " " * min(len(line), WIDTH // 2)
    first, *rest = " ".join(parameters.split()).split(", ")
    line += first
    for piece in rest:
        if len(line) + len(piece) + 4 > WIDTH:
            lines.append(line + ",")
            line = margin + piece
        else:
            line += ", " + piece
    return "\n".join([*lines, line]) + ("\n" if header.rstrip(" \t").endswith("\n") else " ")


def _vector_copy(program: Program, loop: Statement) -> Block | None:
    if not isinstance(loop, Loop) or not loop.is_vector:
        return None
    (copy,) = loop.body
    assert isinstance(copy, Assign) and isinstance(copy.target, Element) and isinstance(copy.value, Element)
    vector = vector_type(copy.target.type, literal_value(loop.stop) or 0)

    def pointer(element: Element, qualifier: str) -> str:
        first = substituted(element, {loop.index.name: integer(0)})
        return f"reinterpret_cast<{qualifier}{vector}*>({format_address(first)})"

    target, source = "*" + pointer(copy.target, ""), pointer(copy.value, "const ")
    source = f"__ldg({source})" if copy.value.array in program.read_only else f"*{source}"
    gap = " " if len(target + source) < WIDTH - 16 else "\n" + program.header.indent
    return (Opaque(f"{target} ={gap}{source};"),)


def _read_only_load(program: Program, part: Expression) -> Expression | None:
    element = root(part) if isinstance(part, Element | Member) else None
    if not isinstance(element, Element) or element.array not in program.read_only:
        return None
    if part.type.kind in ("other", "bool"):
        return part
    subscripts = tuple(
        rewrite(each, lambda inner: _read_only_load(program, inner)) for each in element.subscripts
    )
    place = rewrite(part, lambda inner: replace(element, subscripts=subscripts) if inner is element else None)
    return Call("__ldg", (Unary("&", place, POINTER),), part.type)
