"""Scoring settings in batches: one rollout and one factorisation serve several ridges."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .. import devices
from ..metrics import squared_error
from ..readouts import accumulate
from ..reservoirs import Reservoir
from ..training import Forecaster
from ..training.forecasting import closed_loop, listen
from ..training.samples import NextSample
from .holdout import Holdout


class Setting(NamedTuple):
    """One reservoir and way of fitting it, with the ridges to try. `increment` is 0 or 1."""

    reservoir: Reservoir
    noise: Float[Array, ""]
    increment: Float[Array, ""]
    ridges: Float[Array, " ridges"]


class Outcome(NamedTuple):
    """Each ridge's score and, for the best of them, its forecasts and how a long free run went."""

    scores: Float[Array, " ridges"]
    forecasts: Float[Array, "starts horizon channels"]
    escapes: Bool[Array, ""]
    stalls: Bool[Array, ""]


def closed_loop_score(
    forecasts: Float[Array, "starts horizon channels"], holdout: Holdout
) -> Float[Array, ""]:
    """Log of the NMSE up to each lead time, averaged over lead times and starts. Lower is better.

    Chaos grows an error exponentially, so its logarithm tracks the valid time, and goes on telling
    models apart where none has failed yet. An NMSE above one counts for little more than one:
    otherwise a model that sinks to the mean would beat one that stays on the attractor.
    """
    error = squared_error(forecasts, holdout.truth, holdout.samples.spread)
    known = ~jnp.isnan(error)
    seen = jnp.cumsum(known.astype(error.dtype), axis=1)
    running = jnp.cumsum(jnp.where(known, jnp.minimum(error, 1e12), 0), axis=1) / seen
    level = jnp.log(running + jnp.finfo(error.dtype).eps ** 2)
    return jnp.mean(jnp.where(level < 0, level, 0.05 * level), where=known)


def free_run(model: Forecaster, states: Array, holdout: Holdout, steps: int) -> tuple[Array, Array]:
    """Whether a long forecast from any of the states leaves the data's range, or comes to rest."""
    values = closed_loop(model, states, steps)[0]
    low, high = (jnp.broadcast_to(x, values.shape) for x in (holdout.low, holdout.high))
    outside = ~((values >= low) & (values <= high)) & (high > low)
    motion = model.scaling.encode(values[:, -steps // 4 :]).std(axis=1).max(axis=1)
    stalls = (motion < 0.1).any() & (model.spread > 0).any()
    return outside.any() & holdout.stationary, stalls & holdout.stationary


def evaluate(setting: Setting, holdout: Holdout, key: PRNGKeyArray) -> Outcome:
    """Fit one setting and score its held-out forecasts. A failure shows in the score."""
    reservoir, noise, carry, ridges = setting
    samples = holdout.samples
    design = NextSample.of(reservoir, samples, carry=carry, noise=noise, key=key, solver="qr")
    summary = accumulate(design, "qr")[0]

    def solve(ridge: Array) -> Forecaster:
        readout = summary.solve(ridge)
        return samples.forecaster(
            reservoir, readout, carry=carry, dt=jnp.ones_like(noise), ridge=ridge, noise=noise,
            residual=summary.residual(readout),
        )  # fmt: skip

    models = devices.map_over(solve, ridges)

    def model(index: Array | int) -> Forecaster:
        return jax.tree.map(lambda leaf: leaf[index], models)

    states = listen(model(0), holdout.recent, None, None, False)

    def attempt(model: Forecaster) -> tuple[Array, Array]:
        forecasts = closed_loop(model, states, holdout.horizon)[0]
        return closed_loop_score(forecasts, holdout), forecasts

    scores, forecasts = devices.map_over(attempt, models)
    best = jnp.argmin(scores)
    steps = max(1500, 5 * holdout.horizon)
    few = states[:: max(len(states) // 4, 1)]
    return Outcome(scores, forecasts[best], *free_run(model(best), few, holdout, steps))


_evaluate_one = jax.jit(evaluate)
_evaluate_many = jax.jit(jax.vmap(evaluate, in_axes=(0, None, None)))


def evaluate_all(
    settings: Sequence[Setting], holdout: Holdout, key: PRNGKeyArray
) -> Iterator[Outcome]:
    """The outcome of each setting in turn, as NumPy arrays, computed in batches that fit the device."""
    size = settings[0].reservoir.size
    batch = devices.search_batch(len(holdout.samples.inputs), size)

    def run(group: Sequence[Setting]) -> list[Outcome]:
        if batch == 1:
            return [jax.device_get(_evaluate_one(group[0], holdout, key))]
        full = [*group, *[group[-1]] * (batch - len(group))]  # one shape, so one compilation
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *full)
        outcomes = jax.device_get(_evaluate_many(stacked, holdout, key))
        return [Outcome(*(field[k] for field in outcomes)) for k in range(len(group))]

    groups = [settings[k : k + batch] for k in range(0, len(settings), batch)]
    for outcomes in devices.in_threads(run, groups, size):
        yield from outcomes
