"""What callers pass as a series, turned into checked `(time, channels)` arrays."""

import re
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from .checks import ENABLE_X64, DataError, as_array, as_float, default_float, is_concrete

TIME_NAME = re.compile(r"(date_?time|time_?stamp|time|date|years?)($|[\W_])", re.IGNORECASE)


def as_series(
    value: Any,
    name: str = "series",
    *,
    channels: int | None = None,
    dtype: DTypeLike | None = None,
    gaps: bool = True,
) -> Any:
    """One series. A 1-D array is one channel; NaN is a gap, if `gaps` allows any."""
    _require_no_time(value, name)
    series = as_array(value, name)
    _require_digits(series, name, np.dtype(dtype or default_float()))
    series = as_float(series, name, dtype)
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


def _require_no_time(frame: Any, name: str) -> None:
    """A pandas frame's time column must not become a channel, nor its dates be out of step."""
    index: Any = getattr(frame, "index", None)
    if hasattr(index, "asi8") and len(index) > 2:
        steps = np.diff(index.asi8)
        if (wrong := np.abs(steps / (abs(np.median(steps)) or 1) - 1) > 0.25).any():
            raise DataError(
                f"The times of {name} do not rise evenly at {index[wrong.argmax() + 1]}. "
                "jaxesn.io.read_table(frame) sorts them and makes gaps of missing rows; "
                "frame.to_numpy() takes the rows as they stand."
            )
    for label, column in frame.items() if len(getattr(frame, "columns", ())) > 1 else ():
        named = TIME_NAME.match(str(label)) or label in ("t", "Unnamed: 0")
        if named and (column.is_monotonic_increasing or column.is_monotonic_decreasing):
            raise DataError(
                f"Column {label!r} of {name} is the time, which is not to be modelled. Make it the "
                "index, or let jaxesn.io.read_table(frame) find dt and the missing rows."
            )


def _require_digits(series: Any, name: str, dtype: np.dtype) -> None:
    """Refuse a narrowing that would leave a channel with under a thousand levels, or none."""
    narrowed = series.dtype.itemsize > dtype.itemsize and is_concrete(series)
    if not narrowed or series.ndim not in (1, 2) or series.size == 0:
        return
    values, limits = np.asarray(series, float).reshape(len(series), -1), np.finfo(dtype)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    size = np.maximum(-low, high)
    with np.errstate(invalid="ignore", over="ignore"):
        coarse = (high > low) & (high - low < 1e3 * (limits.eps * size + limits.tiny))
        lost = np.isfinite(size) & (coarse | (size > limits.max / 4))
    if lost.any() and not np.array_equal(values.clip(limits.min, limits.max).astype(dtype), values):
        k = lost.argmax()
        raise DataError(
            f"Channel {k} of {name} runs from {low[k]:.12g} to {high[k]:.12g}, which {dtype} "
            f"cannot resolve. Call {ENABLE_X64} before building the model, or shift and scale it."
        )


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
    value: Any,
    name: str = "series",
    *,
    channels: int | None = None,
    dtype: DTypeLike | None = None,
    several: bool = False,
) -> list[Any]:
    """One series or several, as a list in which all have the same channels."""
    if not (several or is_several(value, channels)):
        return [as_series(value, name, channels=channels, dtype=dtype)]
    if len(value) == 0:
        raise DataError(f"{name} is empty.")
    channels = channels or as_series(value[0], f"{name}[0]", dtype=dtype).shape[1]
    return [
        as_series(item, f"{name}[{index}]", channels=channels, dtype=dtype)
        for index, item in enumerate(value)
    ]


def as_channels(indices: Iterable[int], channels: int) -> list[int]:
    """Checked indices of channels; negative ones count from the end."""
    chosen = list(indices)
    if not all(isinstance(k, int | np.integer) and -channels <= k < channels for k in chosen):
        raise DataError(f"Channels are numbered from 0 to {channels - 1}, so {chosen} will not do.")
    return [int(k) % channels for k in chosen]


def padded_length(length: int) -> int:
    """A round length at or above this one, so that series of many lengths compile few times."""
    power = 1 << (length - 1).bit_length()
    unit = max(power, 256) if power <= 2048 else power // 16
    return -(-length // unit) * unit


def unpadded(series: Array, padding: int) -> Array:
    """Without its first rows. Slicing on the host compiles nothing for a new length."""
    if padding and is_concrete(series):
        return jax.device_put(np.asarray(series)[padding:])
    return series[padding:] if padding else series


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
    if not may_have_gaps(series):
        return series
    extra = padded_length(len(series)) - len(series)
    with jax.core.eval_context():
        return np.asarray(_bridge(np.pad(series, ((extra, 0), (0, 0)), mode="edge")))[extra:]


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
