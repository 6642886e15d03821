"""Lifts shuffles, cooperative groups and CUB's reductions, in expanded code.

A library's reduction becomes a ladder of shuffles with its operator inlined. What that computes is then
found in the same way as for a ladder that the author wrote.
"""

from __future__ import annotations

import re

from clang.cindex import Cursor, CursorKind

from mapo.gpus import WARP_SIZE
from mapo.rewrite.ir import (
    Assign,
    Barrier,
    Call,
    Constant,
    Declare,
    Expression,
    If,
    Loop,
    Member,
    Name,
    Select,
    Shuffle,
    Statement,
    While,
)
from mapo.rewrite.ir.build import (
    add,
    all_of,
    binary,
    constructed,
    converted,
    integer,
    zero,
)
from mapo.rewrite.ir.intrinsics import WARP_MASKS, intrinsic
from mapo.rewrite.ir.types import BOOL, INT, UNSIGNED
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.calls import function_named_by, is_stateless
from mapo.rewrite.lifting.effects import is_library
from mapo.rewrite.lifting.groups import RANK, THREADS, GroupLifter, is_group, is_own_block, type_of
from mapo.rewrite.lifting.libclang import constant_value, spelled_at
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.refusals import InexpressibleError
from mapo.rewrite.symbolic.integers import folded_numbers, known_value

_CUB = re.compile(
    r"(?:const )?cub::(?:\w+::)*(Block|Warp)Reduce<[\w :]+(?:<[\w ,]+>)?(?:, (\d+))?(?:, [A-Za-z].*)?>"
)
_FUNCTOR = re.compile(r"(?:const )?(cooperative_groups|cub|cuda|thrust)::(?:\w+::)*(\w+)(?:<.*>)?")
_OPERATORS = {
    **dict.fromkeys(("plus", "Sum"), "+"),
    **dict.fromkeys(("maximum", "Max"), "max"),
    **dict.fromkeys(("minimum", "Min"), "min"),
    "bit_and": "&",
    "bit_or": "|",
    "bit_xor": "^",
}
_OF_GROUPS = {"greater": "max", "less": "min"}  # elsewhere these compare
_MOST_LIBRARY_CALLS = 500
_EVERY_LANE = Constant("0xffffffff", UNSIGNED, 2**32 - 1)
_PLACES = {"ArgMax": ">", "ArgMin": "<"}
_WARP_REDUCTION = re.compile(r"__reduce_(add|min|max|and|or|xor)_sync")
_VOTES = {
    **dict.fromkeys(("__syncthreads_count", "__ballot_sync"), "+"),
    **dict.fromkeys(("__syncthreads_or", "__any_sync"), "|"),
    **dict.fromkeys(("__syncthreads_and", "__all_sync"), "&"),
}
_SYMBOLS = {"add": "+", "and": "&", "or": "|", "xor": "^"}


