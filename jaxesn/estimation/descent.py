"""Raising the posterior of a tracker, by the method of Levenberg and Marquardt."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from . import likelihood
from .fields import Equations, Field
from .priors import learned_prior, shares_determined, uneven_dissipation
from .recursions import Belief
from .segments import View
from .tracker import Tracker

ROUGH_NOISE = 1e-6
"""The least variance that a filter with long steps, or with a rough field, assumes."""

_START_VARIANCE = 1e-2  # round the state at which each stretch begins
_FURTHEST_START = 0.5  # that a start moves in one round
_MOST_NOISE_CHANGE = 10.0  # the factor on a variance in one round
_LEAST_NOISE = 1e-26
_LEAST_PROCESS = 1e-8  # as a share of the least measurement noise
_LAGS = 20  # samples, over which innovations are tested for whiteness
_PRICE = 5.0  # of a parameter: between those of Akaike's criterion and the Bayesian one
_PATIENCE = 4  # rounds in a row that gain nothing
_LEAST_DAMPING = 1e-15


@dataclasses.dataclass(frozen=True)
class Fit:
    """A state-space model on its way, in NumPy arrays and scaled units.

    Attributes:
        field, box: As in `Equations`.
        angle: The radians from one sample to the next.
        noise, process: As in `Tracker`.
        starts: The state at which each stretch of the data begins.
        prior: The precision of each of the field's parameters, about zero.
        evenness: The precision with which the prior holds the divergence to be constant.
        deviance: Minus twice the log-likelihood, on the view that was last fitted.
        curvature: The Gauss–Newton matrix of the log-likelihood there.
        states: The smoothed state at each row of that view.
    """

    field: Field
    box: Float[np.ndarray, "2 dim"]
    angle: float
    noise: Float[np.ndarray, " channels"]
    process: Float[np.ndarray, " dim"]
    starts: Float[np.ndarray, "dim lanes"]
    prior: Float[np.ndarray, " parameters"]
    evenness: float = 0.0
    deviance: float = np.inf
    curvature: Any = None
    states: Any = None

    @property
    def precision(self) -> Float[np.ndarray, "parameters parameters"]:
        """That of the whole prior."""
        own = np.diag(self.prior)
        return own + self.evenness * uneven_dissipation(self.field) if self.evenness else own

    @property
    def cost(self) -> float:
        """Minus twice the log of the posterior density."""
        values = self.field.flattened()
        return self.deviance + float(values @ self.precision @ values)

    @property
    def parameters(self) -> float:
        """How many of them the data determine."""
        return float(shares_determined(self.precision, self.curvature).sum())

    @property
    def criterion(self) -> float:
        """The deviance, with a price on each parameter. Of two fits to the same data, that with
        less is the better. Unlike the evidence, it is the same in any hidden coordinates."""
        return self.deviance + _PRICE * self.parameters if np.isfinite(self.deviance) else np.inf

    def changed(self, **changes: Any) -> "Fit":
        """A copy with other attributes."""
        return dataclasses.replace(self, **changes)

    def without_process_noise(self) -> "Fit":
        """The same equations, taken for exact."""
        return self.changed(process=np.full_like(self.process, _LEAST_PROCESS * self.noise.min()))

    def tracker(self, step: float, substeps: int = 1, dt: Any = 1.0) -> Tracker:
        """Its filter, for Runge–Kutta steps that are so many samples long."""
        parts: Any = (
            self.box,
            np.asarray(self.angle * step),
            np.asarray(dt),
            self.noise,
            self.process,
        )
        box, angle, dt, noise, process = parts
        return Tracker(
            Equations(field=self.field, box=box, angle=angle, dt=dt, substeps=substeps),
            noise,
            process,
        )


class Filterer:
    """Runs the filters of fits of one shape over a view, in one reused piece of memory."""

    def __init__(self, view: View, weights: Float[np.ndarray, " lanes"] | None = None) -> None:
        """`weights` multiply the log-likelihood of each stretch."""
        self.view, self.trace = view, None
        self.weights = np.ones(view.places.shape[1]) if weights is None else weights

    def run(self, fit: Fit, start_variance: float = _START_VARIANCE) -> Fit:
        """The fit with its deviance."""
        tracker, lanes = fit.tracker(self.view.step), self.view.lanes
        covariance = np.multiply.outer(np.eye(len(fit.starts)), np.ones(len(self.weights)))
        parts: Any = fit.starts, start_variance * covariance
        start = Belief(*parts)
        trace, self.trace = self.trace or likelihood.empty_trace(tracker, start, lanes), None
        deviances, self.trace = likelihood.run(tracker, start, lanes, trace)
        deviance = float(np.asarray(deviances) @ self.weights)
        return fit.changed(deviance=deviance if np.isfinite(deviance) else np.inf)

    def derivatives(self, fit: Fit) -> Any:
        """Those of the fit that was last run, as NumPy arrays."""
        tracker, lanes = fit.tracker(self.view.step), self.view.lanes
        return jax.device_get(likelihood.derivatives(tracker, self.trace, lanes, self.weights))


class Innovations(NamedTuple):
    """Each channel's largest autocorrelation over a few samples, and its root mean square: over all
    the data, and in the median stretch."""

    correlations: Float[np.ndarray, " channels"]
    size: Float[np.ndarray, " channels"]
    usual_size: Float[np.ndarray, " channels"]


def innovations_of(fit: Fit, view: View) -> Innovations:
    """Those of its filter on these data."""
    filterer, rows = (
        Filterer(view),
        slice(int(view.lanes.settling), len(view.filled), view.substeps),
    )
    filterer.run(fit)
    assert filterer.trace is not None
    innovation, precision = (np.asarray(part)[rows] for part in filterer.trace.correction[:2])
    white, lags = innovation * np.sqrt(precision), range(1, min(_LAGS, len(innovation) - 1) + 1)
    sums = [np.sum(white[lag:] * white[:-lag], axis=(0, 2)) for lag in lags]
    squares, counts = np.sum(innovation**2, axis=0), np.count_nonzero(precision, axis=0)
    return Innovations(
        correlations=np.abs(sums).max(axis=0) / np.sum(white**2, axis=(0, 2)),
        size=np.sqrt(squares.sum(axis=1) / np.maximum(counts.sum(axis=1), 1)),
        usual_size=np.sqrt(np.ma.median(np.ma.divide(squares, counts), axis=1).filled(0)),
    )


def descend(
    fit: Fit,
    view: View,
    rounds: int,
    *,
    tolerance: float = 1.0,
    damping: float = 1e-6,
    learn_prior: bool = False,
    hold_noise: bool = False,
    hold_process: bool = False,
    weights: Float[np.ndarray, " lanes"] | None = None,
) -> Fit:
    """Improve the field, the noise and the starts together.

    The process noise falls as the field improves. That is all the annealing there is: with much of
    it the likelihood is smooth, and with little it is sharp.

    Args:
        fit: Where to begin.
        view: The data.
        rounds: The most steps to try.
        tolerance: A step that lowers the cost by less gains nothing.
        damping: At first, as a share of the mean curvature.
        learn_prior: Move the prior too, after each step that succeeds.
        hold_noise, hold_process: Leave these variances as they are.
        weights: On the log-likelihood of each stretch.

    Returns:
        The best fit that was found. Its deviance is infinite if none was finite.
    """
    filterer, best = Filterer(view, weights), fit.changed(deviance=np.inf)
    trial, slopes, pace, idle = fit, None, 1.0, 0.0
    for _ in range(rounds):
        trial = filterer.run(trial)
        gain = best.cost - trial.cost if trial.cost < np.inf else 0.0
        if gain > 0 and _is_finite(found := filterer.derivatives(trial)):
            states = found.states[: len(view.filled)].swapaxes(1, 2)
            best, slopes = trial.changed(curvature=found.curvature, states=states), found
            if learn_prior:
                best = best.changed(prior=learned_prior(best.field, best.prior, best.curvature))
            damping, pace = max(damping / 5, _LEAST_DAMPING), min(2 * pace, 1)
            idle = 0 if gain > tolerance else idle + 1
        else:
            damping, pace, idle = 10 * damping, pace / 2, idle + 0.5
        if slopes is None or idle >= _PATIENCE:
            break
        trial = _moved(best, slopes, damping, pace)
        if hold_noise:
            trial = trial.changed(noise=best.noise)
        if hold_process:
            trial = trial.changed(process=best.process)
    return best


def _is_finite(slopes: likelihood.Derivatives) -> bool:
    parts = slopes.curvature, slopes.gradient, slopes.states
    return all(np.isfinite(np.asarray(part)).all() for part in parts)


def _moved(fit: Fit, slopes: Any, damping: float, pace: float) -> Fit:
    """The next trial: a damped step of the field, and a share `pace` of the others' steps."""
    values, precision = fit.field.flattened(), fit.precision
    brake = damping * np.diag(slopes.curvature).mean() * np.eye(len(values))
    step = np.linalg.solve(
        slopes.curvature + precision + brake, slopes.gradient - precision @ values
    )

    def factor(ratio: np.ndarray) -> np.ndarray:
        ratio = np.nan_to_num(ratio, nan=1)
        return np.clip(ratio, 1 / _MOST_NOISE_CHANGE, _MOST_NOISE_CHANGE) ** pace

    noise = np.maximum(fit.noise * factor(slopes.noise_ratio), _LEAST_NOISE)
    shift = np.clip(slopes.states[0] - fit.starts, -_FURTHEST_START, _FURTHEST_START)
    return fit.changed(
        field=fit.field.with_values(values + step),
        noise=noise,
        process=np.maximum(
            fit.process * factor(slopes.process_ratio), _LEAST_PROCESS * noise.min()
        ),
        starts=fit.starts + pace * shift,
    )


def with_starts(fit: Fit, lead_in: View) -> Fit:
    """The fit, made ready for other data: each stretch begins where the samples before it lead."""
    filterer = Filterer(lead_in)
    nowhere = np.zeros((len(fit.process), len(filterer.weights)))
    cold = fit.changed(starts=nowhere, noise=np.maximum(fit.noise, ROUGH_NOISE))
    filterer.run(cold, start_variance=1.0)
    assert filterer.trace is not None
    return fit.changed(
        starts=np.asarray(filterer.trace.before.mean)[len(lead_in.filled) - lead_in.substeps]
    )
