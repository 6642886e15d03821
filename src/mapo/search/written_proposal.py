"""A whole kernel that a language model wrote, as a proposal. It adds one definition and nothing else."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mapo.errors import InputError
from mapo.frontends import SourceKernel
from mapo.frontends.cuda.instances import other_instances
from mapo.llm.launching import LaunchText, launch_assumptions, read_shape
from mapo.llm.preamble import integer_constants, split_preamble, without_usual_directives
from mapo.llm.scanning import ReplyToken, closing, code_of, scan, split, text_of, words_of
from mapo.llm.surroundings import Surroundings, definition_of, surroundings_of
from mapo.llm.vocabulary import in_plain_words, require_plain
from mapo.rewrite import Constraints, LeastSizes, Rewritten
from mapo.rewrite.output import as_launched
from mapo.rewrite.safeguards import Launcher, guarded_text, original_of
from mapo.search.candidates import read_back

_OPTIONS = re.compile(r"//[/\s]*mapo:(.*)")
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f]")
_NAME = re.compile(r"(?<!--)(?<![\w.])[A-Za-z_]\w*")  # and not that of an option
_BOUNDS = re.compile(r"__launch_bounds__ \( \d+ ([*,] \d+ )*\) ")
_BOUNDS_IN_NAMES = re.compile(r"__launch_bounds__\s*\([^()]*\)")
_CONST_VALUE = re.compile(r"(?<=[(,] )const (?=[\w ]+[,)])")  # which is no part of a function's type
_RESTRICT = re.compile(r"__restrict(__)? ")
_STEP = "(a language model wrote this kernel whole)"


@dataclass(frozen=True)
class WrittenKernel:
    """Replies that differ only in comments and spacing are equal."""

    code: tuple[str, ...]
    shape: LaunchText
    constraints: Constraints
    head: str = field(compare=False, repr=False)
    body: str = field(compare=False, repr=False)  # after its opening brace

    @property
    def recipe_text(self) -> str:
        return f"# {_STEP}\n"

    def stages(self) -> list[tuple[str, "WrittenKernel"]]:
        return [(_STEP, self)]

    def rewrite(self, kernel: SourceKernel, least_sizes: LeastSizes = ()) -> Rewritten:
        if other := next(other_instances(kernel), None):
            raise InputError(f"the file also uses {other}, which would go unverified; give a recipe")
        gap = "" if self.body.startswith("\n") else "\n   "
        plain = Rewritten(
            f"{self.head}{{{gap}{self.body}",
            *(self._launch(kernel)),
            assumptions=tuple(self._assumptions(kernel)),
            reorders_floats=not self.constraints.keep_order,
        )
        _require_contained(kernel, plain, read_back(kernel, self.recipe_text, plain))
        return guarded_text(
            Launcher(original_of(kernel), least_sizes),
            plain,
            len(self.head) + 1,
            keeps_launch=self.constraints.keep_launch,
        )

    def _launch(self, kernel: SourceKernel) -> LaunchText:
        """In the user's own spelling where it is the same, so that the file's launches can stay."""
        old = kernel.options
        is_same = self.shape == LaunchText.of(old)
        return LaunchText(old.grid or (), old.block or (), old.shared) if is_same else self.shape

    def _assumptions(self, kernel: SourceKernel) -> Iterator[str]:
        yield "What held in the trials holds for other inputs: it was tested, not derived. Review it."
        yield from launch_assumptions(self.shape, kernel)
        if not self.constraints.keep_order:
            yield "Floating-point operations may be done in another order."


def read_written(text: str, original: SourceKernel, constraints: Constraints) -> WrittenKernel:
    """Refuses by tokens alone, before any compiler sees the text."""
    around = surroundings_of(original)
    tokens = scan(without_usual_directives(_ODD_SPACE.sub(" ", text), around))
    taken = _taken_names(original, around)
    numbers = {name: str(value) for name, value in integer_constants(tokens).items() if name not in taken}

    def in_numbers(text: str) -> str:
        """The reply's own constants mean nothing outside its body."""
        return _NAME.sub(lambda name: numbers.get(name[0], name[0]), text)

    lines = [in_numbers(found[1]) for token in tokens if (found := _OPTIONS.fullmatch(token.text))]
    shape = read_shape(lines, original, around)
    if constraints.keep_launch and shape != LaunchText.of(original.options):
        raise InputError("it changes the launch, and --keep-launch is given")
    moved, rest = split_preamble([token for token in tokens if not _OPTIONS.fullmatch(token.text)], around)
    head, body = _head_and_body(rest)
    head = scan(_BOUNDS_IN_NAMES.sub(lambda bounds: in_numbers(bounds[0]), text_of(head)))
    _require_same_signature(head, original)
    if clashes := taken.intersection(moved.names):
        raise InputError(f"`{min(clashes)}` above the kernel is a name that the file already uses")
    body = in_plain_words([*moved.tokens, *body], original, around)
    require_plain(body, original, around)
    code = tuple(code_of([*head, *body]))
    return WrittenKernel(code, shape, constraints, text_of(head), text_of(body))


