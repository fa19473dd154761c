"""Systems that are driven by an input."""

from .base import Reservoir, drive
from .coder import ArithmeticCoder
from .esn import ACTIVATIONS, ESN

__all__ = ["ACTIVATIONS", "ESN", "ArithmeticCoder", "Reservoir", "drive"]
