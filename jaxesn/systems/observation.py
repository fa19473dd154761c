"""Observing a system, and rebuilding its state from delayed observations."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float

from ..checks import as_count
from ..data.series import as_series
from ..errors import DataError
from ..maps import Map

Observation = Callable[[Float[Array, " dim"]], Float[Array, "..."]]
"""ω in Hart, Hook and Dawes: a smooth function from a point to one number or a few."""


def _pick(indices: Array, x: Array) -> Array:
    return jnp.asarray(x).at[indices].get(mode="fill", fill_value=jnp.nan)


def coordinates(*indices: int) -> Observation:
    """The observation of some of a point's own coordinates."""
    return Partial(_pick, jnp.array(indices))


def delay_map(system: Map, observe: Observation, dimension: int, lag: int = 1) -> Observation:
    """Takens' map x ↦ (ω(x), ω(φˡ(x)), ω(φ²ˡ(x)), …) of `dimension` observations (2.3.3)."""
    dimension, lag = as_count(dimension, "dimension"), as_count(lag, "lag")

    def delays(x: Array) -> Array:
        def advance(x: Array, _: None) -> tuple[Array, Array]:
            return lax.fori_loop(0, lag, lambda _, y: system.step(y), x), observe(x)

        return lax.scan(advance, jnp.asarray(x, system.dt.dtype), length=dimension)[1].ravel()

    return delays


def delay_coordinates(
    series: Float[ArrayLike, "time channels"], dimension: int, lag: int = 1
) -> Float[Array, "points coordinates"]:
    """The same map on a measured series: row k holds samples k, k + lag, k + 2 lag, and so on."""
    values = as_series(series)
    offsets = as_count(lag, "lag") * np.arange(as_count(dimension, "dimension"))
    count = len(values) - offsets[-1]
    if count < 1:
        raise DataError(
            f"{len(values)} samples are too few for delays that span {offsets[-1] + 1}."
        )
    return values[np.add.outer(np.arange(count), offsets)].reshape(count, -1)
