"""Rewrites kernels: lifts them to loops, applies recipes of checked transformations, and emits CUDA."""

from mapo.rewrite.applying import apply_recipe
from mapo.rewrite.next_steps import legal_steps
from mapo.rewrite.recipe import Recipe, parse_recipe
from mapo.rewrite.results import Constraints, LeastSizes, Rewritten, Strategies
from mapo.rewrite.steps import Step
from mapo.rewrite.steps.legality import IllegalStepError

__all__ = [
    "Constraints",
    "IllegalStepError",
    "LeastSizes",
    "Recipe",
    "Rewritten",
    "Step",
    "Strategies",
    "apply_recipe",
    "legal_steps",
    "parse_recipe",
]
