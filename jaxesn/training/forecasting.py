"""Running a forecaster: on its own predictions, or on new observations."""

import functools
import math
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from .. import rollouts
from ..checks import (
    DataError,
    DivergenceWarning,
    NumericalError,
    as_count,
    as_float,
    is_concrete,
    require_finite,
)
from ..limits import require_room
from ..series import as_channels, as_series_list, bridge, is_several, may_have_gaps
from .forecaster import Forecaster, Parts, require_forecaster

_FAR = 100  # standard deviations from the training data's mean at which a forecast has diverged


def forecast(
    model: Forecaster,
    state: Float[ArrayLike, "*starts dim"],
    steps: int,
    *,
    known: Mapping[int, Float[ArrayLike, "*#starts steps"]] | None = None,
) -> tuple[Float[Array, "*starts steps channels"], Float[Array, "*starts dim"]]:
    """Run the model on its own predictions, from one state or a stack of them.

    `values[0]` predicts the sample after the last one seen. The state returned continues the
    forecast. One that runs far outside the training data gives a `DivergenceWarning`, and one
    that overflows a `NumericalError`; under a transformation the values are returned as they are.

    `known` gives the coming values of some channels, by their index: a control signal, say, or the
    season. The model is fed those in place of its own predictions, except where they are NaN.
    """
    start, steps = _as_state(model, state), as_count(steps, "steps")
    shape = (*start.shape[:-1], steps, model.channels)
    require_room(2 * math.prod(shape), start.dtype, "This forecast", "Forecast in pieces")
    given = _as_given(known, shape, start.dtype) if known else None
    values, last = closed_loop(model, start, steps, given)
    if is_concrete(values):
        _report_divergence(model, np.asarray(values), list(known or ()))
    return values, last


@functools.partial(jax.jit, static_argnums=2)
def closed_loop(
    model: Forecaster, state: Array, steps: int, given: Array | None = None
) -> tuple[Array, Array]:
    """`forecast` without its checks. What is `given` is shaped like the values, and mostly NaN."""
    if state.ndim > 1:
        return jax.vmap(lambda start, own: closed_loop(model, start, steps, own))(state, given)

    def advance(parts: Parts, item: tuple[Array, Array] | None) -> tuple[Parts, Array]:
        u = model.predict(parts)
        u = u if item is None else jnp.where(item[0], u, item[1])
        return model.absorb(parts, u), u

    items = (
        None if given is None else (jnp.isnan(given), model.scaling.encode(jnp.nan_to_num(given)))
    )
    last, values = rollouts.run(advance, model.split(state), items, steps)
    return model.scaling.decode(values), model.join(last)


def _as_given(known: Mapping[int, Any], shape: tuple[int, ...], dtype: np.dtype) -> Array:
    if not isinstance(known, Mapping):
        raise DataError("Give known values by their channel's index, such as {1: control}.")
    given = jnp.full(shape, jnp.nan, dtype)
    for index, values in zip(as_channels(known, shape[-1]), known.values(), strict=True):
        values = as_float(values, f"known[{index}]", dtype)
        values = values[:, 0] if values.shape == (shape[-2], 1) else values
        if values.shape not in (shape[:-1], shape[-2:-1]):
            raise DataError(f"known[{index}] needs {shape[-2]} steps, not shape {values.shape}.")
        if is_concrete(values) and np.isinf(values).any():
            raise DataError(
                f"known[{index}] holds infinity. Write NaN for a value that is not known."
            )
        given = given.at[..., index].set(jnp.broadcast_to(values, shape[:-1]))
    return given


def _as_state(model: Forecaster, state: Any) -> Any:
    require_forecaster(model)
    state = as_float(state, "state", model.dt.dtype)
    if state.shape[-1:] != (model.dimension,):
        raise DataError(
            f"state must have shape (..., {model.dimension}), not {state.shape}. "
            "Take it from fit, synchronize or forecast with this model."
        )
    require_finite(state, "state")
    return state


