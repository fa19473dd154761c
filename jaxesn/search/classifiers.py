"""Choosing the settings of a classifier by leaving each sequence out in turn."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..checks import NumericalError
from ..reservoirs import ESN, Reservoir
from ..training.classification import Discriminant, Pooling, discriminants
from .evaluation import Outcome, Setting
from .loop import Search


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

    def solve(reservoir: Reservoir) -> tuple[Pooling, Discriminant]:
        pooled = dataclasses.replace(pooling, reservoir=reservoir)
        if not np.isfinite(features := pooled(sequences)).all():
            raise NumericalError("The reservoir's state overflowed. Lower its spectral radius.")
        return pooled, min(discriminants(features, labels, ridges), key=lambda found: found.loss)

    def evaluate(settings: list[Setting]) -> Iterator[Outcome]:
        for setting in settings:
            yield Outcome(np.full(len(setting.ridges), np.log(solve(setting.reservoir)[1].loss)))

    candidates = [solve(pooling.reservoir)]
    if trials:
        search = Search(pooling.reservoir, 0, 0, key, None)
        search.may_square = isinstance(pooling.reservoir, ESN)
        search.start(evaluate, max(map(len, sequences)), "targets")
        with search.searched(trials, False):
            pass
        candidates.append(solve(search.reservoir(search.ranked[0])))
    return jax.device_get(min(candidates, key=lambda pair: pair[1].loss))
