"""Teacher forcing: bringing a model's state into step with observations."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from .._backend.padding import pad, padded_length
from .._backend.tracing import array_module, is_concrete
from ..data.gaps import may_have_gaps
from ..data.series import Series, is_several
from ..errors import DataError, HistoryWarning
from .forecaster import require_forecaster
from .model import Model, State, as_observations, as_states, unnamed
from .screening import require_familiar

_LEAST_OF_SEVERAL = 64  # rows to pad to, where the padding is held once for each series
_FORGOTTEN = 1e-3  # scaled units by which the start may still move the output


def synchronize(
    model: Model, recent: Series, state: Float[ArrayLike, "*starts dim"] | None = None
) -> Float[Array, "*starts dim"]:
    """Feed a model observations, to find the state from which to forecast what follows.

    Args:
        model: A forecaster, or a filter.
        recent: `(time, channels)` in the data's units, or several such series as a list or a 3-D
            array. A forecaster fills a gap with its own prediction once that beats persistence,
            and with a straight line before.
        state: Where to go on from, one for each series. By default it starts from zero, and
            `recent` must then be as long as the washout, or long enough to forget that start.

    Returns:
        The state after the last sample; for several series, a stack of states.

    Raises:
        DataError: If the series or the state do not suit the model: among other faults, if the
            series is too short, or lies mostly where the model's limits could not follow it.

    Warns:
        RangeWarning: If the last samples lie far outside the training data.
        HistoryWarning: If the model has a blend that looks further back.
        BadSampleWarning: If missing-value codes or wild samples were made gaps.
    """
    if not isinstance(model, Model):
        require_forecaster(model)
    items, several = as_observations(model, recent, "recent"), is_several(recent, model.channels)
    starts = None if state is None else as_states(model, state)
    if starts is not None and starts.shape[:-1] != ((len(items),) if several else ()):
        raise DataError(f"Give one state for each series, not {starts.shape} for {len(items)}.")
    if starts is None and is_concrete(items) and any(np.isnan(x).all() for x in items):
        raise DataError("recent is all gaps, so there is nothing to synchronize with.")
    fitting = getattr(model, "fitting", None)
    if fitting is not None and is_concrete(model, items):
        washout, rows = int(fitting.washout), list(map(np.asarray, items))
        require_familiar(model, [item[-max(washout, 1) :] for item in rows], "recent")
        for item in rows if starts is None else ():
            _require_history(model, item, washout)
        if starts is None:
            _report_short_history(model, min(map(len, rows)))
    return _synchronize(model, items, starts, several)


def _require_history(model: Any, recent: np.ndarray, washout: int) -> None:
    """Refuse a series that is too short for the model to forget where it started.

    The washout is often far more than is needed, so a shorter series is put to the test: it must
    lead to the same output from another start.
    """
    observed = np.flatnonzero(~np.isnan(recent).all(axis=1))
    count = len(observed)
    if count >= washout:
        return
    recent = recent[observed[0] : observed[-1] + 1]
    elsewhere = model.scaling.decode(jnp.ones(model.channels, model.dtype))
    other = np.concatenate([np.tile(np.asarray(elsewhere), (washout, 1)), recent])
    states = _synchronize(model, [recent, other], None, several=True)
    doubt = np.abs(np.subtract(*np.asarray(_estimates(unnamed(model), states))))
    if np.any(doubt > np.maximum(np.asarray(model.fitting.residual), _FORGOTTEN)):
        raise DataError(
            f"recent has {count} samples, too few for this model to forget its start. Give "
            f"{washout} or more, or the state from before them."
        )


def _report_short_history(model: Model, count: int) -> None:
    blend = getattr(model, "blend", None)
    if blend is not None and count < blend.memory:
        warnings.warn(
            f"recent has {count} samples, and this model's blend looks at {blend.memory}. The "
            "first is taken to have held before, so forecasts are worse than their intervals say.",
            HistoryWarning,
            stacklevel=3,
        )


@jax.jit
def _estimates(model: Model, states: Array) -> Array:
    return jax.vmap(lambda x: model.estimate(model.split(x)))(states)


def _synchronize(model: Model, items: list[Any], starts: Any, several: bool) -> Array:
    gaps = any(map(may_have_gaps, items))
    lengths = np.array(list(map(len, items)), np.int32)
    size = int(lengths.max())
    if is_concrete(model, items, starts):
        size = padded_length(size, _LEAST_OF_SEVERAL) if several else padded_length(size)
    padded: Any = [pad(item, size) for item in items]
    padded = array_module(padded).stack(padded) if several else padded[0]
    counts = lengths[0] if np.ptp(lengths) == 0 else lengths
    return state_after(unnamed(model), padded, starts, counts, gaps=gaps)


@jax.jit(static_argnames="gaps")
def state_after(
    model: Model,
    recent: Float[Array, "*starts time channels"],
    state: Float[Array, "*starts dim"] | None = None,
    count: Int[Array, "..."] | None = None,
    *,
    gaps: bool = False,
) -> Float[Array, "*starts dim"]:
    """`synchronize` without its checks. Rows after the first `count` are padding: one number, or
    one for each series."""
    if recent.ndim > 2:
        axes = (0, 0, 0 if count is not None and count.ndim else None)
        each = jax.vmap(lambda *one: state_after(model, *one, gaps=gaps), axes)
        return each(recent, state, count)
    given = None if state is None else model.split(state)

    def plain() -> State:
        # Under `vmap` both branches run, and this one's NaN must not reach a gradient.
        samples = model.scaling.encode(jnp.nan_to_num(recent) if gaps else recent)
        return model.teacher_force(given or model.initial_state(), samples, count)

    def through_gaps() -> State:
        rows = jnp.int32(len(recent)) if count is None else count
        padding = jnp.arange(len(recent), dtype=jnp.int32)[:, None] >= rows
        samples = model.scaling.encode_gaps(jnp.where(padding, jnp.nan, recent))
        return model.teacher_force_gaps(given, samples, rows)

    return model.join(lax.cond(jnp.isnan(recent).any(), through_gaps, plain) if gaps else plain())
