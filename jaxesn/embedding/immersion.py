"""Whether the Echo State Map is an embedding (Section 2.3), judged on samples of an orbit."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from .._backend import devices, linalg
from ..analysis.driven import as_reservoir
from ..analysis.results import Result
from ..checks import as_count
from ..maps import Map
from ..models import Forecaster
from ..readouts import QR
from ..reservoirs import ESN, Reservoir
from ..systems import Observation
from .family import Image, after, push, track

_POINTS = 1500  # compared pair by pair


class Embedding(Result):
    """Evidence from samples, not a proof.

    Attributes:
        singular_values: Of Df at each sample, largest first; zero where the reservoir is too small.
        false_neighbors: The share of samples whose nearest neighbour in the reservoir is far off
            in the system: more than half the attractor's RMS radius away.
    """

    singular_values: Float[Array, "points dim"]
    false_neighbors: Float[Array, ""]

    @property
    def conditioning(self) -> Float[Array, "*stack"]:
        """The lowest ratio of Df's smallest singular value to its largest."""
        return (self.singular_values[..., -1] / self.singular_values[..., 0]).min(axis=-1)

    @property
    def immersive(self) -> Bool[Array, "*stack"]:
        """Df has full rank at every sample, well clear of rounding."""
        return self.conditioning > 100 * jnp.finfo(self.singular_values.dtype).eps ** 0.75

    @property
    def injective(self) -> Bool[Array, "*stack"]:
        return self.false_neighbors < 0.01

    @property
    def passed(self) -> Bool[Array, "*stack"]:
        return self.immersive & self.injective


def check_embedding(
    network: Reservoir | Forecaster,
    system: Map,
    observe: Observation,
    x0: Float[ArrayLike, " dim"] | None = None,
    *,
    steps: int = 6000,
    washout: int = 200,
) -> Embedding:
    """Test for an immersion by the singular values of Df, and for injectivity by near pairs."""
    reservoir, washout = as_reservoir(network), as_count(washout, "washout", 0)
    path = track(system, observe, reservoir.inputs, x0, as_count(steps, "steps", 100) + washout)
    return judge(after(washout, push(reservoir, path)))


@jax.jit
def judge(image: Image) -> Embedding:
    image = jax.tree.map(lambda array: array[:: -(-len(array) // _POINTS)], image)
    dim = image.points.shape[1]
    derivatives = jnp.pad(
        image.derivatives, ((0, 0), (0, max(dim - image.states.shape[1], 0)), (0, 0))
    )
    points, states = (x - x.mean(axis=0, keepdims=True) for x in (image.points, image.states))
    # An embedding may be very thin, and then distance hides what it holds. No linear map can
    # separate states that coincide, so the one that best recovers the points is tried as well.
    rows = jnp.pad(jnp.concatenate([states, points], axis=1), ((0, 0), (0, 1)), constant_values=1)
    ridge = (len(rows) * jnp.finfo(rows.dtype).eps) ** 2 * jnp.sum(states**2)
    summary = QR.init(states.shape[1], dim, rows.dtype).update(rows, jnp.int32(len(rows)))
    readout = summary.solve(ridge)
    restored = linalg.matmul(states, readout.weights.T)
    false = jnp.minimum(_false_neighbors(points, states), _false_neighbors(points, restored))
    return Embedding(devices.map_over(jnp.linalg.svdvals, derivatives), false)


def _false_neighbors(points: Array, images: Array) -> Array:
    squares = jnp.sum(images**2, axis=1)
    distances = squares[None] - 2 * linalg.matmul(images, images.T)
    time = jnp.arange(len(points))
    # A point's neighbours in time are near it under any map.
    nearest = jnp.where(jnp.abs(time[:, None] - time[None]) > 5, distances, jnp.inf).argmin(axis=1)
    apart = jnp.sum((points - points[nearest]) ** 2, axis=1)
    return jnp.mean(apart > 0.25 * jnp.sum(points**2, axis=1).mean(), dtype=points.dtype)


def pass_rate(
    system: Map,
    observe: Observation,
    sizes: Sequence[int],
    x0: Float[ArrayLike, " dim"] | None = None,
    *,
    key: PRNGKeyArray,
    draws: int = 20,
    inputs: int = 1,
    steps: int = 6000,
    washout: int = 200,
    **settings: Any,
) -> Float[np.ndarray, " sizes"]:
    """The share of random networks of each size that pass the check: α in Theorem 2.3.7.

    The `settings` go to `ESN.random`, and `vmap` runs the draws side by side.
    """
    path, keys = track(system, observe, inputs, x0, steps + washout), jax.random.split(key, draws)

    def rate(size: int) -> float:
        networks = jax.vmap(lambda key: ESN.random(size, inputs, key=key, **settings))(keys)
        images = jax.vmap(lambda esn: after(washout, push(esn, path)))(networks)
        return float(devices.map_over(judge, images).passed.mean())

    return np.array([rate(size) for size in sizes])
