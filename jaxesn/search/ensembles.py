"""Several draws of one network, and forecast intervals calibrated on held-out data."""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .. import devices
from ..batches import in_batches
from ..checks import DataError, as_count, as_float, as_setting, require_shape, to_device
from ..series import as_series_list
from ..training import Forecaster, refit, synchronize
from ..training.forecaster import require_forecaster
from ..training.forecasting import closed_loop
from ..weights import pad_to_common_width
from .evaluation import Setting, held_out
from .holdout import PARTS, Holdout, narrowed

_LEVELS = np.linspace(0, 1, 201)


class Band(NamedTuple):
    """The members' median, the interval round it, and each member's own forecast."""

    values: Float[Array, "*starts steps channels"]
    lower: Float[Array, "*starts steps channels"]
    upper: Float[Array, "*starts steps channels"]
    members: Float[Array, "*starts members steps channels"]


class Ensemble(eqx.Module):
    """Networks that differ only in their random draw. `ensemble` makes one.

    An interval is the median ± q · √(s² + f²), where s is the members' spread at that step.

    Attributes:
        floor: f at each lead time, for the error that the members share. Past its end it rises
            with the power `growth` of the lead time.
        factors: q at each lead time, for levels from 0 to 1: the quantiles of held-out errors.
        low, high: The data's range widened by half, or no bound if they drift.
    """

    members: tuple[Forecaster, ...]
    floor: Float[Array, "horizon channels"]
    growth: Float[Array, " channels"]
    factors: Float[Array, "levels horizon channels"]
    low: Float[Array, " channels"]
    high: Float[Array, " channels"]

    def __check_init__(self) -> None:
        for part in (self.floor[0], self.growth, self.low, self.high):
            require_shape(part, "An ensemble's calibration", (self.members[0].channels,))
        require_shape(self.factors, "factors", (len(_LEVELS), *self.floor.shape))

    @property
    def dimension(self) -> int:
        return self.members[0].dimension

    def synchronize(self, recent: Any) -> Float[Array, "*starts members dim"]:
        """Each member's state after observing `recent`: one series or several."""
        return jnp.stack([synchronize(member, recent) for member in self.members], axis=-2)

    def forecast(
        self, states: Float[ArrayLike, "*starts members dim"], steps: int, level: ArrayLike = 0.9
    ) -> tuple[Band, Float[Array, "*starts members dim"]]:
        """A forecast with intervals that hold the share `level` of values, and the last states."""
        dtype, shape = self.floor.dtype, (len(self.members), self.dimension)
        states = as_float(states, "states", dtype)
        require_shape(states, "states", (*states.shape[:-2], *shape))
        level = as_setting(level, "level", dtype, high=0.995, above=True)
        return _forecast(self, states, as_count(steps, "steps"), level)


@functools.partial(jax.jit, static_argnums=2)
def _forecast(whole: Ensemble, states: Array, steps: int, level: Array) -> tuple[Band, Array]:
    models = jax.tree.map(lambda *leaves: jnp.stack(leaves), *whole.members)
    pairs = (models, jnp.moveaxis(states, -2, 0))
    values, last = devices.map_over(lambda pair: closed_loop(*pair, steps), pairs)
    center, spread = _summarize(values, whole.low, whole.high)
    horizon, place = len(whole.floor), level * (len(_LEVELS) - 1)
    lead = np.minimum(np.arange(steps), horizon - 1)
    beyond = np.maximum(np.arange(1, steps + 1) / horizon, 1).astype(level.dtype)
    floor = whole.floor[lead] * beyond[:, None] ** whole.growth[None]
    below, above = (whole.factors[jnp.int32(side(place))][lead] for side in (jnp.floor, jnp.ceil))
    factor = below + (place % 1) * (above - below)

    def end(sign: int) -> Array:
        wide = functools.partial(jnp.broadcast_to, shape=center.shape)
        width = wide(factor) * jnp.hypot(spread, wide(floor))
        # No interval reaches far beyond both the data and every member.
        inner = jnp.clip(values, wide(whole.low)[None], wide(whole.high)[None])
        low, high = map(wide, narrowed(whole.low, whole.high))
        low, high = jnp.fmin(low, jnp.nanmin(inner, 0)), jnp.fmax(high, jnp.nanmax(inner, 0))
        return jnp.clip(center + sign * width, low, high)

    return Band(center, end(-1), end(1), jnp.moveaxis(values, 0, -3)), jnp.moveaxis(last, 0, -2)


