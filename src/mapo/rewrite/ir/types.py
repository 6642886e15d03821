"""C types, remembered both as the author spelled them and as the compiler sees them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["bool", "signed", "unsigned", "float", "other"]


@dataclass(frozen=True)
class Type:
    """A type without its top-level `const`. Two spellings of one type are equal.

    `half`, vectors, structs and pointers are of kind "other": they are moved, never reasoned about.
    """

    spelling: str = field(compare=False)  # "DATA_TYPE", "size_t", "T": valid inside the kernel's body
    canonical: str  # "float", "unsigned long"
    kind: Kind
    size: int
    fields: tuple[tuple[str, Type], ...] = field(default=(), compare=False)  # of a struct of a few numbers

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")


BOOL = Type("bool", "bool", "bool", 1)
INT = Type("int", "int", "signed", 4)
UNSIGNED = Type("unsigned", "unsigned int", "unsigned", 4)
LONG = Type("long long", "long long", "signed", 8)
SIZE = Type("size_t", "unsigned long", "unsigned", 8)
_UNSIGNED_LONG = Type("unsigned long long", "unsigned long long", "unsigned", 8)
FLOAT = Type("float", "float", "float", 4)
POINTER = Type("void*", "void *", "other", 8)
VOID = Type("void", "void", "other", 0)


def common_type(left: Type, right: Type) -> Type:
    """The type of `left + right`, by C's usual arithmetic conversions."""

    def rank(of: Type) -> tuple[bool, bool, int, bool]:
        return of.kind == "other", of.kind == "float", of.size, of.kind == "unsigned"

    if left.is_integer and right.is_integer and left.size == right.size == LONG.size:
        # `long` is as wide as `long long`, but an overloaded `min` tells them apart.
        is_longer = [each.canonical.endswith("long long") for each in (left, right)]
        if is_longer[0] != is_longer[1]:
            return _UNSIGNED_LONG if "unsigned" in (left.kind, right.kind) else LONG
    return max(left, right, INT, key=rank)
