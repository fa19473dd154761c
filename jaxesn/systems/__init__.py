"""Dynamical systems to generate data from and to compare models with."""

from .flow import Flow
from .flows import lorenz, rossler

__all__ = ["Flow", "lorenz", "rossler"]
