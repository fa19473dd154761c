"""Systems that are driven by an input."""

from .augmented import Augmented
from .base import Reservoir, drive
from .cells import ES2N, Euler, Legendre, Oscillators, Plastic, Timescales
from .coder import ArithmeticCoder
from .deep import Deep
from .differenced import Differenced
from .esn import ACTIVATIONS, ESN
from .local import Local
from .modulated import Modulated
from .nvar import NVAR

__all__ = [
    "ACTIVATIONS", "ES2N", "ESN", "NVAR", "ArithmeticCoder", "Augmented", "Deep", "Differenced",
    "Euler", "Legendre", "Local", "Modulated", "Oscillators", "Plastic", "Reservoir", "Timescales",
    "drive",
]  # fmt: skip
