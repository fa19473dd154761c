"""How far a model's Lyapunov exponents may lie from the system's.

A network has as many exponents as units, and most are its own. One that the data determine is the
same in any other network that learns them, with more noise or with less. So siblings are fitted and
compared along the same data. A model that has a posterior is judged by that instead.
"""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from .._backend.tracing import is_concrete, staged, to_device
from ..data.gaps import bridged
from ..data.series import Series
from ..errors import NumericalError
from ..estimation.tweedie import cleaned
from ..models import Forecaster, refit, synchronize
from ..models.loops import closed_loop
from .along import exponents_along
from .driven import conditional_exponents, familiar_series
from .exponents import Spectrum
from .posterior import of_model, sizes

_LONGEST = 20_000  # samples of all the series together
_NARROW = 0.08  # the half-width of a trusted exponent's interval, as a share of its size
_COVERING = 2.0  # times the furthest sibling's distance; see `benchmarks/trust.py`
_HIDDEN = 0.95  # of the conditional exponent
_NOISY = 1e-4  # a one-step error, as a share of the spread, above which cleaning can matter
_UNSTABLE = (0.5, 0.002)  # a sibling's excess growth: as a share of the model's, and in one step
_CALMING, _ATTEMPTS = 100, 3  # times the noise, for such a sibling
_MOST_NOISE = 0.03
_TRANSIENT = 5.0  # the growth that a short run may owe to its start


@dataclasses.dataclass(frozen=True)
class Trust:
    """The evidence on each exponent, per unit time.

    Attributes:
        exponents: The model's, along the data.
        siblings: The same for networks that share no units with it. One is twice the size, forgets
            faster, is driven harder and has less ridge; one has more noise; and for noisy data one
            is fitted to a cleaned copy of them. They are NaN if the reservoir cannot draw a
            `sibling`. For a model with a posterior, they are the ends of the intervals.
        conditional: The reservoir's own largest exponent, which hides all below it.
        doubt: The half-width of each interval, as a share of the exponent's size (or of the largest
            exponent's, for one that may be zero).
        intervals: The 95% intervals for the system's exponents. One that may be the network's own
            has no lower end, since the system's next exponent may lie anywhere below it.
        tolerance: The doubt below which an exponent is trusted.
    """

    exponents: Float[np.ndarray, " k"]
    siblings: Float[np.ndarray, "siblings k"]
    conditional: float
    doubt: Float[np.ndarray, " k"]
    intervals: Float[np.ndarray, "k 2"]
    tolerance: float = _NARROW

    @property
    def trusted(self) -> Bool[np.ndarray, " k"]:
        """The doubt is within the tolerance for this exponent and for all above it."""
        return np.logical_and.accumulate(self.doubt < self.tolerance)


