"""Measures of any map or cloud of points."""

from .exponents import Spectrum, growth_rates, kaplan_yorke, lyapunov
from .homology import Homology, diagram_distance, homology, landmarks
from .newton import Newton, newton
from .projection import Projection, principal_components

__all__ = [
    "Homology",
    "Newton",
    "Projection",
    "Spectrum",
    "diagram_distance",
    "growth_rates",
    "homology",
    "kaplan_yorke",
    "landmarks",
    "lyapunov",
    "newton",
    "principal_components",
]
