"""Ranges round the data: those that a model's outputs are held to."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._backend.tracing import array_module, staged
from ..checks import require_shape
from .gaps import bridged
from .statistics import fifths, trending, wandering

LIMIT_ROOM = 0.05
"""The share of the data's range by which tight limits lie outside it, at either end."""

ESCAPE_ROOM = 0.5
"""The same for wide limits. A free run that gets so far has left the attractor."""

_NEAR_ZERO = 0.1  # of the range
_TREND_ROOM = 2.0  # ranges, for the targets of a filter, which has no past output to go by
_PACE_MARGIN = 2.0  # times the fastest trend in the data
_POWER_MARGIN = 1.25
_MOST_SPEEDUP = 10  # of a trend, from one fifth of the data to the next
_SWING_MARGIN = 1.5  # times the largest swing round that trend


class Corridor(eqx.Module):
    """Limits that move with the level of the data, for series that drift.

    The model's state holds an *anchor*: the last observed sample. In a forecast the anchor follows
    the predictions, but no faster than `pace`. So a trend goes on, and a runaway does not.

    Attributes:
        middle, slack: The corridor is centred on the middle of the data while the anchor is within
            `slack` of it, and is dragged along beyond that. A trend has no slack.
        width: From the centre to either side.
        pace: The most that the anchor moves in one step of a forecast.
        reach, power: Growth speeds up as it goes. Once the anchor is further than `reach` from the
            middle, width and pace rise with this power of its distance: 0 for a straight trend, and
            1 for an exponential one.
    """

    middle: Float[Array, " channels"]
    slack: Float[Array, " channels"]
    width: Float[Array, " channels"]
    pace: Float[Array, " channels"]
    reach: Float[Array, " channels"]
    power: Float[Array, " channels"]

    def __check_init__(self) -> None:
        for part in (self.slack, self.width, self.pace, self.reach, self.power):
            require_shape(part, "A part of the corridor", self.middle.shape)

    @classmethod
    def of(cls, series: list[np.ndarray]) -> "Corridor":
        """One that all the series keep to, with room to spare."""
        low, high = extent(series).astype(float)
        trend, longest = trending(series), max(series, key=len)
        rate, power = _growth(longest)
        pace = _PACE_MARGIN * rate * trend
        swing = np.max([_largest_swing(bridged(item), pace) for item in series], axis=0)
        slack = np.where(trend, 0, (high - low) / 2)
        width = np.where(trend, _SWING_MARGIN * (swing + pace), slack + ESCAPE_ROOM * (high - low))
        parts = ((low + high) / 2, slack, width, pace, (high - low) / 2, power * trend)
        return cls(*(staged(part.astype(longest.dtype)) for part in parts))

    def sides(self, anchor: Float[Array, " channels"]) -> Float[Array, "2 channels"]:
        """The lowest and highest output, in the data's units as the anchor is."""
        center = anchor - jnp.clip(anchor - self.middle, -self.slack, self.slack)
        width = self.width * self.enlargement(anchor)
        return jnp.stack([center - width, center + width])

    def enlargement(self, anchor: Float[Array, " channels"]) -> Float[Array, " channels"]:
        """The factor on the width and the pace, for an anchor in the data's units."""
        distance = jnp.abs(anchor - self.middle) / jnp.where(self.reach > 0, self.reach, 1)
        return jnp.maximum(distance, 1) ** self.power

    def opened(self) -> "Corridor":
        """One that holds nothing back, and leaves the model's state as long as it was."""
        far = jnp.full_like(self.width, unbounded(self.width.dtype))
        return dataclasses.replace(self, width=far, power=jnp.zeros_like(far))