def _summarize(values: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The members' median and mean distance from it. One that diverges is clipped first."""
    low, high = (jnp.broadcast_to(x, values.shape) for x in (low, high))
    values = jnp.clip(values, low, high)
    center = jnp.nanmedian(values, axis=0)
    return center, jnp.nanmean(jnp.abs(values - center[None]), axis=0)


def _forecasts(setting: Setting, holdout: Holdout, key: Array, limits: Array | None) -> Array:
    return held_out(setting, holdout, key, limits)[2][0]


def ensemble(
    model: Forecaster,
    series: Any,
    members: int = 10,
    *,
    key: PRNGKeyArray | None = None,
    horizon: int | None = None,
) -> tuple[Ensemble, Float[Array, "members dim"]]:
    """Fit the model and other draws of it to a series. Gives the ensemble and its last states.

    Intervals are calibrated on forecasts of each fifth of the data by members fitted to the rest,
    up to `horizon` steps ahead: by default a few of the data's periods.
    """
    require_forecaster(model)
    how, key = jax.device_get(model.fitting), jax.random.key(0) if key is None else key
    if not (how.standardize and how.intercept):
        raise DataError("An ensemble needs a model fitted with standardize and intercept on.")
    dtype = model.dt.dtype
    items = list(map(np.asarray, as_series_list(series, channels=model.channels, dtype=dtype)))
    keys = jax.random.split(jax.random.fold_in(key, 1), as_count(members, "members", 2))
    networks = pad_to_common_width([model.reservoir, *map(model.reservoir.redraw, keys[1:])])
    fitted = [refit(model, items, net, key=k) for net, k in zip(networks, keys, strict=True)]

    holdout = Holdout.of(items, int(how.washout), horizon, folds=PARTS, starts=250)
    if not holdout.stationary:  # an earlier fifth would be interpolated, which is too easy
        holdout = Holdout.of(items, int(how.washout), horizon, starts=250)
    carry = np.asarray(model.carry is not None, dtype)
    settings = [Setting(net, how.noise, carry, how.ridge[None]) for net in networks]
    runs = in_batches(
        _forecasts, settings, holdout, key, model.limits, batch=1, width=model.reservoir.size
    )
    largest = np.full(model.channels, np.finfo(dtype).max ** 0.5, dtype)
    low, high = (holdout.low, holdout.high) if holdout.stationary else (-largest, largest)
    center, spread = map(np.asarray, jax.jit(_summarize)(np.stack(list(runs)), low, high))
    calibration = _calibrate(center, spread, np.asarray(holdout.truth), bool(holdout.stationary))
    models, states = zip(*fitted, strict=True)
    whole = Ensemble(models, *(x.astype(dtype) for x in calibration), low, high)  # type: ignore[call-arg]
    return to_device(whole), jnp.stack(states)


def _calibrate(
    center: np.ndarray, spread: np.ndarray, truth: np.ndarray, stationary: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The floor, its growth and the factors, from `(starts, horizon, channels)` forecasts."""
    errors = np.where(np.isnan(truth), np.nan, np.nan_to_num(np.abs(center - truth), nan=np.inf))
    horizon = int(np.max(np.nonzero(~np.isnan(errors))[1])) + 1

    def around(values: np.ndarray, levels: Any) -> np.ndarray:
        """Quantiles at each lead time, pooled over those within a quarter of it."""
        firsts = np.unique(np.geomspace(1, horizon, 24).round().astype(int))
        pools = (values[:, int(0.75 * k) : int(1.25 * k) + (k > 1)] for k in firsts)
        found = np.stack([np.nanquantile(p, levels, (0, 1), method="higher") for p in pools], -2)
        known = np.isfinite(found).all(axis=(*range(found.ndim - 2), -1))
        line = functools.partial(np.interp, np.arange(1, horizon + 1), firsts[known])
        return np.apply_along_axis(line, -2, found[..., known, :])

    tiny = np.finfo(truth.dtype).tiny ** 0.5
    floor = np.maximum(np.maximum.accumulate(around(errors, 0.5) / 2), tiny)
    ratios = errors[:, :horizon] / np.hypot(spread[:, :horizon], floor)
    # On an attractor the members' spread takes over; a drifting series' error goes on growing.
    growth = np.clip(np.log(floor[-1] / floor[horizon // 4]) / np.log(4), 0.5, 2) * (not stationary)
    return floor, growth, around(ratios, _LEVELS)
