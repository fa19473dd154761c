"""From a caller's data to a few standardised channels, at about twelve samples a period."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, PRNGKeyArray

from ..data.gaps import bridged
from ..data.statistics import alike, fifths, trending, wandering
from ..data.trends import trend_of
from ..errors import DataError
from ..estimation.guesses import noise_variance, period_of
from . import networks
from .networks import Items

SHORTEST = 50  # samples without a long gap
_MOST_CHANNELS = 6
_PER_PERIOD = 12  # with more, the small bias of each step adds up; with fewer, a step is too wild
_FEWEST_KEPT, _MOST_KEPT = 500, 8192  # samples, after averaging
_LONG_GAP = 5  # averaged samples, across which no model is asked to guess
_ROUGH = 1e-3  # a share of the variance
_UNEVEN = 3.0  # the ratio of two fifths' spreads

FLOOR = 0.03
"""Noise that is added, as a share of the spread. Without it, smooth data say little of what happens
off the attractor, and a network's slopes there make the exponent too high."""


class Prepared(NamedTuple):
    """Series that are ready for the tests.

    Attributes:
        series: Each sample is the mean of `stride` measured ones.
        roughness: The share of the variance that looks like white noise before the averaging.
        detrended, unsettled: Which channels lost a trend, and which others drift.
        reduced: Whether the channels are the leading principal components of more.
    """

    series: Items
    stride: int
    roughness: float
    detrended: Bool[np.ndarray, " channels"]
    unsettled: Bool[np.ndarray, " channels"]
    reduced: bool


def prepare(series: Items, key: PRNGKeyArray, random: np.random.Generator) -> Prepared:
    """Remove any trend, standardise, and average.

    Raises:
        DataError: If no channel varies, or no stretch is long enough.
    """
    detrended = trending(series)
    series = [item - trend_of(item, detrended) for item in series]
    unsettled = _unsettled(series)
    series, reduced = _standardised(series)
    roughness, stride = _time_scale(series, key)
    averaged = [piece for item in series for piece in _unbroken(_averaged(item, stride))]
    averaged = _standardised(_latest(averaged))[0]
    noisy = [item + FLOOR * random.normal(size=item.shape) for item in averaged]
    return Prepared(noisy, stride, roughness, detrended, unsettled, reduced)


def _unsettled(series: Items) -> np.ndarray:
    parts = fifths(max(series, key=len))
    spreads = np.ma.stack([part.std(axis=0) for part in parts])
    uneven = np.ma.filled(spreads.max(axis=0) > _UNEVEN * spreads.min(axis=0), False)
    heads, tail = [part.filled(np.nan) for part in parts[:-1]], parts[-1].filled(np.nan)
    return wandering(series) | uneven | ~alike(heads, [tail])


def _standardised(series: Items) -> tuple[Items, bool]:
    """The channels that vary; or of many, the leading principal components."""
    values = np.ma.masked_invalid(np.concatenate(series))
    varies = np.ma.filled(values.ptp(axis=0) > 0, False)
    if not varies.any():
        raise DataError("No channel varies, so there is nothing to diagnose.")
    mean, spread = (x.filled(0)[varies] for x in (values.mean(axis=0), values.std(axis=0)))
    series = [(item[:, varies] - mean) / spread for item in series]
    if varies.sum() <= _MOST_CHANNELS:
        return series, False
    whole = np.concatenate(list(map(bridged, series)))
    axes = np.linalg.eigh(whole.T @ whole)[1][:, ::-1][:, :_MOST_CHANNELS]
    return _standardised([_projected(item, axes) for item in series])[0], True


def _projected(item: np.ndarray, axes: np.ndarray) -> np.ndarray:
    mostly_missing = np.isnan(item).mean(axis=1, keepdims=True) > 0.5
    return np.where(mostly_missing, np.nan, bridged(item) @ axes)


def _time_scale(series: Items, key: PRNGKeyArray) -> tuple[float, int]:
    """The share of the variance that is white noise, and the samples to average."""
    longest, samples = max(series, key=len), sum(map(len, series))
    most = min(max(samples // _FEWEST_KEPT, 1), max(len(longest) // (2 * SHORTEST), 1))

    def stride_for(noise: np.ndarray) -> int:
        return int(np.clip(round(period_of(longest, noise) / _PER_PERIOD), 1, most))

    noise = np.minimum(noise_variance(longest), 1)
    if (stride := stride_for(noise)) > 1 and noise.mean() > _ROUGH:
        # A map is as rough as noise, but it can be predicted.
        recent = _latest(_unbroken(longest[-len(longest) // stride :]) or _unbroken(longest))
        quick = networks.candidates(recent, key)[:6]
        noise = np.minimum(noise, networks.held_out_errors([(x, recent) for x in quick]).min())
        stride = stride_for(noise)
    return float(noise.mean()), stride


def _averaged(item: np.ndarray, stride: int) -> np.ndarray:
    """A mean of consecutive samples keeps the exponents, and has less noise."""
    groups = item[len(item) % stride :].reshape(-1, stride, item.shape[1])
    mostly_missing = np.isnan(groups).mean(axis=1) > 0.5
    lines = bridged(groups.reshape(-1, item.shape[1])).reshape(groups.shape)
    return np.where(mostly_missing, np.nan, lines.mean(axis=1))


def _unbroken(item: np.ndarray) -> Items:
    """The stretches between long gaps that are long enough to use."""
    complete = np.flatnonzero(~np.isnan(item).any(axis=1))
    runs = np.split(complete, np.flatnonzero(np.diff(complete) > _LONG_GAP) + 1)
    return [item[run[0] : run[-1] + 1] for run in runs if len(run) >= SHORTEST]


def _latest(series: Items) -> Items:
    kept, room = [], _MOST_KEPT
    for item in reversed(series):
        if room >= SHORTEST:
            kept.append(item[-room:])
            room -= len(kept[-1])
    if not kept:
        raise DataError(f"A diagnosis needs a stretch of {SHORTEST} samples without a long gap.")
    return kept[::-1]