class CollectiveLifter(GroupLifter):
    def call(self, node: Node) -> Expression:
        callee = node.cursor.referenced
        if not self.lifting.expands or callee is None or not is_library(callee):
            return super().call(node)
        self.lifting.respelled += 1
        owner = next((part for part in node.children[0].walk() if is_stateless(part.cursor.type)), None)
        if callee.kind == CursorKind.CXX_METHOD and owner is not None:
            return self._method(node, callee.spelling, owner.bare)
        mode = intrinsic(callee.spelling).shuffle
        if mode is not None:
            given = [self.value(each) for each in self._written_arguments(node)]
            mask, value, lane, *width = given if callee.spelling.endswith("_sync") else [_EVERY_LANE, *given]
            return self._shuffle(
                node, Shuffle(mode, mask, value, lane, [*width, integer(WARP_SIZE)][0], value.type)
            )
        arguments = self._written_arguments(node)
        if callee.spelling == "reduce" and len(arguments) == 3:
            return self._ladder(node, arguments[1], self.group_size(arguments[0]), arguments[2])
        if whole := _WARP_REDUCTION.fullmatch(callee.spelling):
            if not self._is_every_lane(arguments[0]):
                raise InexpressibleError(f"a `{callee.spelling}` over part of a warp")
            return self._ladder(node, arguments[1], integer(WARP_SIZE), _SYMBOLS.get(whole[1], whole[1]))
        if vote := self._vote(node, callee.spelling, arguments):
            return vote
        if callee.spelling in WARP_MASKS:  # it must turn out to serve only as the mask of shuffles
            return Call(callee.spelling, tuple(map(self.value, arguments)), UNSIGNED)
        if callee.kind == CursorKind.CONSTRUCTOR and types.is_pair(node.cursor.type) and len(arguments) == 2:
            return constructed(types.ir_type(node.cursor.type.get_canonical()), map(self.value, arguments))
        self.lifting.respelled -= 1
        return super().call(node)

    def _is_every_lane(self, mask: Node) -> bool:
        value = constant_value(mask.cursor)
        self.lifting.freezes_constants |= mask.bare.kind != CursorKind.INTEGER_LITERAL and value is not None
        known = known_value(folded_numbers(self.value(mask))) if value is None else value
        return (known or 0) % 2**32 == _EVERY_LANE.value

    def _vote(self, node: Node, name: str, arguments: list[Node]) -> Expression | None:
        """As a reduction of ones and zeros. A ballot whose bits are only counted becomes that count."""
        if name == "__popc" and (ballot := self._ballot_of(arguments[0])) and self._is_only_counted(ballot):
            return self.frame.tallies[ballot] if arguments[0].variable else self.call(ballot)
        is_of_block = name.startswith("__syncthreads_")
        is_tally = name in _VOTES and (name != "__ballot_sync" or self._is_only_counted(node))
        if not is_tally or not (is_of_block or self._is_every_lane(arguments[0])):
            return None
        vote = self.value(arguments[-1])
        own = Select(vote if vote.type in (BOOL, INT) else converted(vote, INT), integer(1), integer(0), INT)
        self.lifting.hoist(*[Barrier(line=self.frame.line(node))] * is_of_block)
        width = THREADS if is_of_block else integer(WARP_SIZE)
        self.frame.tallies[node] = self._ladder(node, own, width, _VOTES[name])
        return self.frame.tallies[node]

    def _ballot_of(self, node: Node) -> Node | None:
        """The call that this is, or that this variable starts from."""
        declared = (
            each for each in self.function.body.walk() if node.variable and each.cursor == node.variable
        )
        value = next((each.operands[-1] for each in declared if each.operands), node).bare
        return (
            value if (value.kind, value.cursor.spelling) == (CursorKind.CALL_EXPR, "__ballot_sync") else None
        )

    def _is_only_counted(self, ballot: Node) -> bool:
        parts = list(self.function.body.walk())
        in_lambdas = {one for each in parts if each.kind == CursorKind.LAMBDA_EXPR for one in each.walk()}
        counted = [
            each.operands[-1].bare
            for each in parts
            if (each.kind, each.cursor.spelling) == (CursorKind.CALL_EXPR, "__popc")
            and each not in in_lambdas
        ]
        holders = [
            each.cursor
            for each in parts
            if each.kind == CursorKind.VAR_DECL and [one.bare for one in each.operands] == [ballot]
        ]
        named = (each for each in parts if each.kind == CursorKind.DECL_REF_EXPR)
        uses = [each for each in named if each.variable in holders] or [ballot]
        is_whole = all(
            of.is_integer and of.size >= 4 for of in (types.ir_type(each.cursor.type) for each in uses)
        )
        return (
            is_whole
            and all(each in counted for each in uses)
            and self._is_every_lane(self.arguments(ballot)[0])
        )

    def is_barrier(self, callee: Cursor, node: Node) -> bool:
        """In lockstep, a warp's barrier or a block's fence is as good as the block's barrier."""
        if not is_library(callee):
            return False
        group = next(filter(is_group, node.walk()), None) if callee.spelling == "sync" else None
        if not self.lifting.expands:
            return callee.spelling == "__syncthreads" or bool(group and is_own_block(group))
        is_barrier = intrinsic(callee.spelling).is_barrier or callee.spelling == "__threadfence_block"
        return is_barrier or bool(group and self.group_size(group))

    def _written_arguments(self, node: Node) -> list[Node]:
        return [each for each in self.arguments(node) if each.end > 0]

    def _as_passed(self, argument: Node) -> Expression:
        """With the conversion to the parameter's type, which the call would have made."""
        value, to = self.value(argument), types.ir_type(argument.cursor.type.get_canonical())
        return value if value.type.canonical == to.canonical else converted(value, to)

    def _shuffle(self, node: Node, shuffle: Shuffle) -> Expression:
        if self.lifting.hoisted is None:
            return shuffle
        return self.frame.frozen(shuffle, "shuffled", self.frame.line(node))

    def _method(self, node: Node, name: str, owner: Node) -> Expression:
        arguments = self._written_arguments(node)
        if name == "operator()" and len(arguments) == 3:
            return self._combined(node, owner, *map(self._as_passed, arguments[1:]))
        if cub := _CUB.fullmatch(type_of(owner)):
            width = self.size_in_type(cub[2] or str(WARP_SIZE))
            if name == "Reduce" and len(arguments) in (2, 3):
                return self._ladder(node, arguments[0], width, arguments[1], *map(self.value, arguments[2:]))
            if name == "Sum" and len(arguments) in (1, 2):
                return self._ladder(node, arguments[0], width, "+", *map(self.value, arguments[1:]))
            raise InexpressibleError(f"this form of CUB's `{name}`")
        if (mode := intrinsic(name).shuffle) is None:
            return self.property_of_group(node, name, owner)
        value, lane = map(self.value, arguments)
        return self._shuffle(
            node, Shuffle(mode, _EVERY_LANE, value, lane, self.group_size(owner), value.type)
        )

    def _ladder(
        self,
        node: Node,
        given: Node | Expression,
        width: Expression,
        functor: Node | str,
        valid: Expression | None = None,
    ) -> Expression:
        """Only the first `valid` threads count. The functor may be given as its operator."""
        line, value = (
            self.frame.line(node),
            self._own_part(node, given, functor) if isinstance(given, Node) else given,
        )
        end = width if valid is None else valid
        if valid is not None and _operator_of(functor) == "+":  # then `valid` may depend on the arguments
            end = THREADS  # of which there may be fewer than the type was made for
            value = Select(
                binary("<", converted(binary("%", RANK, width), INT), valid),
                value,
                zero(value.type),
                value.type,
            )
        total, other = (Name(self.lifting.new_name(each), value.type) for each in ("reduced", "shuffled"))
        distance = Name(self.lifting.new_name("distance"), INT)
        self.frame.changing |= {total.name, other.name, distance.name}
        merge: list[Statement] = []
        with self.lifting.hoisting(merge):
            both = self._combined(node, functor, total, other)
        step = (
            Declare(
                other.name,
                other.type,
                Shuffle("down", _EVERY_LANE, total, distance, width, total.type),
                line=line,
            ),
            If(
                all_of(binary("<", add(binary("%", RANK, width), distance), each) for each in (width, end)),
                (*merge, Assign(total, both, line=line)),
            ),
            Assign(distance, integer(2), "*", line=line),
        )
        self.lifting.hoist(
            Declare(total.name, total.type, value, line=line),
            Declare(distance.name, INT, integer(1), line=line),
            While(binary("<", distance, width), step, line=line),
            Assign(total, Shuffle("", _EVERY_LANE, total, integer(0), width, total.type), line=line),
        )
        return total

    def _own_part(self, node: Node, given: Node, functor: Node | str) -> Expression:
        """CUB also takes an array of each thread's items."""
        of = given.bare.cursor.type.get_canonical()
        if not types.is_array(of):
            return self._as_passed(given)
        first, line = self.pointee(given.bare), self.frame.line(node)
        if _operator_of(functor) != "+" or first.type.kind == "other":
            raise InexpressibleError("an array of items that are not added up")
        total, item = Name(self.lifting.new_name("items"), first.type), Name(self.lifting.new_name("k"), INT)
        adding = Assign(total, self.moved(first, "+", item), "+", line=line)
        self.frame.changing.add(total.name)
        self.lifting.hoist(
            Declare(total.name, total.type, zero(total.type), line=line),
            Loop(item, integer(0), self.size_in_type(str(of.element_count)), (adding,), line=line),
        )
        return total

    def _combined(self, node: Node, functor: Node | str, left: Expression, right: Expression) -> Expression:
        combining = _operator_of(functor)
        if combining and not _keeps_type(functor, left, right):
            raise InexpressibleError("an operator that converts its operands")
        if combining in _PLACES and len(left.type.fields) == 2:
            return _better_pair(_PLACES[combining], left, right)
        if combining and combining not in _PLACES:
            return _plainly(combining, left, right)
        assert isinstance(functor, Node)
        members = functor.cursor.type.get_canonical().get_declaration().get_children()
        calls = [
            each for each in members if each.kind == CursorKind.CXX_METHOD and each.spelling == "operator()"
        ]
        callee = (
            calls[0] if len(calls) == 1 else function_named_by(functor) or _instance_called(node, functor)
        )
        return self.value_after(*self.inlined_call(node, callee, (left, right)), node)