def _taken_names(original: SourceKernel, around: Surroundings) -> set[str]:
    """All that the original uses, but for those that only its body has."""
    head = original.source.text[original.definition_span[0] : original.body_span[0]]
    return words_of(split(f"{around.text}\n{head}"))


def _head_and_body(tokens: list[ReplyToken]) -> tuple[list[ReplyToken], list[ReplyToken]]:
    texts = [token.text for token in tokens]
    if "{" not in texts:
        raise InputError("the block holds no kernel with a body")
    opening = texts.index("{")
    end = closing(texts, opening) + 1
    if ";" in texts[:opening] or code_of(tokens[end:]) not in ([], [";"]):
        raise InputError(
            "the block may hold only the kernel, below constants and `__device__` functions that are not"
            " templates"
        )
    return tokens[:opening], tokens[opening + 1 : end]


def _require_same_signature(head: Sequence[ReplyToken], original: SourceKernel) -> None:
    start, end = original.definition_span[0], original.body_span[0]
    old_head = split(" \n".join(original.source.text[start:end].splitlines()))
    old, new = ("".join(f"{text} " for text in code_of(tokens)) for tokens in (old_head, head))
    allowed = (_BOUNDS.sub("", old), re.sub(r"__launch_bounds__ \( [^()]*\) ", "", old))
    if _unqualified(_BOUNDS.sub("", new)) not in map(_unqualified, allowed):
        raise InputError(
            "everything before the kernel's body must stay as in the original, except that you may add"
            " __restrict__, and __launch_bounds__ with plain numbers"
        )


def _unqualified(head: str) -> str:
    return _CONST_VALUE.sub("", _RESTRICT.sub("", head))


def _require_contained(original: SourceKernel, rewritten: Rewritten, candidate: SourceKernel) -> None:
    """What a real parser makes of it, before a compiler can quote anything."""
    if definition_of(candidate) != rewritten.definition:
        raise InputError("the kernel does not end where its braces do")
    for library in set(candidate.executable.libraries) - set(original.executable.libraries):
        if library not in original.source.text:
            raise InputError(f"it needs <{library}>, which the file does not include")
    before, after = surroundings_of(original), surroundings_of(candidate)
    if _declared_lines(after) - _declared_lines(before):
        names = sorted(
            words_of(split(after.declarations)) & words_of(split(rewritten.definition)) - before.words
        )
        raise InputError(
            f"it names a part of the file that the original does not use; rename {', '.join(names) or 'it'}"
        )
    is_restricted = len(_RESTRICT.findall(rewritten.definition)) > len(
        _RESTRICT.findall(definition_of(original))
    )
    if is_restricted and as_launched(original).resolve_launch().aliases:
        raise InputError("__restrict__ cannot be added, since two of the pointers may be one buffer")


def _declared_lines(around: Surroundings) -> set[str]:
    return set(around.declarations.splitlines())
