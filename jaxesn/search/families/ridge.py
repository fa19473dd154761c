"""What the families of a reservoir with a ridge readout share."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...evaluation import penalties
from ...models import RidgeRecipe
from ...models.recipes import require_own_names
from ...reservoirs import Reservoir
from ...reservoirs.base import free_range
from ..space import Choice, Dimension, Range, Settings, Space
from .base import Family, Problem

_LOUDEST_START = -1.5  # decades of training noise


class RidgeFamily(Family):
    """A reservoir, a ridge and, for a closed loop, training noise and the choice of increments.

    A subclass gives `reservoir`, and passes the dimensions that it takes to `__init__`.
    """

    ladder = "ridge"

    def __init__(self, problem: Problem, dimensions: Mapping[str, Dimension]) -> None:
        super().__init__(problem)
        rounding = float(np.finfo(problem.dataset.dtype).eps)
        self._decades = np.log10(rounding)
        require_own_names(dimensions)
        self.space = Space(dimensions)
        self.space["ridge"] = Range(rounding**2, 1e4, step=1.0, smoothness=6)
        if problem.closes_loop:
            self.space["noise"] = Range(
                rounding / 10, 0.5, step=0.8, zero=True, steadies=True, smoothness=4
            )
            self.space["increment"] = Choice((False,) if problem.physics else (True, False))
        else:  # both only serve a closed loop
            self.space["noise"], self.space["increment"] = Choice((0.0,)), Choice((False,))

    @abc.abstractmethod
    def reservoir(self, settings: Settings, size: int) -> Reservoir:
        """The reservoir with these settings and so many units."""

    def recipe(self, settings: Settings, size: int) -> RidgeRecipe:
        return RidgeRecipe.of(
            self.reservoir(settings, size),
            ridge=settings["ridge"],
            noise=settings["noise"],
            increment=settings["increment"],
            physics=self.problem.physics,
            key=self.problem.noise_key,
            solver="qr",
            several=True,
        )

    def opening(self, shares: Mapping[str, float]) -> tuple[dict[str, Any], float]:
        """Each start is tried on a long ladder of ridges."""
        settings = super().opening(shares)[0]
        if self.problem.closes_loop:
            quietest = self._decades - 1
            noise = _LOUDEST_START + (quietest - _LOUDEST_START) * shares["noise"] ** 1.4
            settings["noise"] = 10**noise
            # Input noise acts much like a ridge of its own, so the ladder starts below that one.
            bottom = max(2 * noise - 7, 2 * self._decades)
            top = min(max(bottom + 14, -8 if shares["noise"] < 0.7 else -np.inf), 1)
        else:
            bottom = 1.2 * self._decades + 4 * shares["ridge"]
            top = 1 - 4 * shares["noise"]
        settings["ridge"] = 10 ** ((bottom + top) / 2)
        return settings, (top - bottom) / 2

    def complexity(self, settings: Settings) -> float:
        memory = 0.0
        if {"leak", "spectral_radius"} <= set(settings):
            leak, radius = np.mean(settings["leak"]), np.mean(settings["spectral_radius"])
            memory = float(1 - leak + leak * radius)
        return penalties.complexity(memory, extra_features=settings.get("squares", False))

    @property
    def fixed(self) -> dict[str, Any]:
        return {"squares": False}


class DrawnFamily(RidgeFamily):
    """One draw of a reservoir for each size, whose hyperparameters are searched.

    Attributes:
        draws: The reservoirs, by their number of units.
    """

    def __init__(self, problem: Problem, draws: Mapping[int, Reservoir]) -> None:
        self.draws, self.sizes = dict(draws), tuple(sorted(draws))
        super().__init__(problem, dimensions_of(self.draws[self.sizes[-1]], problem))

    def reservoir(self, settings: Settings, size: int) -> Reservoir:
        draw = self.draws[size]
        return draw.replace(**{name: np.asarray(settings[name]) for name in draw.hyperparameters})


def dimensions_of(reservoir: Reservoir, problem: Problem) -> dict[str, Dimension]:
    """A range for each hyperparameter: the usual one for an ESN's, or one round its value."""
    dimensions: dict[str, Dimension] = {}
    for name, value in reservoir.hyperparameters.items():
        usual = _usual_range(name, np.shape(value), problem)
        if usual is None or name in reservoir.hyperparameter_bounds:
            dimensions[name] = _range_round(np.asarray(value, float), *free_range(reservoir, name))
        else:
            dimensions[name] = usual
    return dimensions


def _range_round(value: np.ndarray, low: float, high: float) -> Range:
    """Starts cover the range, but keep the differences between the components of a vector."""
    whole = Range(low, high, shape=value.shape)
    offsets = whole.encode(value) - whole.encode(value).mean()

    def start(share: float) -> Any:
        return whole.decode(whole.encode(whole.opening(share)) + offsets)

    return dataclasses.replace(whole, start=start)


def _usual_range(name: str, shape: tuple[int, ...], problem: Problem) -> Range | None:
    """The ranges that were found to suit an ESN on standardised data."""
    forgetful = problem.aim == "exponents"  # only a short memory shows the negative exponents
    if name == "input_scale" and len(shape) <= 1:
        share_of_drive = np.prod(shape) ** -0.5

        def input_scale(share: float) -> float:
            return share_of_drive * 10 ** (1.6 * share - 1.3)

        return Range(1e-3, 5, start=input_scale, shape=shape, smoothness=0.5)
    if shape:
        return None
    if name == "spectral_radius":
        return _Radius(
            1e-3,
            0.25 if forgetful else 1.58,
            step=0.3 if problem.closes_loop else 0.1,  # a filter's memory turns on the radius
            start=lambda share: 0.001 + 1.2 * share**2,
            zero=True,
        )
    if name == "bias_scale":
        return Range(0.03, 3.2, start=lambda share: 0.2 + 1.6 * share, smoothness=0.6)
    if name == "leak":
        slowest = float(np.clip(2 / problem.period, 1e-3, 0.1))  # remembers half a period
        return Range(
            0.8 if forgetful else slowest / 10**0.5,
            1,
            start=lambda share: slowest ** (1.3 * share - 0.3),
            smoothness=0.5,
        )
    return None


class _Radius(Range):
    """All small radii are much alike, so the score is smooth in the square root."""

    def smoothed(self, points: np.ndarray) -> np.ndarray:
        return 10 ** (points / 2) / 0.4
