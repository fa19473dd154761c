"""Whether measured data are chaotic, periodic or random, and how sure that is."""

from .cycles import Cycles
from .diagnosing import diagnose
from .divergence import Divergence
from .result import Diagnosis
from .skill import Nonlinearity
from .surrogates import surrogates

__all__ = ["Cycles", "Diagnosis", "Divergence", "Nonlinearity", "diagnose", "surrogates"]
