"""The ways to make a fit: from nothing, in fewer coordinates, or with more features."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from .._backend.threads import in_threads
from .._backend.tracing import staged
from . import guesses
from .descent import ROUGH_NOISE, Filterer, Fit, descend, innovations_of
from .fields import Units, factors, monomials
from .guesses import Motion
from .priors import loose_prior
from .record import Record
from .segments import View

CHAOS = 3
"""The fewest coordinates in which a flow can be chaotic."""

_LEAKS = (6, 2, 12, 1)  # in a period, of the ESNs whose states suggest hidden coordinates
_ECHOES = 7  # components of each
_SEARCH_PRIOR = 3.0  # the precision that keeps a wrong start's field tame
_POLISHED, _EVENED = 2, 4  # of the starts
_DRAFTED, _DRAFT_NOISES = 8, (1e-4, 1e-6, 1e-8)  # starts, and the variances assumed in turn
_FEW_PARAMETERS = 50
_EVENING = ((1e3, 0.1), (1e5, 0.01))  # stages of that prior, and of process over sensor noise
_EVEN = 1e10
_RECASTS = 8
_BOX_ROOM, _HIDDEN_ROOM = 0.6, 1.0  # of a coordinate's range, at either end; wider than the limits

_NEAR = 1.25  # times the variance of the noise
_EXACT_LOSS = 0.005  # of the deviance for each value, on dropping the process noise
_EXACT_MISFIT = 1e-13  # the variance that exact equations leave of clean data
_SHARPENINGS, _SHARPENING = 8, 100.0  # stages in which such data are trusted more, and the factor
_COOLINGS, _COOLING = 4, 30.0  # stages in which process noise is taken away, and the factor in each

States = Float[np.ndarray, "rows lanes dim"]


class Features(NamedTuple):
    """The `degree` of a field's monomials, its number of `units`, and the degree that they see."""

    degree: int
    units: int
    seen: int


def side_by_side(function: Callable[[Any], Fit], items: Iterable[Any]) -> list[Fit]:
    """`map`, with a core for each fit."""
    return list(in_threads(function, items, width=1))


def most_probable(fits: Iterable[Fit]) -> Fit:
    """The best of some fits to the same view."""
    return min(fits, key=lambda fit: fit.criterion)


def is_exact(record: Record, fit: Fit) -> bool:
    """Whether the equations explain the data as well without any process noise."""
    if not np.isfinite(fit.deviance):
        return False
    if record.is_clean:
        return bool(fit.noise.max() < _EXACT_MISFIT)
    loss = Filterer(record.whole).run(fit.without_process_noise()).deviance - fit.deviance
    return loss < _EXACT_LOSS * record.whole.measured


def is_near(record: Record, fit: Fit) -> bool:
    """Whether the fit leaves little more than the noise, so that a better one may be close by."""
    if not np.isfinite(fit.deviance):
        return False
    left = innovations_of(fit, record.whole).size ** 2
    return bool(np.all(left < _NEAR * np.maximum(record.noise, ROUGH_NOISE)))


def quadratic(record: Record, dimension: int, starts: int, random: np.random.Generator) -> Fit:
    """A quadratic field. Any hidden coordinates are searched for from so many starts."""
    smooth = record.smooth
    if dimension == record.channels:
        return _polished(record, _started(record, record.whole.rows_of(smooth), record.whole))
    seeds = random.integers(2**31, size=starts).tolist()
    echoes = [
        guesses.echoes(smooth, leak / record.period, _ECHOES, seed)
        for leak, seed in zip(_LEAKS, seeds, strict=False)
    ]
    paths = [record.sketch.rows_of(np.hstack([smooth, own])) for own in echoes]
    jobs = [
        (paths[k % len(paths)], record.sketch, seed, guesses.ROUGH_RIDGE)
        for k, seed in enumerate(seeds)
    ]
    return _best_of(record, dimension, jobs)


