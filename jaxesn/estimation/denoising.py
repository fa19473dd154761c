"""Taking the noise out of a series, by what a model knows of its dynamics."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from .._backend import devices
from .._backend.padding import closely_padded_length, pad, unpad
from .._backend.tracing import array_module, is_concrete, staged
from ..data.series import Series, is_several
from ..models import Forecaster
from ..models.forecaster import require_forecaster
from ..models.model import as_observations, unnamed
from ..models.screening import require_familiar
from .filtering import deviations, sweep
from .recursions import Belief
from .state_space import StateSpace
from .tweedie import by_tweedie

_START_VARIANCES = (1.0, 0.1, 0.01, 0.001)  # in each pass, round the start that the last one found
_LOST = 1.0  # the total variance in a gap, at which a filter knows no more than the data's spread


class Denoised(NamedTuple):
    """A series without its noise. For a 3-D array of series, each has a leading axis.

    Attributes:
        values: The best estimate of each sample, gaps included, in the data's units.
        errors: Their standard deviations.
        states: The model's coordinates at each sample. Those of a state-space model are its
            channels, standardised, and then the hidden ones. A network's are its states.
    """

    values: Float[Array, "time channels"]
    errors: Float[Array, "time channels"]
    states: Float[Array, "time coordinates"]


def denoise(model: Forecaster, series: Series) -> Any:
    """Clean a series and fill its gaps, drawing on the samples both before and after each one.

    A state-space model runs its Kalman smoother, which passes through `jit`, `vmap` and `grad`. A
    network has no estimate of the true state, so it moves each sample the way that lowers its own
    one-step errors, which takes out less.

    Args:
        model: A forecaster, such as `autofit` gives.
        series: `(time, channels)` with as much noise as the model's own data, or several such
            series as a list or a 3-D array. NaN is a gap.

    Returns:
        The `Denoised` series; for a list of series, a list of them.

    Raises:
        DataError: If the series does not suit the model.

    Warns:
        BadSampleWarning: If missing-value codes or wild samples were made gaps.
    """
    require_forecaster(model)
    model = model.without_blend()
    items = as_observations(model, series, "series")
    require_familiar(model, items, "series")
    one = _smoothed if isinstance(model, StateSpace) else by_tweedie
    found = [Denoised(*one(unnamed(model), item)) for item in items]  # type: ignore[arg-type]
    if not is_several(series, model.channels):
        return found[0]
    if isinstance(series, list | tuple):
        return found
    return Denoised(*map(jnp.stack, zip(*found, strict=True)))


def _smoothed(model: StateSpace, values: Any) -> list[Array]:
    length = len(values)
    size = closely_padded_length(length) if is_concrete(model, values) else length
    padded = pad(array_module(values).asarray(values), size, np.nan)
    with devices.for_stepping((model, values[:1]), model.dimension):
        parts = _smooth(model, padded, staged(np.int32(length)))
    return [unpad(part, length) for part in parts]


@jax.jit
def _smooth(model: StateSpace, values: Array, count: Int[Array, ""]) -> tuple[Array, Array, Array]:
    """The filter is lost at first, so it is run again from where its smoother puts the start."""
    tracker, channels = model.reservoir, model.channels
    substeps = tracker.equations.substeps
    rows = jnp.full((substeps * len(values), channels), jnp.nan, model.dtype)
    rows = rows.at[::substeps].set(model.scaling.encode_gaps(values))
    identity = jnp.eye(tracker.width, dtype=model.dtype)

    in_gap = jnp.repeat(jnp.isnan(values).all(axis=1), substeps)
    lost = jnp.where(in_gap, _LOST, jnp.inf).astype(model.dtype)

    def again(beliefs: Belief, variance: Array) -> tuple[Belief, None]:
        variance = jnp.where(in_gap[0], 1, variance)  # nothing says where a leading gap began
        start = Belief(tracker.equations.inside(beliefs.mean[0]), variance * identity)
        steps = tracker.corrected, tracker.predicted
        return sweep(*steps, start, rows, substeps * count, True, lost)[0], None

    nothing = Belief(
        *(jnp.zeros((len(rows), *x.shape), model.dtype) for x in (identity[0], identity))
    )
    beliefs = lax.scan(again, nothing, jnp.array(_START_VARIANCES, model.dtype))[0]
    states, covariances = (part[::substeps] for part in beliefs)
    states = tracker.equations.inside(states.T).T
    of_the_field = jnp.sqrt(model.absorbed * tracker.noise)[None]
    errors = jnp.hypot(jax.vmap(deviations)(covariances)[:, :channels], of_the_field)
    # Once lost, a filter knows no more than the data's own spread, however its variance ebbs.
    is_lost = in_gap[::substeps] & (jnp.trace(covariances, axis1=1, axis2=2) > _LOST)
    time = jnp.arange(len(values))
    latest = [lax.cummax(jnp.where(x, time, -1)) for x in (is_lost, ~in_gap[::substeps])]
    adrift = (latest[0] > latest[1])[:, None]
    known = ~adrift & (time < count)[:, None]
    usual = states.sum(axis=0, where=known, keepdims=True) / jnp.maximum(known.sum(), 1)
    states, errors = (
        jnp.where(adrift, usual.astype(states.dtype), states),
        jnp.where(adrift, 1, errors),
    )
    errors *= model.scaling.scale[None]
    return model.scaling.decode(states[:, :channels]), errors, states
