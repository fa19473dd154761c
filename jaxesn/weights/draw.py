"""Random recurrent weights, each scaled to a spectral radius of one."""

import functools
import random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from .._backend.tracing import is_concrete
from ..checks import require_choice
from ..errors import DataError
from .storage import Dense, Diagonals, SparseRows, Weights, from_matrix

TOPOLOGIES = ("diagonals", "fixed_degree", "erdos_renyi", "dense", "ring", "orthogonal")
DISTRIBUTIONS = ("uniform", "gaussian")


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _entries(
    key: PRNGKeyArray, shape: tuple[int, int], distribution: str, dtype: DTypeLike
) -> Array:
    count = shape[0] * shape[1]  # a flat draw compiles in half the time
    if distribution == "gaussian":
        return jax.random.normal(key, (count,), dtype).reshape(shape)
    return jax.random.uniform(key, (count,), dtype, -1, 1).reshape(shape)


def draw(
    key: PRNGKeyArray,
    size: int,
    vectors: int,
    degree: int,
    topology: str,
    distribution: str,
    dtype: DTypeLike,
) -> tuple[Weights, Float[Array, "vectors size"]]:
    """A random matrix of spectral radius one, and further random `vectors` of its size.

    Entries are uniform on [−1, 1] or standard Gaussian; a sparse matrix has `degree` in a row.
    """
    require_choice(topology, "topology", TOPOLOGIES)
    require_choice(distribution, "distribution", DISTRIBUTIONS)
    degree = min(degree, size)
    rows = {"dense": size, "fixed_degree": degree, "diagonals": degree}.get(topology, 0)
    drawn: Any = _entries(key, (vectors + rows, size), distribution, dtype)
    drawn = (
        np.asarray(drawn) if is_concrete(drawn) else drawn
    )  # slicing on the host compiles nothing
    rest, values = drawn[:vectors], drawn[vectors:]
    weights: Weights
    match topology:
        case "ring":
            return Diagonals(jnp.ones((1, size), dtype), (size - 1,)), rest
        case "orthogonal":
            return Dense(jax.random.orthogonal(jax.random.fold_in(key, 1), size, dtype=dtype)), rest
        case "erdos_renyi":
            return _erdos_renyi(key, size, degree, distribution, dtype), rest
        case "dense":
            weights = Dense(values)
        case "fixed_degree":
            weights = SparseRows(values, _distinct_columns(key, size, degree))
        case _:
            weights = Diagonals(values, _offsets(size, degree))
    return weights.divided_by(weights.spectral_radius()), rest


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
