"""Plots. Each draws on the given Axes, or on a new one, and returns it."""

from .diagnoses import diagnosis
from .evidence import diagrams, eigenvalues, exponents, states
from .fractal import density, scaling, support_vectors, surface, symbol_states
from .outlooks import backtest, outlook
from .parameters import bifurcations
from .plans import plan
from .search import heatmap
from .series import attractor, distribution, forecast
from .style import MODEL, TRUTH

__all__ = [
    "MODEL", "TRUTH", "attractor", "backtest", "bifurcations", "density", "diagnosis", "diagrams",
    "distribution", "eigenvalues", "exponents", "forecast", "heatmap", "outlook", "plan",
    "scaling", "states", "support_vectors", "surface", "symbol_states",
]  # fmt: skip