def trust(model: Forecaster, series: Series, k: int = 4, run: Spectrum | None = None) -> Trust:
    """Weigh the model's leading exponents. For a network that costs a few fits.

    Args:
        model: A forecaster.
        series: Data like those it was fitted on: one series, or a list of them.
        k: How many exponents.
        run: The spectrum of its free run, on which the intervals are then centred. Without it they
            are for a network's exponents along these very data.

    Returns:
        The `Trust`.

    Raises:
        DataError: If the series do not suit the model.
    """
    model = model.without_blend()
    items = familiar_series(model, series)
    room = max(_LONGEST // len(items), 5 * int(model.fitting.washout))
    items = [np.asarray(item)[-room:] for item in items]
    conditional = float(conditional_exponents(model, bridged(max(items, key=len))).exponents[0])
    if model.posterior is not None:
        k = min(k, model.dynamics.dimension or k)
        return _by_posterior(run or of_model(model, synchronize(model, items[-1]), k), conditional)

    along = jax.device_get(exponents_along(model, items, k))
    siblings = _siblings(model, items, along.exponents)
    with np.errstate(invalid="ignore"):
        errors = _COVERING * np.abs(siblings - along.exponents).max(axis=0)
        centre = along
        if run is not None:
            centre = jax.device_get(run)
            chance = np.hypot(_run_errors(centre), _run_errors(along))
            apart = np.maximum(np.abs(centre.exponents - along.exponents) - chance, 0)
            errors = np.hypot(errors, _run_errors(centre)) + _COVERING * apart
        is_hidden = (along.exponents < _HIDDEN * conditional) | (conditional >= 0)
    estimate = dataclasses.replace(centre, errors=errors)
    doubt = np.where(is_hidden, np.inf, _doubt(estimate))
    return _open_below(Trust(along.exponents, siblings, conditional, doubt, _ends(estimate)))


def _siblings(model: Forecaster, items: list[np.ndarray], own: np.ndarray) -> np.ndarray:
    how, k = jax.device_get(model.fitting), len(own)
    highest = own[0] + max(_UNSTABLE[0] * abs(own[0]), _UNSTABLE[1] / float(model.dt))

    def sibling(
        seed: int,
        data: Any,
        growth: int = 1,
        pace: float = 1,
        noise: Any = how.noise,
        **changes: Any,
    ) -> np.ndarray:
        """One that is unstable off the attractor says nothing of the system, so it is calmed."""
        key = jax.random.key(seed)
        try:
            reservoir = model.reservoir.sibling(key, growth * model.reservoir.size, pace, gain=pace)
            for _ in range(_ATTEMPTS):
                options: dict[str, Any] = changes | {"noise": noise, "solver": "qr"}
                other, _ = refit(model, data, reservoir, key=key, **options)
                exponents = np.asarray(exponents_along(other, data, k).exponents)
                if exponents[0] <= highest:
                    break
                noise = min(max(_CALMING * noise, how.residual.min()), max(noise, _MOST_NOISE))
        except NotImplementedError, NumericalError:  # without a second opinion, nothing is known
            return np.full(k, np.nan)
        return exponents

    found = [
        sibling(1, items, growth=2, pace=1.5, ridge=how.ridge / 100),
        sibling(2, items, noise=max(2 * how.noise, 0.3 * how.residual.min())),
    ]
    if model.relative_residual.max() > _NOISY:
        # Noise flattens the slopes of every network that is fitted to it.
        found.append(sibling(3, cleaned([model], items)[0]))
    return np.stack(found)


def _run_errors(spectrum: Spectrum) -> np.ndarray:
    return np.nan_to_num(np.asarray(spectrum.errors), nan=_TRANSIENT / float(spectrum.times[-1]))


def _doubt(spectrum: Spectrum) -> np.ndarray:
    with np.errstate(all="ignore"):  # a run that rests against its box has infinite exponents
        return np.nan_to_num(spectrum.errors / sizes(spectrum), nan=np.inf, posinf=np.inf)


def _ends(spectrum: Spectrum) -> np.ndarray:
    exponents, errors = np.asarray(spectrum.exponents), np.asarray(spectrum.errors)
    with np.errstate(invalid="ignore"):
        ends = np.stack([exponents - errors, exponents + errors], axis=1)
    return np.where(np.isnan(ends), [-np.inf, np.inf], ends).astype(exponents.dtype)


def _open_below(found: Trust) -> Trust:
    """A network's own exponents lie among the system's, and push those further down the list. So
    a contraction that is in doubt only bounds the system's from above."""
    exponents = found.exponents
    contracts = (np.arange(len(exponents)) > 0) & (exponents < -np.abs(exponents[0]) / 2)
    is_open = np.logical_or.accumulate(contracts & ~found.trusted)
    lower, upper = found.intervals.T
    intervals = np.stack([np.where(is_open, -np.inf, lower), np.minimum.accumulate(upper)], axis=1)
    return dataclasses.replace(found, intervals=intervals)


def _by_posterior(spectrum: Spectrum, conditional: float = np.nan) -> Trust:
    spectrum = jax.device_get(spectrum)
    ends = _ends(spectrum)
    return Trust(np.asarray(spectrum.exponents), ends.T, conditional, _doubt(spectrum), ends)


class ModelSpectrum(Spectrum):
    """A model's spectrum, which can say how far the system's exponents may lie from it."""

    model: Forecaster = eqx.field(repr=False)
    state: Float[Array, " dim"] = eqx.field(repr=False)
    series: Any = eqx.field(repr=False)

    def trust(self) -> Trust:
        """The evidence behind `intervals` and `trusted`. For a network it costs a few fits,
        and so does each of those. It cannot be traced."""
        model, k = self.model, len(self.exponents)
        if model.posterior is not None:
            return _by_posterior(self)
        if self.series is not None:
            return trust(model, self.series, k, self)
        found = trust(model, self._like_its_data(), k, self)
        # Its own run teaches the siblings its own errors, which most affect what is not observed.
        rates = found.exponents
        unseen = (np.arange(k) >= model.channels) & (rates < -abs(rates[0]))
        return _open_below(dataclasses.replace(found, doubt=np.where(unseen, np.inf, found.doubt)))

    def _like_its_data(self) -> np.ndarray:
        """The model's own run, blurred as far as it misfitted its data."""
        model, how = self.model, jax.device_get(self.model.fitting)
        run = np.asarray(closed_loop(model, self.state, min(int(how.samples), _LONGEST))[0])
        blur = 0.3 * how.residual * np.asarray(model.scaling.scale) * (how.residual > 1e-5)
        return (run + blur * np.random.default_rng(0).normal(size=run.shape)).astype(run.dtype)

    @property
    def intervals(self) -> Float[Array, "*stack k 2"]:
        """95% intervals for the system's exponents, with the model's own uncertainty, from `trust`.
        Under a transformation, and for a stack of spectra, they hold the `errors` alone."""
        if not is_concrete(self) or self.exponents.ndim > 1:
            return super().intervals
        return to_device(staged(self.trust().intervals))

    @property
    def trusted(self) -> Bool[np.ndarray, " k"]:
        """Whether each exponent's interval is narrow, and so are those of all above it."""
        return self.trust().trusted
