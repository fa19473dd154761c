"""Scoring settings in batches: one rollout and one factorisation serve several ridges."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .. import devices
from ..batches import in_batches
from ..metrics import squared_error
from ..readouts import Design, accumulate
from ..reservoirs import Reservoir
from ..training import Forecaster
from ..training.design import Solved, solve_for_sites
from ..training.forecasting import closed_loop, listen
from ..training.samples import Samples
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
    forecasts: Float[Array, "starts horizon channels"] = None
    escapes: Bool[Array, ""] = False
    stalls: Bool[Array, ""] = False


def closed_loop_score(
    forecasts: Float[Array, "starts horizon channels"], holdout: Holdout
) -> Float[Array, ""]:
    """Log of the NMSE up to each lead time, averaged over lead times and starts. Lower is better.

    Chaos grows an error exponentially, so its logarithm tracks the valid time, and goes on telling
    models apart where none has failed yet. An NMSE above one counts for little more than one:
    otherwise a model that sinks to the mean would beat one that stays on the attractor.
    """
    level = running_level(forecasts, holdout)
    return jnp.mean(jnp.where(level < 0, level, 0.05 * level), where=~jnp.isnan(level))


def running_level(forecasts: Array, holdout: Holdout) -> Float[Array, "starts horizon"]:
    """The log of the NMSE up to each lead time; NaN where the truth is missing."""
    error = squared_error(forecasts, holdout.truth, holdout.samples.spread)
    known = ~jnp.isnan(error)
    seen = jnp.maximum(jnp.cumsum(known.astype(error.dtype), axis=1), 1)
    running = jnp.cumsum(jnp.where(known, jnp.minimum(error, 1e12), 0), axis=1) / seen
    return jnp.where(known, jnp.log(running + jnp.finfo(error.dtype).eps ** 2), jnp.nan)


def free_run(model: Forecaster, states: Array, holdout: Holdout, steps: int) -> tuple[Array, Array]:
    """Whether a long forecast from any of the states leaves the data's range, or comes to rest."""
    values = closed_loop(model, states, steps)[0]
    motion = model.scaling.encode(values[:, -steps // 4 :]).std(axis=1).max(axis=1)
    stalls = (motion < 0.1).any() & (model.spread > 0).any()
    return holdout.strays(model, values).any() & holdout.stationary, stalls & holdout.stationary


def fit_ridges(
    setting: Setting, samples: Samples, key: PRNGKeyArray, dt: Any = 1.0, solver: str = "qr"
) -> Forecaster:
    """A stack of models, one for each ridge."""
    reservoir, noise, carry, ridges = setting
    samples = samples.suited_to(reservoir)

    def solve(design: Design) -> Solved:
        summary, last = accumulate(design, solver)
        readouts = devices.map_over(lambda ridge: summary.solve(ridge), ridges)
        return readouts, last, jax.vmap(lambda readout: summary.residual(readout))(readouts)

    def model(readout: Any, ridge: Array, residual: Array) -> Forecaster:
        return samples.forecaster(
            reservoir, readout, carry=carry, dt=jnp.asarray(dt, ridge.dtype), ridge=ridge,
            noise=noise, residual=residual,
        )  # fmt: skip

    readouts, _, residuals = solve_for_sites(
        reservoir, samples.next_rows(carry, noise, key), solve, solver
    )
    return jax.vmap(model)(readouts, ridges, residuals)


def pick(stack: Any, *index: Array | int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], stack)


def held_out(
    setting: Setting,
    holdout: Holdout,
    key: PRNGKeyArray,
    limits: Array | None = None,
    solver: str = "qr",
) -> tuple[Forecaster, Array, Float[Array, "ridges starts horizon channels"]]:
    """The models by fold and ridge, the starting states by fold, and each ridge's forecasts."""

    def fold(mask: Array, recent: Array, given: Array | None) -> tuple[Forecaster, Array, Array]:
        def run(model: Forecaster) -> Array:
            return closed_loop(model.limited(limits), states, holdout.horizon, given)[0]

        models = fit_ridges(setting, holdout.fold(mask), key, solver=solver)
        states = listen(pick(models, 0), recent, None, None, False)
        return models, states, devices.map_over(run, models)

    by_fold = jax.tree.map(
        lambda x: x.reshape(len(holdout.masks), -1, *x.shape[1:]), (holdout.recent, holdout.given)
    )
    models, states, forecasts = devices.map_over(lambda x: fold(*x), (holdout.masks, *by_fold))
    return models, states, forecasts.swapaxes(0, 1).reshape(-1, *holdout.truth.shape)


def evaluate(setting: Setting, holdout: Holdout, key: PRNGKeyArray) -> Outcome:
    """Fit one setting and score its held-out forecasts, which are kept to the data's range."""
    models, states, forecasts = held_out(setting, holdout, key, holdout.limits)
    scores = jax.vmap(closed_loop_score, (0, None))(forecasts, holdout)
    best = jnp.argmin(scores)
    steps, starts = max(1500, 5 * holdout.horizon), states.shape[1]
    few = states[-1, :: max(starts // 4, 1)]
    model = pick(models, -1, best).limited(holdout.limits)
    return Outcome(scores, forecasts[best], *free_run(model, few, holdout, steps))


def evaluate_all(
    settings: Sequence[Setting], holdout: Holdout, key: PRNGKeyArray
) -> Iterator[Outcome]:
    """The outcome of each setting in turn, as NumPy arrays, in batches that fit the device."""
    size = settings[0].reservoir.width
    batch = min(devices.search_batch(holdout.masks.size, size), 8)
    return in_batches(evaluate, settings, holdout, key, batch=batch, width=size)
