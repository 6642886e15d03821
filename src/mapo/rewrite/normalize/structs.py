"""Gives each field of a small struct or array a variable of its own.

float2 sum = make_float2(0, 0);              float sum_x = 0, sum_y = 0;
for (...) sum.x += a[i];             ->      for (...) sum_x += a[i];
out[row] = sum;                              out[row] = float2{sum_x, sum_y};
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from itertools import zip_longest

from mapo.rewrite.ir import (
    Assign,
    Atomic,
    Block,
    Call,
    Cast,
    Declare,
    Element,
    Expression,
    Loop,
    Macro,
    Member,
    Name,
    Opaque,
    Select,
    Shuffle,
    Statement,
    Type,
)
from mapo.rewrite.ir.build import assigned_value, constructed, converted, literal_value
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import (
    expressions,
    has_atomic,
    loops,
    names_declared,
    names_in,
    names_used,
    names_written,
    rewrite,
    rewrite_operands,
    rewrite_statements,
    statements,
    visible_after,
    with_blocks,
)

LONGEST_ARRAY = 8


def with_plain_accumulators(block: Block, taken: Set[str]) -> Block:
    """For what a loop carries along, and all that is copied into that."""
    carried = {name for loop in loops(block) for name in names_written(loop.body) - names_declared(loop.body)}
    structs = {each.name for each in _splittable(block)}
    chosen = carried & structs
    for statement in reversed(list(statements(block))):
        if (
            isinstance(statement, Assign | Declare)
            and names_written((statement,)).union(visible_after((statement,))) & chosen
        ):
            chosen |= {name for name in names_used((statement,)) & structs if not _is_loaded(block, name)}
    return _Splitter(block, chosen, taken).block(block) if chosen else block


def without_structs(block: Block, taken: Set[str]) -> Block:
    """For all, in shared memory too, but those that only hold what was loaded or never leave a thread."""
    shared = [each for each in block if isinstance(each, Declare) and each.qualifier == "__shared__"]
    tiles = {each.name for each in shared if each.type.fields}

    def rule(statement: Statement) -> Block | None:
        own = (statement,)
        passes = names_written(own) & {each.name for each in shared} or names_used(own) & tiles
        shuffles = any(isinstance(each, Shuffle) for each in expressions(own))
        return () if isinstance(statement, Loop) and not (passes or shuffles) else None

    passed = names_declared(rewrite_statements(block, rule))
    chosen = {each.name for each in _splittable(block) if not _is_loaded(block, each.name)} & passed
    return _Splitter(block, chosen, taken).block(block) if chosen else block


def _splittable(block: Block) -> list[Declare]:
    hidden = names_used(tuple(each for each in statements(block) if isinstance(each, Opaque)))
    hidden |= {
        name for part in expressions(block) if isinstance(part, Atomic) for name in names_in(part.target)
    }
    declared = [each for each in statements(block) if isinstance(each, Declare)]
    varied = {
        part.array
        for part in expressions(block)
        if isinstance(part, Element) and [literal_value(each) is None for each in part.subscripts] != [False]
    }
    hidden |= {each.name for each in declared if not _parts(each) or (each.shape and each.name in varied)}
    return [each for each in declared if each.name not in hidden]


def _parts(declared: Declare) -> tuple[tuple[str, Type], ...]:
    if not declared.shape:
        return declared.type.fields
    length = literal_value(declared.shape[0]) or 0
    is_short = len(declared.shape) == 1 and length <= LONGEST_ARRAY and not declared.qualifier
    return tuple((str(at), declared.type) for at in range(length)) if is_short and not declared.value else ()


def _is_loaded(block: Block, name: str) -> bool:
    """Such a variable keeps a vector's load in one piece."""
    shared = {
        each.name
        for each in statements(block)
        if isinstance(each, Declare) and each.qualifier == "__shared__"
    }
    values = [each.value for each in statements(block) if isinstance(each, Declare) and each.name == name]
    return name not in names_written(block) and all(
        isinstance(each, Element) and each.array not in shared for each in values
    )


