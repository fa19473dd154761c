"""The exponents of a model's free run, with intervals from its posterior where it has one."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend import devices
from ..maps import Map
from ..models.forecaster import Forecaster, Posterior
from .exponents import Spectrum, along_orbit, exponents_wanted

_STUDENT = 2.3  # the 97.5% point of Student's t for about ten draws
_IF_HIDDEN = 2.0  # draws stay near one peak, and hidden coordinates give the posterior several
_BEND = 2.0  # the shift of a hidden exponent, in its own size or the divergence's spread
_SURVEYED = 4000  # steps along which that is measured, but for a transient quarter
_NEAR_ZERO = 0.05  # of the largest exponent
_OF_CONTRACTION = 0.1
_PER_MISFIT = 4.0  # the shift of an exponent for each unit of error in the rates of change


def of_model(
    model: Forecaster,
    x0: Float[ArrayLike, " dim"],
    k: int | None = None,
    steps: int = 50_000,
    discard: int | None = None,
) -> Spectrum:
    """`lyapunov` for a model that takes no input.

    With a posterior, the intervals come from the exponents of its draws, each from a run as
    long. The draws share the model's misfit, so that is added. And each spare coordinate has
    an exponent that the system has not, so a negative one may belong further down.

    A hidden coordinate that lingers near zero can be swapped for a power of itself, which the data
    hardly show. That scales its contraction, so a rate that varies is that much in doubt.
    """
    dynamics, posterior, point = model.dynamics, model.posterior, model.point_of(model.as_point(x0))
    if posterior is None:
        return along_orbit(dynamics, point, k, steps, discard=discard)
    k, dimension = exponents_wanted(k, len(point)), len(point)
    own = along_orbit(dynamics, point, dimension, steps, discard=discard)
    with devices.for_stepping((posterior.draws, point), dimension):
        others = _of_draws(posterior.draws, point, steps, discard)
        unevenness = _unevenness(dynamics, point)
    return _with_intervals(own, others, unevenness, posterior, k)


@eqx.filter_jit
def _unevenness(dynamics: Map, point: Array) -> Array:
    """The standard deviation, along an orbit, of the rate at which volumes grow."""
    free = dynamics.unguarded()

    def advance(x: Array, _: None) -> tuple[Array, Array]:
        return dynamics.step(x), jnp.linalg.slogdet(jax.jacfwd(free.step)(x))[1]

    return jax.lax.scan(advance, point, length=_SURVEYED)[1][_SURVEYED // 4 :].std() / dynamics.dt


@eqx.filter_jit
def _of_draws(draws: Map, point: Array, steps: int, discard: int | None) -> Array:
    def exponents(draw: Map) -> Array:
        return along_orbit(draw, point, len(point), steps, discard=discard).exponents

    return jax.lax.map(exponents, draws)


@eqx.filter_jit
def _with_intervals(
    own: Spectrum, others: Array, unevenness: Array, posterior: Posterior, k: int
) -> Spectrum:
    exponents = own.exponents
    scatter = jnp.concatenate([exponents[None], others]).std(axis=0, ddof=1)
    below_neutral = jnp.arange(len(exponents)) > jnp.argmin(jnp.abs(exponents))
    unseen = below_neutral & posterior.hidden
    # Through much noise the draws stall in a flat valley, whose width the curvature still shows.
    scatter = jnp.where(unseen, _IF_HIDDEN * jnp.maximum(scatter, posterior.sum_error), scatter)
    errors = jnp.hypot(_STUDENT * scatter, _PER_MISFIT * posterior.misfit)
    bend = _BEND * jnp.fmin(unevenness, jnp.abs(exponents))
    errors = jnp.hypot(errors, jnp.where(unseen, bend, 0))
    lowest = np.minimum(np.arange(len(exponents)) + posterior.spare, len(exponents) - 1)
    errors += jnp.where(below_neutral, exponents - exponents[lowest], 0)
    errors = jnp.where(jnp.isnan(scatter), jnp.inf, errors)
    return Spectrum(exponents[:k], errors[:k], own.running[:, :k], own.times)


def sizes(spectrum: Any) -> Float[np.ndarray, " k"]:
    """What each exponent's error is measured against: its own size, or for one that may be zero,
    that of the largest. If that may be zero too, as on a limit cycle, the contraction stands in."""
    own, errors = np.abs(spectrum.exponents), np.asarray(spectrum.errors)
    may_be_zero = own < np.fmax(2 * errors, _NEAR_ZERO * own[0])
    largest = own[0]
    if may_be_zero[0]:
        largest = _OF_CONTRACTION * own[~may_be_zero].min(initial=own.max())
    return np.where(may_be_zero, largest, own)
