"""What a rewrite needs of the arguments and of the build, and the function that tests it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mapo.rewrite.ir import Call, Expression, Name, Program, Unary
from mapo.rewrite.ir.build import all_of, any_of, negation
from mapo.rewrite.ir.printing import WIDTH, format_block, format_expression
from mapo.rewrite.ir.traversal import subexpressions
from mapo.rewrite.ir.types import BOOL, POINTER
from mapo.rewrite.safeguards.constants import tiles_fit
from mapo.rewrite.safeguards.launcher import instance_test
from mapo.rewrite.safeguards.original import LARGEST_END, Original
from mapo.rewrite.safeguards.overlap import Buffers, Test
from mapo.rewrite.safeguards.portable import defined_first, portable
from mapo.rewrite.safeguards.predicates import WHY_A_LARGEST_END, Predicate, returning_false_if
from mapo.rewrite.safeguards.ranges import AddressRanges
from mapo.rewrite.steps.legality import refusal
from mapo.rewrite.steps.whole_tiles import IS_FINITE

_NULL_TEST = r"\b{0}\s*(?:[!=]=|\?|&&)|(?:if\s*\(|&&|!|[!=]=)\s*{0}\s*[)&|;]"
SAME_TEXT = """\
#ifndef MAPO_SAME_TEXT
#define MAPO_TEXT(...) #__VA_ARGS__
#define MAPO_SAME_TEXT(same, use, ...) same(MAPO_TEXT(use), MAPO_TEXT(__VA_ARGS__))
#endif
static constexpr __host__ __device__ bool {name}(const char* a, const char* b) {{
{indent}while (*a && *a == *b) ++a, ++b;
{indent}return *a == *b;
}}
"""


@dataclass(frozen=True)
class Conditions:
    original: Original
    buffers: Buffers
    program: Program
    on_scalars: tuple[Expression, ...]
    on_sizes: tuple[Expression, ...]  # all but certain to hold, so not worth a fallback of their own
    on_buffers: tuple[tuple[tuple[str, str], Test], ...]
    pins_instance: bool  # the rewrite holds for the template's given arguments only

    @staticmethod
    def of(
        original: Original, program: Program, *, cooperates: bool, pins_instance: bool = True
    ) -> Conditions:
        """Raises IllegalStepError if an overlap that would matter cannot be tested for."""
        as_nest, assumed = bool(program.axes), original.kernel.options.assumed
        buffers, tests = original.buffers(as_nest=as_nest), []
        for pair in buffers.pairs() if program.needs_distinct_buffers and not assumed.distinct else ():
            is_promised = bool(set(pair) & (program.restricted | program.read_only))
            test = buffers.test_for(pair, is_promised=is_promised, cooperates=cooperates)
            if test is Test.IMPOSSIBLE:
                raise refusal(program, _cannot_test(pair))
            if test is not Test.NONE and all(map(program.array, pair)):
                tests.append((pair, test))
        on_scalars = [
            each
            for each in program.requirements
            if not (assumed.finite and isinstance(each, Call) and each.function == IS_FINITE)
        ]
        on_sizes = original.headroom(as_nest=as_nest) if program.needs_headroom else []
        on_sizes = [
            *on_sizes,
            *original.on_constants * (as_nest or program.needs_distinct_buffers),
            *tiles_fit(program),
        ]
        is_pinned = pins_instance and bool(original.signature.template)
        return Conditions(
            original, buffers, program, tuple(on_scalars), tuple(on_sizes), tuple(tests), is_pinned
        )

    @staticmethod
    def of_unknown_code(original: Original) -> Conditions:
        """The verifier tries two pointers of one type as one buffer, but few other ways to overlap."""
        program = original.lifted.nest or original.lifted.as_written
        buffers = original.buffers(as_nest=bool(program.axes))
        pairs = [] if original.kernel.options.assumed.distinct else buffers.pairs()
        tests = [
            (pair, Test.TRIED if first.type == second.type else Test.RANGES)
            for pair in pairs
            if (first := program.array(pair[0])) and (second := program.array(pair[1]))
        ]
        return Conditions(original, buffers, program, (), (), tuple(tests), bool(original.signature.template))

    @property
    def ranges(self) -> AddressRanges:
        return AddressRanges(self.program, self.buffers, self.original.local_name)

    @property
    def depend_on_arguments(self) -> bool:
        """In ways that real launches can fail."""
        return bool(self.on_scalars or self.on_buffers or self.original.build.macros)

    @property
    def depend_on_build(self) -> bool:
        return bool(self.original.build.condition or self.pins_instance)

    @property
    def watched(self) -> dict[str, list[str]]:
        """For each buffer whose accesses are tested one by one, those that it must stay out of."""
        found: dict[str, list[str]] = {}
        for pair, test in self.on_buffers:
            for name, other in (pair, pair[::-1]):
                if test is Test.EACH_ACCESS and self.buffers.extent(name) is None:
                    found.setdefault(name, []).append(other)
        return found

    def sentences(self, how: str = "Tested, with the original code to fall back on") -> Iterator[str]:
        """For the report, and for the comment above the kernel."""
        build, tested = self.original.build, []
        if self.on_buffers:
            tested.append("buffers that are written overlap no others")
        tested += [_in_words(self.program, each) for each in self.on_scalars]
        tested += [f"#if {build.condition}"] * bool(build.condition)
        tested += [f"{use} is {body or 'empty'}" for use, body in build.macros]
        tested += [f"the instance is {self.original.kernel.name}"] * self.pins_instance
        if tested:
            yield f"{'Tested' if self.program.is_recovered else how}: {'; '.join(tested)}."
        if tested and self.program.is_recovered:
            yield "Where a test fails, the new launch runs slower code, or traps if none is right."
        for name, others in self.watched.items():
            yield f"Tested, with a trap: no index leads from {name} into {' or '.join(others)}."

    def predicate(
        self, job: str = "applies", subject: str = "the rewritten kernel", *, is_shared: bool = True
    ) -> Predicate:
        original, indent = self.original, self.original.indent
        lines = []
        for use, body in original.build.macros:
            flag = original.local_name(f"has_same_{use.partition('(')[0].lower()}")
            same = f"MAPO_SAME_TEXT({original.name_for('same_text')}, {use}, {body})"
            lines += [f"{indent}constexpr bool {flag} = {same};", f"{indent}if (!{flag}) return false;"]
        ranges = self.ranges
        spanned = [name for pair, test in self.on_buffers if test is not Test.UNEQUAL for name in pair]
        declared = ranges.declarations(spanned)
        apart = [self._apart(pair, test) for pair, test in self.on_buffers]
        early = [*ranges.conditions(spanned), *self.on_scalars, *self.on_sizes]
        early = defined_first(self.program, early, [each.value for each in declared if each.value])
        if declared and early:
            lines += [indent + WHY_A_LARGEST_END.text] * (LARGEST_END in subexpressions(all_of(early)))
            lines += returning_false_if(negation(all_of(early)), indent).splitlines()
        for start, end in zip(declared[::2], declared[1::2], strict=True):
            pair = format_block((start, end), indent, 1).splitlines()
            both = f"{pair[0][:-1]}, {pair[-1].strip().removeprefix('const size_t ')}"
            lines += [both] if len(pair) == 2 and len(both) <= WIDTH else pair
        test = all_of(apart if declared else [*apart, *early])
        comment = f"// Whether {subject} is right for these arguments."
        return Predicate(original, job, comment, test, "false", tuple(lines), is_shared)

    def prelude(self) -> list[str]:
        """The definitions that its predicates and their callers need."""
        original = self.original
        same_text = SAME_TEXT.format(name=original.name_for("same_text"), indent=original.indent)
        parts = [instance_test(original)] if self.pins_instance else []
        return parts + [same_text] * bool(original.build.macros)

    def _apart(self, pair: tuple[str, str], test: Test) -> Expression:
        ranges = self.ranges
        apart = (
            ranges.unequal(pair)
            if test is Test.UNEQUAL
            else ranges.apart(pair, may_be_one=test is Test.TRIED)
        )
        is_optional = all(re.search(_NULL_TEST.format(re.escape(name)), self.original.body) for name in pair)
        return any_of([Unary("!", Name(pair[0], POINTER), BOOL), apart]) if is_optional else apart


def _in_words(program: Program, condition: Expression) -> str:
    if isinstance(condition, Call) and condition.function == IS_FINITE:
        return f"{format_expression(condition.arguments[0])} is finite"
    return format_expression(portable(program, condition))


def untestable_overlaps(original: Original) -> list[str]:
    """A note, if every step that moves a load past a store is ruled out."""
    buffers = original.buffers(as_nest=bool(original.lifted.nest))
    for pair in () if original.kernel.options.assumed.distinct else buffers.pairs():
        if buffers.test_for(pair, is_promised=False, cooperates=False) is Test.IMPOSSIBLE:
            return [f"Most rewrites were ruled out: {_cannot_test(pair)}."]
    return []


def _cannot_test(pair: tuple[str, str]) -> str:
    return (
        f"Mapo cannot test at run time whether {pair[0]} and {pair[1]} overlap; if they never do,"
        " give --assume distinct or declare them __restrict__"
    )
