"""A readout for each lead time, which never meets its own errors as a closed loop does."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Array, Float

from ..._backend.tracing import array_module, staged
from .base import Candidate, Expert, Guess, best_by_lead, fading, knots, mean_squares
from .examples import Examples, Fold

MEMORY = 256
_UNITS, _MOST_TAPS = 300, 200
_ROWS_PER_TAP = 8
_TAP_FADING = 0.25  # the power of its age by which a tap is scaled down, and so penalised more
_MODES = 3  # damped oscillations in each unit's response
_GAINS = (0.5, 2.5)  # the least and most standard deviation of what a unit is fed
_RIDGES = np.geomspace(1e-7, 3, 10)  # for each row
_SURVEYED = 1000  # origins, at which that is measured


class Readouts(Expert):
    """Ridge regressions on the last samples and on random units, one for each lead.

    A unit is the tanh of a linear reservoir's state: a random, fading response to the past. The
    units' time scales run from one sample to the reach.

    Attributes:
        level: Weights on the past that give the level from which all is measured; zero for none.
        responses, bias: Of the units.
        tap_scales: Of the last samples, oldest first.
        ridges, weights, intercept: Of each lead's readout.
    """

    level: Float[Array, " memory"]
    responses: Float[Array, "memory channels units"]
    bias: Float[Array, " units"]
    tap_scales: Float[Array, " taps"]
    ridges: Float[Array, " reach"]
    weights: Float[Array, "features reach channels"]
    intercept: Float[Array, "reach channels"]

    @classmethod
    def candidate(
        cls, examples: Examples, folds: Sequence[Fold], level_time: float | None, seed: Any
    ) -> Candidate:
        """One with the best ridge for each lead. It follows a level of this time scale, if any."""
        reach = folds[0].truth.shape[1]
        drawn = cls._drawn(examples, reach, level_time, np.random.default_rng(seed))
        whole = _Regression.of(drawn, examples)
        parts = [whole.within(fold.examples.origins(reach)) for fold in folds]
        leads, truth = knots(reach), np.concatenate([fold.truth for fold in folds])
        seen = [drawn.features(staged(fold.past)) for fold in folds]

        def held_out(ridges: np.ndarray, leads: np.ndarray) -> np.ndarray:
            pairs = zip(parts, seen, strict=True)
            return np.concatenate([_read(*own, *part.solved(ridges, leads)) for part, own in pairs])

        errors = [
            mean_squares(held_out(np.full(len(leads), ridge), leads), truth[:, leads], (0, 2))
            for ridge in _RIDGES
        ]
        ridges = _RIDGES[best_by_lead(np.array(errors), reach)]
        guess = Guess.sure(held_out(ridges, np.arange(reach)))
        return Candidate(dataclasses.replace(drawn, ridges=ridges)._solved(whole), guess)

    @classmethod
    def _drawn(
        cls, examples: Examples, reach: int, level_time: float | None, random: np.random.Generator
    ) -> "Readouts":
        channels, memory = examples.channels, min(MEMORY, examples.memory)
        times = np.geomspace(1, np.clip(reach, 2, max(memory / 3, 2)), _UNITS)
        ages = np.arange(memory)[::-1, None, None, None] / times
        size = (_MODES, channels, _UNITS)
        waves = np.cos(random.uniform(0, np.pi, size) * ages + random.uniform(0, 2 * np.pi, size))
        responses = np.sum(random.normal(size=size) * waves * np.exp(-ages), axis=1)
        level = np.zeros(memory) if level_time is None else fading(memory, float(level_time))[:, 0]

        origins = examples.origins(reach)
        pasts = examples.pasts(origins[:: -(-len(origins) // _SURVEYED)], memory)
        pasts -= np.einsum("t,stc->sc", level, pasts)[:, None]
        drive = np.tensordot(pasts, responses, 2).std(axis=0)
        responses *= random.uniform(*_GAINS, _UNITS) / np.where(drive > 0, drive, 1)
        taps = np.clip(min(len(origins) // _ROWS_PER_TAP, _MOST_TAPS) // channels, 1, memory)
        tap_scales = np.arange(taps, 0, -1) ** -_TAP_FADING / (pasts.std() or 1)
        weights = np.zeros((taps * channels + _UNITS, reach, channels))
        bias = random.uniform(-1.5, 1.5, _UNITS)
        parts = level, responses, bias, tap_scales, np.zeros(reach), weights, weights[0]
        return cls(*map(staged, parts))

    @property
    def name(self) -> str:
        return "a readout for each lead"

    @property
    def memory(self) -> int:
        return len(self.level)

    def can_learn(self, examples: Examples) -> bool:
        return len(examples.origins(len(self.ridges))) > 1

    def fitted(self, examples: Examples) -> Self:
        return self._solved(_Regression.of(self, examples))

    def _solved(self, regression: "_Regression") -> Self:
        ridges = np.asarray(self.ridges, float)
        weights, intercept = regression.solved(ridges, np.arange(len(ridges)))
        return dataclasses.replace(self, weights=staged(weights), intercept=staged(intercept))

    def features(self, past: Float[Array, "starts length channels"]) -> tuple[Any, Any]:
        """What the readouts see, and the level that is added to what they give."""
        xp, recent = array_module(self, past), past[:, -self.memory :]
        level = xp.einsum("t,stc->sc", self.level, recent)[:, None]
        recent = recent - level
        taps = recent[:, -len(self.tap_scales) :] * self.tap_scales[None, :, None]
        units = xp.tanh(xp.tensordot(recent, self.responses, 2) + self.bias[None])
        return xp.concatenate([taps.reshape(len(past), -1), units], axis=1), level

    def __call__(
        self,
        past: Float[Array, "starts length channels"],
        reach: int,
        coming: Float[Array, "starts reach channels"] | None = None,
    ) -> Guess:
        readouts = self.weights[:, :reach], self.intercept[:reach]
        return Guess.sure(_read(*self.features(past), *readouts))


def _read(features: Any, level: Any, weights: Any, intercept: Any) -> Any:
    return array_module(features, weights).tensordot(features, weights, 1) + intercept[None] + level


class _Regression:
    """The moments of some examples, from which those of a part are had by subtraction."""

    def __init__(
        self, origins: np.ndarray, design: np.ndarray, targets: np.ndarray, moments: Any
    ) -> None:
        self.origins, self.design, self.targets, self.moments = origins, design, targets, moments
        gram, products = moments
        self.means, self.mean_targets = gram[0, 1:] / gram[0, 0], products[0] / gram[0, 0]
        covariance = gram[1:, 1:] / gram[0, 0] - np.outer(self.means, self.means)
        variances, self.axes = np.linalg.eigh(covariance)
        self.variances = np.maximum(variances, 0)
        centred = products[1:] / gram[0, 0] - np.multiply.outer(self.means, self.mean_targets)
        self.loadings = np.tensordot(self.axes.T, centred, 1)

    @classmethod
    def of(cls, readouts: Readouts, examples: Examples) -> "_Regression":
        reach = len(readouts.ridges)
        origins = examples.origins(reach)
        features, level = readouts.features(staged(examples.pasts(origins, readouts.memory)))
        design = np.c_[np.ones(len(origins)), features]
        targets = examples.futures(origins, np.arange(reach)) - level
        return cls(origins, design, targets, _moments(design, targets))

    def within(self, origins: np.ndarray) -> "_Regression":
        """The regression on these of its origins alone."""
        others = ~np.isin(self.origins, origins)
        left_out = _moments(self.design[others], self.targets[others])
        moments = tuple(map(np.subtract, self.moments, left_out, strict=True))
        return _Regression(self.origins, self.design, self.targets, moments)

    def solved(self, ridges: np.ndarray, leads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the intercepts for these leads, each with its own ridge."""
        shrunk = self.loadings[:, leads] / (self.variances[:, None] + ridges)[:, :, None]
        weights = np.tensordot(self.axes, shrunk, 1)
        return weights, self.mean_targets[leads] - np.tensordot(self.means, weights, 1)


def _moments(design: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return design.T @ design, np.tensordot(design.T, targets, 1)
