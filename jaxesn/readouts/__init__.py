"""Linear readouts, and the ridge regression that fits them."""

from .linear import Linear, Tiled
from .regression import Design, accumulate, solve
from .ridge import QR, SOLVERS, NormalEquations, Ridge, choose_solver

__all__ = [
    "QR",
    "SOLVERS",
    "Design",
    "Linear",
    "NormalEquations",
    "Ridge",
    "Tiled",
    "accumulate",
    "choose_solver",
    "solve",
]
