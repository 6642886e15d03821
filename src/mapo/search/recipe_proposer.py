"""A recipe as a proposal."""

import dataclasses
from dataclasses import dataclass
from itertools import islice

from mapo.frontends import SourceKernel
from mapo.rewrite import Constraints, LeastSizes, Recipe, Rewritten, apply_recipe
from mapo.rewrite.output import as_launched
from mapo.search.strategy import derived_in_turn


@dataclass(frozen=True)
class RecipeProposal:
    recipe: Recipe
    constraints: Constraints

    @property
    def recipe_text(self) -> str:
        return str(self.recipe)

    def rewrite(self, kernel: SourceKernel, least_sizes: LeastSizes = ()) -> Rewritten:
        return apply_recipe(as_launched(kernel), self.recipe, self.constraints, least_sizes)

    def stages(self) -> list[tuple[str, "RecipeProposal"]]:
        steps = self.recipe.steps
        return [
            (str(step), RecipeProposal(dataclasses.replace(self.recipe, steps=steps[:end]), self.constraints))
            for end, step in enumerate(steps, 1)
        ]


def derived_proposals(kernel: SourceKernel, count: int) -> list[RecipeProposal]:
    """The first that the strategy derives."""
    recipes = derived_in_turn(as_launched(kernel), kernel.gpu, Constraints())
    return [RecipeProposal(recipe, Constraints()) for recipe in islice(recipes, count)]
