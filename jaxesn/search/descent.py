"""Gradient descent on a closed-loop loss, through the ridge solve."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._backend.tracing import pick, to_device
from ..analysis.driven import Listener
from ..analysis.exponents import growth_rates
from ..checks import as_setting, require_choice
from ..data import Dataset
from ..data.series import Series
from ..errors import DataError
from ..evaluation import ForecastObjective
from ..evaluation.holdout import Holdout
from ..models import Forecaster, RidgeRecipe
from ..models.fitting import fit_recipe
from ..models.recipes import require_own_names
from ..reservoirs import Reservoir, drive
from ..reservoirs.base import free_range
from .adam import descend

_TRACKING = 0.03  # the NMSE up to which a forecast has not lost track
_BOUNDS = {
    "spectral_radius": (1e-3, 1.6),
    "input_scale": (1e-3, 5.0),
    "bias_scale": (1e-2, 4.0),
    "leak": (5e-3, 1.0),
}


@dataclasses.dataclass(frozen=True)
class Tuned:
    """The best point of a descent, fitted to all the data.

    Attributes:
        model, state: The model, and its state after the last sample.
        settings: Its hyperparameters.
        losses: At each step, the start first: the geometric mean of the held-out closed-loop NMSE.
        loss: That of the step chosen, which with extra terms need not be the lowest.
    """

    model: Forecaster = dataclasses.field(repr=False)
    state: Float[Array, " dim"] = dataclasses.field(repr=False)
    settings: dict[str, Any]
    loss: float
    losses: Float[np.ndarray, " steps"] = dataclasses.field(repr=False)


class Task(NamedTuple):
    """What a descent minimises: the objective, and the extra terms of `tune`, if any."""

    objective: ForecastObjective
    exponent: Array | None = None
    margin: Array | None = None


def task_losses(recipe: RidgeRecipe, task: Task) -> tuple[Array, tuple[Array, Array]]:
    """What to descend, and beside it the held-out score without and with the extra terms."""
    objective, holdout = task.objective, task.objective.holdout
    models, _, (forecasts,) = objective.forecasts(recipe)
    levels = objective.levels(forecasts)
    # Once a forecast has lost track its gradient is chaos, so only the steps before that count.
    near = levels < jnp.maximum(jnp.log(_TRACKING), levels[:, :1] + 1)
    loss = jnp.where(near, levels, 0).sum() / near.sum().astype(levels.dtype)
    extra = jnp.zeros_like(loss)
    if task.exponent is not None:
        model = pick(models, 0, 0)
        size = jnp.maximum(jnp.abs(task.exponent), 1 / (holdout.horizon * model.dt))
        extra += 20 * jnp.hypot((_exponent(model, holdout) - task.exponent) / size, 0.01)
    if task.margin is not None:
        extra += 100 * jax.nn.relu(recipe.reservoir.lipschitz - 1 + task.margin)
    score = objective.score(forecasts)
    return loss + extra, (score, score + extra)


def _exponent(model: Forecaster, holdout: Holdout) -> Array:
    """The largest exponent, taken along the data, where its gradient stays bounded."""
    states = drive(Listener(model), holdout.values)[0][holdout.washout : -1]
    inputs = model.inputs_among(model.scaling.encode(holdout.values[holdout.washout + 1 :]))
    step = model.step_with

    def stretch(tangent: Array, point: tuple[Array, Any]) -> Array:
        state, given = point
        return step(state + tangent, given) - step(state, given)

    return growth_rates(stretch, 0 * states[0], (states, inputs), 1).mean() / model.dt


class _Box(eqx.Module):
    """Coordinates in which hyperparameters cannot leave their bounds: a sine between logarithms.

    Unlike a sigmoid's, its ends can be reached, and left again.
    """

    bounds: dict[str, Array]
    fixed: dict[str, Array]
    linear: frozenset[str] = eqx.field(static=True)
    """The names whose bounds are not both positive, so that they have no logarithm."""

    def values(self, point: dict[str, Array]) -> dict[str, Array]:
        values = dict(self.fixed)
        for name, angle in point.items():
            ends, share = self.bounds[name], (1 + jnp.sin(angle)) / 2
            low, high = ends if name in self.linear else jnp.log(ends)
            between = low + (high - low) * share
            values[name] = jnp.clip(between if name in self.linear else jnp.exp(between), *ends)
        return values

    def point(self, values: Mapping[str, Any]) -> dict[str, Array]:
        angles = {}
        for name, ends in jax.device_get(self.bounds).items():
            warp: Any = np.asarray if name in self.linear else np.log
            low, high = warp(ends)
            share = (warp(np.clip(values[name], *ends)) - low) / (high - low)
            angles[name] = np.arcsin(np.clip(2 * share - 1, -0.999, 0.999)).astype(ends.dtype)
        return to_device(angles)


def _apply(recipe: RidgeRecipe, values: dict[str, Any]) -> RidgeRecipe:
    own = {name: value for name, value in values.items() if name not in ("ridge", "noise")}
    return dataclasses.replace(
        recipe,
        reservoir=recipe.reservoir.replace(**own),
        ridges=values["ridge"][None],
        noise=values["noise"],
    )


@jax.jit
def _tune_slope(point: Any, box: _Box, recipe: RidgeRecipe, task: Task) -> tuple[Any, Any]:
    def losses(point: Any) -> tuple[Array, tuple[Array, Array]]:
        return task_losses(_apply(recipe, box.values(point)), task)

    return jax.grad(losses, has_aux=True)(point)


def tune(
    reservoir: Reservoir,
    series: Series,
    *,
    ridge: float = 1e-6,
    noise: float = 0.0,
    increment: bool = False,
    dt: float | None = None,
    known: Sequence[int | str] = (),
    steps: int = 40,
    learning_rate: float = 0.1,
    free: Sequence[str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    exponent: float | None = None,
    margin: float | None = None,
    washout: int | None = None,
    horizon: int | None = None,
    key: PRNGKeyArray | None = None,
    keep_outliers: bool = False,
    progress: bool = True,
) -> Tuned:
    """Descend the closed-loop error on the data's last fifth, from the given hyperparameters.

    Args:
        reservoir: Its hyperparameters are where the descent starts.
        series: As in `fit`.
        steps, learning_rate: Of Adam, whose rate falls to a tenth over the steps.
        ridge, noise: Where these start. A noise of zero has no slope, and stays zero.
        free: The names that may change: by default the reservoir's hyperparameters (an input
            scale for each channel), `ridge` and `noise`.
        bounds: (low, high) by name. By default wide, and round the start.
        exponent: The system's largest Lyapunov exponent per unit time, if known. Each 5% by which
            the model's misses it costs as much as a factor e in the error.
        margin: Keep the reservoir's Lipschitz bound below 1 − margin, so that it surely contracts.
        increment, dt, known, washout, horizon, key, keep_outliers, progress: As in `autofit` and
            `fit`.

    Returns:
        The best point of the descent, fitted to all the data. Ctrl-C keeps the best so far.

    Raises:
        DataError: If the data, a name or its bounds cannot be used.
        NumericalError: If the loss is never finite.
    """
    dtype = reservoir.dtype
    require_own_names(reservoir.hyperparameters)
    dataset = Dataset.of(series, dt=dt, known=known, channels=reservoir.inputs, dtype=dtype)
    dataset = dataset.screened(keep_outliers)[0]
    start = {name: value for name, value in reservoir.hyperparameters.items() if value is not None}
    start["ridge"] = as_setting(ridge, "ridge", dtype)
    start["noise"] = as_setting(noise, "noise", dtype)
    names = [name for name in start if name != "noise" or noise] if free is None else list(free)
    for name in (*names, *(bounds or {})):
        require_choice(name, "What is tuned", start)
    ends = {name: _bounds(reservoir, name, start[name], (bounds or {}).get(name)) for name in names}
    fixed = {name: value for name, value in start.items() if name not in ends}
    box = to_device(_Box(ends, fixed, frozenset(name for name in ends if ends[name][0] <= 0)))

    holdout = Holdout.of(dataset, washout, horizon)
    task = Task(
        ForecastObjective(holdout),
        None if exponent is None else as_setting(exponent, "exponent", dtype, low=-np.inf),
        None if margin is None else as_setting(margin, "margin", dtype, high=1),
    )
    recipe = RidgeRecipe.of(reservoir, increment=increment, key=key)
    point, loss, losses = descend(
        lambda point, _: _tune_slope(point, box, recipe, task),
        box.point(start),
        steps,
        learning_rate,
        progress,
    )
    values = jax.device_get(box.values(point))
    dataset = dataclasses.replace(dataset, washout=holdout.washout)
    model, state = fit_recipe(_apply(recipe, values), dataset)
    settings = {name: np.asarray(value).tolist() for name, value in values.items()}
    return Tuned(model, state, settings, loss, losses)


def _bounds(reservoir: Reservoir, name: str, start: Any, given: Any) -> Any:
    """Those `given`, checked; or else the usual ones, widened to hold the start."""
    rounding = float(np.finfo(reservoir.dtype).eps)
    usual = _BOUNDS | {"ridge": (rounding**2, 100.0), "noise": (rounding, 0.5)}
    own = name in reservoir.hyperparameter_bounds or name not in usual
    if given is None and own:
        given = free_range(reservoir, name)
    elif given is None:
        now, (low, high) = np.asarray(start), usual[name]
        given = now.min(initial=low, where=now > 0), now.max(initial=high)
    least = -np.inf if own else 0
    label = f"The bounds of {name}"
    ends = as_setting(given, label, reservoir.dtype, low=least, above=True, shape=(2,))
    if ends[0] >= ends[1]:
        raise DataError(f"{label} must be (low, high), not {given}.")
    return ends
