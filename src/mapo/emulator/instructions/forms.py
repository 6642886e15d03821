"""An instruction with its particular registers and numbers left out. One handler serves each form."""

from typing import Literal, NamedTuple, TypeAlias

PREDICATE_BITS = 1


class Slot(NamedTuple):
    """One operand. Word number `word` of the step holds a register's offset, or an immediate's bits."""

    kind: Literal["register", "negated", "immediate", "stack", "special", "sink"]
    bits: int = 0  # of a register, or of a floating-point immediate
    word: int = 0
    name: str = ""  # of a special register


Slots: TypeAlias = tuple[Slot, ...]  # several for `{a, b}`, `a|b` and `[base+offset]`


class Form(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Slots, ...]
    words: int


class UnsupportedFormError(Exception):
    """The emulator has no semantics for a form. Whoever knows the source line reports it."""
