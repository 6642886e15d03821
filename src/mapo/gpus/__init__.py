"""Hardware facts: one TOML file a GPU, on top of one an architecture."""

from mapo.gpus.figures import figures_of, parse_figure, with_values
from mapo.gpus.files import DEFAULT_GPU, format_gpu, list_gpus, load_gpu
from mapo.gpus.gpu import WARP_SIZE, Gpu

__all__ = [
    "DEFAULT_GPU",
    "WARP_SIZE",
    "Gpu",
    "figures_of",
    "format_gpu",
    "list_gpus",
    "load_gpu",
    "parse_figure",
    "with_values",
]
