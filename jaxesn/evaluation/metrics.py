"""How close a forecast is to the truth. Leading axes are starts, and each gets its own figure."""

from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend.padding import pad, padded_length
from .._backend.tracing import array_module
from ..checks import as_array, as_setting, default_float
from ..data.channels import Names, match_names, names_of
from ..data.frames import rows_like
from ..data.scaling import center_and_spread
from ..errors import DataError

VALID_ERROR = 0.4
_LEAST_ROWS = 64  # to pad to; few, since the padding is held once for each start


def _names(forecast: Any, names: Sequence[str] | None) -> Names:
    return names_of(forecast) if names is None else tuple(names)


def _pair(forecast: Any, truth: Any, names: Names) -> tuple[Any, Any, int]:
    """Both as `(..., time, channels)`, padded in time with rows that do not count; and the time."""
    forecast, truth = match_names(forecast, names, "forecast"), match_names(truth, names, "truth")
    truth = rows_like(truth, forecast)
    given = as_array(forecast, "forecast"), as_array(truth, "truth")
    dtype = default_float()
    if given[0].dtype.kind == "f":
        dtype = jax.dtypes.canonicalize_dtype(given[0].dtype)
    xp = array_module(given)
    values, target = (xp.asarray(array, dtype) for array in given)
    values, target = (array[:, None] if array.ndim == 1 else array for array in (values, target))
    if values.shape != target.shape or values.ndim < 2 or values.size == 0:
        raise DataError(
            "forecast and truth must share one shape, (..., time, channels), "
            f"not {given[0].shape} and {given[1].shape}."
        )
    length = values.shape[-2]
    size = padded_length(length, _LEAST_ROWS) if xp is np else length
    return pad(values, size, 0, axis=-2), pad(target, size, np.nan, axis=-2), length


def squared_error(
    forecast: Float[Array, "*starts time channels"],
    truth: Float[Array, "*starts time channels"],
    scale: Float[Array, "... channels"],
) -> Float[Array, "*starts time"]:
    """Mean over channels of ((forecast − truth) / scale)².

    It is infinite where the forecast is NaN, and NaN where the whole truth is a gap.
    """
    known = ~jnp.isnan(truth)
    scale = jnp.broadcast_to(jnp.where(scale > 0, scale, 1), truth.shape)
    squares = ((forecast - jnp.where(known, truth, 0)) / scale) ** 2
    count = known.sum(axis=-1).astype(truth.dtype)
    mean = jnp.where(known, squares, 0).sum(axis=-1) / jnp.maximum(count, 1)
    return jnp.where(jnp.isnan(forecast).any(axis=-1), jnp.inf, jnp.where(count > 0, mean, jnp.nan))


def _spread(truth: Array) -> Array:
    return jnp.vectorize(lambda t: center_and_spread(t)[1], signature="(t,c)->(c)")(truth)[
        ..., None, :
    ]


def nmse(
    forecast: Float[ArrayLike, "*starts time channels"],
    truth: Float[ArrayLike, "*starts time channels"],
    *,
    names: Sequence[str] | None = None,
) -> Float[Array, "*starts"]:
    """Mean squared error over the truth's variance, averaged over channels.

    Gaps in the truth are skipped. A forecast that holds NaN scores infinity. A channel whose
    truth is constant counts with its plain squared error.

    Args:
        forecast: Predicted values. A 1-D array is one channel.
        truth: Measured values at the same times. If both are frames, their columns are matched by
            name.
        names: Those of the channels, such as `model.names`, where the forecast is an array.

    Returns:
        One figure for each start: zero is perfect, and one no better than the truth's mean.

    Raises:
        DataError: If the shapes differ.
    """
    values, target, _ = _pair(forecast, truth, _names(forecast, names))
    return _nmse(values, target)


@jax.jit
def _nmse(forecast: Array, truth: Array) -> Array:
    return jnp.nanmean(squared_error(forecast, truth, _spread(truth)), axis=-1)


def valid_time(
    forecast: Float[ArrayLike, "*starts time channels"],
    truth: Float[ArrayLike, "*starts time channels"],
    *,
    scale: Float[ArrayLike, " channels"] | None = None,
    dt: ArrayLike = 1.0,
    exponent: ArrayLike = 1.0,
    threshold: ArrayLike = VALID_ERROR,
    names: Sequence[str] | None = None,
) -> Float[Array, "*starts"]:
    """How long the RMS over channels of (forecast − truth) / scale stays within `threshold`.

    Args:
        forecast: Predicted values. A NaN ends the valid time at once.
        truth: Measured values at the same times. A gap does not end it.
        scale: The standard deviation of the training data (`model.spread`); by default that of
            the truth.
        dt: The time between samples.
        exponent: The largest Lyapunov exponent, per unit of that time.
        threshold: The largest error that counts as close, in units of `scale`.
        names: As in `nmse`.

    Returns:
        For each start, the steps before the error first exceeds the threshold; or the time, with
        `dt`; or the Lyapunov times, with `exponent` too.

    Raises:
        DataError: If the shapes differ, or a setting is not positive.
    """
    wanted = _names(forecast, names)
    values, target, length = _pair(forecast, truth, wanted)
    dtype = values.dtype
    if scale is not None:
        order = wanted or names_of(truth)
        if order and hasattr(scale, "keys") and set(order) <= set(scale.keys()):
            scale = np.array([cast(Any, scale)[name] for name in order])  # such as `frame.std()`
        scale = as_setting(scale, "scale", dtype, shape=target.shape[-1:])
    return _valid_time(
        values,
        target,
        np.int32(length),
        scale,
        as_setting(dt, "dt", dtype, above=True)
        * as_setting(exponent, "exponent", dtype, above=True),
        as_setting(threshold, "threshold", dtype, above=True),
    )


@jax.jit
def _valid_time(
    forecast: Array, truth: Array, length: Array, scale: Array | None, unit: Array, threshold: Array
) -> Array:
    error = squared_error(forecast, truth, _spread(truth) if scale is None else scale)
    failed = error > threshold**2
    steps = jnp.where(failed.any(axis=-1), failed.argmax(axis=-1), length)
    return steps.astype(unit.dtype) * unit
