"""Missing samples: bridging them as inputs, and keeping the rows after them out of a fit."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from .._backend.padding import pad, padded_length
from .._backend.tracing import is_concrete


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
    padded = pad(series, padded_length(len(series)), np.nan)
    with jax.core.eval_context():
        return np.asarray(_bridge(padded))[: len(series)]


def ages(missing: Bool[Array, " time"], longest: Int[Array, ""]) -> Int[Array, " time"]:
    """The number of rows since the last missing one, or `longest` if that is fewer."""
    time = jnp.arange(len(missing), dtype=jnp.int32)
    return jnp.minimum(time - lax.cummax(jnp.where(missing, time, -longest)), longest)


def wait_after_gaps(rows_by_age: Any) -> Any:
    """How many rows to leave out after each gap, since the state remembers the bridge's error.

    It is the median of the `ages`: a whole washout, unless gaps are so many that this would cost
    over half the rows.
    """
    return (2 * rows_by_age.cumsum() > rows_by_age.sum()).argmax().astype(np.int32)
