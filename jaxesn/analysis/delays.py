"""Delay coordinates with a delay that suits the data."""

import numpy as np
from jaxtyping import Float

from ..systems import delay_coordinates


def delays(
    series: Float[np.ndarray, "time channels"], like: Float[np.ndarray, "rows channels"], least: int
) -> Float[np.ndarray, "points columns"]:
    """Those of a series, with at `least` so many columns, in the standard units of data `like` it.

    The delay is the time in which those data, at their usual speed, move by half their spread.
    """
    mean, spread = like.mean(axis=0), np.where(np.ptp(like, axis=0) > 0, like.std(axis=0), 1)
    speed = np.sqrt(np.mean(((like[2:] - like[:-2]) / spread) ** 2)) / 2
    lag = int(np.clip(0.5 / max(speed, 1e-9), 1, max(len(series) // 20, 1)))
    return np.asarray(delay_coordinates((series - mean) / spread, -(-least // len(mean)), lag))