def _report_divergence(model: Forecaster, values: np.ndarray, known: list[int]) -> None:
    mean, spread = np.asarray(model.mean), np.array(model.spread)
    spread[known] = 0
    near = np.abs(values - mean) <= _FAR * np.where(spread > 0, spread, np.inf)
    if near.all():
        return
    step = np.argwhere(~near)[:, -2].min()
    message = f"The forecast diverges at step {step}. Fit with a larger ridge or more noise."
    if not np.isfinite(values).all():
        raise NumericalError(message)
    warnings.warn(message, DivergenceWarning, stacklevel=3)


def synchronize(
    model: Forecaster, recent: Any, state: Float[ArrayLike, "*starts dim"] | None = None
) -> Float[Array, "*starts dim"]:
    """The model's state after observing `recent`, from which to forecast what follows.

    It starts from zero, so `recent` should be as long as the washout, unless a `state` is given
    to go on from. Several series (a list, or a 3-D array) give a stack of states. A gap is filled
    with the model's own prediction once that beats persistence, and with a straight line before.
    """
    require_forecaster(model)
    items = as_series_list(recent, "recent", channels=model.channels, dtype=model.dt.dtype)
    several = is_several(recent, model.channels)
    starts = None if state is None else _as_state(model, state)
    if starts is not None and starts.shape[:-1] != ((len(items),) if several else ()):
        raise DataError(f"Give one state for each series, not {starts.shape} for {len(items)}.")
    concrete = is_concrete(items)
    gaps = any(map(may_have_gaps, items))
    if gaps and concrete and starts is None and any(np.isnan(item).all() for item in items):
        raise DataError("recent is all gaps, so there is nothing to synchronize with.")
    if not several:
        return listen(model, items[0], starts, None, gaps)
    # Series are padded in front to one length, so that they compile once and run side by side.
    xp, longest = np if concrete else jnp, max(map(len, items))
    waits = np.array([longest - len(item) for item in items], np.int32)
    padded = [xp.pad(x, ((k, 0), (0, 0))) if k else x for x, k in zip(items, waits, strict=True)]
    return listen(model, xp.stack(padded), starts, waits if waits.any() else None, gaps)


@functools.partial(jax.jit, static_argnums=4)
def listen(
    model: Forecaster, recent: Array, state: Array | None, wait: Array | None, gaps: bool
) -> Array:
    """`synchronize` without its checks. The first `wait` rows are padding."""
    if recent.ndim > 2:
        return jax.vmap(lambda *one: listen(model, *one, gaps))(recent, state, wait)
    inputs = model.scaling.encode(recent)
    start = model.split(state) if state is not None else (model.reservoir.initial_state(), None)
    time = jnp.arange(len(inputs), dtype=jnp.int32)
    first = jnp.int32(0) if wait is None else wait
    active = time >= first

    def plain() -> Array:
        def advance(state: Array, item: tuple[Array, Array]) -> tuple[Array, None]:
            new = model.reservoir.step(state, item[0])
            return new if wait is None else jnp.where(item[1], new, state), None

        return model.join((rollouts.run_driven(advance, start[0], (inputs, active))[0], inputs[-1]))

    def bridging() -> Array:
        def advance(loop: tuple[Parts, Array, Array], item: tuple[Array, ...]) -> tuple[Any, None]:
            (parts, previous, trusted), (seen, line, active) = loop, item
            guess, missing = model.predict(parts), jnp.isnan(seen)
            u = jnp.where(missing & trusted, guess, line)
            gain = jnp.sum(jnp.where(missing, 0, (line - previous) ** 2 - (line - guess) ** 2))
            new = (model.absorb(parts, u), u, jnp.where(missing.all(), trusted, gain > 0))
            return jax.tree.map(functools.partial(jnp.where, active), new, loop), None

        lines = bridge(inputs, (time == 0) | (time == first))
        last = None if model.carry is None else lines[first] if start[1] is None else start[1]
        loop = ((start[0], last), lines[first], jnp.array(state is not None))
        return model.join(rollouts.run(advance, loop, (inputs, lines, active))[0][0])

    return lax.cond(jnp.isnan(inputs).any(), bridging, plain) if gaps else plain()
