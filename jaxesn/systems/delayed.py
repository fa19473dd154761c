"""Systems that depend on their own past: Mackey–Glass and NARMA."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from .._backend.tracing import to_device
from ..checks import as_count, as_setting, default_float
from ..errors import DataError, NumericalError
from .base import with_count
from .iterated import Iterated

_NODES = 8


def mackey_glass(
    dt: float = 1.0,
    *,
    delay: float = 17.0,
    beta: float = 0.2,
    gamma: float = 0.1,
    power: float = 10.0,
    substeps: int | None = None,
) -> Iterated:
    """ẋ = β y / (1 + yⁿ) − γ x, where y is x a `delay` ago (Mackey and Glass, 1977).

    A point is the history at intervals of dt / `substeps`, newest first, so the series is column 0
    of an orbit. The decay is exact, and the delayed term is integrated to eighth order.
    """
    step, lag = (float(as_setting(x, "dt and delay", float, above=True)) for x in (dt, delay))
    gain, rate, exponent = (as_setting(x, "Each parameter", float) for x in (beta, gamma, power))
    longest = min(0.25, lag / _NODES)
    substeps = math.ceil(step / longest) if substeps is None else as_count(substeps, "substeps")
    if (h := step / substeps) > lag / 4:
        raise DataError(f"A substep of {h:g} is too long for a delay of {lag:g}.")
    # Samples round the stretch of history that one substep draws on, in substeps before now.
    ages = math.floor(lag / h) - _NODES // 2 + np.arange(_NODES)
    times, shares = np.polynomial.legendre.leggauss(_NODES)
    times = (times + 1) / 2
    powers = functools.partial(np.vander, N=_NODES)
    values = powers(lag / h - times - ages.mean()) @ np.linalg.inv(powers(ages - ages.mean()))
    weights = gain * h / 2 * (shares * np.exp(-rate * h * (1 - times))) @ values
    # Substeps that draw on none of each other's results are taken together, the latest first.
    block = substeps if substeps <= ages[0] + 1 else 1
    decays, rows = np.exp(-rate * h * np.arange(block, 0, -1)), [np.zeros(_NODES + block - 1)]
    for k in range(block):
        rows.insert(0, decays[-1] * rows[0] + np.pad(weights, (block - 1 - k, k)))
    numbers = [np.asarray(x, default_float()) for x in (rows[:-1], decays, exponent)]
    rule = Partial(with_count(_follow, substeps // block), *to_device(numbers))
    return Iterated(rule, dt=dt, start=np.full(ages[-1] + 1, 1.2, default_float()))


def _follow(blocks: int, weights: Array, decays: Array, power: Array, history: Array) -> Array:
    def block(history: Array, _: None) -> tuple[Array, None]:
        old = history[-weights.shape[1] :]
        new = decays * history[0] + jnp.sum(weights * (old / (1 + jnp.abs(old) ** power))[None], 1)
        return jnp.concatenate([new, history[: -len(new)]]), None

    return lax.scan(block, history, length=blocks)[0]


def narma(
    steps: int,
    *,
    key: PRNGKeyArray,
    order: int = 10,
    coefficients: tuple[float, float, float, float] = (0.3, 0.05, 1.5, 0.1),
    saturate: bool | None = None,
) -> tuple[Float[Array, "steps 1"], Float[Array, "steps 1"]]:
    """Inputs u, uniform on [0, 0.5], and outputs y of the NARMA system of an `order` n, from rest:

    y[k] = a y[k−1] + b y[k−1] (y[k−1] + … + y[k−n]) + c u[k−n+1] u[k] + d.

    Above order 10 it would diverge, so by default it is there made to `saturate` by a tanh. Order
    10 itself does so now and then, and the inputs are then drawn again.
    """
    steps, order = as_count(steps, "steps"), as_count(order, "order")
    numbers = as_setting(coefficients, "coefficients", default_float(), low=-np.inf, shape=(4,))
    saturate = order > 10 if saturate is None else bool(saturate)
    for attempt in range(30):
        inputs, outputs = _narma(jax.random.fold_in(key, attempt), numbers, steps, order, saturate)
        if np.abs(np.asarray(outputs)).max() < 2:
            return inputs, outputs
    raise NumericalError(f"NARMA diverges within {steps:,} steps. Ask for fewer, or saturate=True.")


@jax.jit(static_argnums=(2, 3, 4))
def _narma(
    key: Array, numbers: Array, steps: int, order: int, saturate: bool
) -> tuple[Array, Array]:
    a, b, c, d = numbers
    u = jax.random.uniform(key, (steps,), numbers.dtype, 0, 0.5)

    def advance(past: Array, forcing: Array) -> tuple[Array, Array]:
        y = a * past[0] + b * past[0] * past.sum() + forcing
        y = jnp.tanh(y) if saturate else y
        return jnp.concatenate([y[None], past[:-1]]), y

    forcing = c * jnp.pad(u, (order - 1, 0))[:steps] * u + d
    return u[:, None], lax.scan(advance, jnp.zeros(order, u.dtype), forcing)[1][:, None]
