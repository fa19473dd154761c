"""A Gaussian process that guesses the score of settings before they are tried."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from .._backend.threads import blas_threads

_MOST = 200  # trials that it is fitted to
_STRETCH = 8  # the factor by which a length scale may differ from the space's own
_EVALUATIONS = 3  # of the likelihood in a fit, which goes on from the last one


class Surrogate:
    """scikit-learn's, with a Matérn kernel of order 3/2."""

    def __init__(self) -> None:
        self._process: Any = None

    def fit(
        self, points: Float[np.ndarray, "trials dim"], scores: Float[np.ndarray, " trials"]
    ) -> None:
        """From trials that are ranked best first. How bad the worse half is hardly counts."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        scores = np.nan_to_num(scores[:_MOST], posinf=1e6)
        behind = np.arcsinh((scores - scores[0]) / (scores[len(scores) // 4] - scores[0] + 1e-9))
        if self._process is None:
            length = np.sqrt(3)
            bounds = (length / _STRETCH, length * _STRETCH)
            kernel = kernels.Matern(np.full(points.shape[1], length), bounds, nu=1.5)
            kernel += kernels.WhiteKernel(0.01, (1e-4, 1))
        else:
            kernel = self._process.kernel_
        self._process = GaussianProcessRegressor(kernel, optimizer=_a_few_steps, normalize_y=True)
        with warnings.catch_warnings(), blas_threads(0):
            warnings.simplefilter("ignore", ConvergenceWarning)  # a length scale is at its bound
            self._process.fit(points[:_MOST], np.minimum(behind, 3))

    def acquisition(self, points: Float[np.ndarray, "count dim"]) -> Float[np.ndarray, " count"]:
        """The lower confidence bound of each point's score, on a scale of its own."""
        with blas_threads(0):
            mean, deviation = self._process.predict(points, return_std=True)
        return mean - deviation


def _a_few_steps(cost: Callable, start: np.ndarray, bounds: np.ndarray) -> tuple[Any, float]:
    from scipy.optimize import minimize

    found = minimize(cost, start, jac=True, bounds=bounds, options={"maxfun": _EVALUATIONS})
    return found.x, found.fun
