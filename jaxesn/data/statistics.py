"""What a first look at the data shows: their time scale, and whether they drift."""

import numpy as np
from jaxtyping import Bool

from .gaps import bridged

_PARTS = 5


def mean_period(series: list[np.ndarray]) -> float:
    """The time scale in samples: one over the mean frequency of the longest series' power."""
    values = bridged(max(series, key=len)).astype(np.float64)
    values = values[:, np.ptp(values, axis=0) > 0]
    if values.size == 0:
        return 1.0
    values = (values - values.mean(axis=0)) / np.ptp(values, axis=0)
    power = np.abs(np.fft.rfft(values * np.hanning(len(values) + 2)[1:-1, None], axis=0)) ** 2
    return float(1 / np.mean(np.fft.rfftfreq(len(values)) @ power / power.sum(axis=0)))


def trending(series: list[np.ndarray]) -> Bool[np.ndarray, " channels"]:
    """The channels whose mean rises, or falls, from each fifth of the longest series to the next,
    by more in all than twice their spread within a fifth, and is still moving at the end."""
    parts = [
        np.ma.masked_invalid(x.astype(float)) for x in np.array_split(max(series, key=len), _PARTS)
    ]
    steps = np.ma.diff([part.mean(axis=0) for part in parts], axis=0)
    steady = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    steady &= abs(steps[-1]) > 0.1 * abs(steps.sum(axis=0))
    spread = np.ma.mean([part.std(axis=0) for part in parts], axis=0)
    return np.ma.filled(steady & (abs(steps.sum(axis=0)) > 2 * spread), False)


def alike(heads: list[np.ndarray], tails: list[np.ndarray]) -> bool:
    """Whether the later samples have about the level of the earlier, and have not died down."""
    old, new = (np.ma.masked_invalid(np.concatenate(x).astype(float)) for x in (heads, tails))
    # Differences from one sample make a constant channel's mean and spread exactly zero.
    old, new = old - old.max(axis=0), new - old.max(axis=0)
    similar = (abs(new.mean(0) - old.mean(0)) <= old.std(0)) & (new.std(0) >= old.std(0) / 4)
    return bool(np.all(similar.filled(True)))
