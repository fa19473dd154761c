"""Principal components."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike, Float

from ..checks import as_count
from ..data.frames import Timing
from ..data.series import as_series
from ..errors import DataError


@dataclasses.dataclass(frozen=True)
class Projection:
    """Call it to project points on the `axes`. `spreads` are the standard deviations along them."""

    mean: Float[np.ndarray, " dim"]
    axes: Float[np.ndarray, "k dim"]
    spreads: Float[np.ndarray, " k"]

    def __call__(self, points: Float[ArrayLike, "... dim"]) -> Float[np.ndarray, "... k"]:
        return (np.asarray(points) - self.mean) @ self.axes.T


def principal_components(points: Float[ArrayLike, "points dim"], k: int = 3) -> Projection:
    """The `k` directions in which the points vary most."""
    cloud = np.asarray(as_series(points, "points", gaps=False, timing=Timing()), np.float64)
    if as_count(k, "k") > min(cloud.shape):
        raise DataError(f"Points of shape {cloud.shape} have no {k} principal components.")
    mean = cloud.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(cloud, rowvar=False, bias=True)))
    return Projection(mean, axes.T[::-1][:k], np.sqrt(np.maximum(variances[::-1][:k], 0)))
