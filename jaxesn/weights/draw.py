"""Random recurrent weights, each scaled to a spectral radius of one."""

import functools
import random

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from ..checks import DataError, is_concrete, require_choice
from .storage import Dense, Diagonals, SparseRows, Weights, from_matrix

TOPOLOGIES = ("diagonals", "fixed_degree", "erdos_renyi", "dense", "ring", "orthogonal")
DISTRIBUTIONS = ("uniform", "gaussian")


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def entries(
    key: PRNGKeyArray, shape: tuple[int, ...], distribution: str, dtype: DTypeLike
) -> Float[Array, "..."]:
    """Independent entries, uniform on [−1, 1] or standard Gaussian."""
    require_choice(distribution, "distribution", DISTRIBUTIONS)
    if distribution == "gaussian":
        return jax.random.normal(key, shape, dtype)
    return jax.random.uniform(key, shape, dtype, -1, 1)


def draw(
    key: PRNGKeyArray, size: int, degree: int, topology: str, distribution: str, dtype: DTypeLike
) -> Weights:
    """A random matrix of spectral radius one, with `degree` entries a row if it is sparse."""
    require_choice(topology, "topology", TOPOLOGIES)
    degree = min(degree, size)
    if topology == "ring":
        return Diagonals(jnp.ones((1, size), dtype), (size - 1,))
    if topology == "orthogonal":
        return Dense(jax.random.orthogonal(key, size, dtype=dtype))
    if topology == "erdos_renyi":
        return _erdos_renyi(key, size, degree, distribution, dtype)
    values = entries(key, (size if topology == "dense" else degree, size), distribution, dtype)
    weights: Weights
    if topology == "dense":
        weights = Dense(values)
    elif topology == "fixed_degree":
        weights = SparseRows(values, _distinct_columns(key, size, degree))
    else:
        weights = Diagonals(values, _offsets(size, degree))
    return weights.divided_by(weights.spectral_radius())


def _offsets(size: int, degree: int) -> tuple[int, ...]:
    """Irregular, but the same for every key, so that draws stack. The first joins all units."""
    if degree >= size - 1:
        return tuple(range(size - degree, size))
    return (1, *sorted(random.Random(0).sample(range(2, size), degree - 1)))


@functools.partial(jax.jit, static_argnums=(1, 2))
def _distinct_columns(key: PRNGKeyArray, size: int, degree: int) -> Array:
    """Floyd's sampling without replacement, for all rows at once."""
    limits = jnp.arange(size - degree, size, dtype=jnp.int32)
    picks = jax.random.randint(
        jax.random.fold_in(key, 1), (degree, size), 0, limits[:, None] + 1, jnp.int32
    )

    def add(k: Array, columns: Array) -> Array:
        taken = (columns == picks[k][None]).any(axis=0)
        return columns.at[k].set(jnp.where(taken, limits[k], picks[k]))

    return jax.lax.fori_loop(0, degree, add, jnp.full((degree, size), -1, jnp.int32))


def _erdos_renyi(
    key: PRNGKeyArray, size: int, degree: int, distribution: str, dtype: DTypeLike
) -> Weights:
    from scipy import sparse

    if not is_concrete(key):
        raise DataError(
            "An Erdős–Rényi matrix's shape depends on its key, so the key cannot be traced. Draw "
            "in a loop and use weights.pad_to_common_width, or choose topology='fixed_degree'."
        )
    generator = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    while True:  # a small graph may have no cycle, and so no radius to scale
        count = generator.binomial(size**2, degree / size)
        places = np.divmod(generator.choice(size**2, count, replace=False), size)
        gaussian = distribution == "gaussian"
        values = generator.normal(size=count) if gaussian else generator.uniform(-1, 1, count)
        weights = from_matrix(sparse.coo_array((values.astype(dtype), places), (size, size)), dtype)
        if (radius := weights.spectral_radius()) > 0:
            return weights.divided_by(radius)
