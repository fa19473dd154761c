"""Which of a model's Lyapunov exponents are the system's.

A network has as many exponents as units, and most are its own. One that the data determine is the
same in any other network that learns them, so siblings are fitted and compared along the same data.
A model that has a posterior is judged by that instead.
"""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from .._backend import devices
from ..checks import as_count
from ..errors import NumericalError
from ..models import Forecaster, refit, synchronize
from ..models.loops import closed_loop
from .driven import Listener, conditional_exponents, observations
from .exponents import Spectrum, growth_rates
from .posterior import of_model, sizes

_LONGEST = 20_000
_AGREEMENT = 0.03
_NARROW = 0.08  # the half-width of a posterior interval, as a share of its exponent


@dataclasses.dataclass(frozen=True)
class Trust:
    """The evidence on each exponent, per unit time.

    Attributes:
        exponents: The model's, along the data.
        siblings: The same for two networks that share no units with it: one is twice the size,
            forgets faster, is driven harder and has less ridge; the other has more noise.
            They are NaN if the reservoir cannot draw a `sibling`. For a model with a posterior,
            they are the ends of the 95% intervals.
        conditional: The reservoir's own largest exponent, which hides all below it.
        doubt: How far the siblings are off, as a share of the exponent's size (or of the largest
            exponent's, where that is more). Infinite for one that is hidden.
        tolerance: The doubt below which an exponent is trusted.
    """

    exponents: Float[np.ndarray, " k"]
    siblings: Float[np.ndarray, "2 k"]
    conditional: float
    doubt: Float[np.ndarray, " k"]
    tolerance: float = _AGREEMENT

    @property
    def trusted(self) -> Bool[np.ndarray, " k"]:
        """The doubt is within the tolerance for this exponent and for all above it."""
        return np.logical_and.accumulate(self.doubt < self.tolerance)


def exponents_along(model: Forecaster, series: Any, k: int) -> Spectrum:
    """The exponents of the model's closed loop, with Jacobians taken along a measured series."""
    model = model.without_blend()
    values, k = observations(model, series), as_count(k, "k")
    with devices.for_stepping(model, model.dimension):
        return _along(model, values, k, int(model.fitting.washout))


@eqx.filter_jit
def _along(model: Forecaster, series: Array, k: int, washout: int) -> Spectrum:
    def guided(x: Array, u: Array) -> Array:
        """The data's own value, with the slope of the prediction; a known input has none."""
        guess = model.estimate(model.split(x))
        return model.step_with(
            x, u + jnp.where(model.is_known, 0, guess - lax.stop_gradient(guess))
        )

    growth = growth_rates(guided, Listener(model).initial_state(), model.scaling.encode(series), k)
    return Spectrum.of(growth[washout + min((len(series) - washout) // 10, 500) :], model.dt)


def trust(model: Forecaster, series: Any, k: int = 4) -> Trust:
    """Weigh the model's `k` leading exponents, given data like those it was fitted on."""
    model = model.without_blend()
    values = observations(model, series)[-_LONGEST:]
    if model.posterior is not None:
        k = min(k, model.dynamics.dimension or k)
        spectrum = of_model(model, synchronize(model, values), k)
        return _by_intervals(spectrum, float(conditional_exponents(model, values).exponents[0]))
    how = jax.device_get(model.fitting)
    own = np.asarray(exponents_along(model, values, k).exponents)

    def sibling(seed: int, growth: int, pace: float, noise: Any, ridge: Any) -> np.ndarray:
        key = jax.random.key(seed)
        try:
            reservoir = model.reservoir.sibling(key, growth * model.reservoir.size, pace, gain=pace)
            other, _ = refit(
                model, values, reservoir, ridge=ridge, noise=noise, key=key, solver="qr"
            )
        except (NotImplementedError, NumericalError):  # without a second opinion, none is trusted
            return np.full(k, np.nan)
        return np.asarray(exponents_along(other, values, k).exponents)

    # An exponent that measurement noise has shaped moves when as much noise again is added.
    louder = max(2 * how.noise, 0.3 * how.residual.min())
    siblings = np.stack(
        [sibling(1, 2, 1.5, how.noise, how.ridge / 100), sibling(2, 1, 1.0, louder, how.ridge)]
    )
    conditional = float(conditional_exponents(model, values).exponents[0])
    with np.errstate(invalid="ignore"):
        # A zero exponent is known only to about one over the length of the data.
        size = np.maximum(np.abs(own), max(abs(own[0]), 10 / (len(values) * float(model.dt))))
        doubt = np.nan_to_num(np.abs(siblings - own).max(axis=0) / size, nan=np.inf, posinf=np.inf)
    hidden = (own < conditional * 0.95) | (conditional >= 0)
    return Trust(own, siblings, conditional, np.where(hidden, np.inf, doubt))


def _by_intervals(spectrum: Spectrum, conditional: float = np.nan) -> Trust:
    spectrum = jax.device_get(spectrum)
    exponents, errors = np.asarray(spectrum.exponents), np.asarray(spectrum.errors)
    with np.errstate(all="ignore"):  # a run that rests against its box has infinite exponents
        doubt = np.nan_to_num(errors / sizes(spectrum), nan=np.inf, posinf=np.inf)
        ends = np.stack([exponents - errors, exponents + errors])
    return Trust(exponents, ends, conditional, doubt, _NARROW)


class ModelSpectrum(Spectrum):
    """A model's spectrum, which can say which of its exponents are the system's."""

    model: Forecaster = eqx.field(repr=False)
    state: Float[Array, " dim"] = eqx.field(repr=False)
    series: Any = eqx.field(repr=False)

    def trust(self) -> Trust:
        """The evidence behind `trusted`. For a network it costs two fits. It cannot be traced."""
        model, series = self.model, self.series
        if model.posterior is not None:
            return _by_intervals(self)
        if series is None:
            # The model's own run stands in for the data, blurred as far as it misfitted them.
            how = jax.device_get(model.fitting)
            run = np.asarray(closed_loop(model, self.state, min(int(how.samples), _LONGEST))[0])
            blur = 0.3 * how.residual * np.asarray(model.scaling.scale) * (how.residual > 1e-5)
            series = (run + blur * np.random.default_rng(0).normal(size=run.shape)).astype(
                run.dtype
            )
        found = trust(model, series, len(self.exponents))
        if self.series is not None:
            return found
        # Its own run teaches the siblings its own errors, which most affect what is not observed.
        rates = found.exponents
        unseen = (np.arange(len(rates)) >= model.channels) & (rates < -abs(rates[0]))
        return dataclasses.replace(found, doubt=np.where(unseen, 4, 1) * found.doubt)

    @property
    def trusted(self) -> Bool[np.ndarray, " k"]:
        """Whether the data determine each exponent, and the free run has that same value."""
        return agrees(self, self.trust())


def agrees(spectrum: Spectrum, evidence: Trust) -> Bool[np.ndarray, " k"]:
    exponents, errors = np.asarray(spectrum.exponents), np.nan_to_num(spectrum.errors, posinf=0)
    room = (
        3 * errors
        + 0.15 * np.maximum(np.abs(exponents), abs(exponents[0]))
        + 5 / float(spectrum.times[-1])
    )
    with np.errstate(invalid="ignore"):
        return evidence.trusted & np.logical_and.accumulate(
            np.abs(exponents - evidence.exponents) < room
        )