def recast(record: Record, fit: Fit, dimension: int, random: np.random.Generator) -> Fit:
    """A quadratic field in other hidden coordinates, which start as functions of those of a fit.

    A fit with spare coordinates holds the right ones as mixtures. One without is often right but
    for a bend, so its products are mixed too.
    """
    if fit.states is None:
        return fit
    channels, view = record.channels, record.whole
    points = fit.states[view.filled]
    terms: Any = points if dimension < points.shape[1] else monomials(staged(points.T), 2).T[:, 1:]
    hidden = guesses.leading_components(terms[:, channels:], points[:, :channels], terms.shape[1])
    states = np.zeros((*view.filled.shape, terms.shape[1]))
    states[view.filled] = np.hstack([points[:, :channels], hidden])
    seeds = random.integers(2**31, size=_RECASTS).tolist()
    return _best_of(record, dimension, [(states, view, seed, guesses.FINE_RIDGE) for seed in seeds])


def enriched(record: Record, fit: Fit, features: Features, seed: int) -> Fit:
    """A field with more features, in the coordinates of a fit."""
    if fit.states is None:
        return fit
    view, random = record.whole, np.random.default_rng(seed)
    inputs = len(factors(fit.field.dimension, features.seen))

    def units(states: States, kept: Units) -> Units:
        motion = Motion.along(states, view, record.angle)
        return guesses.chosen_units(motion, features.degree, features.units, inputs, random, kept)

    none = Units.none(inputs)
    if fit.field.dimension > record.channels:
        # A regression on hidden coordinates says nothing of what lies off their attractor.
        field = fit.field.extended(features.degree, units(fit.states, none))
        fit = fit.changed(field=field, prior=loose_prior(field), evenness=0.0, noise=record.noise)
        return _polished(record, descend(fit, view, 25, damping=1e-3))

    # The first units are chosen on a noisy path, and the next on the one that they have cleaned.
    states, kept = view.rows_of(record.smooth), none
    for ridge in (1e-5, 1e-6):
        fit = _started(record, states, view, features.degree, units(states, kept), ridge)
        fit = fit.changed(process=np.maximum(fit.process, record.noise.min()))
        fit = descend(fit, view, 12, damping=1e-3)
        if fit.states is None:
            return fit
        states, kept = fit.states, fit.field.units
    return _polished(record, fit)


def deterministic(record: Record, fit: Fit) -> Fit:
    """The fit that blames the sensor for all that the equations leave.

    The likelihood takes coloured measurement noise for process noise. This fit does not.
    """
    for _ in range(_COOLINGS):
        fit = fit.changed(process=fit.process / _COOLING, noise=np.maximum(fit.noise, record.noise))
        fit = descend(fit, record.whole, 6, hold_process=True)
        if fit.states is None:
            return fit
    return descend(fit.without_process_noise(), record.whole, 8, hold_process=True)


def _best_of(record: Record, dimension: int, jobs: list[tuple[States, View, int, float]]) -> Fit:
    found = side_by_side(lambda job: _searched(record, dimension, *job), jobs)
    found.sort(key=lambda fit: fit.cost)
    polish = functools.partial(_polished, record)
    if record.is_clean and dimension <= CHAOS:
        found = side_by_side(functools.partial(_drafted, record), found[:_DRAFTED])
        found.sort(key=lambda fit: fit.deviance)
    best = most_probable(side_by_side(polish, found[:_POLISHED]))
    if record.is_clean or dimension > CHAOS or not is_near(record, best):
        return best
    evened = side_by_side(lambda fit: polish(_evened(record, fit)), found[:_EVENED])
    return most_probable([best, *evened])