def _growth(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fastest change of level in a step, up to the end of the series; and the power of the
    distance covered with which it rises. Both come from the means of the fifths."""
    means = np.ma.stack([part.mean(axis=0) for part in fifths(values)])
    changes = abs(np.ma.diff(means, axis=0))
    covered = changes.cumsum(axis=0) - changes / 2
    power = np.ma.log(changes[-1] / changes[0]) / np.ma.log(covered[-1] / covered[0])
    coming = changes[-1] * np.ma.clip(changes[-1] / changes[-2], 1, _MOST_SPEEDUP)
    fastest = np.ma.maximum(changes.max(axis=0), coming) / (len(values) / len(means))
    # A fifth's mean lags behind its end, which makes the power seem lower than it is.
    return np.ma.filled(fastest, 0), np.clip(_POWER_MARGIN * np.ma.filled(power, 0), 0, 1)


def _largest_swing(values: np.ndarray, pace: np.ndarray) -> np.ndarray:
    """By how much the series ever outruns something that moves at this pace, up or down."""
    head_start = pace * np.arange(len(values))[:, None]
    leads = (sign * values - head_start for sign in (1, -1))
    return np.max([(lead - np.minimum.accumulate(lead)).max(axis=0) for lead in leads], axis=0)


class Guard(NamedTuple):
    """All that holds a model's outputs in range: its `limits` and its `corridor`."""

    limits: Float[Array, "2 outputs"] | None = None
    corridor: Corridor | None = None

    @classmethod
    def of(cls, series: list[np.ndarray], shifting: bool | np.ndarray = False) -> "Guard":
        """The loosest that makes sense for forecasts of these series: wide limits for a channel
        whose level stays put, and else a corridor. Either has a floor of zero where the data do.

        Args:
            shifting: The channels that are known to drift, besides those that wander.
        """
        drifting, limits = wandering(series) | shifting, limits_round(series, ESCAPE_ROOM)
        if not drifting.any():
            return cls(limits)
        return cls(staged(np.where(drifting, _floor(series), limits)), Corridor.of(series))

    @classmethod
    def of_targets(cls, targets: list[np.ndarray]) -> "Guard":
        """The same for the outputs of a filter."""
        return cls(limits_round(targets, np.where(trending(targets), _TREND_ROOM, ESCAPE_ROOM)))


def extent(series: list[np.ndarray]) -> Float[np.ndarray, "2 channels"]:
    """The least and the greatest value of each channel, gaps aside."""
    values = np.concatenate(series)
    return np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])


def widened(
    span: Float[Array, "2 channels"], room: float | np.ndarray
) -> Float[Array, "2 channels"]:
    """A range that reaches so many of its own lengths further at either end."""
    low, high = span
    wider = array_module(span).stack([low - room * (high - low), high + room * (high - low)])
    return wider.astype(span.dtype)


def narrowed(
    low: Float[Array, " channels"], high: Float[Array, " channels"]
) -> Float[Array, "2 channels"]:
    """From a range that was widened by `ESCAPE_ROOM`, the one that is widened by `LIMIT_ROOM`."""
    inward = (ESCAPE_ROOM - LIMIT_ROOM) / (1 + 2 * ESCAPE_ROOM) * (high - low)
    return jnp.stack([low + inward, high - inward])


def limits_round(series: list[np.ndarray], room: float | np.ndarray) -> Float[Array, "2 channels"]:
    """The data's range widened by `room`, but not below zero for a channel that cannot be."""
    low, high = np.asarray(widened(staged(extent(series)), room))
    return staged(np.stack([np.where(never_negative(series), np.maximum(low, 0), low), high]))


def floor_of(series: list[np.ndarray]) -> Float[Array, "2 channels"] | None:
    """Limits that only keep from below zero the channels that cannot be; None if there are none."""
    return _floor(series) if never_negative(series).any() else None


def _floor(series: list[np.ndarray]) -> Float[Array, "2 channels"]:
    far = np.full(series[0].shape[1], unbounded(series[0].dtype), series[0].dtype)
    return staged(np.stack([np.where(never_negative(series), 0, -far), far]))


def never_negative(series: list[np.ndarray]) -> Bool[np.ndarray, " channels"]:
    """The channels for which zero is a floor, as it is for rain.

    That none of its values is negative is enough for a channel whose level stays put. One that
    drifts may be on its way through zero, so it must also have been near zero more than once.
    """
    low, high = extent(series)
    near = _NEAR_ZERO * (high - low)
    visits = sum(np.ma.filled(x.min(axis=0) <= near, False) for x in fifths(np.concatenate(series)))
    return (low >= 0) & (~wandering(series) | (visits > 1))


def unbounded(dtype: np.dtype) -> float:
    """A limit that stands for infinity, which no file may hold."""
    return float(np.finfo(dtype).max) ** 0.5
