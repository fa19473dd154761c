"""Systems that are driven by an input."""

from .base import Reservoir, drive
from .esn import ACTIVATIONS, ESN

__all__ = ["ACTIVATIONS", "ESN", "Reservoir", "drive"]
