"""Which settings to try next: a wide random start, then mutations of the best so far."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..reservoirs import Augmented, Reservoir
from .evaluation import Outcome, Setting
from .surrogate import Surrogate

GENERATION = 8
_ELITE = 12
_CANDIDATES = 30  # mutations made for each that is tried
_APART = 8  # more channels than this are too many to tune one by one, so they share a scale
_RUNGS = np.linspace(-1, 1, 4)


@dataclasses.dataclass(frozen=True)
class Trial:
    """A setting that was tried, with its best ridge.

    With `squares` the readout also sees the squares of the states. `score` is the held-out score;
    lower is better. `escapes` and `stalls` say that a long free run left the data's range, or came
    to rest. `seconds` is how long the search had run.
    """

    size: int
    spectral_radius: float
    input_scale: tuple[float, ...]
    bias_scale: float
    leak: float
    noise: float
    ridge: float
    increment: bool
    squares: bool = False
    score: float = np.inf
    escapes: bool = False
    stalls: bool = False
    seconds: float = dataclasses.field(default=0.0, compare=False)

    def __str__(self) -> str:
        scales = list(dict.fromkeys(self.input_scale))
        shown = ", ".join(f"{scale:.3g}" for scale in scales[:4]) + ", ..." * (len(scales) > 4)
        return (
            f"{self.size} units, spectral radius {self.spectral_radius:.3g}, "
            f"leak {self.leak:.3g},\ninput scale {shown}, bias {self.bias_scale:.3g}, "
            f"ridge {self.ridge:.2g}, noise {self.noise:.2g}"
            f"{', fitted to the increment' * self.increment}"
            f"{', with squared states' * self.squares}"
        )

    @property
    def rank(self) -> float:
        """The score with its penalties; lower is better.

        Escaping or coming to rest forfeits a fifth, and so loses unless no other model comes
        near: for noise, rest is the best forecast. Memory breaks ties: a network shows the
        system's exponents only if it forgets faster than they act. Squares must earn their cost.
        """
        memory = 1 - self.leak + self.leak * self.spectral_radius
        forfeit = 0.2 * (self.escapes or self.stalls) + 0.02 * memory + 0.025 * self.squares
        return self.score + abs(self.score) * forfeit

    def reservoir(self, draw: Reservoir) -> Reservoir:
        return (Augmented(draw, squares=True) if self.squares else draw).replace(
            spectral_radius=self.spectral_radius,
            input_scale=np.array(self.input_scale),
            bias_scale=self.bias_scale,
            leak=self.leak,
        )


class Proposal(NamedTuple):
    """A trial that has no score yet, and the ridges to try it with."""

    trial: Trial
    ridges: np.ndarray

    def setting(self, draw: Reservoir) -> Setting:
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
        self, seed: np.ndarray, channels: int, period: float, dtype: np.dtype, aim: str
    ) -> None:
        self.random = np.random.default_rng(seed)
        self.channels = channels
        eps = np.log10(np.finfo(dtype).eps)
        slowest = np.log10(np.clip(2 / period, 1e-3, 0.1))
        self.low = np.array([-3, -1.5, slowest - 0.5, eps - 1, 2 * eps] + [-3] * channels)
        self.high = np.array([0.2, 0.5, 0, -0.3, 2] + [0.7] * channels)
        self.slowest = slowest
        if aim == "exponents":
            self.low[2], self.high[0] = np.log10(0.8), np.log10(0.25)
        self.step = np.array([0.3, 0.15, 0.15, 0.8, 1.0] + [0.15] * channels)
        lengths = [0.4, 0.6, 0.5, 4, 6, 2, 2] + [0.5] * (channels if channels <= _APART else 1)
        self.surrogate = Surrogate(np.array(lengths))
        self.closed_loop, self.differenced = aim != "targets", False
        if not self.closed_loop:  # noise only steadies a loop, and memory turns on the radius
            self.high[3], self.step[0] = self.low[3], 0.1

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
            if not self.closed_loop:
                bottom, top = 0.6 * self.low[4] + 4 * noise, 1 - 4 * increment
            point[4] = (bottom + top) / 2
            proposals.append(self.proposal(size, point, increment < 0.5, (top - bottom) / 2))
        return proposals

    def refine(
        self, size: int, count: int, trials: Sequence[Trial], progress: float
    ) -> list[Proposal]:
        """Mutations of the best trials, shaped like their scatter and shrinking with `progress`.

        Each is the most promising of several, as judged from the `trials`, which are ranked.
        """
        # Accurate settings that escape are often one step from the best, so they may be parents.
        elite = sorted(trials, key=lambda t: t.rank - 0.05 * abs(t.score) * t.escapes)[:_ELITE]
        # Where they crowd out all others, some generations go to the best settings that stay.
        stayers = [trial for trial in trials if not trial.escapes][:_ELITE]
        if stayers and all(trial.escapes for trial in elite) and self.random.random() < 0.3:
            elite = stayers
        points = np.array([self.point(trial) for trial in elite])
        scatter = (points - points.mean(axis=0)) / np.sqrt(len(elite))
        shape = (count * _CANDIDATES, 1)
        normal, uniform = self.random.normal, self.random.random
        parents = (len(elite) * (1 - 0.6 * progress) * uniform(shape[0]) ** 2).astype(int)
        jitter = normal(size=(shape[0], len(self.step)))
        apart = 0.5 * (self.channels <= _APART) * normal(size=(shape[0], self.channels))
        jitter[:, 5:] = jitter[:, 5:6] + apart
        jitter *= self.step * (1.2 - 0.8 * progress) * np.exp(0.5 * normal(size=shape))
        mutants = points[parents] + jitter + 0.6 * normal(size=(shape[0], len(elite))) @ scatter
        escapes, kinds = np.array([t.escapes for t in elite])[parents], _kinds(elite)[parents]
        mutants[:, 3] += escapes * np.abs(normal(size=shape[0]))
        mutants = np.clip(mutants, self.low, self.high)
        kinds[:, 0] = self._allowed(kinds[:, 0] ^ (uniform(shape[0]) < 0.15))
        tried = np.array([self.point(t) for t in trials]), _kinds(trials)
        self.surrogate.fit(self._places(*tried), np.array([trial.rank for trial in trials]))
        promise = self.surrogate.promise(self._places(mutants, kinds)).reshape(count, -1)
        chosen = promise.argmin(axis=1) + _CANDIDATES * np.arange(count)
        return [
            self.proposal(size, mutants[k], kinds[k, 0], 2.5 - progress, kinds[k, 1])
            for k in chosen
        ]

    def _allowed(self, increment: Any) -> Any:
        return (increment | self.differenced) & self.closed_loop

    def _places(self, points: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Coordinates in which the score is smooth: all small radii are much alike."""
        scales = points[:, 5:] if self.channels <= _APART else points[:, 5]
        return np.c_[10 ** (points[:, 0] / 2), points[:, 1:5], kinds, scales]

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

    def repeat(self, size: int, trials: Sequence[Trial], squares: bool = False) -> list[Proposal]:
        """The same settings at another size, or with `squares`."""
        return [
            self.proposal(size, self.point(t), t.increment, 2.5, squares or t.squares)
            for t in trials
        ]

    def point(self, trial: Trial) -> np.ndarray:
        numbers = [trial.spectral_radius, trial.bias_scale, trial.leak, trial.noise, trial.ridge]
        return np.log10(np.maximum([*numbers, *trial.input_scale], 10**self.low))

    def proposal(
        self, size: int, point: np.ndarray, increment: bool, reach: float, squares: bool = False
    ) -> Proposal:
        point = np.clip(point, self.low, self.high)
        values = 10**point
        values[[0, 3]] *= point[[0, 3]] > self.low[[0, 3]]  # the lowest radius and noise are none
        radius, bias, leak, noise, ridge, *scales = values.tolist()
        increment = bool(self._allowed(increment))
        trial = Trial(
            size, radius, tuple(scales), bias, leak, noise, ridge, increment, bool(squares)
        )
        return Proposal(trial, ridge * 10 ** (reach * _RUNGS))


def _kinds(trials: Sequence[Trial]) -> np.ndarray:
    return np.array([(trial.increment, trial.squares) for trial in trials])
