"""A step before its registers and labels have places."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from mapo.compiler import ptx
from mapo.emulator.runtime.stamps import Kind
from mapo.trace import MemorySite


@dataclass(frozen=True)
class Target:
    """An operand that stands for the distance to a label."""

    label: Hashable


@dataclass(frozen=True)
class Request:
    """What observers need to know of an entry that reaches memory."""

    address: ptx.Address
    kind: Kind
    site: MemorySite | None  # None: left out of traces
    values: ptx.Operand | None = None  # of a store that is not atomic


@dataclass(frozen=True)
class Entry:
    opcode: str
    modifiers: tuple[str, ...] = ()
    operands: tuple[ptx.Operand | Target, ...] = ()
    request: Request | None = None
    guard: ptx.Register | ptx.Negated | None = None


def opposite(guard: ptx.Register | ptx.Negated) -> ptx.Register | ptx.Negated:
    return guard.register if isinstance(guard, ptx.Negated) else ptx.Negated(guard)


def temporary(name: str, type: str) -> ptx.Register:
    """A register that lives for one instruction's entries."""
    return ptx.Register(f"temporary {name} {type}", type)
