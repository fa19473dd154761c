"""Gradient descent on a network's own weights."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from ..checks import DataError
from ..reservoirs import ESN, Reservoir
from ..reservoirs.wrapper import Wrapper
from ..series import as_series_list
from ..training import Forecaster, refit
from ..training.forecaster import require_forecaster
from .descent import Task, Tuned, descend, task_for, task_losses
from .holdout import Holdout


def _core(reservoir: Any) -> Any:
    return _core(reservoir.reservoir) if isinstance(reservoir, Wrapper) else reservoir


def _weights(reservoir: Reservoir) -> tuple[Array, ...]:
    esn = _core(reservoir)
    return esn.weights.values, esn.input_rows, esn.bias


@eqx.filter_jit
def _finetune_slope(point: Any, model: Forecaster, task: Task, key: Array) -> tuple[Any, Any]:
    def losses(point: Any, task: Task) -> tuple[Array, tuple]:
        network = eqx.tree_at(_weights, model.reservoir, point)
        return task_losses(network, model.fitting.ridge, model.fitting.noise, task)

    practice = task._replace(holdout=task.holdout.practice(key))
    gradient = jax.grad(losses, has_aux=True)(point, practice)[0]
    # Entries that are zero are padding, or connections that the network does not have.
    gradient = (jnp.where(point[0] == 0, 0, gradient[0]), *gradient[1:])
    return gradient, losses(lax.stop_gradient(point), task)[1]


def finetune(
    model: Forecaster,
    series: Any,
    *,
    steps: int = 60,
    learning_rate: float = 0.01,
    horizon: int | None = None,
    key: PRNGKeyArray | None = None,
    progress: bool = True,
) -> Tuned:
    """Descend on the entries of A, W_in and b, back through time and through the ridge solve.

    Each step solves for the readout anew and forecasts from random starts in the data's first four
    fifths. The last fifth only chooses the step to keep. Memory holds one chunk of states.
    """
    require_forecaster(model)
    esn, how = _core(model.reservoir), model.fitting
    if not isinstance(esn, ESN) or not (how.standardize and how.intercept):
        raise DataError("finetune needs an ESN, fitted with standardize and intercept on.")
    items = list(map(np.asarray, as_series_list(series, channels=esn.inputs, dtype=esn.dtype)))
    holdout = Holdout.of(items, int(how.washout), horizon)
    task = task_for(holdout, model.carry is not None, model.dt, key)
    point, loss, losses = descend(
        lambda point, step: _finetune_slope(point, model, task, jax.random.fold_in(task.key, step)),
        _weights(esn), steps, learning_rate, progress,
    )  # fmt: skip
    network = dataclasses.replace(eqx.tree_at(_weights, esn, point), recipe=None)
    if esn.spectral_radius is not None:  # the stored matrix keeps a radius of one
        radius = network.weights.spectral_radius()
        network = dataclasses.replace(network, weights=network.weights.divided_by(radius))
        network = network.replace(spectral_radius=radius * esn.spectral_radius)
    settings = jax.tree.map(lambda value: value.tolist(), network.hyperparameters)
    whole = network if model.reservoir is esn else eqx.tree_at(_core, model.reservoir, network)
    return Tuned(*refit(model, items, whole, key=task.key), settings, loss, losses)
