"""The mean and spread of each channel, and standardising by them."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from .._backend.tracing import staged
from ..checks import require_shape
from ..errors import DataError


class Scaling(eqx.Module):
    """The change from the data's units to those that the reservoir sees.

    Attributes:
        center: What becomes zero.
        scale: The distance from it that becomes one.
    """

    center: Float[Array, " channels"]
    scale: Float[Array, " channels"]

    def __check_init__(self) -> None:
        require_shape(self.scale, "scale", self.center.shape)

    @classmethod
    def of(cls, mean: Array, spread: Array, standardize: bool = True) -> "Scaling":
        """To zero mean and unit variance; or without `standardize`, no change."""
        if not standardize:
            return cls(jnp.zeros_like(mean), jnp.ones_like(mean))
        return cls(mean, jnp.where(spread > 0, spread, 1))

    @classmethod
    def over(cls, series: list[np.ndarray]) -> "Scaling":
        """`of` for series on the host, without compiling for their length."""
        values = np.concatenate(series)
        if np.isnan(values).all(axis=0).any():
            raise DataError(f"Channel {np.isnan(values).all(axis=0).argmax()} is all gaps.")
        origin = np.nanmax(values, axis=0)
        shifted = (values - origin).astype(float)
        mean, spread = origin + np.nanmean(shifted, axis=0), np.nanstd(shifted, axis=0)
        scale = np.where(spread > 0, spread, 1)
        return cls(staged(mean.astype(values.dtype)), staged(scale.astype(values.dtype)))

    def encode(self, values: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        center, scale = (jnp.broadcast_to(x, values.shape) for x in (self.center, self.scale))
        return (values - center) / scale

    def encode_gaps(self, values: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        """`encode` for values with NaN among them, which must not reach a gradient."""
        missing = jnp.isnan(values)
        return jnp.where(missing, jnp.nan, self.encode(jnp.where(missing, 0, values)))

    def decode(self, values: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        center, scale = (jnp.broadcast_to(x, values.shape) for x in (self.center, self.scale))
        return values * scale + center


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
