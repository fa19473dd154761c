"""How good a model is: metrics, held-out forecasts, and the objective that every search uses."""

from .metrics import nmse, valid_time
from .objectives import FilterObjective, ForecastObjective, Objective, Outcome, objective
from .quality import Quality, Skill

__all__ = [
    "FilterObjective",
    "ForecastObjective",
    "Objective",
    "Outcome",
    "Quality",
    "Skill",
    "nmse",
    "objective",
    "valid_time",
]
