"""Plots. Each draws on the given Axes, or on a new one, and returns it."""

from .evidence import diagrams, eigenvalues, exponents, states
from .series import attractor, distribution, forecast
from .style import MODEL, TRUTH

__all__ = [
    "MODEL", "TRUTH", "attractor", "diagrams", "distribution", "eigenvalues", "exponents",
    "forecast", "states",
]  # fmt: skip