def _instance_called(call: Node, functor: Node) -> Cursor | None:
    """Of an `operator()` that is a template. Only the library's code names the instance."""
    owner = functor.cursor.type.get_canonical().get_declaration()
    pending, seen, found = [call.cursor.referenced], set[int](), dict[int, Cursor]()
    while pending and len(seen) < _MOST_LIBRARY_CALLS:
        definition = pending.pop().get_definition()
        for part in definition.walk_preorder() if definition else ():
            callee = part.referenced if part.kind == CursorKind.CALL_EXPR else None
            if callee is None or callee.hash in seen:
                continue
            seen.add(callee.hash)
            if callee.spelling == "operator()" and callee.semantic_parent == owner:
                found[callee.hash] = callee
            elif any(owner.spelling in each.type.spelling for each in callee.get_arguments()):
                pending.append(callee)
    places = {spelled_at(each.location) for each in found.values()}
    return next(iter(found.values())) if len(places) == 1 else None


def _operator_of(functor: Node | str) -> str | None:
    if isinstance(functor, str):
        return functor
    known = _FUNCTOR.fullmatch(type_of(functor))
    if known is None:
        return None
    operators = _OPERATORS | _OF_GROUPS if known[1] == "cooperative_groups" else _OPERATORS
    return known[2] if known[2] in _PLACES else operators.get(known[2])


