"""What a user says about a launch. Expressions stay text until the launch is resolved."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from mapo.gpus import DEFAULT_GPU, Gpu, load_gpu
from mapo.launch.layouts import Layout

POINTER_ALIGNMENT = 256  # bytes; what CUDA promises of an allocation, and what offsets are counted from


@dataclass(frozen=True)
class Scalar:
    """`n=4096`"""

    expression: str


@dataclass(frozen=True)
class Buffer:
    """`a=[rows*cols]:zeros`. With no length, it is as long as the kernel touches."""

    length: str | None = None
    fill: str | None = None
    element: str | None = None  # `a=float[n]`
    shape: tuple[str, ...] = ()  # `a=[rows,cols]`, whose product is the length

    @classmethod
    def of_shape(cls, shape: tuple[str, ...], fill: str | None = None, element: str | None = None) -> Buffer:
        if len(shape) < 2:
            return cls(shape[0] if shape else None, fill, element)
        return cls("*".join(f"({extent})" for extent in shape), fill, element, shape)

    @property
    def extents(self) -> tuple[str, ...]:
        return self.shape or ((self.length,) if self.length else ())


@dataclass(frozen=True, eq=False)
class Data:
    """`a=@file.npy`, or an array given from Python."""

    path: Path | None = None
    array: NDArray[Any] | None = None
    is_captured: bool = False  # one run's data, where the user's own may be all that the kernel is meant for
    offset: int = 0  # the pointer lay this many elements past a 256-byte boundary
    layout: Layout | None = None  # of an array from Python; `array` is then its memory, flat
    is_tensor: bool = False  # PyTorch's

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Data) and self.path == other.path and self.array is other.array

    def __hash__(self) -> int:
        return hash((self.path, id(self.array)))


@dataclass(frozen=True)
class Alias:
    """`y=x`: two pointers to one buffer. A kernel turns it into a Scalar where y is no pointer."""

    target: str


Argument = Scalar | Buffer | Data | Alias


@dataclass(frozen=True, eq=False)
class Placement:
    """A running program's own addresses, for data that holds pointers or is reached from outside."""

    addresses: Mapping[str, int]  # of the buffers, of the variables, and of the others
    others: Mapping[str, NDArray[Any]]  # the bytes of memory that no argument points at

    def __repr__(self) -> str:
        digests = [hashlib.sha256(one.data).hexdigest() for one in self.others.values()]
        return f"Placement({self.addresses}, {digests})"


DATA_ASSUMPTIONS = ("finite", "aligned", "distinct")


@dataclass(frozen=True)
class Assumptions:
    """What the caller guarantees with `--assume`."""

    finite: bool = False  # no input is NaN or infinite
    aligned: bool = False  # every buffer starts where cudaMalloc would put it
    distinct: bool = False  # no two buffers overlap
    conditions: tuple[str, ...] = ()  # on scalar arguments


@dataclass(frozen=True)
class OtherLaunch:
    """`--if cols<8 --kernel k_original --grid ... --block ...`: what the host launches where that holds."""

    condition: str
    kernel: str  # without its namespace and template arguments, which are those of the usual kernel
    grid: tuple[str, ...]
    block: tuple[str, ...]
    shared: str | None = None


@dataclass(frozen=True)
class LaunchOptions:
    kernel: str | None = None
    grid: tuple[str, ...] | None = None
    block: tuple[str, ...] | None = None
    shared: str | None = None
    args: Mapping[str, Argument] = field(default_factory=dict)
    defines: Mapping[str, str] = field(default_factory=dict)
    include_dirs: tuple[Path, ...] = ()
    fast_math: bool = False
    gpu: str | None = None
    cache: Literal["cold", "warm"] | None = None
    clock_mhz: float | None = None
    assumptions: tuple[str, ...] = ()
    included_by: Path | None = None  # set on reading a kernel through a file that includes its own
    capture: Path | None = None  # the one that these options were read from
    placement: Placement | None = None
    on_host: tuple[str, ...] = ()  # the buffers that a running program kept in mapped host memory
    other_launch: OtherLaunch | None = None

    @property
    def target(self) -> Gpu:
        return load_gpu(self.gpu or DEFAULT_GPU)

    @property
    def assumed(self) -> Assumptions:
        conditions = tuple(one for one in self.assumptions if one not in DATA_ASSUMPTIONS)
        return Assumptions(
            **{one: one in self.assumptions for one in DATA_ASSUMPTIONS}, conditions=conditions
        )

    @property
    def gpu_file(self) -> Path | None:
        """None where --gpu is a name."""
        return Path(self.gpu) if self.gpu and Path(self.gpu).suffix else None

    def overriding(self, base: LaunchOptions) -> LaunchOptions:
        """These options where they are set, and `base` elsewhere; arguments and defines name by name."""
        return LaunchOptions(
            kernel=self.kernel or base.kernel,
            grid=self.grid or base.grid,
            block=self.block or base.block,
            shared=self.shared or base.shared,
            args={**base.args, **self.args},
            defines={**base.defines, **self.defines},
            include_dirs=tuple(dict.fromkeys(self.include_dirs + base.include_dirs)),
            fast_math=self.fast_math or base.fast_math,
            gpu=self.gpu or base.gpu,
            cache=self.cache or base.cache,
            clock_mhz=self.clock_mhz or base.clock_mhz,
            assumptions=tuple(dict.fromkeys(base.assumptions + self.assumptions)),
            included_by=self.included_by or base.included_by,
            capture=self.capture or base.capture,
            placement=self.placement or base.placement,
            on_host=self.on_host or base.on_host,
            other_launch=self.other_launch or (None if self.grid or self.block else base.other_launch),
        )

    @property
    def for_compiler(self) -> LaunchOptions:
        """Only those that decide how a source is read and compiled."""
        return LaunchOptions(
            defines=self.defines,
            include_dirs=self.include_dirs,
            fast_math=self.fast_math,
            gpu=self.gpu,
            included_by=self.included_by,
        )

    def builds_like(self, other: LaunchOptions) -> bool:
        return self.for_compiler == other.for_compiler

    def parses_like(self, other: LaunchOptions) -> bool:
        """The GPU counts because it sets __CUDA_ARCH__."""
        return (self.defines, self.include_dirs, self.gpu) == (other.defines, other.include_dirs, other.gpu)


NO_OPTIONS = LaunchOptions()
