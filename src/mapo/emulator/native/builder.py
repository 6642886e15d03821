"""The text of the LLVM function that is being written."""

import itertools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any


class Builder:
    def __init__(self) -> None:
        self.stack_slots: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}  # ordered, since the text is a cache key
        self.callees: dict[Callable[..., Any], None] = {}
        self._numbers = itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"


current: ContextVar[Builder] = ContextVar("builder")


def statement(text: str) -> None:
    current.get().lines.append(text)


def assign(text: str) -> str:
    """Emits an instruction, and returns the name of its result."""
    builder = current.get()
    name = "%" + builder.name()
    builder.lines.append(f"{name} = {text}")
    return name


def declare(text: str) -> None:
    current.get().declarations[f"declare {text}"] = None


def new_label() -> str:
    return current.get().name()


def jump(label: str) -> None:
    statement(f"br label %{label}")


def place(label: str) -> None:
    statement(f"{label}:")
