"""Forecasts with intervals, from one model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .._backend import devices
from .._backend.padding import unpad
from ..checks import as_setting
from ..errors import DataError
from .calibration import HIGHEST_LEVEL
from .forecaster import Forecaster, given_or
from .forecasting import Known, as_request, padded_steps, report
from .loops import blended_loop, guarded_loop, noisy_runs, shocks
from .model import unnamed

PAIRS = 4  # of runs with opposite noise, whose spread widens the intervals of a free run


class Interval(NamedTuple):
    """A forecast and the ends of its interval, in the data's units."""

    values: Float[Array, "*starts steps channels"]
    lower: Float[Array, "*starts steps channels"]
    upper: Float[Array, "*starts steps channels"]


def intervals(
    model: Forecaster,
    state: Float[ArrayLike, "*starts dim"],
    steps: int,
    level: ArrayLike = 0.9,
    *,
    known: Known | None = None,
) -> Interval:
    """`forecast`, with the interval in which each sample is expected.

    An interval is wider where the possible outcomes lie further apart: noisy runs of the model, or
    all that its blend weighs. Held-out errors set its scale at each lead time.

    Args:
        model: From `autofit`, which calibrates it.
        state: After the last sample that was observed, or a stack of such states.
        steps: The number of samples to forecast.
        level: The share of values that the intervals are to hold, up to 0.995.
        known: As in `forecast`, but for the model's own `known` channels alone. A value that is
            given has no interval round it.

    Returns:
        The `Interval`. It keeps within the model's limits.

    Raises:
        DataError: If the model has no calibration, or as `forecast` does.
    """
    start, steps, given = as_request(model, state, steps, known)
    if model.calibration is None:
        raise DataError(
            "This model has no held-out errors to make intervals from. Take one from autofit, or "
            "make an ensemble of it."
        )
    if known is not None and len(known.keys()) > len(model.known):
        raise DataError("Intervals take the coming values of the model's own known channels alone.")
    level = as_setting(level, "level", model.dtype, high=HIGHEST_LEVEL, above=True)
    size, padded, count = padded_steps((model, start, level), steps, given)
    noise = shocks(size, model.channels, 0 if model.blend else PAIRS, model.dtype)
    interval, moved = _intervals(unnamed(model), start, noise, level, padded, count)
    interval = Interval(*(unpad(part, steps, axis=-2) for part in interval))
    report(model, interval.values, moved, given)
    return interval


@jax.jit
def _intervals(
    model: Forecaster,
    state: Array,
    noise: Array,
    level: Array,
    given: Array | None,
    count: Array | None,
) -> tuple[Interval, Array | None]:
    if state.ndim > 1:
        return devices.map_over(
            lambda pair: _intervals(model, pair[0], noise, level, pair[1], count), (state, given)
        )
    assert model.calibration is not None
    steps = noise.shape[1]
    if model.blend is None:
        values, moved, _ = guarded_loop(model, state, steps, given, count)
        spreads = spread_round(values, noisy_runs(model, state, noise, given, count))
        widths = model.calibration.widths(spreads, level)
    else:
        values, moved, _, spreads = blended_loop(model, state, steps, given, count)
        made = jnp.maximum(model.blend.history(state).age - 1, 0)
        widths = model.calibration.widths(spreads, level, made)
    ends = [values - widths, values + widths]
    if model.limits is not None:
        ends = [jnp.clip(end, model.limits[:1], model.limits[1:]) for end in ends]
    return Interval(values, *(given_or(given, end) for end in ends)), moved


def spread_round(
    values: Float[Array, "*starts steps channels"],
    runs: Float[Array, "*starts runs steps channels"],
) -> Float[Array, "*starts steps channels"]:
    """The mean distance of some runs from a forecast."""
    return abs(runs - values[..., None, :, :]).mean(axis=-3)
