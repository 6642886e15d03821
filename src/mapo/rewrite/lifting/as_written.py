"""Lifts a function's body statement for statement."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from clang.cindex import Cursor

from mapo.rewrite.ir import Array, Block, Element, Name
from mapo.rewrite.ir.build import integer
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.effects import Unit
from mapo.rewrite.lifting.frame import Frame, Lifting, Pointer, Unknown
from mapo.rewrite.lifting.locals import ascending, localized, shared_counter
from mapo.rewrite.lifting.opaque import with_indirect_effects
from mapo.rewrite.lifting.refusals import InexpressibleError, PinnedVariableError
from mapo.rewrite.lifting.statements import StatementLifter
from mapo.rewrite.lifting.tree import Function

ATTEMPT_LIMIT = 40


@dataclass(frozen=True)
class Body:
    scalars: tuple[Name, ...]
    arrays: tuple[Array, ...]
    statements: Block
    assumptions: tuple[str, ...]
    opaque: tuple[tuple[int, str], ...]  # each line that stayed text, and the construct to blame


def lift_body(unit: Unit, function: Function, aliases: Mapping[str, str]) -> Body:
    """Each variable that turns out to be needed as written costs another attempt."""
    pinned: frozenset[Cursor] = frozenset()
    for _ in range(ATTEMPT_LIMIT):
        try:
            return _attempt(unit, function, aliases, pinned)
        except PinnedVariableError as needed:
            if needed.declaration in pinned:
                raise InexpressibleError(f"the way in which `{needed}` is used") from None
            pinned |= {needed.declaration}
    raise InexpressibleError(f"pointers and counters that are tangled in over {ATTEMPT_LIMIT} places")


def _attempt(unit: Unit, function: Function, aliases: Mapping[str, str], pinned: frozenset[Cursor]) -> Body:
    lifting = Lifting(unit, pinned, frozenset(function.words(function.root.start, function.root.end)))
    frame = Frame(lifting, function)
    scalars = _bind_parameters(frame)
    for name, target in aliases.items():
        lifting.arrays[name] = replace(lifting.arrays[name], alias_of=target)
    statements = localized(with_indirect_effects(StatementLifter(frame).body()))
    if counter := shared_counter(statements):
        raise PinnedVariableError(lifting.counters[counter])
    statements = ascending(statements, lifting.new_name)
    assumptions = tuple(dict.fromkeys(lifting.assumptions))
    return Body(scalars, tuple(lifting.arrays.values()), statements, assumptions, tuple(lifting.notes))


def _bind_parameters(frame: Frame) -> tuple[Name, ...]:
    scalars = []
    for parameter in frame.function.parameters:
        variable = parameter.cursor
        if not variable.spelling:
            continue
        name, element = frame.name_for(variable), types.innermost(variable.type)
        words = frame.type_words(parameter)
        is_hidden = types.is_pointer(variable.type) and "*" not in (
            words or ()
        )  # behind a typedef or a macro
        of = frame.written_type(element, None if is_hidden else words)
        is_usable = types.is_plain_data(element)
        if types.is_indirect(variable.type):
            frame.lifting.arrays[name] = Array(name, of)
            is_usable = is_usable and variable not in frame.lifting.pinned
            frame.bindings[variable] = (
                Pointer(Element(name, (integer(0),), of)) if is_usable else Unknown.TEXT
            )
        else:
            scalars.append(Name(name, of))
            frame.bindings[variable] = scalars[-1] if is_usable else Unknown.TEXT
    return tuple(scalars)
