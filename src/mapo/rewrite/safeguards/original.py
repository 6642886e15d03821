"""All that the safeguards need to know about the author's kernel. It is the same for every recipe."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from clang.cindex import LinkageKind

from mapo.errors import InputError
from mapo.frontends import SourceKernel
from mapo.frontends.cuda.outline import RECORDS
from mapo.frontends.cuda.syntax import syntax_of
from mapo.launch import Launch, is_address, scalar_fields
from mapo.rewrite.ir import Constant, Expression, Lifted, Opaque, Program
from mapo.rewrite.ir.accesses import scoped_statements
from mapo.rewrite.ir.bounds import Bounds, UnboundedError
from mapo.rewrite.ir.build import binary, widened
from mapo.rewrite.ir.polynomial import Polynomial
from mapo.rewrite.ir.printing import format_block
from mapo.rewrite.ir.renaming import free_name
from mapo.rewrite.ir.statements import DIMENSIONS, Loop
from mapo.rewrite.ir.traversal import names_in, names_written
from mapo.rewrite.ir.types import INT
from mapo.rewrite.lifting import lift
from mapo.rewrite.lifting.effects import BUILTINS
from mapo.rewrite.lifting.geometry import integer_arguments
from mapo.rewrite.safeguards.builds import BuildSettings, build_settings
from mapo.rewrite.safeguards.constants import conditions_on_constants
from mapo.rewrite.safeguards.overlap import Buffers
from mapo.rewrite.safeguards.signature import KernelHead, signature_of
from mapo.rewrite.safeguards.sites import Sites, sort_sites
from mapo.rewrite.steps.nest import LARGEST_TILE

_KEPT = 8
OPT_IN = "cudaFuncAttributeMaxDynamicSharedMemorySize"
_PLAIN_HEAD = re.compile(r'(extern\s*"C"|__global__|void|__launch_bounds__\([^()]*\)|\s)*')
_OWN_GROUPS = frozenset({"this_grid", "this_thread_block"})
LARGEST_END = Constant(hex(2**31 - LARGEST_TILE), INT, 2**31 - LARGEST_TILE)
_recent: list[Original] = []


def original_of(kernel: SourceKernel) -> Original:
    lifted = lift(kernel)
    known = next((each for each in _recent if each.lifted is lifted), None)
    if known is None:
        _recent[:] = [known := Original(kernel, lifted), *_recent[: _KEPT - 1]]
    return known


def _rounded_up(end: Polynomial) -> Polynomial:
    """`n` for a signed `n - 1`."""
    excess = dict(end.terms).get((), 0)
    is_signed = all(atom.type.kind == "signed" for atom in end.atoms)
    return end - Polynomial.of(excess) if excess < 0 and is_signed else end


def launch_sizes(launch: Launch) -> dict[str, int]:
    """The values of `gridDim.x` and its kin."""
    shapes = {"gridDim": launch.grid, "blockDim": launch.block}
    return {f"{name}.{axis}": getattr(shape, axis) for name, shape in shapes.items() for axis in DIMENSIONS}


@dataclass(frozen=True)
class Original:
    kernel: SourceKernel
    lifted: Lifted

    @cached_property
    def launch(self) -> Launch:
        return self.kernel.resolve_launch()

    @cached_property
    def signature(self) -> KernelHead:
        return signature_of(self.kernel)

    @cached_property
    def build(self) -> BuildSettings:
        tested = self.whole_constants.keys() if self._is_frozen else None
        is_recovered = self.lifted.nest is not None and self.lifted.nest.is_recovered
        return build_settings(self.kernel, tested, pins_numbers=is_recovered)

    @property
    def build_follows_gpu(self) -> bool:
        """Whether host and device code may disagree on its condition, if only through a macro."""
        return bool(self.build.condition) and any(
            each.startswith("__CUDA_ARCH") for each in self._words_in_directives
        )

    @property
    def _is_frozen(self) -> bool:
        return self.lifted.nest is not None and self.lifted.nest.freezes_constants

    @cached_property
    def sites(self) -> Sites:
        return sort_sites(self.kernel, self.signature)

    @property
    def is_linked_to(self) -> bool:
        """Whether a program surely holds its definition once: it is not static, inline or a template."""
        around, cursor = self.signature.around_name, syntax_of(self.kernel).declaration.cursor
        return bool(around and _PLAIN_HEAD.fullmatch(around[0])) and cursor.linkage == LinkageKind.EXTERNAL

    @property
    def may_opt_in(self) -> bool:
        """Whether the program may raise the kernel's limit of dynamic shared memory."""
        return OPT_IN in self._words and bool(self.kernel.options.shared or self.sites.left)

    @property
    def indent(self) -> str:
        return self.lifted.as_written.header.indent

    @property
    def body(self) -> str:
        """With its braces."""
        return self.kernel.source.text[slice(*self.kernel.body_span)].replace("\r\n", "\n")

    @cached_property
    def values(self) -> dict[str, int]:
        return {**self.arguments, **launch_sizes(self.launch)}

    @cached_property
    def arguments(self) -> Mapping[str, int]:
        """The integers among them."""
        return integer_arguments(self.kernel)

    @property
    def loop_bounds(self) -> set[str]:
        """The names that decide where its loops end."""
        body = (self.lifted.nest or self.lifted.as_written).body
        ends = (scope.resolve(each.stop) for each, scope in scoped_statements(body) if isinstance(each, Loop))
        return set().union(*map(names_in, ends))

    def buffers(self, *, as_nest: bool) -> Buffers:
        return self._nest_buffers if as_nest else self._thread_buffers

    def headroom(self, *, as_nest: bool) -> list[Expression]:
        """That no loop with a 32-bit index ends within a tile of the largest int."""
        return self._nest_headroom if as_nest else self._headroom(self.lifted.as_written)

    @cached_property
    def on_constants(self) -> list[Expression]:
        body = (self.lifted.nest or self.lifted.as_written).body
        return conditions_on_constants(body, has_deduced_types=self.has_deduced_types)

    @cached_property
    def frozen_constants(self) -> list[Expression]:
        """That those which may have gone into the nest as numbers still have their values."""
        known = self.whole_constants.items() if self._is_frozen else ()
        return [binary("==", Constant(f"({name})", INT, value), value) for name, value in known]

    @property
    def has_deduced_types(self) -> bool:
        return bool(re.search(r"\b(auto|decltype)\b", self.body))

    @cached_property
    def local_names(self) -> list[str]:
        """The body's lines that bring constants into scope, which the functions beside it need too."""
        texts = (each for each in self.lifted.as_written.body if isinstance(each, Opaque))
        own = tuple(each for each in texts if re.match(r"enum\b|using\s[^=]*$", each.text))
        return format_block(own, self.indent, 1).splitlines()

    def name_for(self, job: str) -> str:
        """Of a function beside the kernel."""
        return free_name(f"{self.signature.name}_{job}", self._words)

    def local_name(self, wanted: str) -> str:
        """Of a variable in such a function."""
        return free_name(wanted, self._visible)

    @cached_property
    def helpers_read_positions(self) -> bool:
        """Whether `threadIdx` or its kin are named where parameters cannot stand in for them."""
        return bool(
            self._words_of_helpers & set(BUILTINS)
            or re.search(r"::\s*(thread|block|grid)(Idx|Dim)", self.body)
        )

    @property
    def hides_positions(self) -> bool:
        """Whether they are read through a group, or in a helper that only the nest has inlined."""
        has_groups = not _OWN_GROUPS.isdisjoint(syntax_of(self.kernel).reach.names)
        return self.lifted.is_expanded and (has_groups or self.helpers_read_positions)

    @property
    def _words_of_helpers(self) -> set[str]:
        helpers = [one for one in syntax_of(self.kernel).reach.declarations if not one.is_kernel]
        macros = syntax_of(self.kernel).outline.unit.macros
        words = {token.text for one in helpers for token in one.file.lexed.code_in(one.span)}
        while (
            more := {word.text for name in words for one in macros.get(name, ()) for word in one.words}
            - words
        ):
            words |= more
        return words

    @cached_property
    def later_types(self) -> list[str]:
        """Structs among the template's arguments that the file declares only after the kernel."""
        found = syntax_of(self.kernel)
        own, words = found.declaration, re.findall(r"\w+", self.kernel.name.partition("<")[2])
        later = (one for one in found.reach.declarations if one.file is own.file and one.span > own.span)
        return [one.name for one in later if one.kind in RECORDS and one.name in words]

    @cached_property
    def whole_constants(self) -> dict[str, int]:
        """The integers that the kernel's own code names, and that are therefore declared before it."""
        found_in = syntax_of(self.kernel)
        code = re.sub(r"//.*|/\*(?s:.*?)\*/|(::|\.|->)\s*\w+", "", self.body)
        plain = (
            name
            for name, each in found_in.outline.unit.macros.items()
            if not all(one.takes_arguments for one in each)
        )
        macros = found_in.reach.names & {*plain, *self.kernel.options.defines}
        words = macros.union(re.findall(r"\w+", code))
        names, found = self.kernel.launch_names(), {}
        for name in sorted(
            words
            & {*self.kernel.signature.constants, *self.kernel.options.defines} - {*self.signature.arguments}
        ):
            with suppress(InputError):
                if isinstance(value := names[name], int):
                    found[name] = value
        return found

    @cached_property
    def _nest_buffers(self) -> Buffers:
        assert self.lifted.nest
        return self._buffers(self.lifted.nest)

    @cached_property
    def _thread_buffers(self) -> Buffers:
        return self._buffers(self.lifted.as_written)

    def _buffers(self, program: Program) -> Buffers:
        structs = {one.name for one in self.kernel.parameters if one.pointees}
        variables = {
            one.name.rpartition(":")[2]
            for one in self.kernel.variables
            if any(is_address(dtype) for _, dtype, _ in scalar_fields(one.name, one.dtype))
        }
        structs -= {array.name.partition(".")[0] for array in program.arrays if "." in array.name}
        return Buffers(program, self.values, frozenset(structs | variables))

    @cached_property
    def _nest_headroom(self) -> list[Expression]:
        assert self.lifted.nest
        return self._headroom(self.lifted.nest)

    def _headroom(self, program: Program) -> list[Expression]:
        bounds, ends = Bounds(self.values, names_written(program.body)), []
        for loop, scope in scoped_statements(program.body):
            if isinstance(loop, Loop) and loop.index.type.size == 4:
                try:
                    ends += bounds.greatest(scope.polynomial(loop.stop), scope)
                except UnboundedError:
                    continue
        varying = [
            end
            for end in dict.fromkeys(map(_rounded_up, ends))
            if end.names or (end.value() or 0) > LARGEST_END.value
        ]
        return [binary("<=", widened(end.expression()), LARGEST_END) for end in varying]

    @cached_property
    def _words(self) -> frozenset[str]:
        files = syntax_of(self.kernel).outline.unit.files
        return frozenset(word for file in files for word in re.findall(r"\w+", file.source.text))

    @property
    def _words_in_directives(self) -> set[str]:
        unit = syntax_of(self.kernel).outline.unit
        files = (file for file in unit.files if file is not unit.system)
        return {word.text for file in files for one in file.lexed.directives for word in one.words}

    @cached_property
    def _visible(self) -> frozenset[str]:
        found = syntax_of(self.kernel)
        outer = {one.name for one in found.reach.declarations} | found.outline.unit.macros.keys()
        head = re.findall(r"\w+", " ".join((self.signature.template, *self.signature.parameters)))
        return frozenset({*outer, *head, *self.signature.arguments, *self.kernel.options.defines})
