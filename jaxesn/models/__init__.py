"""Models: what they are, how they are fitted, and how they are run."""

from ..data.ranges import Corridor
from .baselines import Baseline, LastValue
from .ensembles import Band, Ensemble
from .filters import Filter, predict
from .fitting import fit, fit_pieces, refit
from .forecaster import Forecaster
from .forecasting import corrections, forecast
from .model import Fitting, Model, State
from .recipes import Recipe, RidgeRecipe
from .synchronizing import synchronize

__all__ = [
    "Band",
    "Baseline",
    "Corridor",
    "Ensemble",
    "Filter",
    "Fitting",
    "Forecaster",
    "LastValue",
    "Model",
    "Recipe",
    "RidgeRecipe",
    "State",
    "corrections",
    "fit",
    "fit_pieces",
    "forecast",
    "predict",
    "refit",
    "synchronize",
]
