"""How many of a folder's kernels lift, how many become parallel nests, and how many `optimize` improves.

python benchmarks/lifting.py PolyBench-ACC/CUDA --optimize 30

The launch is made up: an integer takes the macro of its name in capitals, or else 1; the block has the
dimensions that the kernel reads; the grid covers the kernel's guards.
"""

import argparse
from collections import Counter
from pathlib import Path

import mapo
from mapo.errors import MapoError
from mapo.kernel import Kernel, LaunchOptions, Scalar, list_kernels, read_kernel
from mapo.rewrite.emitting.grid import option_text
from mapo.rewrite.ir.traversal import names_used
from mapo.rewrite.lifting import lift

BLOCKS = {"x": ("256",), "xy": ("32", "8"), "xyz": ("32", "4", "2")}
AMPLE = "65535"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--optimize", type=float, metavar="SECONDS", help="search each kernel with this budget"
    )
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    for path in sorted(arguments.folder.rglob("*.cu")):
        for name in list_kernels(path):
            counts["kernels"] += 1
            try:
                kernel = with_launch(read_kernel(path, LaunchOptions(kernel=name)))
                lifted = lift(kernel)
                counts["lift whole"] += not any("kept as written" in note for note in lifted.notes)
                counts["are parallel nests"] += lifted.nest is not None
                for note in lifted.notes:
                    print(note)
                if arguments.optimize:
                    result = mapo.optimize(kernel, budget=arguments.optimize)
                    counts["improve, verified"] += result.changed
                    print(f"{path.name} {name}: predicted {result.speedup:.2f}x", flush=True)
            except MapoError as error:
                print(f"{name}: {error}", flush=True)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))


def with_launch(kernel: Kernel) -> Kernel:
    integers = [one.name for one in kernel.parameters if not one.is_pointer and one.dtype.kind in "iu"]
    args = {name: Scalar(name.upper() if name.upper() in kernel.constants else "1") for name in integers}
    kernel = kernel.with_options(LaunchOptions(grid=("1",), block=("1",), args=args))
    used = names_used(lift(kernel).as_written.body)
    block = BLOCKS.get("".join(axis for axis in "xyz" if f"threadIdx.{axis}" in used), ("1",))
    ample = kernel.with_options(LaunchOptions(grid=(AMPLE,) * len(block), block=block))
    nest = lift(ample).nest
    if nest is None:
        return ample
    stops = [option_text(axis.stop, kernel.constants) for axis in reversed(nest.axes)]
    grid = tuple(f"ceil({stop}/{threads})" for stop, threads in zip(stops, block, strict=False))
    return ample.with_options(LaunchOptions(grid=grid))


if __name__ == "__main__":
    main()
