"""Gradient descent on a network's own weights."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from ..data.series import Series
from ..errors import DataError
from ..evaluation import ForecastObjective
from ..evaluation.holdout import Holdout
from ..models import Forecaster, RidgeRecipe, refit
from ..models.fitting import like
from ..reservoirs import ESN, Reservoir
from ..reservoirs.wrapper import Wrapper
from .adam import descend
from .descent import Task, Tuned, task_losses


def _core(reservoir: Any) -> Any:
    return _core(reservoir.reservoir) if isinstance(reservoir, Wrapper) else reservoir


def _weights(reservoir: Reservoir) -> tuple[Array, ...]:
    esn = _core(reservoir)
    return esn.weights.values, esn.input_rows, esn.bias


@jax.jit
def _finetune_slope(point: Any, recipe: RidgeRecipe, task: Task, key: Array) -> tuple[Any, Any]:
    def losses(point: Any, task: Task) -> tuple[Array, tuple]:
        return task_losses(eqx.tree_at(lambda r: _weights(r.reservoir), recipe, point), task)

    practice = Task(ForecastObjective(task.objective.holdout.practice(key)))
    gradient = jax.grad(losses, has_aux=True)(point, practice)[0]
    # Entries that are zero are padding, or connections that the network does not have.
    gradient = (jnp.where(point[0] == 0, 0, gradient[0]), *gradient[1:])
    return gradient, losses(lax.stop_gradient(point), task)[1]


def finetune(
    model: Forecaster,
    series: Series,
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

    Args:
        model: Built on an `ESN`. Its settings, limits and known inputs stay as they are.
        series: As in `fit`.
        steps, learning_rate, horizon, progress: As in `tune`.
        key: For the starts, and for the noise of training; a fixed one by default.

    Returns:
        The best network of the descent, fitted to all the data.

    Raises:
        DataError: If the reservoir is no `ESN`, or the data cannot be used.
        NumericalError: If the loss is never finite.
    """
    key = jax.random.key(0) if key is None else key
    esn = _core(model.reservoir)
    if not isinstance(esn, ESN):
        raise DataError(f"finetune needs an ESN, not a {type(esn).__name__}.")
    recipe, dataset = like(model, series, key=key)
    task = Task(ForecastObjective(Holdout.of(dataset, dataset.washout, horizon)))
    point, loss, losses = descend(
        lambda point, step: _finetune_slope(point, recipe, task, jax.random.fold_in(key, step)),
        _weights(esn),
        steps,
        learning_rate,
        progress,
    )
    network = dataclasses.replace(eqx.tree_at(_weights, esn, point), recipe=None)
    if esn.spectral_radius is not None:  # the stored matrix keeps a radius of one
        radius = network.weights.spectral_radius()
        network = dataclasses.replace(network, weights=network.weights.divided_by(radius))
        network = network.replace(spectral_radius=radius * esn.spectral_radius)
    settings = jax.tree.map(lambda value: value.tolist(), network.hyperparameters)
    whole = network if model.reservoir is esn else eqx.tree_at(_core, model.reservoir, network)
    return Tuned(*refit(model, series, whole, key=key), settings, loss, losses)
