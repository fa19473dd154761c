"""How a model's dynamics change with its control parameter."""

from .branches import Branch, Event
from .result import Bifurcations
from .scanning import bifurcations
from .tipping import Tipping

__all__ = ["Bifurcations", "Branch", "Event", "Tipping", "bifurcations"]
