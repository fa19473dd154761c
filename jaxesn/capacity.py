"""How much a reservoir can recall and compute of its past inputs (Dambre and others, "Information
processing capacity of dynamical systems").

It is driven by independent inputs, uniform on [−1, 1]. The capacity for a function of past inputs
is the share of its variance that a linear readout recovers, less the share that chance would give.
"""

import dataclasses
import functools
import itertools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ._backend import linalg
from ._backend.memory import require_room
from .checks import as_count, has_nonfinite
from .errors import DataError, NumericalError
from .reservoirs import Reservoir
from .reservoirs.base import features_of, roll

__all__ = ["Capacity", "memory", "processing"]

_WASHOUT = 500
_FUNCTIONS = 3000  # of each degree above one, by default
_BATCH = 128


@dataclasses.dataclass(frozen=True)
class Capacity:
    """The capacity for each function tried: a product of Legendre polynomials of past inputs.

    Attributes:
        delays: Each function's delays, one for each degree, so (0, 0, 3) is P₂(u[k]) P₁(u[k − 3]).
        capacities: From 0 to 1; zero where chance could explain it.
        features: The number that the readout sees, which bounds the `total`.
    """

    delays: tuple[tuple[int, ...], ...] = dataclasses.field(repr=False)
    capacities: Float[np.ndarray, " functions"] = dataclasses.field(repr=False)
    features: int

    @property
    def by_degree(self) -> dict[int, float]:
        degrees = np.array(list(map(len, self.delays)))
        return {int(d): float(self.capacities[degrees == d].sum()) for d in np.unique(degrees)}

    @property
    def total(self) -> float:
        return float(self.capacities.sum())

    def __str__(self) -> str:
        parts = ", ".join(f"{value:.1f} at degree {d}" for d, value in self.by_degree.items())
        return f"Capacity {self.total:.1f} of at most {self.features}: {parts}"


def memory(
    reservoir: Reservoir,
    delays: int | None = None,
    *,
    samples: int | None = None,
    key: PRNGKeyArray | None = None,
) -> Capacity:
    """Jaeger's memory capacity: `capacities[k]` is for the input k steps ago.

    It counts from delay zero, the present input, to `delays` − 1: by default twice the units.
    """
    return processing(reservoir, 1, delays, samples=samples, key=key)


