"""Other rules by which units move on. Each is one file here."""

from .es2n import ES2N
from .euler import Euler
from .legendre import Legendre
from .oscillators import Oscillators
from .plastic import Plastic
from .timescales import Timescales

__all__ = ["ES2N", "Euler", "Legendre", "Oscillators", "Plastic", "Timescales"]
