"""The transformations. Each is a `Step` that checks that it may change a `Program`, and returns a new one."""

from mapo.rewrite.steps.accumulate import Accumulate
from mapo.rewrite.steps.collapse import Collapse
from mapo.rewrite.steps.cudaize import Cudaize
from mapo.rewrite.steps.edges import PeelEdges
from mapo.rewrite.steps.fold import Fold
from mapo.rewrite.steps.fuse import Distribute, FuseLoops
from mapo.rewrite.steps.hints import CopyToTexture, LaunchBounds, Restrict
from mapo.rewrite.steps.jam import Jam
from mapo.rewrite.steps.keep_rows import KeepRows
from mapo.rewrite.steps.layout import Pad, Swizzle
from mapo.rewrite.steps.permute import Permute, Skew
from mapo.rewrite.steps.prefetch import Prefetch
from mapo.rewrite.steps.privatize import Privatize
from mapo.rewrite.steps.reduce import ReduceLoops
from mapo.rewrite.steps.registers import CopyToRegisters
from mapo.rewrite.steps.split import Peel, Split
from mapo.rewrite.steps.stage import CopyToShared
from mapo.rewrite.steps.step import SizedLoop, Step
from mapo.rewrite.steps.tile import Coarsen, TileByIndex
from mapo.rewrite.steps.unroll import Unroll, UnrollToDepth
from mapo.rewrite.steps.unroll_and_jam import UnrollAndJam
from mapo.rewrite.steps.vectorize import Vectorize

__all__ = [
    "COMMANDS",
    "Accumulate",
    "Coarsen",
    "Collapse",
    "CopyToRegisters",
    "CopyToShared",
    "CopyToTexture",
    "Cudaize",
    "Distribute",
    "Fold",
    "FuseLoops",
    "Jam",
    "KeepRows",
    "LaunchBounds",
    "Pad",
    "Peel",
    "PeelEdges",
    "Permute",
    "Prefetch",
    "Privatize",
    "ReduceLoops",
    "Restrict",
    "SizedLoop",
    "Skew",
    "Split",
    "Step",
    "Swizzle",
    "TileByIndex",
    "Unroll",
    "UnrollAndJam",
    "UnrollToDepth",
    "Vectorize",
]

COMMANDS: dict[str, type[Step]] = {kind.command: kind for kind in Step.__subclasses__()}
