"""The text of a kernel's definition."""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.emitting.pointers import with_authors_pointers
from mapo.rewrite.ir import (
    Assign,
    Binary,
    Block,
    Call,
    Constant,
    Declare,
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
from mapo.rewrite.ir.traversal import (
    rewrite,
    rewrite_block,
    root,
    statements,
    with_blocks,
)
from mapo.rewrite.ir.types import BOOL, POINTER
from mapo.rewrite.steps.nest import MOST_THREADS, thread_count
from mapo.rewrite.steps.vectors import vector_type

_MOST_THREADS_WITH_ALL_REGISTERS = 256
_NULL = Constant("nullptr", POINTER, 0)


def format_body(program: Program, body: Block) -> str:
    """The lines between the braces, for statements of a program in the form as written."""
    return format_block(as_accesses(program, body), program.header.indent, 1)


def as_accesses(program: Program, body: Block, depth: int = 1) -> Block:
    """With the author's pointers back, and with vector copies and read-only loads spelled out."""
    body = with_authors_pointers(program, body)
    pointers = {each.name for each in statements(body) if isinstance(each, Declare) and each.type == POINTER}
    into = {name for name, start in program.pointers if start.array in program.read_only}
    program = replace(program, read_only=program.read_only | (into & pointers))
    body = rewrite_block(_with_vector_copies(program, body, depth), _null_test)
    return rewrite_block(body, lambda part: _read_only_load(program, part))


def format_header(program: Program, old_threads: int, *, takes_any_block: bool) -> str:
    """Up to the opening brace. `old_threads` are those of the author's block."""
    edits = [
        (array.restrict_at, array.restrict_at, "__restrict__ ")
        for array in program.arrays
        if array.name in program.restricted and array.restrict_at is not None
    ]
    if program.block and "__maxnreg__" not in program.header.text:  # the two exclude each other
        bounds = _launch_bounds(program, old_threads, takes_any_block)
        start, end = program.header.bounds_span
        edits += [(start, end, bounds + "\n" * (start == end))] if bounds or start != end else []
    text = program.header.text
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    name = program.header.bounds_span[1] + sum(
        len(new) - (end - start) for start, end, new in edits if end <= program.header.bounds_span[1]
    )
    return (refilled(text, text.find("(", name) + 1) if edits else text).replace("\r\n", "\n")


def _launch_bounds(program: Program, old_threads: int, takes_any_block: bool) -> str:
    """A block above the bounds is an error that many hosts never see, where a trap cannot be missed."""
    threads = thread_count(program)
    if takes_any_block:
        return f"__launch_bounds__({MOST_THREADS})"
    if not program.resident_blocks:
        most = max(threads, old_threads, _MOST_THREADS_WITH_ALL_REGISTERS)
        # Bounds of 1024 leave a thread 64 registers. With none, it gets what it needs.
        return f"__launch_bounds__({most})" if most == threads or most <= MOST_THREADS // 2 else ""
    resident = threads * program.resident_blocks
    most = old_threads if threads < old_threads <= resident else threads
    return f"__launch_bounds__({most}, {resident // most})"


def refilled(header: str, first_parameter: int) -> str:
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


def _with_vector_copies(program: Program, block: Block, depth: int) -> Block:
    return tuple(
        _vector_copy(program, each, depth)
        if isinstance(each, Loop) and each.is_vector
        else with_blocks(each, lambda inner: _with_vector_copies(program, inner, depth + 1))
        for each in block
    )


def _vector_copy(program: Program, loop: Loop, depth: int) -> Statement:
    (copy,) = loop.body
    assert isinstance(copy, Assign) and isinstance(copy.target, Element) and isinstance(copy.value, Element)
    vector = vector_type(copy.target.type, literal_value(loop.stop) or 0)

    def pointer(element: Element, qualifier: str) -> str:
        first = substituted(element, {loop.index.name: integer(0)})
        return f"reinterpret_cast<{qualifier}{vector}*>({format_address(first)})"

    target, source = "*" + pointer(copy.target, ""), pointer(copy.value, "const ")
    source = f"__ldg({source})" if copy.value.array in program.read_only else f"*{source}"
    indent = program.header.indent
    gap = " " if len(f"{indent * depth}{target} = {source};".expandtabs(4)) <= WIDTH else f"\n{indent}"
    return Opaque(f"{target} ={gap}{source};")


def _null_test(part: Expression) -> Expression | None:
    match part:
        case Unary("!", Call("bool", (pointer,))) if pointer.type == POINTER:
            return Binary("==", pointer, _NULL, BOOL)
        case Call("bool", (pointer,)) if pointer.type == POINTER:
            return Binary("!=", pointer, _NULL, BOOL)
    return None


def _read_only_load(program: Program, part: Expression) -> Expression | None:
    if isinstance(part, Unary) and part.operator == "&":
        return part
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
