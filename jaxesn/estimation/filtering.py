"""The extended Kalman filter and smoother of any map."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from .._backend import devices
from .._backend.memory import require_room
from .._backend.padding import closely_padded_length, pad, unpad
from .._backend.tracing import array_module, is_concrete, staged
from ..checks import as_float, as_setting, has_nonfinite
from ..data.series import Series, as_series_list, is_several
from ..errors import DataError, NumericalError
from ..maps import Map
from ..systems import Observation
from ..systems.base import as_tree
from .recursions import (
    Belief,
    Correction,
    Hindsight,
    carried_back,
    correct,
    linearize,
    no_hindsight,
    predict,
    retrace,
    smoothed,
    transformed,
    variances,
)


class Estimate(NamedTuple):
    """What `kalman` found. For a 3-D array of series, each has a leading axis.

    Attributes:
        states, covariances: The mean and covariance of the state at each sample.
        values, errors: What would be measured there without noise, and its standard deviation.
        innovations: Each value less its prediction from all that came before, in standard
            deviations; NaN in gaps. They are white and of unit variance if the model is right.
        log_likelihood: That of the whole series.
    """

    states: Float[Array, "time dim"]
    covariances: Float[Array, "time dim dim"]
    values: Float[Array, "time channels"]
    errors: Float[Array, "time channels"]
    innovations: Float[Array, "time channels"]
    log_likelihood: Float[Array, ""]


def sweep(
    corrected: Callable[[Belief, Array], tuple[Belief, Correction]],
    predicted: Callable[[Belief], tuple[Belief, Array]],
    start: Belief,
    samples: Float[Array, "time channels"],
    count: Int[Array, ""],
    smooth: bool,
    lost: Float[Array, " time"] | None = None,
) -> tuple[Belief, Correction]:
    """Filter the first `count` samples, and perhaps smooth them. The others must be NaN.

    Where the filter's total variance is above `lost`, its linearisation says nothing, so nothing
    is smoothed back through that sample.

    Returns:
        The belief at each sample, and each sample's correction.
    """

    def forward(before: Belief, item: tuple[Array, Array]) -> tuple[Belief, Any]:
        sample, has_next = item
        current, correction = corrected(before, sample)
        after, jacobian = predicted(current)
        # In the padding the belief waits, since a free run might overflow.
        after = jax.tree.map(functools.partial(jnp.where, has_next), after, current)
        return after, (current, correction, jacobian)

    def backward(later: Hindsight, row: Any) -> tuple[Hindsight, Belief]:
        current, correction, jacobian, limit = row
        here = carried_back(later, jacobian)
        if limit is not None:
            is_lost = jnp.trace(current.covariance) > limit
            here = jax.tree.map(lambda part: jnp.where(is_lost, 0, part), here)
        return retrace(here, correction)[0], smoothed(current, here)

    has_next = jnp.arange(len(samples), dtype=jnp.int32) < count - 1
    rows = lax.scan(forward, start, (samples, has_next))[1]
    if not smooth:
        return rows[:2]
    return lax.scan(backward, no_hindsight(start), (*rows, lost), reverse=True)[1], rows[1]


def kalman(
    system: Map,
    series: Series,
    *,
    start: Float[ArrayLike, "*series dim"],
    noise: ArrayLike,
    process_noise: ArrayLike = 0.0,
    spread: ArrayLike = 1.0,
    observe: Observation | None = None,
    smooth: bool = True,
) -> Any:
    """Estimate the states of a system from noisy observations, by the extended Kalman filter.

    Every Jacobian comes from `jax.jacfwd`. It passes through `jit`, `vmap` and `grad`, so the
    gradient of `log_likelihood` fits a system's parameters. The filter is local: if it starts far
    from the truth, give it some `process_noise`, and look at the innovations.

    Args:
        system: Any `Map`, such as `systems.Flow` of your own equations.
        series: `(time, channels)`, or several such series as a list or a 3-D array. NaN is a gap.
        start: A guess at the state at the first sample: one for all series, or one for each.
        noise: The standard deviation of the measurement noise: one number, or one for each channel.
        process_noise: The same for what each coordinate gains by chance in one step.
        spread: The same for the error of `start`.
        observe: From a state to what is measured; by default the first coordinates.
        smooth: Let each estimate draw on later samples too. Without it, the last state is the same.

    Returns:
        An `Estimate`; for a list of series, a list of them.

    Raises:
        DataError: If the series, the start and the observation do not suit each other, or a
            standard deviation is negative.
        NumericalError: If the filter overflows. Under a transformation the result is NaN instead.
    """
    dtype, starts = system.dt.dtype, as_float(start, "start", system.dt.dtype)
    first = system.as_point(starts[0] if starts.ndim == 2 and len(starts) else starts, "start")
    channels = None
    if observe is not None:
        observe = as_tree(observe)
        channels = math.prod(jax.eval_shape(functools.partial(observe), first).shape)
    items = as_series_list(series, channels=channels, dtype=dtype)
    several, dimension, channels = is_several(series, channels), len(first), items[0].shape[1]
    if observe is None and channels > dimension:
        raise DataError(
            f"There are {channels} channels, but {dimension} coordinates. Give observe."
        )
    if starts.ndim == 2 and (not several or len(starts) != len(items)):
        raise DataError(f"Give one start, or one for each of the {len(items)} series.")
    spreads = (
        as_setting(noise, "noise", dtype, above=True, shape=(channels,)),
        as_setting(process_noise, "process_noise", dtype, shape=(dimension,)),
        as_setting(spread, "spread", dtype, shape=(dimension,)),
    )
    starts = array_module(starts).broadcast_to(starts, (len(items), dimension))
    numbers = 3 * sum(map(len, items)) * dimension * (dimension + channels)
    require_room(numbers, dtype, "This filter", "Filter the series in pieces")

    def estimate(values: Any, x0: Any) -> Estimate:
        length = values.shape[-2]
        size = closely_padded_length(length) if is_concrete(system, values, x0, spreads) else length
        padded, count = pad(values, size, np.nan, axis=-2), staged(np.int32(length))
        with devices.for_stepping((system, x0), dimension):
            *rows, total = _estimate(system, observe, padded, count, x0, spreads, smooth)
        if has_nonfinite(total):
            raise NumericalError(
                "The filter overflowed. Give a nearer start, or more process_noise."
            )
        return Estimate(*(unpad(part, length, values.ndim - 2) for part in rows), total)  # type: ignore[call-arg]

    if several and not isinstance(series, list | tuple):
        return estimate(array_module(items).stack(items), starts)
    found = list(map(estimate, items, starts, strict=True))
    return found if several else found[0]


@eqx.filter_jit
def _estimate(
    system: Map,
    observe: Observation | None,
    samples: Array,
    count: Array,
    x0: Array,
    spreads: tuple[Array, Array, Array],
    smooth: bool,
) -> Estimate:
    if samples.ndim > 2:
        each = jax.vmap(lambda own, x: _estimate(system, observe, own, count, x, spreads, smooth))
        return each(samples, x0)
    noise, process, initial = (part**2 for part in spreads)

    def measured(point: Array) -> Array:
        return point[: len(noise)] if observe is None else jnp.ravel(observe(point))

    def seen(belief: Belief) -> tuple[Array, Array]:
        value, slope = linearize(measured, belief.mean)
        return value, deviations(transformed(slope, belief.covariance))

    beliefs, corrections = sweep(
        lambda belief, sample: correct(belief, sample, measured, noise),
        lambda belief: predict(belief, system.step, process),
        Belief(x0, jnp.diag(initial)),
        samples,
        count,
        smooth,
    )
    missing = jnp.isnan(samples)
    whitened = corrections.innovation * jnp.sqrt(jnp.where(missing, 1, corrections.precision))
    deviance = jnp.sum(corrections.deviance + jnp.where(missing, 0, math.log(2 * math.pi)))
    innovations = jnp.where(missing, jnp.nan, whitened)
    return Estimate(*beliefs, *jax.vmap(seen)(beliefs), innovations, -deviance / 2)


def deviations(covariance: Float[Array, "dim dim"]) -> Float[Array, " dim"]:
    """The root of each variance; zero, with a finite slope, where rounding has left none."""
    own = variances(covariance)
    return jnp.where(own <= 0, 0, jnp.sqrt(jnp.where(own <= 0, 1, own)))
