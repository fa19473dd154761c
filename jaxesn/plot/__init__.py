"""Plots. Each draws on the given Axes, or on a new one, and returns it."""

from .series import attractor, forecast
from .style import MODEL, TRUTH

__all__ = ["MODEL", "TRUTH", "attractor", "forecast"]
