"""Measures of any map or cloud of points."""

from .boxes import Boxes, count_boxes
from .correlation import correlation_dimension
from .exponents import Spectrum, growth_rates, kaplan_yorke, lyapunov
from .homology import Homology, diagram_distance, homology, landmarks
from .newton import Newton, newton
from .projection import Projection, principal_components
from .scaling import Scaling

__all__ = [
    "Boxes", "Homology", "Newton", "Projection", "Scaling", "Spectrum", "correlation_dimension",
    "count_boxes", "diagram_distance", "growth_rates", "homology", "kaplan_yorke", "landmarks",
    "lyapunov", "newton", "principal_components",
]  # fmt: skip
