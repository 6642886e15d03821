"""The IR as C++ text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import dedent

from mapo.gpus import WARP_SIZE
from mapo.rewrite.ir.build import literal_value
from mapo.rewrite.ir.expressions import (
    Atomic,
    Binary,
    Call,
    Cast,
    Constant,
    Element,
    Expression,
    Macro,
    Member,
    Name,
    Select,
    Shuffle,
    Unary,
)
from mapo.rewrite.ir.statements import (
    Assign,
    Barrier,
    Block,
    Comment,
    Declare,
    Evaluate,
    If,
    Jump,
    Loop,
    Opaque,
    PerThread,
    Statement,
    While,
)
from mapo.rewrite.ir.views import spelled

WIDTH = 110
_LONGEST_PIECE = 80
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS, 1) for symbol in symbols.split()}
_PREFIX, _POSTFIX = len(_LEVELS) + 1, len(_LEVELS) + 2
# Readers and compilers' warnings expect parentheses around any other operator inside these.
_UNCLEAR = {"||", "|", "^", "&", "<<", ">>"}


def format_expression(expression: Expression) -> str:
    match expression:
        case Constant() | Macro():
            return expression.text
        case Name():
            return spelled(expression.name)
        case Element():
            return spelled(expression.array) + _brackets(expression.subscripts)
        case Member():
            return (
                f"{_operand(expression.base, _POSTFIX)}.{expression.field}{_brackets(expression.subscripts)}"
            )
        case Unary():
            level = _POSTFIX if expression.operator in "+-" else _PREFIX
            return expression.operator + _operand(expression.operand, level)
        case Cast():
            return f"({expression.type.spelling}){_operand(expression.operand, _PREFIX)}"
        case Binary():
            left, right = _sides(expression)
            return f"{left} {expression.operator} {right}"
        case Select():
            condition, then = _operand(expression.condition, 1), _operand(expression.then, 1)
            return f"{condition} ? {then} : {format_expression(expression.otherwise)}"
        case Call() | Shuffle():
            return _call(expression)
        case Atomic():
            arguments = [format_address(expression.target), *map(format_expression, expression.arguments)]
            return f"{expression.function}({', '.join(arguments)})"


def _call(call: Call | Shuffle) -> str:
    if isinstance(call, Shuffle):
        width = [call.width] * (literal_value(call.width) != WARP_SIZE)
        name = f"__shfl_{call.mode}_sync" if call.mode else "__shfl_sync"
        call = Call(name, (call.mask, call.value, call.lane, *width), call.type)
    arguments = ", ".join(map(format_expression, call.arguments))
    return (
        f"{call.function[:-1]}{arguments}}}"
        if call.function.endswith("{}")
        else f"{call.function}({arguments})"
    )


def _brackets(subscripts: tuple[Expression, ...]) -> str:
    return "".join(f"[{format_expression(subscript)}]" for subscript in subscripts)


def format_address(target: Expression) -> str:
    if isinstance(target, Element) and [literal_value(each) for each in target.subscripts[-1:]] == [0]:
        return spelled(target.array) + _brackets(target.subscripts[:-1])
    return "&" + format_expression(target)


def _operand(expression: Expression, least: int) -> str:
    text = format_expression(expression)
    if isinstance(expression, Binary):
        level = _PRECEDENCE[expression.operator]
    elif isinstance(expression, Select):
        level = 0
    else:
        level = _PREFIX if isinstance(expression, Unary | Cast) or text[0] in "+-" else _POSTFIX
    return text if level >= least else f"({text})"


def _sides(expression: Binary) -> tuple[str, str]:
    def side(operand: Expression, least: int) -> str:
        inner = operand.operator if isinstance(operand, Binary) else expression.operator
        is_plain = inner == expression.operator or (expression.operator == "||" and inner != "&&")
        return _operand(operand, _PREFIX if expression.operator in _UNCLEAR and not is_plain else least)

    level = _PRECEDENCE[expression.operator]
    return side(expression.left, level), side(expression.right, level + 1)


def _pieces(expression: Expression) -> list[str]:
    """The text, cut where a long line may break: after each operator of the outermost chain."""
    if isinstance(expression, Select):
        condition, then = _operand(expression.condition, 1), _operand(expression.then, 1)
        tests = (
            _pieces(expression.condition)
            if len(condition) > WIDTH // 2 and condition[0] != "("
            else [condition]
        )
        return [*tests, f"? {then}", f": {format_expression(expression.otherwise)}"]
    if not isinstance(expression, Binary):
        return [format_expression(expression)]
    left, right = _sides(expression)
    is_chain = isinstance(expression.left, Binary) and (
        _PRECEDENCE[expression.left.operator] == _PRECEDENCE[expression.operator]
    )
    *earlier, last = (
        _pieces(expression.left) if is_chain and expression.operator not in ("<<", ">>") else [left]
    )
    before = [*earlier, *_inside(expression.left, last)]
    return [*before[:-1], f"{before[-1]} {expression.operator}", *_inside(expression.right, right)]


def _inside(operand: Expression, text: str) -> list[str]:
    """An operand that would fill most of a line is cut too."""
    whole = format_expression(operand)
    if len(text) <= _LONGEST_PIECE or whole not in text:
        return [text]
    opening, _, closing = text.partition(whole)
    pieces = _pieces(operand)
    pieces[0] = opening + pieces[0]
    return [*pieces[:-1], pieces[-1] + closing]


def listed(opening: str, items: Sequence[str], closing: str) -> list[str]:
    """Parameters or arguments, filled into lines."""
    lines, margin = [opening], "".join(letter if letter == "\t" else " " for letter in opening)
    if len(opening) > WIDTH // 2 and len(opening + ", ".join(items) + closing) > 2 * WIDTH - len(opening):
        margin = opening[: len(opening) - len(opening.lstrip())] + " " * 4
        lines.append(margin)
    for position, item in enumerate(items, 1):
        word = item + ("," if position < len(items) else "")
        if position == 1:
            lines[-1] += word
        elif len(lines[-1].expandtabs(4)) + len(word) + len(closing) < WIDTH:
            lines[-1] += " " + word
        else:
            lines.append(margin + word)
    lines[-1] += closing
    return lines


def wrapped(indent: str, depth: int, before: str, expression: Expression, after: str) -> list[str]:
    """An expression between two texts, broken into lines."""
    return list(_Printer(indent, depth).wrapped(before, expression, after))


def format_block(block: Block, indent: str = "    ", depth: int = 0) -> str:
    """Lines that each end in a newline."""
    return "".join(line.rstrip() + "\n" for line in _Printer(indent, depth).block(block))


@dataclass(frozen=True)
class _Printer:
    indent: str
    depth: int

    @property
    def margin(self) -> str:
        return self.indent * self.depth

    def block(self, block: Block) -> Iterator[str]:
        for statement in block:
            yield from self.statement(statement)

    def nested(self, block: Block) -> Iterator[str]:
        return _Printer(self.indent, self.depth + 1).block(block)

    def statement(self, statement: Statement) -> Iterator[str]:
        match statement:
            case Comment():
                first, _, rest = statement.text.partition("\n")
                yield self.margin + first
                yield from (f"{self.margin} {line}" for line in dedent(rest).splitlines())
            case Opaque():
                yield from self.verbatim(statement.text)
            case Declare():
                yield from self.declaration(statement)
            case Assign():
                target = format_expression(statement.target)
                yield from self.wrapped(f"{target} {statement.operator}= ", statement.value, ";")
            case Evaluate():
                yield from self.wrapped("", statement.value, ";")
            case Jump():
                yield f"{self.margin}{statement.keyword};"
            case Barrier():
                yield f"{self.margin}__syncthreads();"
            case PerThread():
                yield from self.block(statement.body)
            case If():
                yield from self.branch(statement, "if (")
            case Loop():
                yield from self.loop(statement)
            case While():
                yield from self.wrapped("while (", statement.condition, ") {")
                yield from self.nested(statement.body)
                yield self.margin + "}"

    def verbatim(self, text: str) -> Iterator[str]:
        is_spliced = False
        for line in text.split("\n"):
            yield line if is_spliced else self.margin + line
            is_spliced = line.endswith("\\")

    def wrapped(self, before: str, expression: Expression, after: str) -> Iterator[str]:
        first, *rest = _pieces(expression)
        line = self.margin + before + first
        for piece in rest:
            if len(line.expandtabs(4)) + len(piece) + len(after) >= WIDTH:
                yield line
                line = self.margin + (" " * len(before) if len(before) < 24 else self.indent) + piece
            else:
                line += " " + piece
        yield line + after

    def declaration(self, declared: Declare) -> Iterator[str]:
        alignment = f"__align__({declared.alignment})" if declared.alignment else ""
        words = (declared.qualifier, alignment, declared.type.spelling, declared.name)
        text = " ".join(filter(None, words)) + _brackets(declared.shape)
        if declared.value is None:
            yield f"{self.margin}{text};"
        else:
            yield from self.wrapped(f"{text} = ", declared.value, ";")

    def one_line(self, head: str, body: Block) -> str | None:
        """`head statement;`, where the body is one short and simple statement."""
        if len(body) != 1 or not isinstance(body[0], Assign | Evaluate | Jump):
            return None
        lines = list(self.statement(body[0]))
        line = f"{self.margin}{head} {lines[0].lstrip()}"
        return line if len(lines) == 1 and len(line.expandtabs(4)) <= WIDTH else None

    def branch(self, branch: If, opening: str) -> Iterator[str]:
        if opening == "if (" and not branch.otherwise:
            short = self.one_line(f"if ({format_expression(branch.condition)})", branch.then)
            if short:
                yield short
                return
        yield from self.wrapped(opening, branch.condition, ") {")
        yield from self.nested(branch.then)
        if len(branch.otherwise) == 1 and isinstance(branch.otherwise[0], If):
            yield from self.branch(branch.otherwise[0], "} else if (")
            return
        if branch.otherwise:
            yield self.margin + "} else {"
            yield from self.nested(branch.otherwise)
        yield self.margin + "}"

    def loop(self, loop: Loop) -> Iterator[str]:
        if loop.unroll is not None:
            yield f"{self.margin}#pragma unroll {loop.unroll or ''}"
        index, stop = loop.index.name, loop.stop
        test = f"{index} < {_operand(stop, _PRECEDENCE['<<'])}"
        is_signed = stop.type.kind == loop.index.type.kind == "signed"
        if is_signed and isinstance(stop, Binary) and (stop.operator, literal_value(stop.right)) == ("+", 1):
            test = f"{index} <= {_operand(stop.left, _PRECEDENCE['<<'])}"
        step = f"++{index}" if literal_value(loop.step) == 1 else f"{index} += {format_expression(loop.step)}"
        if loop.step == loop.index:
            step = f"{index} *= 2"
        head = f"for ({loop.index.type.spelling} {index} = {format_expression(loop.start)}; {test}; {step})"
        if short := self.one_line(head, loop.body):
            yield short
            return
        if len(f"{self.margin}{head} {{".expandtabs(4)) > WIDTH:
            yield self.margin + head.removesuffix(f" {test}; {step})")
            head = f"     {test}; {step})"
        yield f"{self.margin}{head} {{"
        yield from self.nested(loop.body)
        yield self.margin + "}"
