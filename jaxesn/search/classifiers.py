"""Choosing the settings of a classifier by leaving each sequence out in turn."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._backend.tracing import staged
from ..data import Dataset
from ..data.ranges import Guard
from ..errors import NumericalError
from ..evaluation import Outcome
from ..models.classification import Discriminant, Pooling, discriminants
from ..reservoirs import ESN, Reservoir
from .automatic import pose
from .families import Family, Given, Squares
from .loop import Search


@dataclasses.dataclass(frozen=True)
class _LeaveOneOut:
    """Judges a recipe's reservoir by the log of the loss at its best ridge."""

    pooling: Pooling
    sequences: list[np.ndarray]
    labels: np.ndarray
    ridges: np.ndarray
    guard = Guard()
    is_tight = False

    def solve(self, reservoir: Reservoir) -> tuple[Pooling, Discriminant]:
        pooling = dataclasses.replace(self.pooling, reservoir=reservoir)
        features = pooling(self.sequences)
        if not np.isfinite(features).all():
            raise NumericalError("The reservoir's state overflowed. Lower its spectral radius.")
        found = discriminants(features, self.labels, self.ridges)
        return pooling, min(found, key=lambda discriminant: discriminant.loss)

    def outcomes(self, recipes: Sequence[Any]) -> Iterator[Outcome]:
        for recipe in recipes:
            yield Outcome(staged(np.log([self.solve(recipe.reservoir)[1].loss])))


def search_classifier(
    pooling: Pooling,
    sequences: list[np.ndarray],
    labels: np.ndarray,
    ridge: float | None,
    trials: int,
    key: PRNGKeyArray,
) -> tuple[Pooling, Discriminant]:
    """The best by leave-one-out loss: of the ridges, unless one is given, and of so many `trials`
    of other hyperparameters."""
    ridges = np.logspace(-6, 3, 10) if ridge is None else np.array([ridge])
    judge, reservoir = _LeaveOneOut(pooling, sequences, labels, ridges), pooling.reservoir
    candidates = [judge.solve(reservoir)]
    if trials:
        dataset = Dataset.of(sequences, channels=reservoir.inputs, dtype=reservoir.dtype)
        problem, seed = pose(dataset, "targets", reservoir.size, reservoir, key)
        # A label depends on a whole sequence, so that is how long the reservoir may need to recall.
        problem = dataclasses.replace(problem, period=max(map(len, sequences)))
        (given,) = Given.offered(problem, ())
        families: list[Family] = [given, Squares(given)] if isinstance(reservoir, ESN) else [given]
        search = Search(families, judge, seed)
        with search.searched(trials, False):
            pass
        best: Any = search.recipe(search.ranked[0])
        candidates.append(judge.solve(best.reservoir))
    return jax.device_get(min(candidates, key=lambda pair: pair[1].loss))
