"""Choosing models and their settings by the error on held-out data, and what that returns."""

from ..evaluation import Quality, Skill
from ..models import Band, Ensemble
from .automatic import autofit
from .backtests import Backtest, backtest
from .descent import Tuned, tune
from .ensembles import ensemble
from .families import FAMILIES, Family, Problem, RidgeFamily
from .finetuning import finetune
from .results import Found, FoundFilter
from .space import Choice, Range, Space
from .sweeps import Sweep, sweep
from .trials import Trial

__all__ = [
    "FAMILIES",
    "Backtest",
    "Band",
    "Choice",
    "Ensemble",
    "Family",
    "Found",
    "FoundFilter",
    "Problem",
    "Quality",
    "Range",
    "RidgeFamily",
    "Skill",
    "Space",
    "Sweep",
    "Trial",
    "Tuned",
    "autofit",
    "backtest",
    "ensemble",
    "finetune",
    "sweep",
    "tune",
]
