"""What each of CUDA's built-in functions reads, writes and computes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal


@dataclass(frozen=True)
class Intrinsic:
    reads: bool = False  # what its first argument points to
    writes: bool = False  # likewise
    combines: str | None = None  # the operator of an atomic update whose order does not matter
    is_collective: bool = False  # it waits for other threads, or its result or effect involves them
    is_barrier: bool = False  # and does nothing else
    shuffle: Literal["", "up", "down", "xor"] | None = None
    is_total: bool = False  # it ends, and does nothing else, whatever its arguments are
    computes: str | None = None  # to within rounding

    @property
    def is_atomic(self) -> bool:
        return self.reads and self.writes


WIDENINGS = ("__half2float", "__bfloat162float")
WARP_MASKS = ("__activemask", "__ballot_sync")


def _atomic(combines: str | None) -> Intrinsic:
    return Intrinsic(reads=True, writes=True, combines=combines)


# The first pattern that matches the whole name counts. Other functions of numbers touch nothing.
_TABLE = {
    r"__ld(g|ca|cg|cs|lu)": Intrinsic(reads=True),
    r"__st(wb|cg|cs|wt)": Intrinsic(writes=True),
    r"atomicAdd": _atomic("+"),
    r"atomicMax": _atomic("max"),
    r"atomicMin": _atomic("min"),
    r"atomicAnd": _atomic("&"),
    r"atomicOr": _atomic("|"),
    r"atomicXor": _atomic("^"),
    r"atomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(_system)?": _atomic(None),
    r"__sync(threads|warp)": Intrinsic(is_collective=True, is_barrier=True),
    r"_*shfl(_sync)?": Intrinsic(is_collective=True, shuffle=""),
    r"_*shfl_up(_sync)?": Intrinsic(is_collective=True, shuffle="up"),
    r"_*shfl_down(_sync)?": Intrinsic(is_collective=True, shuffle="down"),
    r"_*shfl_xor(_sync)?": Intrinsic(is_collective=True, shuffle="xor"),
    r"_*(shfl|sync|ballot|any|all|uni_sync|match|reduce|nanosleep|barrier|nvvm|.*printf|assert).*": Intrinsic(
        is_collective=True
    ),
    r"(std)?(::)?(max|fmaxf?)": Intrinsic(is_total=True, computes="max"),
    r"(std)?(::)?(min|fminf?)": Intrinsic(is_total=True, computes="min"),
    r"(std)?(::)?(__)?expf?": Intrinsic(is_total=True, computes="exp"),
    r"(std)?(::)?exp2f?": Intrinsic(is_total=True, computes="exp2"),
    r"fmaf?|__fmaf_rn": Intrinsic(is_total=True, computes="fma"),
    r"(__)?fdividef": Intrinsic(is_total=True, computes="/"),
    r"(__)?(f?abs|r?sqrt|log2?|pow|sin|cos|tanh|floor|ceil)f?": Intrinsic(is_total=True),
}


@cache
def intrinsic(name: str) -> Intrinsic:
    return next((facts for pattern, facts in _TABLE.items() if re.fullmatch(pattern, name)), Intrinsic())
