"""Runs that look like the data."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .._backend import rollouts
from .._backend.padding import unpad
from .._backend.tracing import is_key
from ..errors import DataError
from .experts.analogues import Analogues, by_rank
from .forecaster import Forecaster
from .forecasting import Known, as_request, padded_steps, report
from .loops import guarded_loop, noisy_loop
from .model import unnamed

_RANK = 8.0  # over which the chance of a neighbour falls by e


def simulate(
    model: Forecaster,
    state: Float[ArrayLike, "*starts dim"],
    steps: int,
    *,
    key: PRNGKeyArray | None = None,
    known: Known | None = None,
) -> tuple[Float[Array, "*starts steps channels"], Float[Array, "*starts dim"]]:
    """One way in which the series may go on. Unlike a forecast, it never fades towards the mean.

    Args:
        model, state, steps, known: As in `forecast`.
        key: Without one, this is the model's free run. With one, each sample is the model's
            prediction plus noise as large as its one-step errors, and is fed back. A model with a
            blend has a closed loop that is not to be trusted, so there the run is made of short
            stretches of the training data: each is drawn from what followed a similar past.

    Returns:
        The values in the data's units, and the state that continues the run.

    Raises:
        DataError, NumericalError: As `forecast` does.
    """
    start, steps, given = as_request(model, state, steps, known)
    size, padded, count = padded_steps((model, start, key), steps, given)
    if key is None:
        values, moved, last = guarded_loop(unnamed(model), start, size, padded, count)
    elif is_key(key) or getattr(key, "shape", None) == (2,):
        (values, last), moved = _drawn(unnamed(model), start, size, padded, count, key), None
    else:
        raise DataError(f"key must be a JAX key, such as jax.random.key(0), not {key!r}.")
    values = unpad(values, steps, axis=-2)
    report(model, values, moved, given)
    return values, last


@jax.jit(static_argnums=2)
def _drawn(
    model: Forecaster, state: Array, steps: int, given: Array | None, count: Any, key: Array
) -> tuple[Array, Array]:
    if state.ndim > 1:
        each = jax.vmap(lambda x, own, key: _drawn(model, x, steps, own, count, key))
        return each(state, given, jax.random.split(key, len(state)))
    experts = () if model.blend is None or given is not None else model.blend.experts
    analogues = next((expert for expert in experts if isinstance(expert, Analogues)), None)
    if analogues is None:
        noise = jax.random.normal(key, (steps, model.channels), model.dtype)
        return noisy_loop(model, state, noise, given, count)[1:]
    with jax.default_matmul_precision("highest"):
        samples = _resampled(model, analogues, state, steps, key)
    return model.decode(samples), model.join(
        model.teacher_force(model.split(state), samples, count)
    )


def _resampled(
    model: Forecaster, analogues: Analogues, state: Array, steps: int, key: Array
) -> Float[Array, "steps channels"]:
    """The nearest-neighbour bootstrap of Lall and Sharma, in stretches."""
    assert model.blend is not None
    leads = np.arange(analogues.stretch)

    def step(past: Array, key: Array) -> tuple[Array, Array]:
        futures = analogues.nearest(past[None], leads)[1][0]
        future = jax.random.choice(key, futures, p=by_rank(len(futures), _RANK, past.dtype))
        if model.limits is not None:
            future = jnp.clip(future, *model.scaling.encode(model.limits)[:, None])
        return jnp.concatenate([past, future])[-len(past) :], future

    past = model.blend.history(state).samples[-analogues.memory :]
    stretches = rollouts.scan(step, past, jax.random.split(key, -(-steps // len(leads))))[1]
    return stretches.reshape(-1, model.channels)[:steps]
