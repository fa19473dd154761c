"""Taking a trend out of a series."""

import numpy as np
from jaxtyping import Bool, Float

_DEGREE = 3  # enough for growth that speeds up or slows down, and too stiff to follow any cycle


def trend_of(
    values: Float[np.ndarray, "time channels"], channels: Bool[np.ndarray, " channels"]
) -> Float[np.ndarray, "time channels"]:
    """The cubic of least squares through each of these channels; zero for the others."""
    time, trend = np.arange(len(values)), np.zeros(values.shape)
    for channel in np.flatnonzero(channels):
        measured = np.isfinite(values[:, channel])
        if measured.sum() > _DEGREE:
            curve = np.polynomial.Polynomial.fit(time[measured], values[measured, channel], _DEGREE)
            trend[:, channel] = curve(time)
    return trend.astype(values.dtype)
