"""Runs one thread's statements on symbols."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Set

from mapo.rewrite.ir import Assign, Declare, Name, Statement
from mapo.rewrite.ir.build import constant_value
from mapo.rewrite.ir.traversal import names_declared, names_used, names_written, visible_after
from mapo.rewrite.symbolic.lockstep import Active, Lockstep
from mapo.rewrite.symbolic.terms import Value


class OneThread(Lockstep):
    """Skips the statements that use none of the variables that it follows: what they leave is data."""

    def __init__(self, following: Set[str]) -> None:
        super().__init__(1, frozenset())
        self._following = following
        self._changes = Counter[str]()

    def given(self, variable: Name) -> list[Value]:
        return [self.terms.of(variable, origin=self._changes[variable.name])]

    def state_of(self, array: str) -> Hashable:
        return self._changes[array]

    def step(self, statement: Statement, active: Active) -> None:
        own = (statement,)
        is_plain = isinstance(statement, Declare) and not statement.shape and not names_written(own)
        match statement:
            case Assign(Name(), value, ""):
                is_plain = constant_value(value) is not None
        if is_plain or (names_used(own) | names_declared(own)) & self._following:
            super().step(statement, active)
            return
        for name in names_written(own) | visible_after(own):
            self._changes[name] += 1
            self.variables.pop(name, None)
