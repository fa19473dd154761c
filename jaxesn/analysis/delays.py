"""Delay coordinates with a delay that suits the data."""

from typing import Any

import numpy as np
from jaxtyping import Float

from .._backend.tracing import array_module
from ..systems import delay_coordinates

_ABOUT_A_TURN = 8  # delays


def delays(
    series: Float[np.ndarray, "time channels"], like: Float[np.ndarray, "rows channels"], least: int
) -> Float[np.ndarray, "points columns"]:
    """Those of a series, with at `least` so many columns, in the units of data `like` it."""
    lag = int(_lag(_standard(like, like), len(series)))
    return np.asarray(delay_coordinates(_standard(series, like), -(-least // like.shape[1]), lag))


def distances_at_rest(places: Any, series: Any) -> Any:
    """How near the series comes to resting at each place, in delay coordinates and in units of
    their RMS radius. Passing through a value is not being at rest there. It can be traced."""
    xp, values = array_module(places, series), _standard(series, series)
    count, lag = -(-_ABOUT_A_TURN // series.shape[1]), _lag(values, len(series))
    places = _standard(places, series)
    squares = xp.stack([xp.mean((values - place[None]) ** 2, axis=1) for place in places])
    windows = sum(xp.roll(squares, k * lag, axis=1) for k in range(count)) / count
    whole = xp.arange(len(series))[None] >= (count - 1) * lag
    return xp.sqrt(xp.where(whole, windows, np.inf).min(axis=1))


def _standard(values: Any, like: Any) -> Any:
    xp = array_module(values, like)
    spread = xp.where(xp.ptp(like, axis=0) > 0, like.std(axis=0), 1)
    return (values - like.mean(axis=0)[None]) / spread[None]


def _lag(standard: Any, length: int) -> Any:
    """The time in which data, at their usual speed, move by half their spread."""
    xp = array_module(standard)
    speed = xp.sqrt(xp.mean((standard[2:] - standard[:-2]) ** 2)) / 2
    return xp.clip(0.5 / xp.maximum(speed, 1e-9), 1, max(length // 20, 1)).astype(np.int32)
