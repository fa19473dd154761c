"""Systems that are driven by an input."""

from .augmented import Augmented
from .base import Reservoir, drive
from .coder import ArithmeticCoder
from .deep import Deep
from .differenced import Differenced
from .esn import ACTIVATIONS, ESN
from .local import Local
from .nvar import NVAR

__all__ = [
    "ACTIVATIONS", "ESN", "NVAR", "ArithmeticCoder", "Augmented", "Deep", "Differenced", "Local",
    "Reservoir", "drive",
]  # fmt: skip
