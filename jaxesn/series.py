"""What callers pass as a series, turned into checked `(time, channels)` arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from .checks import DataError, as_float, is_concrete


def as_series(
    value: Any,
    name: str = "series",
    *,
    channels: int | None = None,
    dtype: DTypeLike | None = None,
    gaps: bool = True,
) -> Any:
    """One series. A 1-D array is one channel; NaN is a gap, if `gaps` allows any."""
    series = as_float(value, name, dtype)
    shape = series.shape
    if series.ndim not in (1, 2) or series.size == 0:
        raise DataError(f"{name} must be (time, channels) or (time,) and not empty, not {shape}.")
    if series.ndim == 1:
        series = (np.asarray(series) if is_concrete(series) else series)[:, None]
    if channels is not None and series.shape[1] != channels:
        cure = "Transpose it." if shape[0] == channels else "Match the reservoir's `inputs`."
        raise DataError(
            f"{name} has shape {shape}, but (time, {channels}) is needed: time first, then "
            f"{channels} channel{'s' * (channels > 1)}. {cure}"
        )
    if is_concrete(series):
        host = np.asarray(series)
        bad = np.isinf(host) if gaps else ~np.isfinite(host)
        if bad.any():
            row, channel = np.argwhere(bad)[0]
            cure = "Write NaN for a missing sample." if gaps else "Fill it in first."
            raise DataError(
                f"{name} is {host[row, channel]} at row {row}, channel {channel}. {cure}"
            )
    return series


def is_several(value: Any, channels: int | None = None) -> bool:
    """Whether `value` holds several series: a 3-D array, or a list that is not a list of rows."""
    if not isinstance(value, list | tuple):
        return getattr(value, "ndim", 0) == 3
    first = np.shape(value[0]) if value else ()
    if len(first) != 1:
        return len(first) > 1
    if channels is not None:
        return channels == 1 and first[0] > 1
    return first[0] > len(value)


def as_series_list(
    value: Any, name: str = "series", *, channels: int | None = None, dtype: DTypeLike | None = None
) -> list[Any]:
    """One series or several, as a list in which all have the same channels."""
    if not is_several(value, channels):
        return [as_series(value, name, channels=channels, dtype=dtype)]
    if len(value) == 0:
        raise DataError(f"{name} is empty.")
    channels = channels or as_series(value[0], f"{name}[0]", dtype=dtype).shape[1]
    return [
        as_series(item, f"{name}[{index}]", channels=channels, dtype=dtype)
        for index, item in enumerate(value)
    ]


def may_have_gaps(series: Any) -> bool:
    """False only where the values are known, so that the gap handling need not be compiled."""
    return not is_concrete(series) or bool(np.isnan(np.asarray(series)).any())


def bridge(
    values: Float[Array, "time channels"], first: Bool[Array, " time"] | None = None
) -> Float[Array, "time channels"]:
    """Fill gaps with straight lines; at the ends hold the nearest value, and without one give zero.

    `first` marks where each of several joined series begins. No line crosses such a mark.
    """
    length = len(values)
    time = jnp.arange(length)[:, None]
    begins = (time == 0) if first is None else first[:, None]
    start = lax.cummax(jnp.where(begins, time, 0))
    end = lax.cummin(jnp.where(jnp.roll(begins, -1), time, length - 1), reverse=True)
    known = ~jnp.isnan(values)
    before = lax.cummax(jnp.where(known, time, -1))
    after = lax.cummin(jnp.where(known, time, length), reverse=True)
    has_before, has_after = before >= start, after <= end
    before, after = jnp.where(has_before, before, after), jnp.where(has_after, after, before)
    filled = jnp.where(known, values, 0)
    left = jnp.take_along_axis(filled, before, axis=0, mode="clip")
    right = jnp.take_along_axis(filled, after, axis=0, mode="clip")
    span = jnp.maximum(after - before, 1).astype(values.dtype)
    line = left + (right - left) * (time - before).astype(values.dtype) / span
    return jnp.where(has_before | has_after, line, 0)


_bridge = jax.jit(bridge)


def bridged(series: np.ndarray) -> np.ndarray:
    """`bridge` for a series on the host."""
    return np.asarray(_bridge(series)) if may_have_gaps(series) else series


def center_and_spread(
    values: Float[Array, "time channels"],
) -> tuple[Float[Array, " channels"], Float[Array, " channels"]]:
    """Mean and standard deviation, gaps aside. A constant channel has a spread of exactly zero."""
    known = ~jnp.isnan(values)
    count = known.sum(axis=0).astype(values.dtype)
    # Any sample will do as an origin: it keeps the sums small beside a large offset.
    origin = lax.stop_gradient(jnp.nanmax(values, axis=0, keepdims=True))
    shifted = jnp.where(known, values - origin, 0)
    size = lax.stop_gradient(-shifted.min(axis=0, keepdims=True))
    varies = size > 0
    unit = shifted / jnp.where(varies, size, 1)  # squares of the data themselves may overflow
    mean = unit.sum(axis=0, keepdims=True) / count[None]
    variance = jnp.where(known, (unit - mean) ** 2, 0).sum(axis=0, keepdims=True) / count[None]
    return (origin + size * mean)[0], (size * jnp.sqrt(jnp.where(varies, variance, 1)))[0]
