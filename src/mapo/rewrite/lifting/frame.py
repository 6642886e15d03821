"""What is known while one function's body is lifted: what each of its variables stands for."""

from __future__ import annotations

from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import islice

from clang import cindex
from clang.cindex import Cursor, CursorKind, StorageClass

from mapo.rewrite.ir import (
    Array,
    Atomic,
    Declare,
    Element,
    Expression,
    Macro,
    Member,
    Name,
    Shuffle,
    Statement,
    Type,
)
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.traversal import names_in, subexpressions
from mapo.rewrite.ir.types import LONG
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.effects import UnitFunctions, has_attribute, is_global, is_shared
from mapo.rewrite.lifting.tree import FunctionDefinition, Node
from mapo.rewrite.refusals import InexpressibleError, PinnedVariableError

_LARGEST_COPY = 60  # nodes
_NOT_TYPE_WORDS = frozenset(
    [
        "const",
        "constexpr",
        "register",
        "static",
        "volatile",
        "__shared__",
        "__restrict__",
        "__restrict",
        "restrict",
        "*",
        "&",
        "__grid_constant__",
    ]
)
_TYPE_KEYWORDS = frozenset(
    ["bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "size_t"]
)


@dataclass(frozen=True)
class Pointer:
    """A pointer that is folded away: `target` is what `*pointer` means."""

    target: Expression
    is_given: Expression | None = None  # where the code chose between it and null


class Unknown(Enum):
    TEXT = "only opaque text can use the variable"
    LOST = "the pointer has moved, and the path taken decides where to"


Binding = Expression | Pointer | Unknown


def is_large(expression: Expression) -> bool:
    """Too large to repeat at each use: a chain of such copies can double in size at each link."""
    return next(islice(subexpressions(expression), _LARGEST_COPY, None), None) is not None


def unwrapped(expression: Expression) -> Expression:
    return unwrapped(expression.expansion) if isinstance(expression, Macro) else expression


@dataclass
class Lifting:
    """The state of one attempt at a kernel, shared with the helpers that are inlined into it."""

    unit: UnitFunctions
    pinned: frozenset[Cursor]  # variables that must stay as written
    walking: frozenset[Cursor]  # pointers that move in a loop or a branch, and so get an offset variable
    spelled: frozenset[str]  # every word of the kernel's text
    expands: bool = False  # see `Program`
    shared: dict[str, Declare] = field(default_factory=dict)  # when expanding, wherever they were declared
    dynamic_shared: str | None = None  # the one name of all `extern __shared__` arrays
    dropped: set[str] = field(default_factory=set)  # groups of threads and their kin, which are not declared
    holders: set[str] = field(
        default_factory=set
    )  # structs of pointers that the kernel takes and never changes
    closures: dict[Cursor, Frame] = field(default_factory=dict)  # each lambda's class, and where it was made
    freezes_constants: bool = False  # one that has no name in the kernel was replaced by its value
    has_flat_launch: bool = False  # a thread's rank in the grid was taken to run along x alone
    visible: set[str] = field(default_factory=set)
    named: dict[str, Type] = field(default_factory=dict)  # the last variable of each name
    counters: dict[str, Cursor] = field(default_factory=dict)  # loop indices that are declared early
    arrays: dict[str, Array] = field(default_factory=dict)
    hoisted: list[Statement] | None = None  # what must run first; None where evaluation is conditional
    respelled: int = 0  # how many uses of variables were lifted as something other than their names
    inlined: list[FunctionDefinition] = field(default_factory=list)  # one entry for each call
    pointers: dict[str, Element] = field(default_factory=dict)  # the kernel's own, with where each starts
    notes: list[tuple[int, str]] = field(default_factory=list)

    def new_name(self, wanted: str, avoided: Set[str] = frozenset()) -> str:
        name = free_name(wanted, self.visible | self.spelled | self.shared.keys() | avoided)
        self.visible.add(name)
        return name

    @contextmanager
    def hoisting(self, into: list[Statement] | None) -> Iterator[None]:
        outer, self.hoisted = self.hoisted, into
        try:
            yield
        finally:
            self.hoisted = outer

    def hoist(self, *statements: Statement) -> None:
        if statements:
            if self.hoisted is None:
                raise InexpressibleError("a helper call in a loop's header or after `&&`, `||` or `?`")
            self.hoisted += statements


@dataclass
class Frame:
    lifting: Lifting
    function: FunctionDefinition
    caller: Frame | None = None
    call_line: int = 0
    this: Expression | None = None  # the object of a method
    has_own_types: bool = False  # a helper has named some, which the kernel cannot see
    bindings: dict[Cursor, Binding] = field(default_factory=dict)
    groups: dict[Cursor, Expression] = field(default_factory=dict)  # of threads, with the size of each
    tallies: dict[Node, Expression] = field(default_factory=dict)  # the result of each vote
    type_arguments: dict[str, str] = field(default_factory=dict)  # a helper's `T`, as the caller spells it
    changing: set[str] = field(default_factory=set)  # names in the IR whose values may change from here on

    def __post_init__(self) -> None:
        self.written = self.lifting.unit.effects([self.function.body]).writes

    @property
    def outermost(self) -> FunctionDefinition:
        return self.caller.outermost if self.caller else self.function

    @property
    def is_foreign(self) -> bool:
        """Whether names that are valid here may mean nothing, or something else, in the kernel."""
        if self.caller is None:
            return False
        scope = self.function.cursor.semantic_parent
        is_in_reach = scope.kind == cindex.CursorKind.TRANSLATION_UNIT
        return (
            self.function.is_template
            or self.has_own_types
            or not (is_in_reach or scope == self.outermost.cursor.semantic_parent)
        )

    def line(self, node: Node) -> int:
        return self.call_line or node.line

    def name_for(self, variable: Cursor) -> str:
        """The author's name, unless that would hide another."""
        lifting, name = self.lifting, str(variable.spelling)
        if self.caller or name in lifting.visible or name in lifting.shared:
            # Structs are taken apart by name, so none may share one with a variable of another type.
            of = types.ir_type(variable.type)
            others = {each for each, one in lifting.named.items() if one != of and (one.fields or of.fields)}
            name = lifting.new_name(name, others)
        lifting.named[name] = types.ir_type(variable.type)
        lifting.visible.add(name)
        if variable in self.written:
            self.changing.add(name)
        else:
            self.changing.discard(name)
        return name

    @property
    def outermost_frame(self) -> Frame:
        return self.caller.outermost_frame if self.caller else self

    def bind_shared(self, variable: Cursor) -> Element:
        """Expanded code declares all shared memory at its top, without sizes."""
        lifting, of = self.lifting, types.ir_type(types.innermost(variable.type.get_canonical()))
        is_dynamic = variable.storage_class == StorageClass.EXTERN
        if is_dynamic and lifting.dynamic_shared:
            name = lifting.dynamic_shared
        elif is_global(variable) and variable.spelling in lifting.shared:
            name = variable.spelling
        else:
            taken = lifting.visible | lifting.shared.keys() | (lifting.spelled if self.caller else set())
            name = free_name(variable.spelling.strip("_") if self.caller else variable.spelling, taken)
            lifting.shared[name] = Declare(name, of, qualifier="__shared__")
            lifting.dynamic_shared = name if is_dynamic else lifting.dynamic_shared
        return Element(name, (), of)

    def global_binding(self, variable: Cursor) -> Expression | Unknown:
        name = variable.spelling
        if self.lifting.expands and is_global(variable) and is_shared(variable):
            return self.outermost_frame.bind_shared(variable)
        is_simple = is_global(variable) and variable.semantic_parent.kind == CursorKind.TRANSLATION_UNIT
        if not is_simple or name in self.lifting.visible or not types.is_plain_data(variable.type):
            return Unknown.TEXT
        if is_shared(variable):
            return Unknown.TEXT
        element = types.ir_type(types.innermost(variable.type))
        is_constant = has_attribute(variable, CursorKind.CUDACONSTANT_ATTR)
        self.lifting.arrays.setdefault(name, Array(name, element, "constant" if is_constant else "global"))
        return Element(name, (), element)

    def written_type(self, of: cindex.Type, words: list[str] | None) -> Type:
        """A type as the author spelled it in `words`, which are None where a macro hides them."""
        words = [word for word in words or () if word not in _NOT_TYPE_WORDS]
        if len(words) == 1 and words[0] in self.type_arguments:
            return types.ir_type(of, self.type_arguments[words[0]])
        is_builtin = bool(words) and _TYPE_KEYWORDS.issuperset(words)
        if words and "auto" not in words and "(" not in words and (is_builtin or not self.is_foreign):
            return types.ir_type(of, " ".join(words).replace(" :: ", "::"))
        found = types.ir_type(of)
        if self.function.is_template and not found.is_integer and not self.lifting.expands:
            raise InexpressibleError("a type that may depend on a template's arguments")
        return types.ir_type(of.get_canonical()) if self.is_foreign else found

    def type_words(self, declaration: Node, start: int | None = None) -> list[str] | None:
        name = declaration.cursor.location
        is_hidden = self.function.words(name.offset, name.offset + 1) != [declaration.cursor.spelling]
        return None if is_hidden else self.function.words(start or declaration.start, name.offset)

    def pointer_to(
        self, variable: Cursor, target: Expression, line: int, is_given: Expression | None = None
    ) -> Pointer:
        """What a pointer stands for from its declaration on."""
        target = self.held(target, variable.spelling, line)
        if variable not in self.lifting.walking:
            return Pointer(target, is_given and self.frozen(is_given, f"has_{variable.spelling}", line))
        if not isinstance(target, Element) or not target.subscripts or is_given:
            raise PinnedVariableError(variable)
        offset = Name(self.lifting.new_name(f"{variable.spelling}_offset"), LONG)
        self.lifting.hoist(Declare(offset.name, LONG, target.subscripts[-1], line=line))
        self.changing.add(offset.name)
        return Pointer(replace(target, subscripts=(*target.subscripts[:-1], offset)))

    def held(self, place: Expression, name: str, line: int) -> Expression:
        """The same place, whatever becomes of the variables in its subscripts."""
        place = unwrapped(place)
        if isinstance(place, Member):
            inner = tuple(self.frozen(each, f"{name}_offset", line) for each in place.subscripts)
            return replace(place, base=self.held(place.base, name, line), subscripts=inner)
        if isinstance(place, Element):
            return replace(
                place,
                subscripts=tuple(self.frozen(each, f"{name}_offset", line) for each in place.subscripts),
            )
        if not isinstance(place, Name):
            raise InexpressibleError("the address of a temporary")
        return place

    def is_stable(self, value: Expression) -> bool:
        """Whether it means the same, and costs no load, wherever it is repeated from here on."""
        loads = any(isinstance(part, Element | Atomic | Shuffle) for part in subexpressions(value))
        return not loads and not names_in(value) & self.changing

    def frozen(self, value: Expression, wanted: str, line: int) -> Expression:
        """The value that it has now."""
        if self.is_stable(value):
            return value
        name = self.lifting.new_name(wanted)
        self.lifting.hoist(Declare(name, value.type, value, qualifier="const", line=line))
        return Name(name, value.type)
