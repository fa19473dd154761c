"""Estimating states and constants through noise, and steering: Kalman filters, the models that are
fitted by them, and control."""

from .constants import fit_constants
from .denoising import Denoised, denoise
from .fields import Equations, Field, Units
from .filtering import Estimate, kalman
from .recipes import StateSpaceRecipe
from .state_space import StateSpace
from .steering import Plan, control
from .tracker import Tracker

__all__ = [
    "Denoised",
    "Equations",
    "Estimate",
    "Field",
    "Plan",
    "StateSpace",
    "StateSpaceRecipe",
    "Tracker",
    "Units",
    "control",
    "denoise",
    "fit_constants",
    "kalman",
]
