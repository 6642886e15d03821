"""The loop: propose, compile, predict, verify."""

from mapo.search.loop import DEFAULT_BUDGET_SECONDS, replay_recipe, search_kernel
from mapo.search.pair import read_pair
from mapo.search.ranking import Progress
from mapo.search.results import Optimization, Rejection, RunnerUp, StepGain
from mapo.search.survey import Surveyed, survey_folder

__all__ = [
    "DEFAULT_BUDGET_SECONDS",
    "Optimization",
    "Progress",
    "Rejection",
    "RunnerUp",
    "StepGain",
    "Surveyed",
    "read_pair",
    "replay_recipe",
    "search_kernel",
    "survey_folder",
]
