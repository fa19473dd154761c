"""From what callers pass to what a fit needs: checks, names, gaps, washout, scaling and padding."""

from .block import Block, Statistics
from .dataset import Dataset
from .scaling import Scaling
from .stream import Stream

__all__ = ["Block", "Dataset", "Scaling", "Statistics", "Stream"]
