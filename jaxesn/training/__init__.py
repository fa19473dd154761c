"""From a reservoir and data to a model, and running it."""

from .filters import Filter, predict
from .fitting import fit, refit
from .forecaster import Forecaster
from .forecasting import forecast, synchronize
from .pieces import fit_pieces

__all__ = [
    "Filter", "Forecaster", "fit", "fit_pieces", "forecast", "predict", "refit", "synchronize",
]  # fmt: skip
