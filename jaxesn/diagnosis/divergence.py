"""The largest Lyapunov exponent of noisy data, by many independent networks.

Noise flattens the slopes of any model that is fitted to it, and so hides chaos. The networks
therefore clean the data, and new ones are fitted to the result.
"""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from .._backend.padding import closely_padded_length
from .._backend.threads import in_threads
from .._backend.tracing import staged
from ..analysis import Spectrum
from ..analysis.along import growth_along
from ..estimation.tweedie import cleaned
from ..evaluation.holdout import PARTS
from ..models import Forecaster, synchronize
from ..models.loops import closed_loop
from ..reservoirs import ESN
from . import networks
from .networks import Items

_CLEANERS, _MEMBERS = 4, 8
_LEAST_RUN = 4096  # steps
_MOST_PINNED = 0.01  # of a free run that keeps to the attractor
_UNSTUCK = 0.5  # of the exponent along the data; a run with less has fallen into a periodic window
_UNLEARNED = 2.5  # the factor by which networks may err if they have not learned the attractor
_SHARED_ERROR = 0.2  # of the exponent; `benchmarks/diagnosis.py` measures the coverage


@dataclasses.dataclass(frozen=True)
class Divergence:
    """Estimates of the largest exponent, per unit time.

    Attributes:
        uncleaned: That along the data as they were measured.
        along: That of each network along the cleaned data.
        free: That of each one's free run; NaN if the run left the attractor or stuck in a cycle.
        stretches: The networks' mean along each fifth of the data.
        chance: The half-width of the 95% interval that the data's length alone leaves.
    """

    uncleaned: float
    along: Float[np.ndarray, " networks"]
    free: Float[np.ndarray, " networks"]
    stretches: Float[np.ndarray, " fifths"]
    chance: float

    @property
    def learned(self) -> bool:
        """Whether at least half of the free runs count."""
        return bool(np.isnan(self.free).mean() <= 0.5)

    @property
    def exponent(self) -> float:
        """The median of the free runs, which no noise touches, if the attractor was `learned`.
        Otherwise it is the median along the data."""
        return float(np.nanmedian(self.free if self.learned else self.along))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval. It is the `bounds`; but networks that have not `learned` the attractor
        show only that an exponent is positive, and roughly how large."""
        lower, upper = self.bounds
        if self.learned or lower <= 0:
            return lower, upper
        return min(lower, self.exponent / _UNLEARNED), max(upper, self.exponent * _UNLEARNED)

    @property
    def bounds(self) -> tuple[float, float]:
        """They span both estimates, and are widened by chance, by the networks' scatter, and by an
        allowance for the errors that they share. Cleaning undoes only a part of what noise does, so
        the upper end also allows for as much again."""
        along, exponent = float(np.median(self.along)), self.exponent
        # Along the data it errs low, so a higher one of the free runs lifts the lower end.
        lower, upper = min((along + exponent) / 2, exponent), max(along, exponent)
        common = np.hypot(self.chance, np.std(self.along, ddof=1))
        below = np.hypot(common, _SHARED_ERROR * lower)
        above = np.hypot(np.hypot(common, _SHARED_ERROR * upper), along - self.uncleaned)
        return float(lower - below), float(upper + above)

    def in_units_of(self, dt: float) -> "Divergence":
        """The same estimates, if a step of the networks is this long."""
        parts = (getattr(self, field.name) / dt for field in dataclasses.fields(self))
        return Divergence(*parts)


class Learned(NamedTuple):
    """What the networks found, for each of their steps.

    Attributes:
        noise: The standard deviation of what the first cleaning took for noise.
        attractor: A free run that keeps to it, or else the longest cleaned series.
    """

    divergence: Divergence
    noise: Float[np.ndarray, " channels"]
    attractor: Float[np.ndarray, "time channels"]


def learn(chosen: list[ESN], series: Items, key: PRNGKeyArray) -> Learned:
    """Clean the series twice, and measure the exponent with fresh draws of these networks."""
    first, second, last = jax.random.split(key, 3)
    models = networks.fitted(networks.redrawn(chosen, _CLEANERS, first), series)
    uncleaned = np.median([growth_along(model, series, 1).mean() for model in models])
    series, noise = cleaned(models, series)
    models = networks.fitted(networks.redrawn(chosen, _CLEANERS, second), series)
    series, _ = cleaned(models, series)
    longest = max(series, key=len)

    def measured(model: Forecaster) -> tuple[np.ndarray, np.ndarray, float]:
        steps = max(closely_padded_length(len(longest)), _LEAST_RUN)
        run = np.asarray(closed_loop(model, synchronize(model, longest), steps)[0])
        stays = np.isin(run, np.asarray(model.limits)).any(axis=1).mean() < _MOST_PINNED
        free = growth_along(model, [run], 1).mean() if stays else np.nan
        return growth_along(model, series, 1), run, free

    models = networks.fitted(networks.redrawn(chosen, _MEMBERS, last), series)
    growths, runs, rates = zip(*in_threads(measured, models, chosen[0].size), strict=True)
    along, growth, free = np.mean(growths, axis=(1, 2)), np.mean(growths, axis=0), np.array(rates)
    typical = float(np.median(along))
    if typical > 0:
        free = np.where(free > _UNSTUCK * typical, free, np.nan)
    stretches = np.array([part.mean() for part in np.array_split(growth, PARTS)])
    chance = float(Spectrum.of(staged(growth), staged(np.ones(()))).errors[0])
    if np.isnan(chance):  # the stretches are not independent
        chance = float(np.ptp(stretches))
    divergence = Divergence(float(uncleaned), along, free, stretches, chance)
    if typical <= 0 or np.isnan(free).all():
        return Learned(divergence, noise, longest)
    return Learned(divergence, noise, runs[np.nanargmin(np.abs(free - divergence.exponent))])
