"""Moves the test of who stores a result to the front, once no tile needs the other threads."""

from __future__ import annotations

from dataclasses import replace

from mapo.rewrite.ir import (
    Block,
    Comment,
    Declare,
    Evaluate,
    If,
    Loop,
    Opaque,
    Program,
    Statement,
)
from mapo.rewrite.ir.accesses import scope_of
from mapo.rewrite.ir.build import all_of, conjuncts
from mapo.rewrite.ir.traversal import (
    names_declared,
    names_in,
    names_written,
    replace_statement,
    statements,
    visible_after,
)
from mapo.rewrite.steps.nest import code, reads_memory


def with_guard_first(body: Block, program: Program) -> Block:
    """Threads that store nothing in the end were only there to fill tiles, and need not compute either."""
    *before, guard = code(body) or (Comment(""),)
    if isinstance(loop := guard, Loop):
        body = replace_statement(body, loop, (guard := _with_steady_guard_outside(loop, program),))
    arrays = {each.name for each in program.arrays}
    if not isinstance(guard, If) or guard.otherwise:
        return body
    if names_written(tuple(before)) & arrays or any(
        isinstance(each, Opaque | Evaluate) for each in statements(tuple(before))
    ):
        return body
    scope = scope_of(body, guard)
    known = {
        name
        for name, value in scope.definitions.items()
        if not reads_memory(value) and not names_in(value) & names_declared(body)
    }
    early = [
        test
        for test in conjuncts(guard.condition)
        if not reads_memory(test) and not names_in(test) & (names_declared(body) - known)
    ]
    first = tuple(each for each in before if isinstance(each, Declare) and each.name in known)
    work = tuple(each for each in body if each is not guard and not any(each is one for one in first))
    if (
        not early
        or names_declared(work) & visible_after(first)
        or visible_after(work) & names_declared(guard.then)
    ):
        return body
    late = [test for test in conjuncts(guard.condition) if test not in early]
    ending = (replace(guard, condition=all_of(late)),) if late else guard.then
    return (*first, If(all_of(early), with_guard_first((*work, *ending), program), line=guard.line))


def _with_steady_guard_outside(loop: Loop, program: Program) -> Statement:
    inside = with_guard_first(loop.body, program)
    *before, guard = code(inside) or (Comment(""),)
    is_quiet = all(isinstance(each, Declare) and not names_written((each,)) for each in before)
    if not isinstance(guard, If) or guard.otherwise or not is_quiet:
        return loop
    changing = names_written(inside) | names_declared((loop,))
    steady = [
        test for test in conjuncts(guard.condition) if not (reads_memory(test) or names_in(test) & changing)
    ]
    rest = replace(guard, condition=all_of(test for test in conjuncts(guard.condition) if test not in steady))
    return (
        If(all_of(steady), (replace(loop, body=replace_statement(inside, guard, (rest,))),), line=guard.line)
        if steady
        else loop
    )
