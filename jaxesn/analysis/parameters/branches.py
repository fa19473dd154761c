"""Equilibria followed along the parameter, and where their stability changes."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from ...models import Forecaster
from ..equilibria import Equilibrium, equilibria, equilibrium_near

_POINTS = 41
_JUMP = 0.5  # standard deviations from where a branch was heading, beyond which it has ended
_REAL = 1e-6  # the imaginary part of a multiplier that has none


class Event(NamedTuple):
    """A bifurcation of an equilibrium.

    Attributes:
        kind: `"hopf"`, where a complex pair crosses; `"fold"`, where a real multiplier passes one
            or the branch turns back; `"flip"`, where one passes minus one and the period doubles.
        value, observed: The parameter there, and the equilibrium.
    """

    kind: Literal["hopf", "fold", "flip"]
    value: float
    observed: Float[np.ndarray, " channels"]


class Branch(NamedTuple):
    """One equilibrium, at rising `values` as far as it could be followed.

    Attributes:
        rates: That of its leading eigenvalue, per unit time. It is stable where the real part is
            negative.
    """

    values: Float[np.ndarray, " points"]
    observed: Float[np.ndarray, "points channels"]
    rates: Complex[np.ndarray, " points"]
    events: list[Event]


def branches(model: Forecaster, low: float, high: float) -> list[Branch]:
    """Those of the equilibria that lie within the data's range, at the middle example's value."""
    assert model.variation is not None
    examples = np.asarray(model.variation.examples)
    example = examples[len(examples) // 2]
    start = float(example[:, -1].mean())
    grid = np.linspace(min(low, start), max(high, start), _POINTS)
    found, (least, most) = [], np.asarray(model.fitting.extent)[:, :-1]
    for seed in equilibria(model.at(start), example[:, :-1]):
        if np.all((least <= seed.observed) & (seed.observed <= most)):
            below, ends_below = _followed(model, start, seed, grid[grid < start][::-1])
            above, ends_above = _followed(model, start, seed, grid[grid > start])
            found.append(_branch(below[:0:-1] + above, ends_below + ends_above, low, high))
    return found


Point = tuple[float, Equilibrium]


def _followed(
    model: Forecaster, start: float, seed: Equilibrium, values: np.ndarray
) -> tuple[list[Point], list[Event]]:
    """The points from the seed on, and the fold at which they end, if they do."""
    points, slope, spread = [(start, seed)], 0.0, np.asarray(model.spread)[:-1]
    for value in values.tolist():
        last, before = points[-1]
        guess = before.observed + slope * (value - last)
        point = equilibrium_near(model.at(value), guess)
        if point is None or np.any(np.abs(point.observed - guess) > _JUMP * spread):
            return points, list(_fold_ahead(points, value))
        slope = (point.observed - before.observed) / (value - last)
        points.append((value, point))
    return points, []


def _fold_ahead(points: list[Point], beyond: float) -> Iterator[Event]:
    """Towards a fold, the square of a multiplier's distance from one falls in a straight line."""
    if len(points) < 2:
        return
    (first, _), (last, point) = points[-2:]
    earlier, later = (np.abs(own.multipliers - 1).min() ** 2 for _, own in points[-2:])
    if later < earlier:
        value = last + (last - first) * later / (earlier - later)
        if abs(value - last) <= 2 * abs(beyond - last):
            yield Event("fold", float(value), point.observed)


def _branch(points: list[Point], ends: list[Event], low: float, high: float) -> Branch:
    crossings = [_crossing(*points[k : k + 2]) for k in range(len(points) - 1)]
    events = [event for event in (*filter(None, crossings), *ends) if low <= event.value <= high]
    return Branch(
        np.array([value for value, _ in points]),
        np.array([point.observed for _, point in points]),
        np.array([point.rates[0] for _, point in points]),
        sorted(events, key=lambda event: event.value),
    )


def _crossing(before: Point, after: Point) -> Event | None:
    (first, one), (last, other) = before, after
    unstable = [int(np.sum(np.abs(point.multipliers) > 1)) for point in (one, other)]
    if unstable[0] == unstable[1]:
        return None
    place = min(unstable)
    start, end = np.abs(one.multipliers[place]), np.abs(other.multipliers[place])
    share, multiplier = (1 - start) / (end - start), one.multipliers[place]
    value = float(first + share * (last - first))
    observed = one.observed + share * (other.observed - one.observed)
    if abs(multiplier.imag) > _REAL:
        return Event("hopf", value, observed)
    return Event("fold" if multiplier.real > 0 else "flip", value, observed)
