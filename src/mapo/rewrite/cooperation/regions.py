"""Gives each part of the dynamic shared memory an array of its own, where one part holds a row.

s[c] for c < cols, and s[cols + t]      ->      row[c], and s[t]
s[t] for t < 32, and s[32 + c]          ->      s[t], and row[c]
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, replace
from itertools import combinations

from mapo.rewrite.cooperation.block_size import Shape
from mapo.rewrite.cooperation.signs import is_shared
from mapo.rewrite.ir import Assign, Block, Declare, Element, Expression, Loop, Program
from mapo.rewrite.ir.accesses import Scope, accesses, rewrite_in_scopes
from mapo.rewrite.ir.bounds import Bounds, UnboundedError
from mapo.rewrite.ir.build import converted, integer
from mapo.rewrite.ir.margins import margin
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import names_written, rewrite, statements, substituting
from mapo.rewrite.ir.types import INT
from mapo.rewrite.symbolic.integers import known_value


@dataclass(frozen=True)
class _Row:
    start: Polynomial
    end: Polynomial


def with_rows_apart(program: Program, block: Shape, taken: Set[str]) -> Program:
    for declared in (each for each in program.body if isinstance(each, Declare) and is_shared(each)):
        program = replace(program, body=_Regions(program, block, declared).apart(taken) or program.body)
    return program


class _Regions:
    def __init__(self, program: Program, block: Shape, declared: Declare) -> None:
        self._body, self._block, self._declared = program.body, block, declared
        self._fixed = {each.name for each in program.scalars} - names_written(program.body)

    def apart(self, taken: Set[str]) -> Block | None:
        array = self._declared.name
        found = [each for each in accesses(self._body) if each.array == array]
        if any(len(each.subscripts) != 1 for each in found):
            return None
        places = [(each, self._row_of(each.element, each.scope)) for each in found]
        rows = list(dict.fromkeys(row for _, row in places if row))
        others = [each for each, row in places if not row]
        are_apart = all(
            _follows(a.start, b.end) or _follows(b.start, a.end) for a, b in combinations(rows, 2)
        )
        if not rows or len(rows) + len(others) < 2 or not are_apart:
            return None
        last = max(rows, key=lambda row: sum(_follows(row.start, each.end) for each in rows)).end
        if all(
            _follows(each.subscripts[0], last) and self._is_small(each.subscripts[0] - last)
            for each in others
        ):
            shift = last
        elif all(self._is_before(each.subscripts[0], each.scope, rows) for each in others):
            shift = Polynomial()
        else:
            return None
        names: dict[_Row, str] = {}
        for row in rows:
            names[row] = free_name(f"{array}_row", {*taken, *names.values()})

        def rule(part: Expression, scope: Scope) -> Expression | None:
            if not isinstance(part, Element) or part.array != array:
                return None
            if row := self._row_of(part, scope):
                return replace(part, array=names[row], subscripts=(scope.loops[-1].index,))
            place = scope.polynomial(part.subscripts[0]) - shift
            return replace(part, subscripts=(converted(place.expression(), INT),)) if shift else None

        declarations = (replace(self._declared, name=name) for name in names.values())
        return (*declarations, *rewrite_in_scopes(self._body, rule))

    def _row_of(self, element: Element, scope: Scope) -> _Row | None:
        """Where threads stride over it from their own index."""
        if not scope.loops:
            return None
        loop = scope.loops[-1]
        start = scope.polynomial(element.subscripts[0]) - Polynomial.of(loop.index)
        first, length = scope.polynomial(loop.start), scope.polynomial(loop.stop)
        is_strided = first.names == {"threadIdx.x"} and _follows(first, Polynomial())
        return (
            _Row(start, start + length) if is_strided and start.names | length.names <= self._fixed else None
        )

    def _is_small(self, place: Polynomial) -> bool:
        return not place.names & self._fixed

    def _is_before(self, place: Polynomial, scope: Scope, rows: list[_Row]) -> bool:
        halved = self._halved()
        largest = substituting(halved)
        sizes = {f"blockDim.{dimension}": size for dimension, size in self._block.items()}
        # With a larger step of a tree, more threads take part and each reaches further.
        if not _rises(place, halved.keys()):
            return False
        tests = (each for each in scope.conditions if _rises(margin(each), halved.keys()))
        try:
            ends = Bounds(sizes, names_written(self._body)).greatest(
                Polynomial.of(rewrite(place.expression(), largest)),
                replace(scope, conditions=tuple(rewrite(each, largest) for each in tests)),
            )
        except UnboundedError:
            return False
        values = [end.value(sizes) for end in ends]
        return all(
            value is not None and _follows(row.start, Polynomial.of(value + 1))
            for value in values
            for row in rows
        )

    def _halved(self) -> dict[str, Expression]:
        """The first value of each variable that only gets smaller."""
        starts: dict[str, list[int | None]] = {}
        for each in statements(self._body):
            if isinstance(each, Declare):
                starts.setdefault(each.name, []).append(known_value(each.value) if each.value else None)
            elif isinstance(each, Loop):
                starts.setdefault(each.index.name, []).append(None)
            elif isinstance(each, Assign):
                is_halving = each.operator in (">>", "/") and (known_value(each.value) or 0) > 0
                for name in names_written((each,)):
                    starts.setdefault(name, []).append(0 if is_halving else None)
        changing = names_written(self._body)
        return {
            name: integer(max(filter(None, values), default=0))
            for name, values in starts.items()
            if name in changing and all(value is not None and value >= 0 for value in values)
        }


def _rises(value: Polynomial | None, names: Set[str]) -> bool:
    """Whether it grows with each of those that it has."""
    if value is None:
        return False
    return all(((value.stride(each) or Polynomial()).literal or 0) > 0 for each in value.names & names)


def _follows(place: Polynomial, end: Polynomial) -> bool:
    return all(factor > 0 for _, factor in (place - end).terms)
