"""The long run by which a model is judged, and the data in the same form."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from .._backend.tracing import staged
from ..data.gaps import bridged
from ..data.statistics import trending
from ..data.trends import trend_of
from ..evaluation.holdout import PARTS, Holdout
from ..models import Forecaster, synchronize
from ..models.loops import closed_loop, noisy_loop

_NOISY = 2e-3  # a one-step error, as a share of the spread, that shows in the statistics of a run
_LEAST_STRETCH = 20  # samples, from which a trend is taken out

Values = Float[np.ndarray, "time channels"]


class Runs(NamedTuple):
    """What a model does by itself. With known inputs, those of the data drive it.

    Attributes:
        state: Where the runs start.
        free: The run without noise. Data with a trend have none.
        judged: The run that is set beside the data. It has the model's noise put back if it
            `is_noisy`. If it is `detrended`, it is several stretches without their trends.
        data: The data in the same form.
        escape, free_escape: The step at which `judged`, and `free`, leave the data's range.
    """

    state: Array
    free: Values | None
    judged: Values
    data: list[Values]
    escape: int | None
    free_escape: int | None
    is_noisy: bool
    detrended: bool


def runs_of(
    model: Forecaster, series: list[Values], errors: Values, holdout: Holdout, steps: int
) -> Runs:
    """From series with their gaps, and the model's one-step `errors` along the longest."""
    is_noisy = bool(model.relative_residual.max() > _NOISY)
    longest, washout = max(series, key=len), max(int(model.fitting.washout), 1)
    drifting = trending(series) & ~model.is_known
    if drifting.any() or model.corridor is not None:
        return _without_trend(model, longest, errors, is_noisy)
    state, given = synchronize(model, longest[: washout if model.known else None]), None
    if model.known:
        given = model.inputs_among(staged(bridged(longest)[washout:][:steps]))
        steps = len(given)
    judged = free = np.asarray(closed_loop(model, state, steps, given)[0])
    if is_noisy:
        judged = np.asarray(_noisy_run(model, state, _shocks(errors, steps), given))
    escapes = (_escape(holdout, model, run) for run in (judged, free))
    data = list(map(bridged, series))
    return Runs(state, free, judged, data, next(escapes), next(escapes), is_noisy, False)


def _without_trend(model: Forecaster, series: Values, errors: Values, is_noisy: bool) -> Runs:
    """No model can say where a trend leads in the end. So it runs for a fifth of the data at a
    time, from the data, and each stretch loses its own trend."""
    lines, washout = bridged(series), max(int(model.fitting.washout), 1)
    count = int(np.clip((len(series) - washout) // _LEAST_STRETCH, 1, PARTS))
    length = (len(series) - washout) // count
    shocks = _shocks(errors, count * length).reshape(count, length, -1) * is_noisy
    every, runs, data = np.ones(model.channels, bool), [], []
    for first, noise in zip(range(washout, len(series), length), shocks, strict=False):
        state, truth = synchronize(model, series[:first]), lines[first : first + length]
        run = np.asarray(_noisy_run(model, state, noise, model.inputs_among(staged(truth))))
        runs.append(run - trend_of(run, every))
        data.append(truth - trend_of(truth, every))
    judged, pooled = np.concatenate(runs), np.concatenate(data)
    room = np.ptp(pooled, axis=0) + np.finfo(pooled.dtype).eps ** 0.5 * np.abs(lines).max(axis=0)
    inside = (judged >= pooled.min(axis=0) - room) & (judged <= pooled.max(axis=0) + room)
    return Runs(state, None, judged, [pooled], _first(~inside.all(axis=1)), None, is_noisy, True)


def _shocks(errors: Values, steps: int) -> Float[np.ndarray, "steps channels"]:
    """Rows drawn from the model's errors, so that they keep their skew and their correlations.

    They get unit size. What is put back is the noise that the model claims, and not how far it is
    off on these data.
    """
    rows = np.nan_to_num(errors[np.isfinite(errors).any(axis=1)])
    rows = rows - rows.mean(axis=0)
    rows /= np.maximum(rows.std(axis=0), np.finfo(rows.dtype).tiny)
    return rows[np.random.default_rng(0).integers(len(rows), size=steps)]


@jax.jit
def _noisy_run(model: Forecaster, state: Array, noise: Array, given: Array | None) -> Array:
    return noisy_loop(model, state, noise, given)[1]


_strays = jax.jit(Holdout.strays)


def _escape(holdout: Holdout, model: Forecaster, run: Values) -> int | None:
    stalled = model.stalled(run) & np.isclose(run, run[-1]).all(axis=1)
    return _first(np.asarray(_strays(holdout, model, run)) | stalled)


def _first(flags: np.ndarray) -> int | None:
    flags = np.asarray(flags)
    return int(flags.argmax()) if flags.any() else None
