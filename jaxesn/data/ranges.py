"""Ranges round the data: the one that a forecast may be held to, and the one it must not leave."""

import jax.numpy as jnp
from jaxtyping import Array, Float

LIMIT_ROOM = 0.05
"""The share of the data's range by which a model's limits lie outside it, at either end."""

ESCAPE_ROOM = 0.5
"""The same for the range beyond which a free run has left the attractor."""


def narrowed(
    low: Float[Array, " channels"], high: Float[Array, " channels"]
) -> Float[Array, "2 channels"]:
    """From a range that was widened by `ESCAPE_ROOM`, the one that is widened by `LIMIT_ROOM`."""
    inward = (ESCAPE_ROOM - LIMIT_ROOM) / (1 + 2 * ESCAPE_ROOM) * (high - low)
    return jnp.stack([low + inward, high - inward])
