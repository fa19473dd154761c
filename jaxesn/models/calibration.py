"""From the errors of held-out forecasts to the widths of intervals."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._backend.tracing import staged
from ..checks import require_shape

LEVELS = np.linspace(0, 1, 201)
HIGHEST_LEVEL = 0.995
DRIFTING = (0.5, 2.0)  # the least and most `growth` of a series that drifts
_KNOTS = 24
_POOLED = 0.25  # the share of a lead time, within which others are taken with it


class Calibration(eqx.Module):
    """An interval is the forecast ± q · √(s² + f²), where s is the spread of the possible outcomes.

    Attributes:
        leads: The lead times, from one, between which the rest is interpolated.
        floor: f, for the error that the spread does not show. Past the last lead it rises with the
            power `growth` of the lead time.
        factors: q for levels from 0 to 1: the quantiles of held-out errors.
        horizon: The steps ahead that the model was chosen for, if it was.
    """

    leads: Float[Array, " knots"]
    floor: Float[Array, "knots channels"]
    growth: Float[Array, " channels"]
    factors: Float[Array, "levels knots channels"]
    horizon: Int[Array, ""] | None = None

    def __check_init__(self) -> None:
        require_shape(self.floor, "floor", (len(self.leads), len(self.growth)))
        require_shape(self.factors, "factors", (len(LEVELS), *self.floor.shape))

    @classmethod
    def of(
        cls,
        errors: Float[np.ndarray, "starts horizon channels"],
        spreads: Float[np.ndarray, "starts horizon channels"],
        least_growth: float,
        most_growth: float,
    ) -> "Calibration":
        """From the sizes of held-out errors, which are NaN where there is no truth."""
        horizon = int(np.max(np.nonzero(~np.isnan(errors))[1])) + 1
        leads = np.geomspace(1, horizon, _KNOTS).round()

        def around(values: np.ndarray, levels: Any) -> np.ndarray:
            """Quantiles at each of the leads, pooled over those near it."""
            each = np.unique(leads).astype(int)
            spans = (slice(int((1 - _POOLED) * k), int((1 + _POOLED) * k) + (k > 1)) for k in each)
            found = np.stack([_quantiles(values[:, span], levels) for span in spans], -2)
            known = np.isfinite(found).all(axis=(*range(found.ndim - 2), -1))
            return interpolated(leads, each[known], found[..., known, :])

        tiny = np.finfo(errors.dtype).tiny ** 0.5
        floor = np.maximum(np.maximum.accumulate(around(errors, 0.5) / 2), tiny)
        by_lead = interpolated(np.arange(1, horizon + 1), leads, floor)
        ratios = errors[:, :horizon] / np.hypot(spreads[:, :horizon], by_lead)
        growth = np.log(by_lead[-1] / by_lead[horizon // 4]) / np.log(4)
        parts = leads, floor, np.clip(growth, least_growth, most_growth), around(ratios, LEVELS)
        return cls(*(staged(np.asarray(part, errors.dtype)) for part in parts))

    def at_every_lead(self) -> tuple[np.ndarray, np.ndarray]:
        """The floor and the factors for each lead time up to the last."""
        leads = np.asarray(self.leads)
        every = np.arange(1, leads[-1] + 1)
        floor, factors = (
            interpolated(every, leads, np.asarray(part)).astype(leads.dtype)
            for part in (self.floor, self.factors)
        )
        return floor, factors

    def widths(
        self,
        spreads: Float[Array, "*starts steps channels"],
        level: Float[Array, ""],
        made: Float[Array, ""] | float = 0.0,
    ) -> Float[Array, "*starts steps channels"]:
        """From a forecast to either end of its interval. It goes on from one of `made` steps."""
        leads = made + jnp.arange(1, spreads.shape[-2] + 1, dtype=spreads.dtype)
        place = level * (len(LEVELS) - 1)
        below, above = (self.factors[jnp.int32(side(place))] for side in (jnp.floor, jnp.ceil))
        along = jax.vmap(functools.partial(jnp.interp, leads, self.leads), 1, 1)
        beyond = jnp.maximum(leads / self.leads[-1], 1)[:, None] ** self.growth[None]
        floor, factor = along(self.floor) * beyond, along(below + (place % 1) * (above - below))
        floor, factor = (jnp.broadcast_to(part, spreads.shape) for part in (floor, factor))
        return factor * jnp.hypot(spreads, floor)


def _quantiles(values: np.ndarray, levels: Any) -> np.ndarray:
    """Those of each channel, NaN aside; and NaN for a channel that has nothing else."""
    ordered = np.sort(values.reshape(-1, values.shape[-1]), axis=0)
    counts = np.sum(~np.isnan(ordered), axis=0)
    places = np.ceil(np.multiply.outer(levels, np.maximum(counts - 1, 0))).astype(int)
    return ordered[places, np.arange(len(counts))]


def interpolated(wanted: np.ndarray, leads: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values by lead and channel, at other leads."""
    shares = np.stack([np.interp(wanted, leads, one) for one in np.eye(len(leads))], axis=1)
    return shares @ values