def _searched(
    record: Record, dimension: int, states: States, view: View, seed: int, ridge: float
) -> Fit:
    """A rough fit, in mixtures of these coordinates."""
    motion, hidden = Motion.along(states, view, record.angle), dimension - record.channels
    mixture = guesses.closing_mixture(
        motion, record.channels, hidden, np.random.default_rng(seed), ridge
    )
    fit = _started(record, states @ mixture, view, ridge=ridge)
    prior, noise = np.full_like(fit.prior, _SEARCH_PRIOR), np.maximum(fit.noise, ROUGH_NOISE)
    fit = fit.changed(prior=prior, noise=noise)
    return descend(fit, record.sketch, 80, tolerance=2, damping=1e-3, hold_noise=True)


def _started(
    record: Record,
    states: States,
    view: View,
    degree: int = 2,
    units: Units | None = None,
    ridge: float = guesses.FINE_RIDGE,
) -> Fit:
    """The fit that takes these states for true."""
    motion = Motion.along(states, view, record.angle)
    field, errors = guesses.regressed(motion, degree, units, ridge)
    return Fit(
        field=field,
        box=box_round(states[view.filled], record.segments.values),
        angle=record.angle,
        noise=record.noise,
        process=errors * record.angle * record.sketch.step,
        starts=states[0].T.copy(),
        prior=loose_prior(field),
    )


def _polished(record: Record, fit: Fit) -> Fit:
    """The fit to all the data, with the prior that they ask for."""
    view, prior = record.whole, loose_prior(fit.field)
    if record.is_clean:
        return _sharpened(record, fit.changed(prior=prior))
    fit = descend(fit.changed(prior=prior), view, 20, damping=1e-5)
    if fit.states is None:
        return fit
    # Which terms are small depends on how hidden coordinates are mixed, so a few are all kept.
    prunes = fit.field.dimension == record.channels or len(prior) > _FEW_PARAMETERS
    fit = fit.changed(box=box_round(fit.states[view.filled], record.segments.values))
    return descend(fit, view, 45, tolerance=0.2, damping=1e-7, learn_prior=prunes)


def _sharpened(record: Record, fit: Fit) -> Fit:
    """The fit to clean data, whose noise is taken to be less and less while the field keeps up.

    With no noise at all the filter would copy each sample, and see no further than one step.
    """
    noise = _DRAFT_NOISES[-1]
    for _ in range(_SHARPENINGS):
        fit = fit.changed(noise=np.full_like(fit.noise, noise))
        fit = descend(fit, record.whole, 40, tolerance=0.1, damping=1e-10, hold_noise=True)
        if fit.states is None or innovations_of(fit, record.whole).size.max() ** 2 > noise / 3:
            break
        noise /= _SHARPENING
    return fit


def _evened(record: Record, fit: Fit) -> Fit:
    """The fit, moved under the prior that volumes shrink at one rate everywhere.

    Through much noise, fields with quite different contraction explain one channel equally well.
    """
    view, noise = record.whole, fit.noise
    fit = fit.changed(prior=loose_prior(fit.field))
    for evenness, share in _EVENING:
        fit = fit.changed(evenness=evenness, process=np.full_like(fit.process, share * noise.min()))
        fit = descend(fit, view, 25, tolerance=0.2, hold_process=True, hold_noise=True)
    return fit.changed(evenness=_EVEN)


def _drafted(record: Record, fit: Fit) -> Fit:
    """The fit to a few samples of clean data, far enough to tell the true optimum from others."""
    for noise in _DRAFT_NOISES:
        fit = fit.changed(prior=loose_prior(fit.field), noise=np.full_like(fit.noise, noise))
        fit = descend(fit, record.draft, 80, tolerance=0.01, hold_noise=True)
    return fit


def box_round(
    points: Float[np.ndarray, "points dim"], values: Float[np.ndarray, "time channels"]
) -> Float[np.ndarray, "2 dim"]:
    """The box in which a model is held, from some of its states and all of the data."""
    low, high, channels = points.min(axis=0), points.max(axis=0), values.shape[1]
    low[:channels], high[:channels] = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    room = np.where(np.arange(len(low)) < channels, _BOX_ROOM, _HIDDEN_ROOM) * (high - low)
    return np.stack([low - room, high + room])
