"""One test of all the pointers and pitches that vector accesses rely on."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from mapo.rewrite.ir import (
    Binary,
    Block,
    Call,
    Cast,
    Comment,
    Constant,
    Declare,
    Expression,
    Name,
    Opaque,
    Program,
    Select,
)
from mapo.rewrite.ir.build import all_of, binary, conjuncts
from mapo.rewrite.ir.statements import BLANK_LINE
from mapo.rewrite.ir.traversal import (
    expressions,
    names_in,
    names_used,
    names_written,
    operands,
    rewrite,
    rewrite_block,
    statements,
)
from mapo.rewrite.ir.types import BOOL, SIZE
from mapo.rewrite.steps.naming import unused_name
from mapo.rewrite.steps.vectors import ALIGNMENT


def with_one_alignment_test(program: Program, body: Block) -> Block:
    """Wherever it fails, code runs that needs no alignment; so a stricter test is right too."""
    tests = [part.arguments[0] for part in expressions(body) if _is_test(part) and isinstance(part, Call)]
    if not tests:
        return body
    texts = (each.text for each in statements(body) if isinstance(each, Opaque))
    has_own_names = any(re.search(r"\b(typedef|using|enum)\b", text) for text in texts)
    if has_own_names or names_in(all_of(tests)) & names_written(body):
        return _replaced(body, lambda test: test)
    flag = Name(unused_name(program, "is_aligned"), BOOL)
    body = _replaced(body, lambda _: flag)
    at = next(at for at, each in enumerate(body) if flag.name in names_used((each,)))
    while at and isinstance(above := body[at - 1], Comment | Declare) and above != BLANK_LINE and above.line:
        at -= 1
    tests = list(dict.fromkeys(tests))
    tests = [test for test in tests if not any(_implies(other, test) for other in tests)]
    body = rewrite_block(body, partial(_in_whole_vectors, flag, tests))
    return (*body[:at], Declare(flag.name, BOOL, all_of(_joined(tests)), qualifier="const"), *body[at:])


def _multiple(test: Expression) -> tuple[Expression, int] | None:
    """`n` and 4, of `n % 4 == 0`."""
    match test:
        case Binary("==", Binary("%", value, Constant(value=int(divisor))), Constant(value=0)):
            return value, divisor
    return None


def _implies(stricter: Expression, test: Expression) -> bool:
    """As `n % 8 == 0` does `n % 4 == 0` and `m * n % 8 == 0`."""
    ours, theirs = _multiple(stricter), _multiple(test)
    if not ours or not theirs or stricter == test or ours[1] % theirs[1]:
        return False
    return ours[0] == theirs[0] or (isinstance(ours[0], Name) and _has_factor(theirs[0], ours[0]))


def _has_factor(product: Expression, factor: Expression) -> bool:
    if isinstance(product, Binary) and product.operator == "*":
        return _has_factor(product.left, factor) or _has_factor(product.right, factor)
    return product == factor


def _in_whole_vectors(flag: Name, tests: list[Expression], part: Expression) -> Expression | None:
    """`is_aligned ? n - n % 4 : 0` is `is_aligned ? n : 0`, if the flag says that 4 divides `n`."""
    if not isinstance(part, Select) or flag not in conjuncts(part.condition):
        return None

    def rule(inner: Expression) -> Expression | None:
        match inner:
            case Binary("-", whole, Binary("%", same, _) as rest) if whole == same:
                test = binary("==", rest, 0)
                return whole if any(each == test or _implies(each, test) for each in tests) else None
        return None

    return replace(part, then=rewrite(part.then, rule))


def _joined(tests: list[Expression]) -> list[Expression]:
    """The addresses first, with one test for all that need the same alignment."""
    addresses, others = dict[int, list[Expression]](), list[Expression]()
    for test in tests:
        match _multiple(test):
            case (Call("reinterpret_cast<size_t>", (pointer,)), int(size)):
                addresses.setdefault(size, []).append(Cast(pointer, SIZE))
            case _:
                others.append(test)
    bits = {size: reduce(partial(binary, "|"), each) for size, each in addresses.items()}
    return [*(binary("==", binary("%", each, size), 0) for size, each in bits.items()), *others]


def _is_test(part: Expression) -> bool:
    return isinstance(part, Call) and part.function == ALIGNMENT


def _replaced(body: Block, change: Callable[[Expression], Expression]) -> Block:
    def rule(part: Expression) -> Expression | None:
        if not any(map(_is_test, own := conjuncts(part))):
            return None
        return all_of(change(next(operands(each))) if _is_test(each) else each for each in own)

    return rewrite_block(body, rule)
