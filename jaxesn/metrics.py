"""How close a forecast is to the truth. Leading axes are starts, and each gets its own figure."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .checks import DataError, as_array, as_setting, default_float
from .series import center_and_spread

VALID_ERROR = 0.4


def _pair(forecast: Any, truth: Any) -> tuple[Array, Array]:
    arrays = [jnp.asarray(as_array(forecast, "forecast")), jnp.asarray(as_array(truth, "truth"))]
    dtype = arrays[0].dtype if arrays[0].dtype.kind == "f" else default_float()
    left, right = (a.astype(dtype)[:, None] if a.ndim == 1 else a.astype(dtype) for a in arrays)
    if left.shape != right.shape or left.ndim < 2 or left.size == 0:
        raise DataError(
            "forecast and truth must share one shape, (..., time, channels), "
            f"not {arrays[0].shape} and {arrays[1].shape}."
        )
    return left, right


def squared_error(
    forecast: Float[Array, "*starts time channels"],
    truth: Float[Array, "*starts time channels"],
    scale: Float[Array, "*#starts #time channels"],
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
) -> Float[Array, "*starts"]:
    """Mean squared error over the truth's variance, averaged over channels.

    Gaps in the truth are skipped. A forecast that holds NaN scores infinity. A channel whose
    truth is constant counts with its plain squared error.
    """
    return _nmse(*_pair(forecast, truth))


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
) -> Float[Array, "*starts"]:
    """How long the RMS over channels of (forecast − truth) / scale stays within `threshold`.

    `scale` is the standard deviation of the training data (`model.spread`); without it, that of
    the truth is used. The result counts steps, or time with `dt`, or Lyapunov times with the
    largest `exponent` too. NaN in the forecast ends it at once; a gap in the truth does not.
    """
    values, target = _pair(forecast, truth)
    dtype = values.dtype
    if scale is not None:
        scale = as_setting(scale, "scale", dtype, shape=target.shape[-1:])
    return _valid_time(
        values,
        target,
        scale,
        as_setting(dt, "dt", dtype, above=True)
        * as_setting(exponent, "exponent", dtype, above=True),
        as_setting(threshold, "threshold", dtype, above=True),
    )


@jax.jit
def _valid_time(
    forecast: Array, truth: Array, scale: Array | None, unit: Array, threshold: Array
) -> Array:
    error = squared_error(forecast, truth, _spread(truth) if scale is None else scale)
    failed = error > threshold**2
    steps = jnp.where(failed.any(axis=-1), failed.argmax(axis=-1), failed.shape[-1])
    return steps.astype(unit.dtype) * unit
