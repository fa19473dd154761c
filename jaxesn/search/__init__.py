"""Choosing hyperparameters by closed-loop error on held-out data."""

from .automatic import Found, autofit
from .descent import Tuned, tune
from .ensembles import Band, Ensemble, ensemble
from .finetuning import finetune
from .quality import Quality, Skill
from .strategy import Trial
from .supervised import FoundFilter
from .sweeps import Sweep, sweep

__all__ = [
    "Band", "Ensemble", "Found", "FoundFilter", "Quality", "Skill", "Sweep", "Trial", "Tuned",
    "autofit", "ensemble", "finetune", "sweep", "tune",
]  # fmt: skip
