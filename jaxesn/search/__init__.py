"""Choosing hyperparameters by closed-loop error on held-out data."""

from .automatic import Found, autofit
from .descent import Tuned, finetune, tune
from .ensembles import Band, Ensemble, ensemble
from .evaluation import Outcome, Setting, evaluate, evaluate_all
from .holdout import Holdout
from .quality import Quality, Skill
from .strategy import Trial
from .supervised import FoundFilter
from .sweeps import Sweep, sweep

__all__ = [
    "Band", "Ensemble", "Found", "FoundFilter", "Holdout", "Outcome", "Quality", "Setting", "Skill",
    "Sweep", "Trial", "Tuned", "autofit", "ensemble", "evaluate", "evaluate_all", "finetune",
    "sweep", "tune",
]  # fmt: skip
