"""Dynamical systems to generate data from and to compare models with, and ways to observe them."""

from .delayed import mackey_glass, narma
from .extended import kuramoto_sivashinsky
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
    "kuramoto_sivashinsky",
    "limit_cycle",
    "lorenz",
    "lorenz96",
    "mackey_glass",
    "narma",
    "rossler",
    "torus",
]
