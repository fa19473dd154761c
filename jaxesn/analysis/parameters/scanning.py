"""`bifurcations`: a model's runs at many values of its parameter."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..._backend import devices
from ..._backend.batches import in_batches
from ..._backend.tracing import is_concrete, staged
from ...checks import as_count, as_float, require_finite
from ...data.channels import as_channels
from ...data.statistics import mean_period
from ...errors import DataError
from ...models import Forecaster
from ...models.forecaster import require_forecaster
from ...models.model import unnamed
from ..exponents import exponents_wanted, growth_rates
from .branches import branches
from .result import Bifurcations
from .runs import Ground, run
from .tipping import tipping

_STARTS, _POINTS = 2, 64  # runs at each value, and the points that each adds to the diagram
_LONGEST_PERIOD = 16
_SAME = 2e-3  # standard deviations, within which a point repeats another
_LEAST_FOR_FLOW = 8.0  # samples in a period
_FURTHEST = 3.0  # times the trained range
_DISAGREEING = 0.05  # of a step's size, beyond what the members disagree by within the data


def bifurcations(
    model: Forecaster,
    values: Float[ArrayLike, " values"],
    *,
    channel: int | str = 0,
    k: int | None = None,
    steps: int = 6000,
) -> Bifurcations:
    """Follow a model's attractor and its equilibria along its control parameter.

    No guard holds these runs in range, so a collapse shows.

    Args:
        model: From `autofit` with `parameters`.
        values: Those of the parameter, within the data or beyond them.
        channel: The one for the diagram, by name or index.
        k: How many Lyapunov exponents: by default two, or one for one channel.
        steps: The length of each run. The first half is left out of the diagram. Just past a crisis
            an attractor's ghost lasts long, so short runs put the tipping point late.

    Returns:
        The `Bifurcations`.

    Raises:
        DataError: If the model has no parameter, an argument cannot be used, or the call is under
            a transformation.
    """
    require_forecaster(model)
    if model.variation is None:
        raise DataError("bifurcations needs a model from autofit(series, parameters=...).")
    if not is_concrete(model, values):
        raise DataError("bifurcations decides as it goes, so it cannot be traced. Use model.at.")
    grid = np.unique(as_float(values, "values", model.dtype))
    require_finite(grid, "values")
    if len(grid) < 2:
        raise DataError("Give two values of the parameter or more. For one, use model.at.")
    (shown,) = as_channels([channel], model.channels - 1, model.names and model.names[:-1])
    model, steps = unnamed(model.without_blend()), as_count(steps, "steps", 4 * _POINTS)
    assert model.variation is not None
    examples, ground = np.asarray(model.variation.examples), Ground.of(model, _STARTS)
    size = model.reservoir.size - 1
    k = exponents_wanted(min(2, model.channels - 1) if k is None else k, size)
    batch = min(devices.search_batch(_STARTS * steps, size), len(grid))
    points = [staged(np.asarray(value)) for value in (*grid, *np.asarray(ground.values))]
    rows = in_batches(_scanned(k, steps), points, model, ground, shown, batch=batch, width=size)
    lost, runs, exponents, doubts = map(np.array, zip(*rows, strict=True))
    usual = doubts[len(grid) :].max()
    lost, runs, exponents, doubts = (x[: len(grid)] for x in (lost, runs, exponents, doubts))

    is_flow = mean_period(list(examples[:, :, :-1])) > _LEAST_FOR_FLOW
    same = _SAME * float(model.spread[shown])
    marks = np.array([[_marks(own, is_flow, same) for own in each] for each in runs])
    marks[lost], exponents[lost] = np.nan, np.nan
    low, high = np.asarray(model.fitting.extent)[:, -1].tolist()
    ways = [(low, grid[0])] * bool(grid[0] < low) + [(high, grid[-1])] * bool(grid[-1] > high)
    outside = np.maximum(low - grid, grid - high) > _FURTHEST * (high - low)
    return Bifurcations(
        values=grid,
        diagram=marks.reshape(len(grid), -1),
        channel=shown,
        periods=np.array([max(_period(x, same) for x in own) for own in marks]),
        exponents=exponents,
        lost=lost,
        tipping=[found for way in ways if (found := tipping(model, *way, steps))],
        branches=branches(model, float(grid[0]), float(grid[-1])),
        trained=(low, high),
        too_far=outside | ~(doubts < usual + _DISAGREEING),
    )


@functools.cache  # so that a second call compiles nothing
def _scanned(k: int, steps: int) -> Any:
    def at_value(value: Array, model: Forecaster, ground: Ground, channel: int) -> tuple:
        fixed = model.at(value)
        lost, state, values = run(fixed, ground, value, steps, channel)
        growth = growth_rates(lambda x, _: fixed.step(x), state, None, k, steps)
        assert values is not None
        exponents = growth[steps // 20 :].mean(axis=0) / fixed.dt
        return lost, values[:, steps // 2 :], exponents, _disagreement(model, ground, value)

    return at_value


def _disagreement(model: Forecaster, ground: Ground, value: Array) -> Array:
    """The scatter of the members' next steps from the data, as a share of the size of a step."""
    assert model.variation is not None
    windows = ground.windows.reshape(-1, *ground.windows.shape[2:])
    every = Ground(ground.values[:1], windows[None], ground.extent, ground.trend)

    def predicted(member: Forecaster) -> Array:
        fixed = member.at(value)
        return fixed.scaling.encode(jax.vmap(fixed.observe)(every.states(fixed, value)))

    stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), *model.variation.members)
    guesses = devices.map_over(predicted, stack)
    steps = jnp.diff(model.at(value).scaling.encode(windows), axis=1)
    steered = ~model.is_known[:-1]
    return jnp.sqrt(guesses.var(axis=0)[:, steered].mean() / jnp.mean(steps[..., steered] ** 2))


def _marks(values: np.ndarray, is_flow: bool, same: float) -> np.ndarray:
    """The last points for the diagram. A maximum is that of the parabola through three samples."""
    if is_flow and np.ptp(values[len(values) // 2 :]) > same:
        before, middle, after = values[:-2], values[1:-1], values[2:]
        peaks = (middle > before) & (middle >= after)
        bend, slope = (2 * middle - before - after)[peaks], (after - before)[peaks]
        values = middle[peaks] + slope**2 / (8 * bend)
    values = values[-_POINTS:]
    return np.pad(values, (_POINTS - len(values), 0), constant_values=np.nan)


def _period(marks: np.ndarray, same: float) -> int:
    marks = marks[np.isfinite(marks)]
    for period in range(1, min(_LONGEST_PERIOD, len(marks) // 3) + 1):
        if np.abs(marks[period:] - marks[:-period])[-2 * _LONGEST_PERIOD :].max() < same:
            return period
    return 0
