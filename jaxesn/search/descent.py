"""Gradient descent on a closed-loop loss, through the ridge solve."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..analysis import growth_rates
from ..checks import DataError, NumericalError, as_count, as_setting, require_choice, to_device
from ..embedding import Listener
from ..progress import bar
from ..reservoirs import Reservoir, drive
from ..series import as_series_list
from ..training import Forecaster, fit
from ..training.fitting import fit_samples
from ..training.forecasting import closed_loop, listen
from .evaluation import closed_loop_score, running_level
from .holdout import Holdout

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
    holdout: Holdout
    carry: Array
    dt: Array
    key: Array
    exponent: Array | None = None
    margin: Array | None = None


def task_losses(
    reservoir: Reservoir, ridge: Array, noise: Array, task: Task
) -> tuple[Array, tuple]:
    """What to descend, and beside it the held-out score without and with the extra terms."""
    holdout = task.holdout
    model, _ = fit_samples(reservoir, holdout.samples, ridge, noise, task.key, task.carry, task.dt)
    states = listen(model, holdout.recent, None, None, False)
    forecasts = jax.checkpoint(closed_loop, static_argnums=2)(model, states, holdout.horizon)[0]
    level = running_level(forecasts, holdout)
    # Once a forecast has lost track its gradient is chaos, so only the steps before that count.
    near = level < jnp.maximum(jnp.log(0.03), level[:, :1] + 1)
    extra = jnp.zeros_like(ridge)
    if task.exponent is not None:
        size = jnp.maximum(jnp.abs(task.exponent), 1 / (holdout.horizon * task.dt))
        extra += 20 * jnp.hypot((_exponent(model, holdout) - task.exponent) / size, 0.01)
    if task.margin is not None:
        extra += 100 * jax.nn.relu(reservoir.lipschitz - 1 + task.margin)
    score = closed_loop_score(forecasts, holdout)
    return jnp.where(near, level, 0).sum() / near.sum().astype(level.dtype) + extra, (
        score,
        score + extra,
    )


def _exponent(model: Forecaster, holdout: Holdout) -> Array:
    """The largest exponent, taken along the data, where its gradient stays bounded."""
    samples = holdout.samples
    states = drive(Listener(model), samples.scaling.decode(samples.inputs))[0][holdout.washout :]
    growth = growth_rates(lambda v, x: model.step(x + v) - model.step(x), 0 * states[0], states, 1)
    return growth.mean() / model.dt


@functools.cache
def _adam() -> tuple[Any, Callable[..., tuple[Any, Any]]]:
    """The optimiser and its step, made once so that a second descent compiles nothing."""
    import optax

    clipping = optax.zero_nans(), optax.clip(1e6), optax.clip_by_global_norm(3)
    optimizer = optax.chain(*clipping, optax.scale_by_adam(0.7, 0.95))

    def move(point: Any, gradient: Any, memory: Any, rate: float) -> tuple[Any, Any]:
        change, memory = optimizer.update(gradient, memory)
        return jax.tree.map(lambda x, dx: x - rate * dx, point, change), memory

    return optimizer, jax.jit(move)


def descend(
    slope: Callable[[Any, int], tuple[Any, Any]], start: Any, steps: int, rate: float, show: bool
) -> tuple[Any, float, np.ndarray]:
    """Adam, with `slope(point, step)` giving a gradient and both scores. Ctrl-C keeps the best."""
    import optax

    rate = float(as_setting(rate, "learning_rate", float, above=True))
    steps = as_count(steps, "steps")
    schedule, (optimizer, move) = optax.cosine_decay_schedule(rate, steps, 0.1), _adam()
    point, memory, losses, best = start, optimizer.init(start), [], (np.inf, np.nan, start)
    try:
        with bar("Descending", steps + 1, show) as advance:
            for step in range(steps + 1):
                gradient, (score, total) = slope(point, step)
                losses.append(float(np.exp(score)))
                best = min(best, (float(total), losses[-1], point), key=lambda entry: entry[0])
                point, memory = move(point, gradient, memory, float(schedule(step)))
                advance(f"loss {best[1]:.3g}")
    except KeyboardInterrupt:
        if not losses:
            raise
    if not np.isfinite(best[0]):
        raise NumericalError("The loss was never finite. Start from a larger ridge.")
    return best[2], best[1], np.array(losses)


class _Box(eqx.Module):
    """Coordinates in which hyperparameters cannot leave their bounds: a sine between logarithms.

    Unlike a sigmoid's, its ends can be reached, and left again.
    """

    bounds: dict[str, Array]
    fixed: dict[str, Array]

    def values(self, point: dict[str, Array]) -> dict[str, Array]:
        def value(angle: Array, ends: Array) -> Array:
            low, high = jnp.log(ends)
            return jnp.clip(jnp.exp(low + (high - low) * (1 + jnp.sin(angle)) / 2), *ends)

        return self.fixed | jax.tree.map(value, point, self.bounds)

    def point(self, values: Mapping[str, Any]) -> dict[str, Array]:
        def angle(value: Any, ends: Array) -> Any:
            low, high = np.log(ends)
            share = (np.log(np.clip(value, *np.asarray(ends))) - low) / (high - low)
            return np.arcsin(np.clip(2 * share - 1, -0.999, 0.999)).astype(ends.dtype)

        return to_device({name: angle(values[name], ends) for name, ends in self.bounds.items()})


def _apply(reservoir: Reservoir, values: dict[str, Any]) -> tuple[Reservoir, Any, Any]:
    own = {name: value for name, value in values.items() if name not in ("ridge", "noise")}
    return reservoir.replace(**own), values["ridge"], values["noise"]


@eqx.filter_jit
def _tune_slope(point: Any, box: _Box, reservoir: Reservoir, task: Task) -> tuple[Any, Any]:
    return jax.grad(lambda p: task_losses(*_apply(reservoir, box.values(p)), task), has_aux=True)(
        point
    )


def tune(
    reservoir: Reservoir,
    series: Any,
    *,
    ridge: float = 1e-6,
    noise: float = 0.0,
    increment: bool = False,
    dt: float = 1.0,
    steps: int = 40,
    learning_rate: float = 0.1,
    free: Sequence[str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    exponent: float | None = None,
    margin: float | None = None,
    washout: int | None = None,
    horizon: int | None = None,
    key: PRNGKeyArray | None = None,
    progress: bool = True,
) -> Tuned:
    """Descend the closed-loop error on the data's last fifth, from the given hyperparameters.

    Args:
        ridge, noise: Where these start. A noise of zero has no slope, and stays zero.
        free: The names that may change: by default the reservoir's hyperparameters (an input
            scale for each channel), `ridge` and `noise`.
        bounds: (low, high) by name, both positive. By default wide, and round the start.
        exponent: The system's largest Lyapunov exponent per unit time, if known. Each 5% by which
            the model's misses it costs as much as a factor e in the error.
        margin: Keep the reservoir's Lipschitz bound below 1 − margin, so that it surely contracts.
        increment, dt, washout, horizon, key: As in `fit` and `autofit`.
    """
    dtype, eps = reservoir.dtype, float(np.finfo(reservoir.dtype).eps)
    items = list(map(np.asarray, as_series_list(series, channels=reservoir.inputs, dtype=dtype)))
    start = {name: value for name, value in reservoir.hyperparameters.items() if value is not None}
    start |= {
        "ridge": as_setting(ridge, "ridge", dtype),
        "noise": as_setting(noise, "noise", dtype),
    }
    usual = _BOUNDS | {"ridge": (eps**2, 100.0), "noise": (eps, 0.5)}
    names = [n for n in start if n != "noise" or noise] if free is None else list(free)
    for name in (*names, *(bounds or {})):
        require_choice(name, "What is tuned", start)
    ends = {}
    for name in names:
        now, (low, high) = np.asarray(start[name]), usual.get(name, (1e-3, 1e3))
        given = (bounds or {}).get(
            name, (now.min(initial=low, where=now > 0), now.max(initial=high))
        )
        ends[name] = as_setting(given, f"The bounds of {name}", dtype, above=True, shape=(2,))
        if ends[name][0] >= ends[name][1]:
            raise DataError(f"The bounds of {name} must be (low, high), not {given}.")
    box = to_device(_Box(ends, {name: value for name, value in start.items() if name not in ends}))
    task = task_for(Holdout.of(items, washout, horizon), increment, dt, key)._replace(
        exponent=None if exponent is None else as_setting(exponent, "exponent", dtype, low=-np.inf),
        margin=None if margin is None else as_setting(margin, "margin", dtype, high=1),
    )
    point, loss, losses = descend(
        lambda point, _: _tune_slope(point, box, reservoir, task),
        box.point(start), steps, learning_rate, progress,
    )  # fmt: skip
    values = jax.device_get(box.values(point))
    network, ridge, noise = _apply(reservoir, values)
    fitted = fit(
        network, items, ridge=ridge, noise=noise, increment=increment, dt=dt, key=task.key,
        washout=task.holdout.washout,
    )  # fmt: skip
    return Tuned(*fitted, {name: value.tolist() for name, value in values.items()}, loss, losses)


def task_for(holdout: Holdout, increment: bool, dt: Any, key: Any) -> Task:
    dtype = holdout.truth.dtype
    carry, key = np.asarray(bool(increment), dtype), jax.random.key(0) if key is None else key
    return to_device(Task(holdout, carry, as_setting(dt, "dt", dtype, above=True), key))
