"""Choosing a filter's ridge alone."""

import numpy as np

from ..data import Dataset
from ..evaluation import FilterObjective
from ..models import RidgeRecipe
from ..reservoirs import Reservoir

_AS_GOOD = 0.01  # in the log of the NMSE


def best_ridge(reservoir: Reservoir, dataset: Dataset) -> float:
    """The ridge with the best cross-validated error, on a ladder that spans all of any use."""
    dtype = reservoir.dtype
    ridges = np.logspace(1.3 * np.log10(np.finfo(dtype).eps), 3, 17, dtype=dtype)
    RidgeRecipe.of(reservoir, solver="qr").planned(dataset)
    scores = np.asarray(FilterObjective.of(dataset)(reservoir, ridge=ridges))
    # Of ridges that do as well, the largest is the safest, and the quickest to solve.
    return float(ridges[scores <= scores.min() + _AS_GOOD].max())
