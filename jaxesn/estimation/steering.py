"""Steering a model by its known inputs: model-predictive control."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from .._backend import devices, rollouts
from .._backend.linalg import matmul
from .._backend.tracing import array_module, is_concrete, staged
from ..checks import as_count, as_float, as_setting
from ..errors import DataError
from ..models import Forecaster
from ..models.forecaster import require_forecaster
from ..models.model import State, as_limits, as_states, unnamed

_FIRST_ROUNDS, _LATER_ROUNDS = 50, 3  # at most; a later plan starts from the one before
_SETTLED = 1e-2  # a share of the cost, by less than which a round lowers it
_STRIDES = np.array([0, 0.03, 0.1, 0.3, 0.6, 1])  # the shares of a Newton step that are tried
_LEAST_EFFORT = 1e-7  # keeps the Newton system regular where an input has no effect


class _Task(eqx.Module):
    """What is to be steered where, in the data's units.

    Attributes:
        path: The wanted values of the channels that are not known; NaN where any will do.
        bounds: The least and the greatest of each input.
    """

    model: Forecaster
    path: Float[Array, "time outputs"]
    bounds: Float[Array, "2 inputs"]
    effort: Float[Array, ""]

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The channels that are steered, and those that steer."""
        return np.flatnonzero(~self.model.is_known), np.flatnonzero(self.model.is_known)

    def scaled(self, values: Array, channels: np.ndarray) -> Array:
        """Values of some channels, in the model's units."""
        return jax.tree.map(lambda x: x[channels], self.model.scaling).encode_gaps(values)

    def row(self, outputs: Array, inputs: Array) -> Float[Array, " channels"]:
        return jnp.concatenate([outputs, inputs])[np.argsort(np.concatenate(self.places))]

    def run(self, state: State, measured: Array, inputs: Array) -> Array:
        """The rows that these inputs lead to. The first has any values that were `measured`."""
        given = jnp.full((len(inputs), len(measured)), jnp.nan, measured.dtype).at[0].set(measured)
        free = self.model.unguarded()  # a limit has no slope to steer by
        return rollouts.scan(free.advance, state, jax.vmap(self.row)(given, inputs))[1]

    def misses(self, rows: Array, time: Array) -> Array:
        """What is to be small, each in its channel's standard deviations."""
        model, (outputs, inputs) = self.model, self.places
        times = jnp.minimum(time + jnp.arange(len(rows)), len(self.path) - 1)
        wanted = self.scaled(self.path[times], outputs)
        unit = jnp.where(model.spread > 0, model.spread / model.scaling.scale, 1)
        errors = (rows[:, outputs] - jnp.nan_to_num(wanted)) / unit[None, outputs]
        used = ((rows - model.scaling.encode(model.mean)[None]) / unit[None])[:, inputs]
        weight = jnp.sqrt(jnp.maximum(self.effort, _LEAST_EFFORT))
        return jnp.append(jnp.where(jnp.isnan(wanted), 0, errors), weight * used)


class Plan(eqx.Module):
    """The inputs to apply from now on, and what the model expects of them.

    Apply `inputs[0]`, measure, and call `after`.

    Attributes:
        inputs: A row of the model's `known` channels for each coming sample, in the data's units.
        values: The other channels in those rows. A row's inputs act on the rows after it.
        cost: The mean square miss over those rows, with the effort, in standard deviations.
        time: The samples since the first plan, and so the place along a path.
    """

    inputs: Float[Array, "horizon inputs"]
    values: Float[Array, "horizon outputs"]
    cost: Float[Array, ""]
    time: Int[Array, ""]
    task: _Task = eqx.field(repr=False)
    state: State = eqx.field(repr=False)
    rows: Float[Array, "horizon channels"] = eqx.field(repr=False)

    def after(self, measured: Float[ArrayLike, " outputs"]) -> "Plan":
        """The plan one sample later.

        Args:
            measured: The channels that are not known, a sample after `inputs[0]` was applied. Where
                one is NaN, the model's own prediction stands in.

        Raises:
            DataError: If there are not as many values as such channels, or one is infinite.
        """
        outputs = _as_outputs(self.task.model, measured, "measured", most_axes=1)
        with devices.for_stepping((self, outputs), self.task.model.dimension):
            return _replanned(self, outputs)


