"""Fitting a forecaster."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..checks import DataError, NumericalError, as_count, as_setting, has_nonfinite, is_concrete
from ..readouts import regress
from ..reservoirs import Reservoir
from ..series import as_series_list, may_have_gaps
from .design import plan, solve_for_sites
from .filters import fit_pairs, predict
from .forecaster import Forecaster, require_forecaster
from .forecasting import synchronize
from .pairs import Pairs, as_targets
from .samples import Samples, join, prepare


def fit(
    reservoir: Reservoir,
    series: Any,
    targets: Any = None,
    *,
    ridge: ArrayLike = 1e-6,
    washout: int | None = None,
    dt: ArrayLike = 1.0,
    noise: ArrayLike = 0.0,
    key: PRNGKeyArray | None = None,
    increment: bool = False,
    standardize: bool = True,
    intercept: bool = True,
    solver: str = "auto",
    chunk: int | None = None,
) -> tuple[Any, Float[Array, " dim"]]:
    """Fit a `Forecaster` of each sample from the ones before it, or with `targets` a `Filter`.

    Args:
        series: `(time, channels)`, or a list of such series of any lengths, each of which starts
            from a fresh state. NaN is a gap: it is bridged as an input and masked as a target.
        targets: `(time, outputs)`, or a list of such. Row k is fitted from the series up to and
            including its row k. NaN masks a target, channel by channel.
        ridge: Weight of ‖W‖² against the sum of squared errors (λ in Hart, Hook and Dawes).
        washout: States left out at the start of each series: by default a fifth of the shortest,
            and at most 200.
        dt: Time between samples.
        noise: Standard deviation of Gaussian noise added to the inputs, in units of each
            channel's own. It teaches the model to return to the attractor.
        key: For the noise; a fixed one by default.
        increment: Fit the change from one sample to the next.
        standardize: Give the reservoir inputs of zero mean and unit variance.
        intercept: Fit a constant term, which the ridge does not penalise.
        solver: `"qr"`, `"normal"`, or `"auto"`: normal equations where they are safe, else QR.
        chunk: States held in memory at once; by default as suits the device.

    Returns:
        The model, and its state after the last sample (of the last series).
    """
    dtype = reservoir.dtype
    items = as_series_list(series, channels=reservoir.inputs, dtype=dtype)
    washout = default_washout(items) if washout is None else as_count(washout, "washout", 0)
    penalty, jitter = as_setting(ridge, "ridge", dtype), as_setting(noise, "noise", dtype)
    noisy, gaps = not is_concrete(jitter) or bool(jitter > 0), any(map(may_have_gaps, items))
    regularizers = (penalty, jitter, key) if noisy else (penalty, None, None)
    how: dict[str, Any] = {
        "solver": plan(reservoir, sum(map(len, items)), solver, penalty, sites=targets is None),
        "chunk": None if chunk is None else as_count(chunk, "chunk"),
        "intercept": bool(intercept),
    }
    if targets is None:
        model, state = _fit(
            reservoir, *join(items, washout), np.int32(washout), *regularizers,
            as_setting(dt, "dt", dtype, above=True), increment=bool(increment),
            standardize=bool(standardize), gaps=gaps, **how,
        )  # fmt: skip
    elif increment:
        raise DataError("increment is for a forecaster, and cannot go with targets.")
    else:
        pairs = Pairs.of(items, as_targets(targets, items), washout, bool(standardize))
        model, state = fit_pairs(reservoir, pairs, *regularizers, **how)
    require_solved(model, solver)
    if targets is not None:
        return model, predict(model, items[-1])[1] if noisy else state
    if noisy or (gaps and is_concrete(items)):
        state = synchronize(model, items[-1])
    elif gaps:
        state = jax.lax.cond(
            jnp.isnan(items[-1]).any(), lambda: synchronize(model, items[-1]), lambda: state
        )
    return model, state


def require_solved(model: Any, solver: str) -> None:
    if has_nonfinite(model.readout):
        cure = (
            "Use solver='qr' or a larger ridge"
            if solver == "normal"
            else "Use tanh, or lower the spectral radius and the inputs"
        )
        raise NumericalError(f"The fit ended in NaN or infinity. {cure}.")


def default_washout(series: list[Any]) -> int:
    return min(200, min(map(len, series)) // 5)


def refit(
    model: Forecaster, series: Any, reservoir: Reservoir | None = None, **changes: Any
) -> tuple[Forecaster, Float[Array, " dim"]]:
    """`fit` as the model was fitted, but to this series, and with any other reservoir or option.

    The model's limits carry over, widened where the series goes beyond them.
    """
    require_forecaster(model)
    how = jax.device_get(model.fitting)
    options = {
        "ridge": how.ridge, "washout": int(how.washout), "noise": how.noise, "dt": model.dt,
        "standardize": how.standardize, "intercept": how.intercept,
        "increment": model.carry is not None and bool(model.carry),
    }  # fmt: skip
    other, state = fit(reservoir or model.reservoir, series, **options | changes)
    if model.limits is None:
        return other, state
    values = jnp.concatenate(as_series_list(series, channels=model.channels, dtype=model.dt.dtype))
    (low, high), least, most = model.limits, jnp.nanmin(values, 0), jnp.nanmax(values, 0)
    room = (most - least) / 20
    limits = jnp.where(least < low, least - room, low), jnp.where(most > high, most + room, high)
    return other.limited(limits), state


def fit_samples(
    reservoir: Reservoir,
    samples: Samples,
    ridge: Array,
    noise: Array | None,
    key: PRNGKeyArray | None,
    carry: Array | None,
    dt: Array,
    *,
    solver: str = "qr",
    chunk: int | None = None,
    intercept: bool = True,
) -> tuple[Forecaster, Array]:
    """The differentiable core of `fit`."""
    samples = samples.suited_to(reservoir)
    readout, last, residual = solve_for_sites(
        reservoir, samples.next_rows(carry, noise, key),
        lambda design: regress(design, ridge, solver=solver, intercept=intercept), solver, chunk,
    )  # fmt: skip
    model = samples.forecaster(
        reservoir, readout, carry=carry, dt=dt, ridge=ridge, noise=noise, residual=residual,
        intercept=intercept,
    )  # fmt: skip
    return model, model.join((last, samples.inputs[-1]))


@functools.partial(
    jax.jit, static_argnames=("solver", "chunk", "increment", "standardize", "intercept", "gaps")
)
def _fit(
    reservoir: Reservoir,
    values: Array,
    position: Array,
    washout: Array,
    ridge: Array,
    noise: Array | None,
    key: PRNGKeyArray | None,
    dt: Array,
    *,
    solver: str,
    chunk: int | None,
    increment: bool,
    standardize: bool,
    intercept: bool,
    gaps: bool,
) -> tuple[Forecaster, Array]:
    samples = prepare(values, position, washout, standardize=standardize, gaps=gaps)
    carry = jnp.ones_like(dt) if increment else None
    how: dict[str, Any] = {"solver": solver, "chunk": chunk, "intercept": intercept}
    return fit_samples(reservoir, samples, ridge, noise, key, carry, dt, **how)
