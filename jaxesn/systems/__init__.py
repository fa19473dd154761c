"""Dynamical systems to generate data from and to compare models with, and ways to observe them."""

from .flow import Flow
from .flows import limit_cycle, lorenz, lorenz96, rossler
from .iterated import Iterated, henon, torus
from .observation import Observation, coordinates, delay_coordinates, delay_map

__all__ = [
    "Flow",
    "Iterated",
    "Observation",
    "coordinates",
    "delay_coordinates",
    "delay_map",
    "henon",
    "limit_cycle",
    "lorenz",
    "lorenz96",
    "rossler",
    "torus",
]