def control(
    model: Forecaster,
    state: Float[ArrayLike, " dim"],
    target: Float[ArrayLike, "*time outputs"],
    *,
    horizon: int = 25,
    bounds: Any = None,
    effort: ArrayLike = 1e-3,
) -> Plan:
    """Plan the inputs that steer a model to a point, or along a path.

    It minimises the squared misses over the horizon, plus `effort` times the squared distances of
    the inputs from their training mean, all in standard deviations. The method is Gauss and
    Newton's, through the model's closed loop, so the optimum is local. It passes through `jit` and
    `vmap`.

    Args:
        model: A forecaster with `known` channels, which are the inputs. They must have varied in
            its training data, and not as a function of the other channels.
        state: Where it is, as from `synchronize`.
        target: A value for each of the other channels, in their order; or a row of them for each
            coming sample, of which the last then holds. NaN leaves a value free.
        horizon: The samples to plan. It must be long enough for the inputs to take effect.
        bounds: `(low, high)`, each one number or one for each input. By default they are the range
            of the training data, beyond which the model only guesses.
        effort: More gives gentler inputs, and less noise in them.

    Returns:
        The `Plan`. Its `after` plans again as each measurement comes.

    Raises:
        DataError: If the model has no known channels, or an argument does not suit it.
    """
    require_forecaster(model)
    if not model.known:
        raise DataError("The model has no inputs to steer by. Fit it with known=, naming them.")
    start, model = as_states(model, state), model.without_blend()
    if start.ndim > 1:
        raise DataError(f"Give one state, not shape {start.shape}. Use jax.vmap for several.")
    path = _as_outputs(model, target, "target", most_axes=2)
    if is_concrete(path) and np.isnan(path).all():
        raise DataError("The target is all NaN, so there is nothing to steer towards.")
    if bounds is None and model.fitting.extent is None:
        raise DataError("This model does not hold the range of its training data. Give bounds.")
    if bounds is None:
        bounds = array_module(model).asarray(model.fitting.extent)[:, list(model.known)]
    limits = as_limits(bounds, len(model.known), model.dtype)
    weight, horizon = as_setting(effort, "effort", model.dtype), as_count(horizon, "horizon", 2)
    with devices.for_stepping((model, start), model.dimension):
        return _first_plan(unnamed(model), start, path, limits, weight, horizon)


def _as_outputs(model: Forecaster, value: Any, name: str, most_axes: int) -> Any:
    values, count = as_float(value, name, model.dtype), model.channels - len(model.known)
    if count == 1 and values.ndim < most_axes:
        values = values[..., None]
    if not 0 < values.ndim <= most_axes or values.shape[-1] != count or values.size == 0:
        raise DataError(
            f"{name} must have a value for each of the {count} channels that are not known, but "
            f"has shape {values.shape}."
        )
    if is_concrete(values) and np.isinf(values).any():
        raise DataError(f"{name} has an infinite value. Give NaN for one that is to be left out.")
    return values


@jax.jit(static_argnums=5)
def _first_plan(
    model: Forecaster, state: Array, path: Array, bounds: Array, effort: Array, horizon: int
) -> Plan:
    task = _Task(model, jnp.atleast_2d(path), bounds, effort)
    steering = task.places[1]
    idle = task.scaled(jnp.clip(model.mean[steering], *bounds), steering)
    unmeasured = jnp.full(path.shape[-1], jnp.nan, model.dtype)
    inputs, time = jnp.tile(idle, (horizon, 1)), staged(np.int32(0))
    return _planned(task, model.split(state), unmeasured, inputs, time, _FIRST_ROUNDS)


@jax.jit
def _replanned(plan: Plan, measured: Array) -> Plan:
    task, (outputs, inputs) = plan.task, plan.task.places
    state = task.model.advance(plan.state, plan.rows[0])[0]
    scaled = task.scaled(measured, outputs)
    shifted = jnp.concatenate([plan.rows[1:], plan.rows[-1:]])[:, inputs]
    return _planned(task, state, scaled, shifted, plan.time + 1, _LATER_ROUNDS)


def _planned(
    task: _Task, state: State, measured: Array, inputs: Array, time: Array, rounds: int
) -> Plan:
    outputs, steering = task.places
    low, high = jnp.tile(task.scaled(task.bounds, steering), len(inputs))

    def misses(flat: Array) -> Array:
        return task.misses(task.run(state, measured, flat.reshape(inputs.shape)), time)

    def improve(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, flat, _ = loop
        slopes, now = jax.jacfwd(lambda x: (misses(x),) * 2, has_aux=True)(flat)
        step = _newton_step(slopes, now, flat <= low, flat >= high)
        strides = _STRIDES.astype(flat.dtype)[:, None]
        trials = jnp.clip(flat[None] + strides * step[None], low[None], high[None])
        costs = jnp.nan_to_num(jnp.sum(jax.vmap(misses)(trials) ** 2, axis=1), nan=jnp.inf)
        return count + 1, trials[costs.argmin()], costs.min() < (1 - _SETTLED) * costs[0]

    first = jnp.int32(0), inputs.ravel(), jnp.array(True)
    flat = lax.while_loop(lambda loop: (loop[0] < rounds) & loop[2], improve, first)[1]
    rows = task.run(state, measured, flat.reshape(inputs.shape))
    values = task.model.scaling.decode(rows)
    applied = jnp.clip(values[:, steering], *task.bounds[:, None])  # against rounding
    cost = jnp.sum(task.misses(rows, time) ** 2) / len(rows)
    return Plan(applied, values[:, outputs], cost, time, task, state, rows)


def _newton_step(slopes: Array, misses: Array, at_low: Array, at_high: Array) -> Array:
    """That of the inputs which are not pressed against a bound; zero if it is not finite."""
    gradient = matmul(slopes.T, misses)
    free = ~((at_low & (gradient > 0)) | (at_high & (gradient < 0)))
    curvature = jnp.where(jnp.outer(free, free), matmul(slopes.T, slopes), jnp.diag(~free))
    return jnp.nan_to_num(-jnp.linalg.solve(curvature, jnp.where(free, gradient, 0)), posinf=0)
