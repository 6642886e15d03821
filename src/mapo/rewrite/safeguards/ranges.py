"""The addresses that each buffer spans, as C++ that runs on the host and on the device."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from mapo.rewrite.ir import Binary, Call, Cast, Declare, Expression, Name, Program
from mapo.rewrite.ir.build import any_of, binary, converted, integer, widened
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.types import LONG, POINTER, SIZE
from mapo.rewrite.safeguards.overlap import Buffers, Extent
from mapo.rewrite.safeguards.portable import portable
from mapo.rewrite.steps.naming import base_name

_FIRST_ELEMENT = Extent((Polynomial(),), (Polynomial.of(1),), ())


@dataclass(frozen=True)
class AddressRanges:
    """Of a buffer whose extent is not known, only the first element counts."""

    program: Program
    buffers: Buffers
    local_name: Callable[[str], str]

    def conditions(self, arrays: Iterable[str]) -> list[Expression]:
        """On the scalars, for the declarations to be right. Of `n >= 0` and `n >= 1`, only the second."""
        tests = list(dict.fromkeys(test for name in arrays for test in self._extent(name).conditions))
        return [
            test
            for test in tests
            if not (
                isinstance(test, Binary) and test.right == integer(0) and binary(">=", test.left, 1) in tests
            )
        ]

    def declarations(self, arrays: Iterable[str]) -> tuple[Declare, ...]:
        """The address at which each starts, and the one just past it."""
        found = []
        for name in dict.fromkeys(arrays):
            extent, (start, end) = self._extent(name), self.ends(name)
            found.append(
                Declare(start.name, SIZE, self._address(name, "min", extent.starts), qualifier="const")
            )
            found.append(Declare(end.name, SIZE, self._address(name, "max", extent.ends), qualifier="const"))
        return tuple(found)

    def ends(self, array: str) -> tuple[Name, Name]:
        start, end = (Name(self.local_name(f"{base_name(array)}_{side}"), SIZE) for side in ("start", "end"))
        return start, end

    def unequal(self, pair: tuple[str, str]) -> Expression:
        return binary("!=", *self._comparable(pair))

    def apart(self, pair: tuple[str, str], *, may_be_one: bool = False) -> Expression:
        """Pointers that were given as one buffer may be just that."""
        (start, end), (other_start, other_end) = map(self.ends, pair)
        may_be_one |= len(set(map(self.program.buffer, pair))) == 1
        same = [binary("==", *self._comparable(pair))] * may_be_one
        return any_of([*same, binary("<=", end, other_start), binary("<=", other_end, start)])

    def _comparable(self, pair: tuple[str, str]) -> list[Expression]:
        """Pointers of different types compare only as numbers."""
        arrays = [self.program.array(name) for name in pair if name.isidentifier()]
        types = [array.type for array in arrays if array and array.restrict_at is not None]
        is_alike = len(types) == 2 and types[0].spelling == types[1].spelling
        return [Name(name, SIZE) if is_alike else Cast(self._pointer(name), SIZE) for name in pair]

    def _extent(self, array: str) -> Extent:
        return self.buffers.extent(array) or _FIRST_ELEMENT

    def _address(self, array: str, function: str, bounds: Sequence[Polynomial]) -> Expression:
        offsets = [portable(self.program, widened(each.expression())) for each in bounds]
        offset = reduce(lambda a, b: Call(function, (converted(a, LONG), converted(b, LONG)), LONG), offsets)
        pointer = self._pointer(array)
        return Cast(Binary("+", pointer, offset, POINTER) if any(bounds) or bounds[1:] else pointer, SIZE)

    def _pointer(self, array: str) -> Expression:
        return Name(f"(&{array})" if self.buffers.is_scalar(array) else array, POINTER)
