"""Measures of any map, model or cloud of points."""

from .along import exponents_along
from .boxes import Boxes, count_boxes
from .correlation import correlation_dimension
from .driven import Listener, conditional_exponents, driven_states
from .equilibria import Equilibrium, equilibria
from .exponents import Spectrum, growth_rates, kaplan_yorke
from .homology import Homology, diagram_distance, homology, landmarks
from .lyapunov import lyapunov
from .newton import Newton, newton
from .parameters import Bifurcations, Branch, Event, Tipping, bifurcations
from .projection import Projection, principal_components
from .scaling import Scaling
from .trust import ModelSpectrum, Trust, trust

__all__ = [
    "Bifurcations",
    "Boxes",
    "Branch",
    "Equilibrium",
    "Event",
    "Homology",
    "Listener",
    "ModelSpectrum",
    "Newton",
    "Projection",
    "Scaling",
    "Spectrum",
    "Tipping",
    "Trust",
    "bifurcations",
    "conditional_exponents",
    "correlation_dimension",
    "count_boxes",
    "diagram_distance",
    "driven_states",
    "equilibria",
    "exponents_along",
    "growth_rates",
    "homology",
    "kaplan_yorke",
    "landmarks",
    "lyapunov",
    "newton",
    "principal_components",
    "trust",
]
