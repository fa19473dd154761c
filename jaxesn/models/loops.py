"""The compiled loops behind forecasts: free, with noise, and blended."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from .._backend import devices, rollouts
from .blend import History, mixed
from .forecaster import Forecaster, given_or
from .model import State


def closed_loop(
    model: Forecaster,
    state: Float[Array, "*starts dim"],
    steps: int,
    given: Float[Array, "*starts steps channels"] | None = None,
    count: Int[Array, ""] | None = None,
) -> tuple[Float[Array, "*starts steps channels"], Float[Array, "*starts dim"]]:
    """`forecast` without its checks. What is `given` is NaN where the model is to predict, and the
    steps after the first `count` are padding."""
    values, _, last = guarded_loop(model, state, steps, given, count)
    return values, last


@jax.jit(static_argnums=2)
def guarded_loop(
    model: Forecaster, state: Array, steps: int, given: Array | None, count: Array | None
) -> tuple[Array, Array | None, Array]:
    """The values of `closed_loop`, their `corrections` if the model is guarded, and its state."""
    if state.ndim > 1:
        return jax.vmap(lambda x, own: guarded_loop(model, x, steps, own, count))(state, given)

    def step(state: State, given: Array | None) -> tuple[State, Array]:
        after, sample = model.advance(state, given)
        if not model.is_guarded:
            return after, sample
        return after, jnp.concatenate([sample, model.output(state) - model.estimate(state)])

    scaled = None if given is None else model.scaling.encode_gaps(given)
    last, rows = rollouts.run(step, model.split(state), scaled, length=steps, count=count)
    values, moved = model.decode(rows[:, : model.channels]), None
    if model.is_guarded:
        moved = rows[:, model.channels :] * model.scaling.scale[None]
    if given is not None:
        values = jnp.where(jnp.isnan(given), values, given)
        moved = None if moved is None else jnp.where(jnp.isnan(given), moved, 0)
    return values, moved, model.join(last)


def shocks(
    steps: int, channels: int, pairs: int, dtype: Any
) -> Float[np.ndarray, "runs steps channels"]:
    """Fixed standard noise for `noisy_runs`: none for the first run, and then pairs of opposites.
    More steps leave the earlier ones as they were."""
    noise = np.random.default_rng(0).normal(size=(steps, pairs, channels)).swapaxes(0, 1)
    return np.concatenate([np.zeros((1, steps, channels)), noise, -noise]).astype(dtype)


def noisy_loop(
    model: Forecaster, state: Array, noise: Array, given: Array | None, count: Array | None = None
) -> tuple[Array, Array, Array]:
    """A run in which each prediction is missed by this multiple of the model's one-step error.

    Returns:
        The predictions, the samples that were fed back, and the last state.
    """

    def step(state: State, item: tuple[Array, Array | None]) -> tuple[State, Array]:
        noise, given = item
        prediction = model.output(state)
        sample = given_or(given, model.held(prediction + noise * model.fitting.residual, state))
        after = model.advance(state, sample)[0]
        return after, jnp.concatenate([given_or(given, prediction), sample])

    scaled = None if given is None else model.scaling.encode_gaps(given)
    last, rows = rollouts.run(step, model.split(state), (noise, scaled), count=count)
    predictions, samples = map(model.decode, jnp.split(rows, 2, axis=1))
    return predictions, given_or(given, samples), model.join(last)


def noisy_runs(
    model: Forecaster, state: Array, noise: Array, given: Array | None, count: Array | None = None
) -> Float[Array, "runs steps channels"]:
    """The predictions of a `noisy_loop` for each run's noise."""
    return jax.vmap(lambda own: noisy_loop(model, state, own, given, count)[0])(noise)


@jax.jit(static_argnums=2)
def blended_loop(
    model: Forecaster, state: Array, steps: int, given: Array | None, count: Array | None
) -> tuple[Array, Array, Array, Array]:
    """`guarded_loop` for a model's blend; and last the spread of the outcomes that it sees."""
    if state.ndim > 1:
        return _for_each_start(model, state, steps, given, count)
    blend, loop = model.blend, model.without_blend()
    assert blend is not None
    free, _, last = guarded_loop(loop, state[: loop.dimension], steps, given, count)
    scaled = None if given is None else model.scaling.encode_gaps(given)
    history = blend.history(state)
    # A state that no sample led to, such as an equilibrium's, has been at rest.
    at_rest = history.after(loop.output(loop.split(state)))
    history = jax.tree.map(
        lambda own, other: jnp.where(history.age > 0, own, other), history, at_rest
    )
    with jax.default_matmul_precision("highest"):
        near, spreads = _within_reach(model, history, model.scaling.encode(free), scaled)

        def step(
            carry: tuple[History, State], item: tuple[Array, Array | None]
        ) -> tuple[Any, Array]:
            (history, state), (near, given) = carry, item
            far = blend.onward.next(history.samples[None])[0]
            estimate = jnp.where(history.age > blend.reach, far, near)
            held = model.held(estimate, state)
            sample, age = given_or(given, held), jnp.clip(history.age + 1, 2, blend.reach + 1)
            state = state._replace(anchor=model.anchor_after(state, sample, given))
            return (history.after(sample, age), state), jnp.concatenate([sample, held - estimate])

        anchored = loop.state_of(state[:0], history.samples[-1])
        (history, _), rows = rollouts.run(step, (history, anchored), (near, scaled), count=count)
    samples, moved = jnp.split(rows, 2, axis=1)
    values, scale = given_or(given, model.decode(samples)), model.scaling.scale[None]
    moved = moved if given is None else jnp.where(jnp.isnan(given), moved, 0)
    return values, moved * scale, jnp.concatenate([last, history.joined()]), spreads * scale


def _for_each_start(
    model: Forecaster, states: Array, steps: int, given: Array | None, count: Array | None
) -> Any:
    return devices.map_over(
        lambda pair: blended_loop(model, pair[0], steps, pair[1], count), (states, given)
    )


def _within_reach(
    model: Forecaster, history: History, free: Array, given: Array | None
) -> tuple[Array, Array]:
    """The blend at each step, and its spread. Steps past the reach get those of the last lead."""
    blend = model.blend
    assert blend is not None
    reach, made = blend.reach, jnp.maximum(history.age - 1, 0).astype(jnp.int32)
    past = lax.dynamic_slice_in_dim(history.samples, reach - made, blend.memory)
    coming = None
    if given is not None:
        unknown = jnp.full((reach, model.channels), jnp.nan, model.dtype)
        rows = jnp.concatenate([model.inputs_among(history.samples[-reach:]), given, unknown])
        coming = lax.dynamic_slice_in_dim(rows, reach - made, reach)[None]
    guesses = [expert(past[None], reach, coming) for expert in blend.experts]
    leads = jnp.minimum(made + jnp.arange(len(free), dtype=jnp.int32), reach - 1)
    values = jnp.stack([free, *(guess.values[0, leads] for guess in guesses)])
    spreads = jnp.stack([0 * free, *(guess.spreads[0, leads] for guess in guesses)])
    return mixed(blend.weights[:, leads], values, spreads)
