"""Named search spaces: what may vary, within what, and how far a mutation moves it."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

Settings = Mapping[str, Any]
"""A point of a space: a value for each name."""

_TUNED_APART = 8  # more components than this are too many to tune one by one, so they move together
_LINEAR_WIDTH = 2.0  # a linear range spans as many coordinates as two decades do


class Dimension(abc.ABC):
    """One named setting. The optimiser sees it as one or more real coordinates."""

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """The number of coordinates."""

    @abc.abstractmethod
    def opening(self, share: float) -> Any:
        """A value to try at the start. Shares spread over (0, 1) cover all that tends to work."""

    @abc.abstractmethod
    def encode(self, value: Any) -> Float[np.ndarray, " width"]:
        """A value's coordinates."""

    @abc.abstractmethod
    def decode(self, point: Float[np.ndarray, " width"]) -> Any:
        """The value at these coordinates."""

    @abc.abstractmethod
    def mutate(
        self,
        parents: Float[np.ndarray, "count width"],
        moves: "Moves",
        drift: Float[np.ndarray, "count width"],
    ) -> Float[np.ndarray, "count width"]:
        """A mutant of each parent. `drift` is a random step, shaped like the elite's scatter."""

    @abc.abstractmethod
    def smoothed(self, points: Float[np.ndarray, "count width"]) -> Float[np.ndarray, "count _"]:
        """Coordinates in which the score changes about equally fast everywhere, and by about its
        own spread over a distance of one."""


@dataclasses.dataclass(frozen=True)
class Moves:
    """What the mutations of one generation share.

    Attributes:
        sizes: For each mutant, the multiple of each dimension's usual step.
        escaped: For each, whether its parent's free run left the data's range.
    """

    random: np.random.Generator
    sizes: Float[np.ndarray, "count 1"]
    escaped: Bool[np.ndarray, "count 1"]


@dataclasses.dataclass(frozen=True)
class Range(Dimension):
    """A real number or a vector of them. If `low` is positive, coordinates are decades.

    Attributes:
        low, high: The bounds.
        step: The standard deviation of a usual mutation, in coordinates.
        start: The value for each share, in `opening`. By default the whole range, evenly.
        shape: That of the value.
        zero: Whether the lowest value stands for none at all.
        steadies: Whether more of it helps a closed loop to stay on the attractor.
        smoothness: The distance over which the score changes, in coordinates; by default three
            steps.
    """

    low: float
    high: float
    step: float = 0.15
    start: Callable[[float], Any] | None = None
    shape: tuple[int, ...] = ()
    zero: bool = False
    steadies: bool = False
    smoothness: float | None = None

    @property
    def width(self) -> int:
        return int(np.prod(self.shape))

    def opening(self, share: float) -> Any:
        if self.start is not None:
            return self.decode(self.encode(self.start(share)))
        low, high = self._ends
        return self.decode(np.full(self.width, low + share * (high - low)))

    def encode(self, value: Any) -> Float[np.ndarray, " width"]:
        values = np.clip(np.broadcast_to(value, self.shape).ravel(), self.low, self.high)
        if self.low > 0:
            return np.log10(values)
        return _LINEAR_WIDTH * (values - self.low) / (self.high - self.low)

    def decode(self, point: Float[np.ndarray, " width"]) -> Any:
        if self.low > 0:
            values = 10**point
        else:
            values = self.low + point / _LINEAR_WIDTH * (self.high - self.low)
        values = np.clip(values, self.low, self.high)
        if self.zero:
            values = np.where(point > self._ends[0], values, 0.0)
        return _nested_tuples(values.reshape(self.shape).tolist())

    def mutate(
        self,
        parents: Float[np.ndarray, "count width"],
        moves: Moves,
        drift: Float[np.ndarray, "count width"],
    ) -> Float[np.ndarray, "count width"]:
        normal, count = moves.random.normal, len(parents)
        jitter = normal(size=(count, 1))
        if self.shape and self.width <= _TUNED_APART:
            jitter = jitter + 0.5 * normal(size=parents.shape)
        mutants = parents + self.step * moves.sizes * jitter + drift
        if self.steadies:
            mutants += moves.escaped * np.abs(normal(size=(count, 1)))
        return np.clip(mutants, *self._ends)

    def smoothed(self, points: Float[np.ndarray, "count width"]) -> Float[np.ndarray, "count _"]:
        if self.width > _TUNED_APART:
            points = points.mean(axis=1, keepdims=True)
        return points / (self.smoothness or 3 * self.step)

    @property
    def _ends(self) -> tuple[float, float]:
        return self.encode(self.low)[0], self.encode(self.high)[0]


@dataclasses.dataclass(frozen=True)
class Choice(Dimension):
    """One of a few values. Each that changes the structure of a model costs a compilation.

    Attributes:
        values: The options. A single one is a fixed setting.
        switching: The chance that a mutation takes another.
    """

    values: tuple[Any, ...]
    switching: float = 0.15

    @property
    def width(self) -> int:
        return 1

    def opening(self, share: float) -> Any:
        return self.values[int(share * len(self.values))]

    def encode(self, value: Any) -> Float[np.ndarray, " width"]:
        return np.array([self.values.index(value)], float)

    def decode(self, point: Float[np.ndarray, " width"]) -> Any:
        return self.values[round(point[0])]

    def mutate(
        self,
        parents: Float[np.ndarray, "count width"],
        moves: Moves,
        drift: Float[np.ndarray, "count width"],
    ) -> Float[np.ndarray, "count width"]:
        switches = moves.random.random(parents.shape) < self.switching
        shifts = moves.random.integers(1, max(len(self.values), 2), parents.shape)
        return (parents + switches * shifts) % len(self.values)

    def smoothed(self, points: Float[np.ndarray, "count width"]) -> Float[np.ndarray, "count _"]:
        return points / 2


def _nested_tuples(value: Any) -> Any:
    return tuple(map(_nested_tuples, value)) if isinstance(value, list) else value


class Space(dict[str, Dimension]):
    """Dimensions by name. A point's coordinates are theirs, side by side."""

    def encode(self, settings: Settings) -> Float[np.ndarray, " coordinates"]:
        """The coordinates of some settings. Names that the space lacks are left out."""
        return np.concatenate([self[name].encode(settings[name]) for name in self])

    def decode(self, point: Float[np.ndarray, " coordinates"]) -> dict[str, Any]:
        """The settings at a point."""
        return {name: self[name].decode(part) for name, part in self._split(point).items()}

    def mutate(
        self,
        parents: Float[np.ndarray, "count coordinates"],
        moves: Moves,
        drift: Float[np.ndarray, "count coordinates"],
    ) -> Float[np.ndarray, "count coordinates"]:
        """`Dimension.mutate` in every dimension."""
        parts, drifts = self._split(parents), self._split(drift)
        return np.hstack([self[name].mutate(parts[name], moves, drifts[name]) for name in self])

    def smoothed(self, points: Float[np.ndarray, "count coordinates"]) -> np.ndarray:
        """`Dimension.smoothed` in every dimension."""
        return np.hstack([self[name].smoothed(part) for name, part in self._split(points).items()])

    def _split(self, points: np.ndarray) -> dict[str, np.ndarray]:
        ends = np.cumsum([dimension.width for dimension in self.values()])
        return dict(zip(self, np.split(points, ends[:-1], axis=-1), strict=True))
