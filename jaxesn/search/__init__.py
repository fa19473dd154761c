"""Choosing hyperparameters by closed-loop error on held-out data."""

from .automatic import Found, autofit
from .evaluation import Outcome, Setting, evaluate, evaluate_all
from .holdout import Holdout
from .quality import Quality, Skill
from .strategy import Trial

__all__ = [
    "Found",
    "Holdout",
    "Outcome",
    "Quality",
    "Setting",
    "Skill",
    "Trial",
    "autofit",
    "evaluate",
    "evaluate_all",
]
