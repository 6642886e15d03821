"""Predicts each optimized example beside its original with each size at 1, an eighth and eight times.

python benchmarks/examples.py --keep FOLDER; python benchmarks/shapes.py FOLDER [NAME ...]

An output is launched as its own `// mapo:` lines say, which may leave a small size to the original. One that
is not in FOLDER, as that of embedding.cu, is made first.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mapo
from mapo.analysis.analyze import analyze_kernel
from mapo.errors import MapoError
from mapo.frontends import as_dispatched
from mapo.rewrite.lifting.geometry import integer_arguments

HERE = Path(__file__).parent
SOURCES = {path.stem: path for path in (*sorted(HERE.parent.glob("examples/*.cu")), HERE / "embedding.cu")}
ALLOWED = 1.05  # times the original
PLENTY_OF_SECONDS = 600


@dataclass(frozen=True)
class Shape:
    name: str
    slowdown: float
    is_left: bool  # to the original


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    everything: list[Shape] = []
    print("| Example | Shapes | Left to the original | Worst of the rest | Over 5% slower |")
    print("|---|--:|---|--:|---|")
    for name in arguments.names or SOURCES:
        if not (output := arguments.folder / f"{name}.cu").exists():
            mapo.optimize(mapo.load(SOURCES[name]), output=output, budget=PLENTY_OF_SECONDS)
        own = list(shapes(SOURCES[name], output))
        left = ", ".join(each.name for each in own if each.is_left)
        worst = max(each.slowdown for each in own if not each.is_left)
        slower = ", ".join(f"{each.name}: {each.slowdown:.2f}" for each in own if each.slowdown > ALLOWED)
        print(f"| {name} | {len(own)} | {left} | {worst:.2f} | {slower} |", flush=True)
        everything += own
    within = sum(each.slowdown <= ALLOWED for each in everything)
    print(f"\n{within} of {len(everything)} shapes are within 5%, predicted")
    print(f"{sum(each.is_left for each in everything)} of them are left to the original")


def shapes(original: Path, optimized: Path) -> Iterator[Shape]:
    for name, size in integer_arguments(mapo.load(original)).items():
        for other in (1, max(size // 8, 2), size * 8):
            try:
                before_us = analyze_kernel(mapo.load(original, args={name: other}), quick=True).time_us
            except MapoError:  # the original cannot run at that size
                continue
            launched = as_dispatched(usual := mapo.load(optimized, args={name: other}))
            after_us = analyze_kernel(launched, quick=True).time_us
            yield Shape(f"{name}={other}", after_us / before_us, launched is not usual)


if __name__ == "__main__":
    main()
