"""Models: what they are, how they are fitted, and how they are run."""

from ..data.ranges import Corridor
from .baselines import Baseline, LastValue
from .blend import Blend
from .calibration import Calibration
from .ensembles import Band, Ensemble
from .filters import Filter, predict
from .fitting import fit, fit_pieces, refit
from .forecaster import Forecaster
from .forecasting import corrections, forecast
from .intervals import Interval, intervals
from .model import Fitting, Model, State
from .physics import Physics, constants
from .recipes import Recipe, RidgeRecipe
from .residuals import residuals
from .simulation import simulate
from .synchronizing import synchronize

__all__ = [
    "Band",
    "Baseline",
    "Blend",
    "Calibration",
    "Corridor",
    "Ensemble",
    "Filter",
    "Fitting",
    "Forecaster",
    "Interval",
    "LastValue",
    "Model",
    "Physics",
    "Recipe",
    "RidgeRecipe",
    "State",
    "constants",
    "corrections",
    "fit",
    "fit_pieces",
    "forecast",
    "intervals",
    "predict",
    "refit",
    "residuals",
    "simulate",
    "synchronize",
]
