"""A Gaussian process that guesses the score of settings before they are tried."""

import numpy as np
from jaxtyping import Float

_MOST = 200  # trials that it is fitted to


class Surrogate:
    """Its length scales and noise go on from one fit to the next, a few steps at a time."""

    def __init__(self, lengths: Float[np.ndarray, " dim"]) -> None:
        self.prior = np.log(np.append(lengths, 0.1))
        self.logs = self.prior.copy()

    def fit(
        self, points: Float[np.ndarray, "trials dim"], scores: Float[np.ndarray, " trials"]
    ) -> None:
        """From trials that are ranked best first. How bad the worse half is hardly counts."""
        scores = np.nan_to_num(scores[:_MOST], posinf=1e6)
        behind = np.arcsinh((scores - scores[0]) / (scores[len(scores) // 4] - scores[0] + 1e-9))
        behind = np.minimum(behind, 3)
        self.points, self.values = points[:_MOST], (behind - behind.mean()) / (behind.std() + 1e-9)
        cost = self._cost(self.logs)
        for step in 0.35 * np.eye(len(self.logs)):
            for logs in (self.logs + step, self.logs - step):
                if (other := self._cost(logs)) < cost:
                    cost, self.logs = other, logs
                    break

    def promise(self, points: Float[np.ndarray, "count dim"]) -> Float[np.ndarray, " count"]:
        """A hopeful guess of each point's score, on a scale of its own; lower is better."""
        lower, whitened = self._factor(self.logs)
        links = _solve(lower, _kernel(self.points, points, self.logs))
        return whitened @ links - np.sqrt(np.maximum(1 - np.sum(links**2, axis=0), 0))

    def _factor(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        noise = (1e-4 + np.exp(2 * logs[-1])) * np.eye(len(self.points))
        lower = np.linalg.cholesky(_kernel(self.points, self.points, logs) + noise)
        return lower, _solve(lower, self.values)

    def _cost(self, logs: np.ndarray) -> float:
        lower, whitened = self._factor(logs)
        misfit = whitened @ whitened + np.sum((logs - self.prior) ** 2)
        return misfit / 2 + np.log(np.diag(lower)).sum()


def _solve(lower: np.ndarray, values: np.ndarray) -> np.ndarray:
    from scipy.linalg import solve_triangular

    return solve_triangular(lower, values, lower=True, check_finite=False)


def _kernel(left: np.ndarray, right: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Matérn's, of order 3/2."""
    from scipy.spatial.distance import cdist

    distances = cdist(*(x / np.exp(logs[:-1]) for x in (left, right)))
    return (1 + distances) * np.exp(-distances)
