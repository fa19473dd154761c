"""What a first look at the data shows: their time scale, and whether they drift."""

import numpy as np
from jaxtyping import Bool

from .gaps import bridged

_PARTS = 5
_WANDERING = 1 / 3  # of the variance; for a random walk it is mostly above a half


def mean_period(series: list[np.ndarray]) -> float:
    """The time scale in samples: one over the mean frequency of the longest series' power."""
    values = bridged(max(series, key=len)).astype(np.float64)
    values = values[:, np.ptp(values, axis=0) > 0]
    if values.size == 0:
        return 1.0
    values = (values - values.mean(axis=0)) / np.ptp(values, axis=0)
    power = np.abs(np.fft.rfft(values * np.hanning(len(values) + 2)[1:-1, None], axis=0)) ** 2
    return float(1 / np.mean(np.fft.rfftfreq(len(values)) @ power / power.sum(axis=0)))


def autocorrelation(series: np.ndarray, lags: int) -> np.ndarray:
    """From lag zero on, averaged over the channels that vary; all ones if none does."""
    varying = series[:, series.std(axis=0) > 0].astype(float)
    if varying.size == 0:
        return np.ones(lags)
    scaled = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    power = np.abs(np.fft.rfft(scaled, 2 * len(scaled), axis=0)) ** 2
    return np.fft.irfft(power.mean(axis=1))[:lags] / (len(scaled) - np.arange(lags))


def recurrence(series: np.ndarray, length: int) -> float:
    """The highest autocorrelation at lags between a quarter and a half of `length`."""
    return float(autocorrelation(series, length // 2)[length // 4 :].max())


def fifths(values: np.ndarray) -> list[np.ma.MaskedArray]:
    """A series in five stretches, in float64 and with its gaps masked."""
    return [np.ma.masked_invalid(x.astype(float)) for x in np.array_split(values, _PARTS)]


def wandering(series: list[np.ndarray]) -> Bool[np.ndarray, " channels"]:
    """The channels that have no settled level: much of the longest series' variance lies between
    the means of its fifths."""
    longest = max(series, key=len)
    parts = fifths(longest - np.fmax.reduce(longest))  # a constant channel becomes exactly zero
    between = np.ma.var([part.mean(axis=0) for part in parts], axis=0)
    return np.ma.filled(between > _WANDERING * np.ma.concatenate(parts).var(axis=0), False)


def trending(series: list[np.ndarray]) -> Bool[np.ndarray, " channels"]:
    """The channels whose mean rises, or falls, from each fifth of the longest series to the next,
    by more in all than twice their spread within a fifth, and is still moving at the end."""
    parts = fifths(max(series, key=len))
    steps = np.ma.diff([part.mean(axis=0) for part in parts], axis=0)
    steady = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    steady &= abs(steps[-1]) > 0.1 * abs(steps.sum(axis=0))
    spread = np.ma.mean([part.std(axis=0) for part in parts], axis=0)
    return np.ma.filled(steady & (abs(steps.sum(axis=0)) > 2 * spread), False)


def alike(heads: list[np.ndarray], tails: list[np.ndarray]) -> Bool[np.ndarray, " channels"]:
    """The channels whose later samples keep the level of the earlier, and have not died down."""
    old, new = (np.ma.masked_invalid(np.concatenate(x).astype(float)) for x in (heads, tails))
    # Differences from one sample make a constant channel's mean and spread exactly zero.
    old, new = old - old.max(axis=0), new - old.max(axis=0)
    similar = (abs(new.mean(0) - old.mean(0)) <= old.std(0)) & (new.std(0) >= old.std(0) / 4)
    return similar.filled(True)
