"""Which settings to try next: a wide random start, then mutations of the best so far."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..reservoirs import ESN
from .evaluation import Outcome, Setting

GENERATION = 8
_ELITE = 12
_RUNGS = np.linspace(-1, 1, 4)


@dataclasses.dataclass(frozen=True)
class Trial:
    """A setting that was tried, with its best ridge.

    `score` is the held-out closed-loop score; lower is better. `escapes` and `stalls` say that a
    long free run left the data's range, or came to rest. `seconds` is how long the search had run.
    """

    size: int
    spectral_radius: float
    input_scale: tuple[float, ...]
    bias_scale: float
    leak: float
    noise: float
    ridge: float
    increment: bool
    score: float = np.inf
    escapes: bool = False
    stalls: bool = False
    seconds: float = dataclasses.field(default=0.0, compare=False)

    @property
    def rank(self) -> float:
        """The score with its penalties; lower is better.

        Escaping or coming to rest forfeits a fifth, and so loses unless no other model comes
        near: for noise, rest is the best forecast. Memory breaks ties: a network shows the
        system's exponents only if it forgets faster than they act.
        """
        memory = 1 - self.leak + self.leak * self.spectral_radius
        return self.score + abs(self.score) * (0.2 * (self.escapes or self.stalls) + 0.02 * memory)

    def reservoir(self, draw: ESN) -> ESN:
        return draw.replace(
            spectral_radius=self.spectral_radius,
            input_scale=np.array(self.input_scale),
            bias_scale=self.bias_scale,
            leak=self.leak,
        )


class Proposal(NamedTuple):
    """A trial that has no score yet, and the ridges to try it with."""

    trial: Trial
    ridges: np.ndarray

    def setting(self, draw: ESN) -> Setting:
        numbers: list[Any] = [self.trial.noise, self.trial.increment, self.ridges]
        return Setting(self.trial.reservoir(draw), *(np.asarray(x, draw.dtype) for x in numbers))

    def scored(self, outcome: Outcome, seconds: float = 0.0) -> Trial:
        scores = np.nan_to_num(outcome.scores, nan=np.inf)
        return dataclasses.replace(
            self.trial,
            ridge=float(self.ridges[scores.argmin()]),
            score=float(scores.min()),
            escapes=bool(outcome.escapes),
            stalls=bool(outcome.stalls),
            seconds=seconds,
        )


class Strategy:
    """Works on the decimal logarithms of radius, bias, leak, noise, ridge and the input scales."""

    def __init__(
        self, seed: np.ndarray, channels: int, period: float, dtype: np.dtype, forgetful: bool
    ) -> None:
        self.random = np.random.default_rng(seed)
        self.channels = channels
        eps = np.log10(np.finfo(dtype).eps)
        slowest = np.log10(np.clip(2 / period, 1e-3, 0.1))
        self.low = np.array([-3, -1.5, slowest - 0.5, eps - 1, 2 * eps] + [-3] * channels)
        self.high = np.array([0.2, 0.5, 0, -0.3, 2] + [0.7] * channels)
        self.slowest = slowest
        if forgetful:
            self.low[2], self.high[0] = np.log10(0.8), np.log10(0.25)
        self.step = np.array([0.3, 0.15, 0.15, 0.8, 1.0] + [0.15] * channels)

    def explore(self, size: int, count: int) -> list[Proposal]:
        """Settings spread over all that tends to work, each tried on a long ladder of ridges."""
        strata = [self.random.permutation(count) for _ in range(6)]
        proposals = []
        for cell in (np.transpose(strata) + self.random.random((count, 6))) / count:
            radius, bias, leak, noise, scale, increment = cell
            point = np.empty_like(self.low)
            point[0] = np.log10(0.001 + 1.2 * radius**2)
            point[1] = np.log10(0.2 + 1.6 * bias)
            point[2] = min(self.slowest * (1.3 * leak - 0.3), 0)
            point[3] = -1.5 + (self.low[3] + 1.5) * noise**1.4
            point[5:] = -1.3 + 1.6 * scale - np.log10(self.channels) / 2
            # Input noise acts much like a ridge of its own, so the ladder starts below that one.
            bottom = max(2 * point[3] - 7, self.low[4])
            top = min(max(bottom + 14, -8 if noise < 0.7 else -np.inf), 1)
            point[4] = (bottom + top) / 2
            proposals.append(self.proposal(size, point, increment < 0.5, (top - bottom) / 2))
        return proposals

    def refine(
        self, size: int, count: int, trials: Sequence[Trial], progress: float
    ) -> list[Proposal]:
        """Mutations of the best trials, shaped like their scatter and shrinking with `progress`."""
        # Accurate settings that escape are often one step from the best, so they may be parents.
        elite = sorted(trials, key=lambda t: t.rank - 0.05 * abs(t.score) * t.escapes)[:_ELITE]
        # Where they crowd out all others, some generations go to the best settings that stay.
        stayers = [trial for trial in trials if not trial.escapes][:_ELITE]
        if stayers and all(trial.escapes for trial in elite) and self.random.random() < 0.3:
            elite = stayers
        points = np.array([self.point(trial) for trial in elite])
        scatter = (points - points.mean(axis=0)) / np.sqrt(len(elite))
        proposals = []
        for _ in range(count):
            parent = int(len(elite) * (1 - 0.6 * progress) * self.random.random() ** 2)
            jitter = self.random.normal(size=len(self.step))
            jitter[5:] = jitter[5] + 0.5 * self.random.normal(size=self.channels)
            jitter *= self.step * (1.2 - 0.8 * progress) * np.exp(0.5 * self.random.normal())
            point = points[parent] + jitter + 0.6 * self.random.normal(size=len(elite)) @ scatter
            point[3] += elite[parent].escapes * abs(self.random.normal())
            increment = elite[parent].increment ^ (self.random.random() < 0.15)
            proposals.append(self.proposal(size, point, increment, 2.5 - progress))
        return proposals

    def forgetful(self, size: int, count: int, floor: float) -> list[Proposal]:
        """Unlike networks of short memory, fitted with noise from the error `floor` upwards.

        They are driven hard: with few delays to draw on, the readout needs rich features of each.
        """
        proposals = []
        for radius, bias, noise, ridge, scale in self.random.random((count, 5)):
            point = np.zeros_like(self.low)
            point[:2] = -1.7 + radius, np.log10(0.3 + 1.2 * bias)
            point[3] = min(np.log10(max(floor, 1e-30)) + 2 * noise, -2)
            point[4] = 2 * point[3] - 12 + 4 * ridge
            point[5:] = 0.5 * scale - np.log10(self.channels)
            proposals.append(self.proposal(size, point, False, 0.0))
        return proposals

    def repeat(self, size: int, trials: Sequence[Trial]) -> list[Proposal]:
        """The same settings at another size."""
        return [self.proposal(size, self.point(t), t.increment, 2.5) for t in trials]

    def point(self, trial: Trial) -> np.ndarray:
        numbers = [trial.spectral_radius, trial.bias_scale, trial.leak, trial.noise, trial.ridge]
        return np.log10(np.maximum([*numbers, *trial.input_scale], 10**self.low))

    def proposal(self, size: int, point: np.ndarray, increment: bool, reach: float) -> Proposal:
        point = np.clip(point, self.low, self.high)
        values = 10**point
        values[[0, 3]] *= point[[0, 3]] > self.low[[0, 3]]  # the lowest radius and noise are none
        radius, bias, leak, noise, ridge, *scales = values.tolist()
        trial = Trial(size, radius, tuple(scales), bias, leak, noise, ridge, bool(increment))
        return Proposal(trial, ridge * 10 ** (reach * _RUNGS))
