"""Rewrites kernels: lifts them to loops, applies recipes of checked transformations, and emits CUDA."""

from mapo.rewrite.primitives.legality import IllegalStepError
from mapo.rewrite.recipe import Recipe, Step, parse_recipe
from mapo.rewrite.results import Freedoms, Rewritten, Strategies

__all__ = ["Freedoms", "IllegalStepError", "Recipe", "Rewritten", "Step", "Strategies", "parse_recipe"]