def processing(
    reservoir: Reservoir,
    degree: int = 3,
    delays: int | None = None,
    *,
    samples: int | None = None,
    key: PRNGKeyArray | None = None,
) -> Capacity:
    """The information processing capacity, for all functions up to a `degree`.

    The total is a lower bound, since higher degrees and longer delays are left out.

    Args:
        delays: How many the functions range over. By default twice the units at degree one, and
            above it as many as give 3,000 functions of each degree.
        samples: Length of the run: by default 50 for each feature, and at least 20,000.
    """
    if reservoir.inputs != 1:
        raise DataError(f"Capacity is measured with one input, not {reservoir.inputs}.")
    width, degree = reservoir.width, as_count(degree, "degree")
    samples = (
        max(50 * width, 20_000) if samples is None else as_count(samples, "samples", 4 * width)
    )
    reaches = [_reach(d, 2 * reservoir.size) for d in range(1, degree + 1)]
    reaches = reaches if delays is None else [as_count(delays, "delays")] * degree
    count = sum(math.comb(reach + d, d + 1) for d, reach in enumerate(reaches))
    if count > 10**6:
        raise DataError(f"That is {count:,} functions; the limit is a million. Give fewer delays.")
    job = f"The capacity of {width:,} features over {samples:,} samples"
    require_room(5 * samples * width, reservoir.dtype, job, "Give fewer samples")
    functions = [
        function
        for d, reach in enumerate(reaches)
        for function in itertools.combinations_with_replacement(range(reach), d + 1)
    ]
    lead = max(reaches) + _WASHOUT
    key = jax.random.key(0) if key is None else key
    basis, polynomials = _run(reservoir, key, samples, lead, degree)
    if has_nonfinite(basis[-1]):
        raise NumericalError("The reservoir's state overflowed. Lower its spectral radius.")
    factors = np.array([_factors(function, degree, lead) for function in functions], np.int32)

    def projected(chosen: np.ndarray) -> np.ndarray:
        full = np.resize(chosen, (-(-len(chosen) // _BATCH), _BATCH, degree, 2))
        return np.concatenate([_project(basis, polynomials, part) for part in full])[: len(chosen)]

    # A chance share is about χ² with a degree of freedom for each feature. Products have heavier
    # tails than that, so for them the bar is doubled.
    chance = width / samples
    bar = (
        (width + 6 * (2 * width) ** 0.5 + 10) / samples * (1 + (factors[:, 1:, 0] > 0).any(axis=1))
    )
    parts = projected(factors)
    kept = np.flatnonzero(np.sum(parts**2, axis=1) > bar)[: samples // 2]
    capacities = np.zeros(len(functions))
    if len(kept):
        shares = _disentangled(parts[kept], _overlaps(polynomials, factors[kept], samples))
        capacities[kept] = np.clip((shares - chance) / (1 - chance), 0, 1)
    return Capacity(tuple(functions), capacities, width)


def _reach(degree: int, longest: int) -> int:
    """The default number of delays."""
    fits = (n for n in range(longest, 1, -1) if math.comb(n + degree - 1, degree) <= _FUNCTIONS)
    return longest if degree == 1 else next(fits, 1)


def _factors(delays: tuple[int, ...], count: int, lead: int) -> list[tuple[int, int]]:
    """Each factor's degree and first sample, filled up with constants."""
    factors = [(delays.count(delay), lead - delay) for delay in set(delays)]
    factors = factors if len(factors) > 1 or len(delays) == 1 else [(0, 0), *factors]
    return factors + [(0, 0)] * (count - len(factors))


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _run(
    reservoir: Reservoir, key: PRNGKeyArray, samples: int, lead: int, degree: int
) -> tuple[Float[Array, "samples width"], Float[Array, "degrees inputs"]]:
    """An orthonormal basis of the centred features, and the Legendre polynomials of the inputs."""
    u = jax.random.uniform(key, (lead + samples,), reservoir.dtype, -1, 1)
    start = reservoir.initial_state()
    features = roll(reservoir, start, u[:, None], keep=features_of(reservoir))[1][lead:]
    features -= features.mean(axis=0, keepdims=True)
    # The floor keeps directions that hold only rounding from being blown up to unit length.
    square = jnp.zeros((reservoir.width,) * 2, u.dtype)
    triangle, limits = (
        linalg.extend_triangle(square, features, jnp.int32(samples)),
        jnp.finfo(u.dtype),
    )
    floor = 100 * limits.eps * jnp.linalg.norm(triangle) / len(square) ** 0.5 + limits.tiny**0.25
    triangle = linalg.merge_triangles(triangle, floor * jnp.eye(len(square), dtype=u.dtype))
    polynomials = [jnp.ones_like(u), u]
    for n in range(1, degree):
        polynomials.append(((2 * n + 1) * u * polynomials[-1] - n * polynomials[-2]) / (n + 1))
    basis = solve_triangular(triangle, features.T, trans="T").T
    return basis, jnp.stack(polynomials)


def _functions(polynomials: Array, factors: Int[Array, "count degree 2"], samples: int) -> Array:
    """Each function's values over time, centred and of unit length."""

    def values(factors: Array) -> Array:
        rows = (lax.dynamic_slice(polynomials, tuple(place), (1, samples))[0] for place in factors)
        product = functools.reduce(operator.mul, rows)
        product -= product.mean()
        return product / jnp.linalg.norm(product)

    return lax.map(values, factors)


@jax.jit
def _project(basis: Array, polynomials: Array, factors: Array) -> Array:
    return linalg.matmul(_functions(polynomials, factors, len(basis)), basis)


@functools.partial(jax.jit, static_argnums=2)
def _overlaps(polynomials: Array, factors: Array, samples: int) -> Array:
    """The lower triangle of the functions' correlations."""
    functions = _functions(polynomials, factors, samples).T
    blank = jnp.zeros((len(factors),) * 2, functions.dtype)
    return linalg.add_gram(blank, functions, jnp.int32(samples))


def _disentangled(parts: np.ndarray, overlaps: Array) -> np.ndarray:
    """The shares once each function is made orthogonal to the earlier ones over this run. That
    holds their sum to the number of features, which chance correlations would let it pass."""
    from scipy import linalg as lapack

    lower = lapack.cholesky(np.asarray(overlaps, float), lower=True, check_finite=False)
    return np.sum(lapack.solve_triangular(lower, parts, lower=True) ** 2, axis=1)
