"""Estimating true states through noise: Kalman filters, and the models that are fitted by them."""

from .denoising import Denoised, denoise
from .fields import Equations, Field, Units
from .filtering import Estimate, kalman
from .recipes import StateSpaceRecipe
from .state_space import StateSpace
from .tracker import Tracker

__all__ = [
    "Denoised",
    "Equations",
    "Estimate",
    "Field",
    "StateSpace",
    "StateSpaceRecipe",
    "Tracker",
    "Units",
    "denoise",
    "kalman",
]
