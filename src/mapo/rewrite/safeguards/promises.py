"""Keeping what holds only once the tests have passed inside the code that runs only then."""

from __future__ import annotations

import re
import textwrap
from dataclasses import replace

from mapo.rewrite.emitting.definition import as_accesses
from mapo.rewrite.ir import Block, Call, Element, Expression, Opaque, Program
from mapo.rewrite.ir.printing import format_block, format_expression, listed
from mapo.rewrite.ir.traversal import names_written, rewrite, rewrite_block
from mapo.rewrite.ir.views import spelled
from mapo.rewrite.safeguards.conditions import Conditions
from mapo.rewrite.safeguards.overlap import Test
from mapo.rewrite.steps.naming import base_name, unused_name

_RESTRICT = r"\b__restrict(?:__)?\s+(?=(?:const\s+)?{}\b)"


def enclosed(conditions: Conditions, program: Program, fast: Block) -> Block:
    """`__restrict__` on the kernel's own parameters would break the fallback, so a lambda has them again."""
    signature, indent = conditions.original.signature, program.header.indent
    restricted = [name for name in signature.arguments if name in program.restricted]
    before, after = list[str](), list[str]()
    if conditions.watched:
        flag = unused_name(program, "has_overlap")
        others = [name for names in conditions.watched.values() for name in names]
        ranges = conditions.ranges
        idle = [ranges.ends(name)[1].name for name in others if not conditions.buffers.extent(name)]
        ends = tuple(each for each in ranges.declarations(others) if each.name not in idle)
        before += [*format_block(ends, indent).splitlines(), f"bool {flag} = false;"]
        for array, names in conditions.watched.items():
            check = unused_name(program, f"check_{base_name(array)}")
            before += _check(conditions, check, array, names, flag)
            fast = _with_checks(fast, array, check)
        after = [f"if ({flag}) __trap();"]
    elif not restricted:
        return fast
    opening = listed("[&](", [signature.restricted(name) for name in restricted], ") {")
    # The compiler uses the read-only path of its own accord only for a kernel's own restricted parameters.
    unwritten = set(restricted) - names_written(fast)
    program = replace(program, read_only=program.read_only | unwritten)
    inside = format_block(as_accesses(program, fast, depth=2), indent, 1).rstrip("\n")
    return (Opaque("\n".join([*before, *opening, inside, f"}}({', '.join(restricted)});", *after])),)


def with_restrict_inside(conditions: Conditions, head: str, body: str) -> tuple[str, str]:
    """The same for a kernel that was written whole. `head` ends with its opening brace."""
    original = conditions.original
    signature, indent = original.signature, original.indent
    added = {}
    for name, declared in zip(signature.arguments, signature.parameters, strict=True):
        qualifier = re.compile(_RESTRICT.format(re.escape(name)))
        if conditions.on_buffers and qualifier.search(head) and not qualifier.search(declared):
            head = qualifier.sub("", head)
            is_plain = declared.endswith(name)
            added[name] = declared.removesuffix(name).rstrip() if is_plain else f"decltype({name})"
    if not added:
        return head, body
    plain, restricted = (
        [f"{kind} {word}{name}" for name, kind in added.items()] for word in ("", "__restrict__ ")
    )
    arguments, inside = ", ".join(added), body.rstrip().removesuffix("}").strip("\n").rstrip()
    same = [
        " == ".join(pair)
        for pair, test in conditions.on_buffers
        if test is Test.TRIED and added.keys() & pair
    ]
    if same:
        work = original.local_name("rewritten")
        lines = [
            *listed(f"const auto {work} = [&](", plain, ") __attribute__((always_inline)) {"),
            inside,
            "};",
            f"if ({' || '.join(same)}) return {work}({arguments});",
            *listed("[&](", restricted, f") {{ {work}({arguments}); }}({arguments});"),
        ]
    else:
        lines = [*listed("[&](", restricted, ") {"), inside, f"}}({arguments});"]
    return head, "\n" + textwrap.indent("\n".join(lines), indent) + "\n}"


def _check(conditions: Conditions, name: str, array: str, others: list[str], flag: str) -> list[str]:
    indent, local = conditions.original.indent, conditions.original.local_name
    index, address = local("index"), local("address")
    lines = [
        f"const auto {name} = [&](auto {index}) {{",
        f"{indent}const size_t {address} = (size_t)({spelled(array)} + {index});",
    ]
    for other in others:
        start, end = map(format_expression, conditions.ranges.ends(other))
        # Of unknown extent, it may reach any distance from its start.
        within = (
            f"{address} < {end}"
            if conditions.buffers.extent(other)
            else f"(size_t){spelled(array)} < {start}"
        )
        lines.append(f"{indent}{flag} |= {address} >= {start} && {within};")
    return [*lines, f"{indent}return {index};", "};"]


def _with_checks(block: Block, array: str, check: str) -> Block:
    def rule(part: Expression) -> Expression | None:
        if not isinstance(part, Element) or part.array != array:
            return None
        first, *rest = (rewrite(each, rule) for each in part.subscripts)
        return replace(part, subscripts=(Call(check, (first,), first.type), *rest))

    return rewrite_block(block, rule)
