"""Several draws of one network, whose spread gives forecast intervals."""

import functools
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .._backend import devices
from .._backend.padding import unpad
from .._backend.pickling import Portable
from .._backend.tracing import is_concrete
from ..checks import as_count, as_float, as_setting, require_precision, require_shape
from ..data.channels import Names
from ..data.ranges import narrowed
from ..data.series import Series, is_several
from ..errors import RangeWarning
from .calibration import HIGHEST_LEVEL, LEVELS, Calibration
from .forecaster import Forecaster
from .forecasting import Known, as_given, padded_steps
from .loops import closed_loop
from .model import as_observations, require_unrounded
from .screening import require_familiar
from .synchronizing import synchronize


class Band(NamedTuple):
    """The members' median, the interval round it, and each member's own forecast.

    All are in the data's units.
    """

    values: Float[Array, "*starts steps channels"]
    lower: Float[Array, "*starts steps channels"]
    upper: Float[Array, "*starts steps channels"]
    members: Float[Array, "*starts members steps channels"]


class Ensemble(Portable):
    """Networks that differ only in their random draw. `ensemble` makes one.

    An interval is the median ± q · √(s² + f²), where s is the members' spread at that step.

    Attributes:
        members: The networks. They have the same names and known inputs.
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
        require_shape(self.factors, "factors", (len(LEVELS), *self.floor.shape))

    @property
    def dimension(self) -> int:
        """The length of a member's state."""
        return self.members[0].dimension

    @property
    def names(self) -> Names:
        """Those of the channels, if the training data had any."""
        return self.members[0].names

    @property
    def known(self) -> tuple[int, ...]:
        """The channels whose coming values a forecast is given."""
        return self.members[0].known

    @property
    def stack_shape(self) -> tuple[int, ...]:
        """The leading axes of its arrays, if it is a stack of ensembles."""
        return self.members[0].stack_shape

    def synchronize(self, recent: Series) -> Float[Array, "*starts members dim"]:
        """Each member's state after observing `recent`: one series or several.

        Raises:
            DataError: As `jaxesn.synchronize` does, and if the data lie mostly outside the range
                for which the intervals hold.
        """
        leader = self.members[0]
        series = as_observations(leader, recent, "recent")
        if is_concrete(self):
            last = [item[-max(int(leader.fitting.washout), 1) :] for item in series]
            require_familiar(leader.limited((self.low, self.high)), last, "recent")
        checked = series if is_several(recent, leader.channels) else series[0]
        with warnings.catch_warnings(action="ignore", category=RangeWarning):  # said once, above
            return jnp.stack([synchronize(member, checked) for member in self.members], axis=-2)

    def forecast(
        self,
        states: Float[ArrayLike, "*starts members dim"],
        steps: int,
        level: ArrayLike = 0.9,
        *,
        known: Known | None = None,
    ) -> tuple[Band, Float[Array, "*starts members dim"]]:
        """Run every member on its own predictions.

        Args:
            states: From `ensemble`, `synchronize` or an earlier forecast.
            steps: The number of samples to forecast.
            level: The share of values that the intervals are to hold, up to 0.995.
            known: As in `jaxesn.forecast`. A value that is given has no interval round it.

        Returns:
            The forecast with its intervals, and the states that continue it.

        Raises:
            DataError: If the states, the level or the known values cannot be used.
        """
        leader, shape = self.members[0], (len(self.members), self.dimension)
        require_precision(leader.dtype)
        require_unrounded(states, leader.dtype)
        start, steps = as_float(states, "states", leader.dtype), as_count(steps, "steps")
        require_shape(start, "states", (*start.shape[:-2], *shape))
        given = as_given(leader, known, (*start.shape[:-2], steps, leader.channels))
        level = as_setting(level, "level", leader.dtype, high=HIGHEST_LEVEL, above=True)
        size, padded, count = padded_steps((self, start, level), steps, given)
        band, last = _forecast(self, start, size, level, padded, count)
        return Band(*(unpad(part, steps, axis=-2) for part in band)), last


@jax.jit(static_argnums=2)
def _forecast(
    whole: Ensemble,
    states: Array,
    steps: int,
    level: Array,
    given: Array | None,
    count: Array | None,
) -> tuple[Band, Array]:
    models = jax.tree.map(lambda *leaves: jnp.stack(leaves), *whole.members)
    pairs = (models, jnp.moveaxis(states, -2, 0))
    values, last = devices.map_over(
        lambda pair: closed_loop(pair[0], pair[1], steps, given, count), pairs
    )
    center, spread = summarize(values, whole.low, whole.high)
    leads = jnp.arange(1, len(whole.floor) + 1, dtype=level.dtype)
    width = Calibration(leads, whole.floor, whole.growth, whole.factors).widths(spread, level)

    def end(sign: int) -> Array:
        wide = functools.partial(jnp.broadcast_to, shape=center.shape)
        # No interval reaches far beyond both the data and every member.
        inner = jnp.clip(values, wide(whole.low)[None], wide(whole.high)[None])
        low, high = map(wide, narrowed(whole.low, whole.high))
        low, high = jnp.fmin(low, jnp.nanmin(inner, 0)), jnp.fmax(high, jnp.nanmax(inner, 0))
        if (limits := whole.members[0].limits) is not None:
            low = jnp.where(wide(limits[0]) == 0, jnp.maximum(low, 0), low)
        return jnp.clip(center + sign * width, low, high)

    parts = [center, end(-1), end(1)]
    if given is not None:
        parts = [jnp.where(jnp.isnan(given), part, given) for part in parts]
    median, lower, upper = parts
    return Band(median, lower, upper, jnp.moveaxis(values, 0, -3)), jnp.moveaxis(last, 0, -2)


def summarize(values: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The members' median and mean distance from it. One that diverges is clipped first."""
    low, high = (jnp.broadcast_to(x, values.shape) for x in (low, high))
    values = jnp.clip(values, low, high)
    center = jnp.nanmedian(values, axis=0)
    return center, jnp.nanmean(jnp.abs(values - center[None]), axis=0)
