"""Well-known flows, integrated to rounding."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike

from ..checks import as_setting, default_float, is_concrete
from .flow import Flow


def _flow(
    field: Callable[..., Array], dt: ArrayLike, longest: float, dimension: int, **values: ArrayLike
) -> Flow:
    """A flow in steps of at most `longest`, which is accurate to rounding at its usual parameters."""
    dtype = default_float()
    parameters = {
        name: jnp.asarray(as_setting(value, name, dtype, low=-math.inf))
        for name, value in values.items()
    }
    dt = as_setting(dt, "dt", dtype, above=True)
    substeps = math.ceil(float(dt) / longest * (1 - 1e-6)) if is_concrete(dt) else None
    return Flow(Partial(field, **parameters), dt, substeps=substeps, dimension=dimension)


def _lorenz(point: Array, sigma: Array, rho: Array, beta: Array) -> Array:
    x, y, z = point
    return jnp.stack([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


def lorenz(
    dt: ArrayLike = 0.01, *, sigma: ArrayLike = 10.0, rho: ArrayLike = 28.0, beta: ArrayLike = 8 / 3
) -> Flow:
    """ẋ = σ(y − x), ẏ = x(ρ − z) − y, ż = xy − βz (Lorenz, 1963)."""
    return _flow(_lorenz, dt, 0.005, 3, sigma=sigma, rho=rho, beta=beta)


def _rossler(point: Array, a: Array, b: Array, c: Array) -> Array:
    x, y, z = point
    return jnp.stack([-y - z, x + a * y, b + z * (x - c)])


def rossler(
    dt: ArrayLike = 0.1, *, a: ArrayLike = 0.2, b: ArrayLike = 0.2, c: ArrayLike = 5.7
) -> Flow:
    """ẋ = −y − z, ẏ = x + ay, ż = b + z(x − c) (Rössler, 1976)."""
    return _flow(_rossler, dt, 0.0125, 3, a=a, b=b, c=c)
