"""Forecasts, and the checks on what goes into them and comes out."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend.memory import require_room
from .._backend.padding import pad, padded_length, unpad
from .._backend.tracing import array_module, is_concrete
from ..checks import as_count, as_float
from ..data.channels import as_channels, channel_labels
from ..data.frames import timing_of
from ..errors import DataError, DivergenceWarning, NumericalError
from .forecaster import Forecaster, require_forecaster
from .guards import report_guard
from .loops import blended_loop, guarded_loop
from .model import as_states, unnamed
from .screening import require_familiar, without_bad_samples

_FAR = 100  # standard deviations from the training data's mean at which a forecast has diverged
_LEAST_STEPS = 64  # to pad to; few, since the padding is held once for each start

Known = Mapping[Any, Any]
"""The coming values of some channels, by name or index. A DataFrame will do."""


def forecast(
    model: Forecaster,
    state: Float[ArrayLike, "*starts dim"],
    steps: int,
    *,
    known: Known | None = None,
) -> tuple[Float[Array, "*starts steps channels"], Float[Array, "*starts dim"]]:
    """The best estimate of the coming samples.

    That is the model's run on its own predictions, unless `autofit` found that a `blend` has less
    error. A blend fades towards the mean as it loses track, so for a run that looks like the data
    use `simulate`.

    Args:
        model: From `fit`, `autofit` or `load`.
        state: From `fit`, `synchronize` or an earlier forecast; or a stack of such states.
        steps: The number of samples to forecast.
        known: The coming values of some channels, by name or index: a control signal, say, or the
            season. Each has `steps` values, or so many for each start. The model is fed those in
            place of its own predictions, except where they are NaN. It must hold every channel
            that the model was fitted to take as `known`. If it holds any other, the forecast is
            the free run, for which no blend was weighed.

    Returns:
        The values in the data's units, and the state that continues the forecast. The first value
        predicts the sample after the last one seen.

    Raises:
        DataError: If the state or the known values do not suit the model.
        NumericalError: If the forecast overflows. Under a transformation the values are returned
            as they are.

    Warns:
        GuardWarning: If the model's limits changed the forecast. It names the steps, and
            `corrections` gives the amounts.
        DivergenceWarning: If a model without limits runs far outside the training data.
    """
    values, moved, last, given = _run(model, state, steps, known)
    report(model, values, moved, given)
    return values, last


def report(model: Forecaster, values: Array, moved: Array | None, given: Any) -> None:
    """Warn of a run that diverged, or that its guard `moved`. That may still be padded."""
    if not is_concrete(values):
        return
    _report_divergence(model, np.asarray(values), given)
    if moved is not None:
        steps = values.shape[-2]
        report_guard(model, np.asarray(values), np.asarray(moved)[..., :steps, :], model.names, 4)


def corrections(
    model: Forecaster,
    state: Float[ArrayLike, "*starts dim"],
    steps: int,
    *,
    known: Known | None = None,
) -> Float[Array, "*starts steps channels"]:
    """Where a model's limits or corridor act on a forecast, and by how much.

    Args:
        model, state, steps, known: As in `forecast`.

    Returns:
        Each value of the forecast less the model's own estimate of it, in the data's units. It is
        zero where no guard acted.
    """
    values, moved, _, _ = _run(model, state, steps, known)
    return jnp.zeros_like(values) if moved is None else unpad(moved, steps, axis=-2)


def _run(model: Forecaster, state: Any, steps: int, known: Known | None) -> tuple[Any, ...]:
    """The values, their padded corrections, the last state, and what was given."""
    start, steps, given = as_request(model, state, steps, known)
    size, padded, count = padded_steps((model, start), steps, given)
    loop = blended_loop if is_blended(model, known) else guarded_loop
    values, moved, last, *_ = loop(unnamed(model), start, size, padded, count)
    return unpad(values, steps, axis=-2), moved, last, given


def as_request(
    model: Forecaster, state: Any, steps: int, known: Known | None
) -> tuple[Any, int, Any]:
    """The starting states, the steps and the given values of a forecast, checked."""
    require_forecaster(model)
    start, steps = as_states(model, state), as_count(steps, "steps")
    shape = (*start.shape[:-1], steps, model.channels)
    require_room(3 * math.prod(shape), start.dtype, "This forecast", "Forecast in pieces")
    return start, steps, as_given(model, known, shape)


def is_blended(model: Forecaster, known: Known | None) -> bool:
    """Whether a forecast that is given these checked values is by the model's blend."""
    return model.blend is not None and (known is None or len(known.keys()) == len(model.known))


def padded_steps(arguments: Any, steps: int, given: Any) -> tuple[int, Any, Any]:
    """The steps, given values and count for `closed_loop`: padded, unless anything is traced."""
    if not is_concrete(arguments, given):
        return steps, given, None
    size = padded_length(steps, _LEAST_STEPS)
    return size, None if given is None else pad(given, size, axis=-2), np.int32(steps)


def as_given(model: Forecaster, known: Known | None, shape: tuple[int, ...]) -> Any:
    """Known values, checked and laid out like a forecast of this shape; None if there are none."""
    if known is not None and not hasattr(known, "keys"):
        raise DataError("Give known values by their channel's name or index, such as {1: control}.")
    labels = [] if known is None else list(known.keys())
    indices = as_channels(labels, model.channels, model.names)
    if lacking := [index for index in model.known if index not in indices]:
        label = channel_labels(lacking, model.names)[0]
        raise DataError(
            f"Channel {label!r} is an input of this model, so give its coming values: "
            f"known={{{label!r}: values}}. Where they are NaN, the model predicts them."
        )
    if known is None or not labels:
        return None
    steps = shape[-2]
    columns = [np.full(shape[:-1], np.nan, model.dtype)] * model.channels
    for index, label in zip(indices, labels, strict=True):
        name = f"known[{label!r}]"
        timing = timing_of(known[label], name)
        timing.require(model.sampling, steps, name)
        values = timing.arranged(as_float(known[label], name, model.dtype))
        values = array_module(values).asarray(values)
        values = values[:, 0] if values.shape == (steps, 1) else values
        if values.shape not in (shape[:-1], (steps,)):
            raise DataError(f"{name} needs {steps} steps, not shape {values.shape}.")
        if is_concrete(values) and np.isinf(values).any():
            raise DataError(f"{name} holds infinity. Write NaN for a value that is not known.")
        columns[index] = array_module(values).broadcast_to(values, shape[:-1])
    given = array_module(columns).stack(columns, axis=-1)
    rows = without_bad_samples(model, [given.reshape(-1, model.channels)], "known")
    require_familiar(model, rows, "known")
    return rows[0].reshape(shape)


def _report_divergence(model: Forecaster, values: np.ndarray, given: np.ndarray | None) -> None:
    mean, spread = np.asarray(model.mean), np.asarray(model.spread)
    near = np.abs(values - mean) <= _FAR * np.where(spread > 0, spread, np.inf)
    if given is not None:
        near |= ~np.isnan(given)
    if model.corridor is not None:  # a trend may lead anywhere
        near |= np.isfinite(values)
    if near.all():
        return
    step = np.argwhere(~near)[:, -2].min()
    message = f"The forecast diverges at step {step}. Fit with a larger ridge or more noise."
    if not np.isfinite(values).all():
        raise NumericalError(message)
    warnings.warn(message, DivergenceWarning, stacklevel=4)
