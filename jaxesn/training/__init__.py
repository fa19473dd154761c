"""From a reservoir and a series to a forecaster, and running it."""

from .fitting import fit, refit
from .forecaster import Forecaster
from .forecasting import forecast, synchronize

__all__ = ["Forecaster", "fit", "forecast", "refit", "synchronize"]
