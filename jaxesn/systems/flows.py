"""Well-known flows, integrated to rounding at their usual parameters."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from .._backend.tracing import is_concrete
from ..checks import as_count, as_setting, default_float
from .base import with_parameters
from .flow import Flow, VectorField


def _flow(field: VectorField, dt: ArrayLike, longest: float, start: Any) -> Flow:
    """A flow in equal substeps of at most `longest`."""
    step = as_setting(dt, "dt", default_float(), above=True)
    substeps = math.ceil(float(step) / longest * (1 - 1e-6)) if is_concrete(step) else None
    return Flow(field, step, substeps=substeps, start=np.array(start, default_float()))


def _lorenz(point: Array, sigma: Array, rho: Array, beta: Array) -> Array:
    x, y, z = point
    return jnp.stack([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


def lorenz(
    dt: ArrayLike = 0.01, *, sigma: ArrayLike = 10.0, rho: ArrayLike = 28.0, beta: ArrayLike = 8 / 3
) -> Flow:
    """ẋ = σ(y − x), ẏ = x(ρ − z) − y, ż = xy − βz (Lorenz, 1963)."""
    return _flow(with_parameters(_lorenz, sigma=sigma, rho=rho, beta=beta), dt, 0.005, (1, 1, 1))


def _rossler(point: Array, a: Array, b: Array, c: Array) -> Array:
    x, y, z = point
    return jnp.stack([-y - z, x + a * y, b + z * (x - c)])


def rossler(
    dt: ArrayLike = 0.1, *, a: ArrayLike = 0.2, b: ArrayLike = 0.2, c: ArrayLike = 5.7
) -> Flow:
    """ẋ = −y − z, ẏ = x + ay, ż = b + z(x − c) (Rössler, 1976)."""
    return _flow(with_parameters(_rossler, a=a, b=b, c=c), dt, 0.0125, (1, 1, 0))


def _lorenz96(x: Array, forcing: Array) -> Array:
    return (jnp.roll(x, -1) - jnp.roll(x, 2)) * jnp.roll(x, 1) - x + forcing


def lorenz96(dt: ArrayLike = 0.05, *, sites: int = 40, forcing: ArrayLike = 8.0) -> Flow:
    """ẋᵢ = (xᵢ₊₁ − xᵢ₋₂) xᵢ₋₁ − xᵢ + F on a ring of `sites` (Lorenz, 1996)."""
    start = np.eye(as_count(sites, "sites", 4))[0]
    return _flow(with_parameters(_lorenz96, forcing=forcing), dt, 0.005, start)


def _hopf(point: Array, frequency: Array) -> Array:
    x, y = point
    growth = 1 - x**2 - y**2
    return jnp.stack([growth * x - frequency * y, growth * y + frequency * x])


def limit_cycle(dt: ArrayLike = 0.1, *, frequency: ArrayLike = 1.0) -> Flow:
    """A periodic example: the unit circle, run at an angular `frequency`. Exponents 0 and −2."""
    return _flow(with_parameters(_hopf, frequency=frequency), dt, 0.025, (1, 0))