class _Splitter:
    def __init__(self, block: Block, chosen: Set[str], taken: Set[str]) -> None:
        self._chosen = chosen
        self._arrays = {each.name for each in statements(block) if isinstance(each, Declare) and each.shape}
        self._taken = {*taken, *names_declared(block)}
        self._names: dict[tuple[str, str], str] = {}

    def _name(self, variable: str, field: str) -> str:
        if (variable, field) not in self._names:
            self._names[variable, field] = self._new_name(f"{variable}_{field}")
        return self._names[variable, field]

    def _new_name(self, wanted: str) -> str:
        self._taken.add(name := free_name(wanted, self._taken))
        return name

    def block(self, block: Block) -> Block:
        return tuple(each for statement in block for each in self._statement(statement))

    def _is_chosen(self, place: Expression) -> bool:
        name = place.array if isinstance(place, Element) else place.name if isinstance(place, Name) else ""
        return name in self._chosen and name not in self._arrays

    def _statement(self, statement: Statement) -> Block:
        line = statement.line
        if isinstance(statement, Declare) and statement.name in self._chosen:
            parts = _parts(statement)
            before, values = self._values(statement.value, line) if statement.value else ((), [])
            declarations = (
                replace(statement, name=self._name(statement.name, field), type=of, value=value, shape=())
                for (field, of), value in zip_longest(parts, values)
            )
            return (*before, *declarations)
        if isinstance(statement, Assign) and self._is_chosen(statement.target):
            is_tile = isinstance(statement.target, Element)  # whose fields are forwarded one by one
            before, values = self._values(assigned_value(statement), line, splits_loads=is_tile)
            targets = [self._field(statement.target, *each) for each in statement.target.type.fields]
            held = [Name(self._new_name("next"), each.type) for each in targets]
            if any(
                names_in(one) & names_in(later)
                for at, one in enumerate(targets)
                for later in values[at + 1 :]
            ):
                before += tuple(
                    Declare(one.name, one.type, each, line=line)
                    for one, each in zip(held, values, strict=True)
                )
                values = list(held)
            return (
                *before,
                *(
                    Assign(*pair, line=line)
                    for pair in zip(targets, values, strict=True)
                    if pair[0] != pair[1]
                ),
            )
        return (with_blocks(rewrite_operands(statement, self._rule), self.block),)

    def _values(
        self, value: Expression, line: int, *, splits_loads: bool = False
    ) -> tuple[Block, list[Expression]]:
        """What must run first, and the value of each field."""
        if self._comes_apart(value, splits_loads):
            return (), [self._field(value, *each) for each in value.type.fields]
        whole = Name(self._new_name("whole"), value.type)
        declared = Declare(whole.name, whole.type, rewrite(value, self._rule), qualifier="const", line=line)
        return (declared,), [Member(whole, *each) for each in value.type.fields]

    def _comes_apart(self, value: Expression, splits_loads: bool = False) -> bool:
        match value:
            case Call(function, arguments):
                is_list = function == f"make_{value.type.canonical}" or function.endswith("{}")
                return is_list and len(arguments) == len(value.type.fields) and not has_atomic(value)
            case Select(test, then, otherwise):
                return all(
                    self._comes_apart(each, splits_loads) for each in (then, otherwise)
                ) and not has_atomic(test)
            case Macro(expansion=inner) | Cast(inner) | Shuffle(value=inner):
                return inner.type == value.type and self._comes_apart(inner, splits_loads)
            case Element() if splits_loads:
                return not has_atomic(value)
        return isinstance(value, Name) or self._is_chosen(value)

    def _field(self, value: Expression, field: str, of: Type) -> Expression:
        match value:
            case Name(name) if name in self._chosen:
                return Name(self._name(name, field), of)
            case Element(array, subscripts) if array in self._chosen:
                return Element(
                    self._name(array, field), tuple(rewrite(each, self._rule) for each in subscripts), of
                )
            case Call(_, arguments):
                return converted(rewrite(arguments[value.type.fields.index((field, of))], self._rule), of)
            case Select(test, then, otherwise):
                return Select(
                    rewrite(test, self._rule),
                    self._field(then, field, of),
                    self._field(otherwise, field, of),
                    of,
                )
            case Shuffle():
                return replace(value, value=self._field(value.value, field, of), type=of)
            case Macro(expansion=inner) | Cast(inner):
                return self._field(inner, field, of)
        return Member(rewrite(value, self._rule), field, of)

    def _rule(self, part: Expression) -> Expression | None:
        if isinstance(part, Member) and part.base.type.fields and self._comes_apart(part.base):
            return self._field(part.base, part.field, part.type)
        if isinstance(part, Element) and part.array in self._chosen & self._arrays:
            return Name(self._name(part.array, str(literal_value(part.subscripts[0]))), part.type)
        if self._is_chosen(part):
            return constructed(part.type, (self._field(part, *each) for each in part.type.fields))
        return None
