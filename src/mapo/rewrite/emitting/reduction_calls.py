"""Reductions across a warp or a block, as calls of small functions such as `warp_sum`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from mapo.gpus import WARP_SIZE
from mapo.rewrite.ir import (
    Assign,
    Barrier,
    Block,
    Call,
    Declare,
    Element,
    Expression,
    If,
    Loop,
    Name,
    Program,
    Shuffle,
    Statement,
    Type,
)
from mapo.rewrite.ir.build import binary, builtin, integer
from mapo.rewrite.ir.printing import format_block, format_expression
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import (
    expressions,
    names_used,
    rewrite_statements,
    statements,
    with_blocks,
)
from mapo.rewrite.ir.types import FLOAT, INT, POINTER, UNSIGNED
from mapo.rewrite.reductions.operators import Reduction
from mapo.rewrite.steps.combining import WHOLE_WARP

_NOUNS = {"+": "sum", "*": "product", "&": "and", "|": "or", "^": "xor", "max": "max", "min": "min"}
_PLAIN_TYPES = ("float", "double", "int", "unsigned", "unsigned int", "long long")
_TEAMS = ("group", "warp", "block")  # each is defined before those that call it


@dataclass(frozen=True)
class _Helper:
    team: Literal["group", "warp", "block"]
    operator: str
    type: Type
    spelling: str | None  # of the type; None for a template

    @staticmethod
    def of(team: Literal["group", "warp", "block"], operator: str, of: Type) -> _Helper:
        is_plain = of.spelling in _PLAIN_TYPES
        return _Helper(team, operator, of, of.canonical) if is_plain else _Helper(team, operator, FLOAT, None)

    def name(self, program: Program) -> str:
        noun, taken = _NOUNS[self.operator], program.authors_words | program.reserved
        usual = f"{self.team}_{noun}"
        return free_name(f"{noun}_across_{self.team}" if usual in taken else usual, taken)


def with_helper_calls(
    program: Program, body: Block, local_name: Callable[[str], str]
) -> tuple[Block, list[tuple[str, str]]]:
    """With the name and the definition of each function. `local_name` avoids the file's macros."""
    used: dict[_Helper, None] = {}

    def call(helper: _Helper, template: str, variable: Expression, *others: Expression) -> Assign:
        used[helper] = None
        return Assign(variable, Call(helper.name(program) + template, (variable, *others), variable.type))

    def visit(block: Block) -> Block:
        for at, loop in enumerate(block):
            if not isinstance(loop, Loop) or not loop.combines:
                continue
            shuffles = [part for part in expressions(loop.body) if isinstance(part, Shuffle)]
            calls = []
            for operator, shuffle in zip(loop.combines, shuffles, strict=True):
                variable, helper = shuffle.value, _Helper.of("warp", operator, shuffle.type)
                if shuffle.mask != WHOLE_WARP:
                    lanes = f"<{format_expression(loop.stop)}>"
                    calls.append(call(replace(helper, team="group"), lanes, variable, shuffle.mask))
                elif len(shuffles) == 1 and (found := _across_block(program, variable, block[at + 1 :])):
                    used[helper] = None
                    parts, rest = found
                    return visit(
                        (*block[:at], call(replace(helper, team="block"), "", variable, parts), *rest)
                    )
                else:
                    calls.append(call(helper, "", variable))
            return visit((*block[:at], *calls, *block[at + 1 :]))
        return tuple(with_blocks(each, visit) for each in block)

    body = visit(body)
    ordered = sorted(used, key=lambda helper: _TEAMS.index(helper.team))
    return body, [(each.name(program), _definition(program, each, local_name)) for each in ordered]


def _across_block(program: Program, variable: Expression, after: Block) -> tuple[Name, Block] | None:
    """If the warps' results are then joined: the shared array, and the block without that code."""
    is_one_row = all(dimension == "x" or count.value == 1 for dimension, count in program.block)
    match after:
        case (If(_, (Assign(Element(array), stored),), ()), Barrier(), *rest) if (
            is_one_row and stored == variable
        ):
            first = Assign(variable, Element(array, (integer(0),), variable.type))
        case _:
            return None

    def rule(statement: Statement) -> Block | None:
        is_adding = isinstance(statement, Loop) and len(statement.body) == 1 and statement.start == integer(1)
        return () if statement == first or (is_adding and array in names_used((statement,))) else None

    left = rewrite_statements(tuple(rest), rule)
    is_whole = first in statements(tuple(rest)) and array not in names_used(left)
    return (Name(array, POINTER), left) if is_whole else None


def _definition(program: Program, helper: _Helper, local_name: Callable[[str], str]) -> str:
    generic, lanes, warps = map(local_name, ("Value", "LANES", "WARPS"))
    of = replace(helper.type, spelling=helper.spelling or generic)
    value, other = Name(local_name("value"), of), Name(local_name("other"), of)
    merging = Reduction(helper.operator, (value,)).merging
    template, parameters = [], [f"{of.spelling} {value.name}"]
    if helper.team == "block":
        parts, warp, thread = local_name("parts"), Name(local_name("warp"), INT), builtin("threadIdx", "x")
        template.append(f"int {warps}")
        parameters.append(f"{of.spelling} (&{parts})[{warps}]")
        own = Element(parts, (binary("/", thread, WARP_SIZE),), of)
        body: Block = (
            Assign(value, Call(replace(helper, team="warp").name(program), (value,), of)),
            If(binary("==", binary("%", thread, WARP_SIZE), 0), (Assign(own, value),)),
            Barrier(),
            Assign(value, Element(parts, (integer(0),), of)),
            Loop(warp, integer(1), Name(warps, INT), merging(Element(parts, (warp,), of)), unroll=0),
        )
    else:
        mask, count = (
            (WHOLE_WARP, integer(WARP_SIZE))
            if helper.team == "warp"
            else (Name(local_name("group"), UNSIGNED), Name(lanes, INT))
        )
        if helper.team == "group":
            template.append(f"int {lanes}")
            parameters.append(f"unsigned {format_expression(mask)}")
        distance = Name(local_name("offset"), INT)
        shuffle = Shuffle("xor", mask, value, distance, integer(WARP_SIZE), of)
        is_repeated = sum(part == shuffle for part in expressions(merging(shuffle))) > 1
        steps = (
            (Declare(other.name, of, shuffle, qualifier="const"), *merging(other))
            if is_repeated
            else merging(shuffle)
        )
        body = (Loop(distance, integer(1), count, steps, distance, unroll=0),)
    template += [f"typename {generic}"] * (not helper.spelling)
    indent = program.header.indent
    return (
        f"template <{', '.join(template)}>\n" * bool(template)
        + f"static inline __device__ {of.spelling} {helper.name(program)}({', '.join(parameters)}) {{\n"
        + f"{format_block(body, indent, 1)}{indent}return {value.name};\n}}\n"
    )
