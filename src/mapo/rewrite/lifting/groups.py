"""Lifts what cooperative groups say of themselves, in expanded code: their ranks and sizes.

A group is the grid, the block, or a tile of the block. So all there is to know of one is its size.
"""

from __future__ import annotations

import re

from clang.cindex import CursorKind

from mapo.rewrite.ir import Binary, Expression, Name
from mapo.rewrite.ir.build import add, binary, builtin, converted, integer, multiply, subtract
from mapo.rewrite.ir.statements import DIMENSIONS
from mapo.rewrite.ir.traversal import names_in
from mapo.rewrite.ir.types import UNSIGNED
from mapo.rewrite.lifting import types
from mapo.rewrite.lifting.effects import is_library
from mapo.rewrite.lifting.frame import Frame
from mapo.rewrite.lifting.objects import ObjectLifter
from mapo.rewrite.lifting.tree import Node
from mapo.rewrite.refusals import InexpressibleError

_GROUP = re.compile(
    r"(?:const )?cooperative_groups::(?:\w+::)*"
    r"(thread_group|grid_group|thread_block|_*thread_block_tile\w*<(\d+)U?(?:, (.*))?>)"
)
_POSITIONS = {"group_index": "blockIdx", "thread_index": "threadIdx", "group_dim": "blockDim"}
_POSITIONS["dim_threads"] = "blockDim"


def _rank(position: str, shape: str) -> Expression:
    x, y, z = (builtin(position, dimension) for dimension in DIMENSIONS)
    return Binary("+", multiply(add(multiply(z, builtin(shape, "y")), y), builtin(shape, "x")), x, UNSIGNED)


def _size(shape: str) -> Expression:
    x, y, z = (builtin(shape, dimension) for dimension in DIMENSIONS)
    return multiply(multiply(x, y), z)


RANK = _rank("threadIdx", "blockDim")
THREADS = _size("blockDim")
_GRID = Name("the grid", UNSIGNED)


class GroupLifter(ObjectLifter):
    def group_size(self, group: Node) -> Expression:
        """Of a block, or a tile of one."""
        size = self._size_of(group)
        if size == _GRID:
            raise InexpressibleError("threads of the whole grid that work together")
        return size

    def size_in_type(self, digits: str) -> Expression:
        """A template's argument, which no longer says what constant gave it."""
        self.lifting.freezes_constants = True
        return integer(int(digits))

    def bind_group(self, frame: Frame, variable: Node, given: Node) -> None:
        if is_group(variable):
            frame.groups[variable.cursor] = self._size_of(given)

    def property_of_group(self, node: Node, name: str, group: Node) -> Expression:
        size, of = self._size_of(group), types.ir_type(node.cursor.type.get_canonical())
        if size == _GRID:
            # Such a loop is taken to run along x alone; the launch is tested for that.
            block, blocks, threads = (builtin(each, "x") for each in ("blockIdx", "gridDim", "blockDim"))
            self.lifting.has_flat_launch = True
            answers = {"thread_rank": add(multiply(converted(block, of), threads), builtin("threadIdx", "x"))}
            size = multiply(converted(blocks, of), threads)
        else:
            answers = {
                "thread_rank": RANK if size == THREADS else binary("%", RANK, size),
                "meta_group_rank": binary("/", RANK, size),
                "meta_group_size": binary("/", add(THREADS, subtract(size, 1)), size),
            }
        answers |= dict.fromkeys(("size", "num_threads"), size)
        if name not in answers:
            raise InexpressibleError(f"a call of `{name}`")
        return converted(answers[name], of)

    def place(self, node: Node) -> Expression:
        """With `block.group_index().x` as `blockIdx.x`."""
        if self.lifting.expands and node.kind == CursorKind.MEMBER_REF_EXPR and node.children:
            call, field = node.children[0].bare, node.cursor.spelling
            is_position = call.kind == CursorKind.CALL_EXPR and call.cursor.spelling in _POSITIONS
            if is_position and is_library(call.cursor.referenced) and "thread_block" in _owner(call):
                self.lifting.respelled += 1
                return builtin(_POSITIONS[call.cursor.spelling], field)
        return super().place(node)

    def _size_of(self, group: Node) -> Expression:
        """A `thread_group` has the size of what it was made from."""
        found = _GROUP.fullmatch(type_of(group))
        if not found or "tile" in (found[3] or ""):
            raise InexpressibleError("a group other than a block or a tile of one")
        if found[1] != "thread_group":
            return self.size_in_type(found[2]) if found[2] else _GRID if found[1] == "grid_group" else THREADS
        if group.kind == CursorKind.DECL_REF_EXPR and group.variable in self.frame.groups:
            return self.frame.groups[group.variable]
        if group.kind == CursorKind.CALL_EXPR and group.cursor.spelling == "tiled_partition":
            parent, size = self.arguments(group)
            if self._size_of(parent) == THREADS and not names_in(width := self.conditional_value(size)):
                return width
        elif len(group.operands) == 1 and _passes_on(group):
            return self._size_of(group.operands[0])
        raise InexpressibleError("a group whose size is not known")


def _owner(call: Node) -> str:
    return str(call.cursor.referenced.semantic_parent.spelling)


def _passes_on(node: Node) -> bool:
    if node.kind == CursorKind.CALL_EXPR:
        return bool(node.cursor.referenced.kind == CursorKind.CONSTRUCTOR)
    return node.kind in (CursorKind.PAREN_EXPR, CursorKind.UNEXPOSED_EXPR)


def is_own_block(node: Node) -> bool:
    """Whether it is or declares the thread's block, of which there is only one."""
    found = _GROUP.fullmatch(type_of(node))
    return found is not None and found[1] == "thread_block"


def is_group(node: Node) -> bool:
    return bool(_GROUP.fullmatch(type_of(node)))


def type_of(node: Node) -> str:
    of = node.cursor.type.get_canonical()
    return str((types.innermost(of) if types.is_reference(of) else of).spelling)
