"""Where a thread works on several results side by side, has it finish one after the other.

float sum[4] = {0};                                          for (r = 0; r < 4; ++r) {
for (p ...) for (r = 0; r < 4; ++r) sum[r] += ...;     ->        float sum = 0;  for (p ...) sum += ...;
for (r = 0; r < 4; ++r) c[row + r] = sum[r];                     c[row + r] = sum;
                                                             }
The loops that store the results number the items. Every other loop over a local array is matched to those.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from itertools import product

from mapo.rewrite.cooperation.block_size import with_numbers_folded
from mapo.rewrite.ir import Block, Declare, Element, Expression, If, Loop, Name, Opaque, Program, Statement
from mapo.rewrite.ir.accesses import ArrayAccess, accesses, can_jump
from mapo.rewrite.ir.build import TRUE, converted, integer
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import (
    copied,
    loops,
    names_declared,
    names_used,
    names_written,
    replacing,
    rewrite,
    rewrite_block,
    rewrite_statements,
    statements,
    substituting,
)
from mapo.rewrite.ir.types import INT
from mapo.rewrite.normalize.locals import localized
from mapo.rewrite.symbolic.integers import known_value

_MOST_ITEMS = 256

Subscripts = tuple[Polynomial, ...]


def one_item(body: Block, program: Program) -> tuple[Block, list[Loop]] | None:
    """Of a thread that stands alone: the work for one item, and empty loops over the items."""
    body = copied(body)
    local = {each.name for each in statements(body) if isinstance(each, Declare) and each.shape}
    found = accesses(body)
    own = [each for each in found if each.array in local]
    changed = set(map(program.buffer, names_written(body) - names_declared(body)))
    results = [each for each in found if each.array not in local and program.buffer(each.array) in changed]
    is_plain = not any(isinstance(each, Opaque) for each in statements(body)) and not can_jump(body)
    if not own or not results or not is_plain or any(each.operation == "atomic" for each in found):
        return None
    storing = results[0].scope.loops
    if not storing or not all(map(_length, storing)) or any(each.scope.loops != storing for each in results):
        return None
    matching = _Matching(storing, own, {*names_used(body), *names_declared(body), *program.parameters})
    if not matching.is_complete(body, changed, program):
        return None
    return localized(with_numbers_folded(matching.specialized(body))), matching.items


def _length(loop: Loop) -> int:
    """0 unless it counts from 0 to a small number."""
    length = known_value(loop.stop) or 0
    is_plain = (known_value(loop.start), known_value(loop.step)) == (0, 1) and not can_jump(loop.body)
    return length if is_plain and 0 < length <= _MOST_ITEMS else 0


class _Matching:
    def __init__(self, storing: tuple[Loop, ...], own: list[ArrayAccess], taken: set[str]) -> None:
        self._own, self._storing, self.items = own, storing, list[Loop]()
        self._values: dict[int, Polynomial] = {}  # of the one iteration of each loop that serves the item
        self._elements: dict[str, Subscripts] = {}  # of each array, the one that is the item's
        for loop in storing:
            taken.add(name := free_name("item", taken))
            self.items.append(Loop(Name(name, INT), integer(0), integer(_length(loop)), (), line=loop.line))
            self._values[id(loop)] = Polynomial.of(Name(name, INT))
        self._lengths = {each.index.name: _length(each) for each in self.items}
        for access in own[::-1] * len(own):
            self._learn(access)

    def _subscripts(self, access: ArrayAccess) -> Subscripts:
        known = {
            loop.index.name: self._values[id(loop)].expression()
            for loop in access.scope.loops
            if id(loop) in self._values
        }
        return tuple(
            Polynomial.of(rewrite(each.expression(), substituting(known))) for each in access.subscripts
        )

    def _learn(self, access: ArrayAccess) -> None:
        subscripts = self._subscripts(access)
        if all(each.names <= self._lengths.keys() for each in subscripts):
            self._elements.setdefault(access.array, subscripts)
        for own, wanted in zip(subscripts, self._elements.get(access.array, ()), strict=False):
            for loop in (each for each in access.scope.loops if each.index.name in own.names):
                fitting = [
                    Polynomial.of(item.index)
                    for item in self.items
                    if (wanted.stride(item.index.name), _length(item))
                    == (own.stride(loop.index.name), _length(loop))
                ]
                is_whole = (
                    own == Polynomial.of(loop.index) and _length(loop) > max(self._all_values((wanted,)))[0]
                )
                if fitting or is_whole:
                    self._values.setdefault(id(loop), wanted if is_whole else fitting[0])

    def _all_values(self, subscripts: Subscripts) -> list[tuple[int, ...]]:
        names = sorted(set[str]().union(*(each.names for each in subscripts)))
        points = product(*(range(self._lengths[name]) for name in names))
        return [
            tuple(each.value(dict(zip(names, at, strict=True))) or 0 for each in subscripts) for at in points
        ]

    def is_complete(self, body: Block, changed: Set[str], program: Program) -> bool:
        """Whether each item has elements of its own, and the other iterations of its loops leave it alone."""
        if any(self._subscripts(each) != self._elements.get(each.array) for each in self._own):
            return False
        if any(len(values := self._all_values(each)) != len({*values}) for each in self._elements.values()):
            return False
        for loop in (each for each in loops(body) if id(each) in self._values):
            items = self._values[id(loop)].names
            if any(self._values.get(id(inner), Polynomial()).names & items for inner in loops(loop.body)):
                return False
            for name in names_written(loop.body) - names_declared(loop.body):
                in_element = set[str]().union(*(each.names for each in self._elements.get(name, ())))
                if not (items and items <= in_element) and program.buffer(name) not in changed:
                    return False
        return not names_written((self._storing[0],)) & (
            names_declared(body) - names_declared((self._storing[0],))
        )

    def specialized(self, body: Block) -> Block:
        def as_scalar(part: Expression) -> Expression | None:
            is_own = isinstance(part, Element) and part.array in self._elements
            return Name(part.array, part.type) if isinstance(part, Element) and is_own else None

        def rule(statement: Statement) -> Block | None:
            if isinstance(statement, Declare) and statement.name in self._elements:
                return (replace(statement, shape=()),)
            if not isinstance(statement, Loop) or id(statement) not in self._values:
                return None
            index = converted(self._values[id(statement)].expression(), statement.index.type)
            inside = rewrite_statements(statement.body, rule)
            return (If(TRUE, rewrite_block(inside, replacing(statement.index, index))),)

        return rewrite_block(rewrite_statements(body, rule), as_scalar)
