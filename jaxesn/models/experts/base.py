"""What an expert is, and how its settings are chosen for each lead time."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from ..._backend.tracing import array_module
from .examples import Examples, Fold

_KNOTS = 24  # lead times at which anything is chosen
_POOLED = 0.6  # the standard deviation, in the logarithm of the lead, of those that have a say


class Guess(NamedTuple):
    """An expert's forecasts, and the mean distance from them of the outcomes that it sees."""

    values: Float[Array, "starts leads channels"]
    spreads: Float[Array, "starts leads channels"]

    @classmethod
    def sure(cls, values: Any) -> "Guess":
        """That of an expert that sees one outcome."""
        return cls(values, array_module(values).zeros_like(values))

    @classmethod
    def joined(cls, guesses: Sequence["Guess"]) -> "Guess":
        """Those from several sets of starts, as one."""
        values, spreads = zip(*guesses, strict=True)
        return cls(*(np.concatenate(part) for part in (values, spreads)))


class Expert(eqx.Module):
    """A way to forecast scaled samples from those before them.

    Given NumPy arrays it computes on the host, so that choosing among many compiles nothing.
    """

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """How a summary refers to it."""

    @property
    @abc.abstractmethod
    def memory(self) -> int:
        """The number of past samples that it looks at."""

    @abc.abstractmethod
    def __call__(
        self,
        past: Float[Array, "starts length channels"],
        reach: int,
        coming: Float[Array, "starts reach channels"] | None = None,
    ) -> Guess:
        """The next `reach` samples. What is `coming` is NaN but in the known channels."""

    @abc.abstractmethod
    def fitted(self, examples: Examples) -> Self:
        """The expert with the same settings, fitted to these examples."""

    def can_learn(self, examples: Examples) -> bool:
        """Whether there are enough of them for `fitted`."""
        return True


class Candidate(NamedTuple):
    """An expert that is fitted to all the data, and its held-out forecasts from every fold."""

    expert: Expert
    guess: Guess

    @classmethod
    def of(cls, expert: Expert, folds: Sequence[Fold]) -> "Candidate":
        """By fitting the expert again for each fold."""
        guesses = [
            expert.fitted(fold.examples)(fold.past, fold.truth.shape[1], fold.coming)
            for fold in folds
        ]
        return cls(expert, Guess.joined(guesses))


def knots(reach: int) -> Int[np.ndarray, " knots"]:
    """Leads from zero to the last, evenly spaced in their logarithm."""
    return np.unique(np.geomspace(1, reach, _KNOTS).round().astype(int)) - 1


def pooling(wanted: np.ndarray, leads: np.ndarray) -> Float[np.ndarray, "wanted leads"]:
    """The say that each of the `leads` has at each `wanted` one. Errors at one lead are too few to
    choose by, and near leads favour the same choice."""
    logs = np.log(leads + 1)
    spans = np.gradient(logs) if len(logs) > 1 else np.ones(1)
    says = spans * np.exp(-0.5 * ((np.log(wanted + 1)[:, None] - logs) / _POOLED) ** 2)
    return says / says.sum(axis=1, keepdims=True)


def mean_squares(values: np.ndarray, truth: np.ndarray, axis: Any) -> np.ndarray:
    """The mean squared error where there is a truth; one where there is none."""
    measured = np.broadcast_to(np.isfinite(truth), values.shape)
    squares = np.sum(np.nan_to_num(values - truth, nan=np.inf) ** 2, axis=axis, where=measured)
    counts = measured.sum(axis=axis)
    return np.where(counts > 0, squares / np.maximum(counts, 1), 1) + np.finfo(float).tiny


def best_by_lead(
    errors: Float[np.ndarray, "options knots"], reach: int
) -> Int[np.ndarray, " reach"]:
    """For each lead, the option with the least mean squared errors at the `knots` near it."""
    return (np.log(errors) @ pooling(np.arange(reach), knots(reach)).T).argmin(axis=0)


def fading(length: int, time: Any) -> Any:
    """Weights on so many past samples, oldest first, that fall by e in this time and sum to one.
    Several times give a column each."""
    xp = array_module(time)
    time = xp.reshape(time, (1, -1))
    weights = xp.exp(-np.arange(length, dtype=time.dtype)[::-1, None] / time)
    return weights / weights.sum(axis=0, keepdims=True)