def _keeps_type(functor: Node | str, left: Expression, right: Expression) -> bool:
    """`plus<int>` does not, for floats."""
    stated = "" if isinstance(functor, str) else type_of(functor).partition("<")[2].removesuffix(">")
    return left.type.canonical == right.type.canonical and stated in ("", "void", left.type.canonical)


def _plainly(combining: str, left: Expression, right: Expression) -> Expression:
    if combining in ("max", "min"):
        return Select(binary("<" if combining == "max" else ">", left, right), right, left, left.type)
    return binary(combining, left, right)


def _better_pair(comparison: str, left: Expression, right: Expression) -> Expression:
    """As CUB's `ArgMax` has it: of equal values, the one with the lower key."""
    (key, value), (other_key, other) = (
        [Member(one, *each) for each in one.type.fields] for one in (left, right)
    )
    is_earlier = binary("&&", binary("==", value, other), binary("<", other_key, key))
    return Select(binary("||", binary(comparison, other, value), is_earlier), right, left, left.type)


def is_group_declaration(variable: Node) -> bool:
    """Whether it can be dropped, since the type says it all. A tile of a tile has other ranks."""
    if variable.kind == CursorKind.NAMESPACE_ALIAS:
        return bool(variable.children[-1].cursor.spelling == "cooperative_groups")
    of = variable.cursor.type
    if variable.kind in (CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPEDEF_DECL):
        return bool(_CUB.fullmatch(type_of(variable)))
    parents = (
        part
        for part in variable.walk()
        if part.kind == CursorKind.CALL_EXPR and part.cursor.spelling == "tiled_partition"
    )
    if any("tile" in type_of(part.children[-1]) for part in parents):
        raise InexpressibleError("a tile of a tile")
    return (
        variable.kind == CursorKind.VAR_DECL
        and is_stateless(of)
        and (is_library(types.innermost(of.get_canonical()).get_declaration()) or types.is_plain_data(of))
    )
