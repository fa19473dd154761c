"""State-space models, which keep the true state apart from the noise."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ...data import Scaling
from ...estimation import StateSpaceRecipe
from ...estimation.descent import Fit, innovations_of
from ...estimation.guesses import repeats
from ...estimation.identification import MOST_CHANNELS, climb
from ...estimation.recipes import on_host_in_float64, scaled_series
from ...estimation.record import Record
from ...estimation.rungs import CHAOS, deterministic, is_exact, most_probable, side_by_side
from ...estimation.state_space import are_white, noise_in_words
from ...evaluation import ForecastObjective
from ...models import Recipe
from ..space import Settings, Space
from .base import Family, Problem
from .plants import DrivenStateSpaces

if TYPE_CHECKING:
    from ..trials import Trial

_LEAST_SECONDS = 8.0  # for a rung; compiling takes half of them
_CLEAR_LEAD = 0.15  # of a score: more than refining the first networks gains on noisy data
_LEAD_IF_CLEAN = 0.6  # the same for exact equations of clean data, where it gains far more
_NEAR_NOISE = 1.05
_FAINT = 3e-3  # noise, as a share of the spread, that may be no more than the model's own error
_FEWEST_IN_EACH = 30  # of several series, on average
_FEWEST_SAMPLES = 200  # of each channel, after the washouts
_SHORTEST_PERIOD = 5.0  # samples; with fewer the data show no flow
_MOSTLY_NOISE = 0.5  # of the variance
_FEWEST_PERIODS = 5
_UNPREDICTABLE = -0.3  # the score of a network that is lost for most of its horizon
_HOPELESS = 0.2  # process noise in a radian, as a share of the spread, once a second rung is done
_SWAMPED = 6.0  # process noise over sensor noise, beyond which a network's freedom counts for more
_PLAUSIBLE_NOISE = 0.3  # the most that may be blamed on a sensor, as a share of the spread


class StateSpaces(Family):
    """A flow in a few coordinates, fitted through its Kalman filter. It finds its own shape.

    Its trials are the most probable model and, if that needs process noise, one that has none.
    """

    name = "state-space"
    space = Space({})
    learns = is_slow = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._recipes: dict[tuple, StateSpaceRecipe] = {}
        self._lead_needed = math.inf

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Any]:
        """For data with targets, those with inputs."""
        if not problem.closes_loop:
            return DrivenStateSpaces.offered(problem, earlier)
        return [cls(problem)] if problem.reservoir is None else []

    def recipe(self, settings: Settings, size: int) -> Recipe:
        return self._recipes[tuple(settings.values())]

    def candidates(
        self,
        objective: ForecastObjective,
        rivals: Sequence["Trial"],
        time_left: Callable[[], float],
    ) -> Iterator[Settings]:
        holdout, scaling = objective.holdout, Scaling.over(self.problem.dataset.series)
        series = scaled_series(holdout.fold(holdout.masks[-1]), scaling)
        rival = rivals[0].score if rivals else math.inf
        competes = math.isfinite(rival)
        obstacle = self._obstacle(series, holdout.washout)
        if competes and time_left() < _LEAST_SECONDS:
            obstacle = obstacle or "too few seconds were left"
        with on_host_in_float64():
            if not obstacle:
                record = Record(series, holdout.washout, _most_noise(rivals, series[0].shape[1]))
                obstacle = _unsuited(record, rival)
            if obstacle:
                self.verdict = f"No state-space model was tried: {obstacle}."
                return
            try:
                fits = self._fits(record, competes, time_left)
            except np.linalg.LinAlgError:  # degenerate data; the networks may still do
                fits = []
            self.verdict = self._verdict(record, fits, scaling)
            if fits and _shows_noise(record, fits[0][0]):
                self._lead_needed = 0.0 if _leaves_only_noise(record, *fits[0]) else _CLEAR_LEAD
            elif fits and fits[0][1]:
                self._lead_needed = _LEAD_IF_CLEAN
        for fit, exact in fits:
            settings = {
                "dimension": fit.field.dimension,
                "degree": fit.field.degree,
                "units": fit.field.units.count,
                "exact": exact,
            }
            recipe = StateSpaceRecipe.of(fit, record.whole.substeps, scaling, exact)
            self._recipes[tuple(settings.values())] = recipe
            yield settings

    def settles(self, own: float, rival: float) -> bool:
        return own + self._lead_needed * abs(own) < rival

    def _obstacle(self, series: list[np.ndarray], washout: int) -> str:
        """Why no such model can be fitted to data of this shape, if none can."""
        dataset = self.problem.dataset
        if dataset.channels > MOST_CHANNELS:
            return f"it takes up to {MOST_CHANNELS} channels"
        if dataset.known:
            return "it takes no known inputs"
        measured = sum(np.isfinite(item[washout:]).sum(axis=0) for item in series)
        if np.min(measured) < max(_FEWEST_SAMPLES, _FEWEST_IN_EACH * len(series)):
            return "the series is too short"
        if np.any(np.nanstd(np.concatenate(series), axis=0) == 0):
            return "a channel is constant"
        return ""

    def _fits(
        self, record: Record, competes: bool, time_left: Callable[[], float]
    ) -> list[tuple[Fit, bool]]:
        """Those that deserve a trial, and whether each is taken for exact."""
        seed = np.asarray(jax.random.key_data(self.problem.draw_key)).tolist()
        fits: list[Fit] = []
        for fit in climb(record, np.random.default_rng(seed)):
            fits.append(fit)
            if competes and len(fits) > 1 and not fit.process.sum() < _HOPELESS**2:
                return []
            if competes and len(fits) > 1 and fit.process.sum() > _SWAMPED**2 * fit.noise.max():
                break
            # On clean data only exact equations forecast better than a network.
            outclassed = competes and record.is_clean and self.problem.aim == "forecast"
            if (outclassed and not is_exact(record, fit)) or time_left() < _LEAST_SECONDS:
                break
        best = fits[-1]
        if not np.isfinite(best.deviance):
            return []
        if is_exact(record, best):
            return [(best, True)]
        if (
            record.is_clean
            or time_left() < _LEAST_SECONDS
            or _leaves_only_noise(record, best, False)
        ):
            return [(best, False)]
        has_hidden = best.field.dimension > record.channels
        starts = [fits[0]] if best is fits[0] or has_hidden else [fits[0], best]
        twin = most_probable(side_by_side(lambda fit: deterministic(record, fit), starts))
        plausible = np.isfinite(twin.deviance) and _blames_the_sensor(record, twin)
        return [(best, False), (twin, True)] if plausible else [(best, False)]

    def _verdict(self, record: Record, fits: list[tuple[Fit, bool]], scaling: Any) -> str:
        if not fits:
            return (
                "The state-space family gave up: no flow in a few coordinates came near the data."
            )
        fit = fits[0][0]
        spread, names = np.asarray(scaling.scale), self.problem.dataset.names
        findings = noise_in_words(fit.noise**0.5 * spread, spread, names, _is_white(record, fit))
        return f"By the state-space model: {findings}"


def _most_noise(rivals: Sequence["Trial"], channels: int) -> float:
    """A bound on any channel's noise variance, since no forecast can have less error than that."""
    least_error = math.exp(min((trial.early for trial in rivals), default=math.inf))
    return channels * least_error


def _unsuited(record: Record, rival: float) -> str:
    """Why no such model can win on these data, if none can."""
    if record.period < _SHORTEST_PERIOD or record.noise.min() > _MOSTLY_NOISE:
        return "the samples are too far apart, or too rough, to show a flow"
    if record.segments.lengths.sum() < _FEWEST_PERIODS * record.period:
        return "the series spans too few periods"
    if math.isfinite(rival) and rival > _UNPREDICTABLE:
        return "too little is predictable"
    if (
        math.isfinite(rival)
        and record.is_clean
        and (record.channels >= CHAOS or repeats(record.smooth))
    ):
        return "there is no noise to take out"
    return ""


def _is_white(record: Record, fit: Fit) -> bool:
    correlations = innovations_of(fit, record.whole).correlations
    return are_white(correlations, record.whole.measured // record.channels)


def _shows_noise(record: Record, fit: Fit) -> bool:
    """Whether the data are noisy. Clean data that turn sharply only seem so, and on those a network
    can still gain by orders of magnitude."""
    return not record.is_clean and (fit.noise.max() > _FAINT**2 or _is_white(record, fit))


def _leaves_only_noise(record: Record, fit: Fit, exact: bool) -> bool:
    """Whether its one-step errors are so near the sensor's own that no network could do better."""
    sizes = innovations_of(fit, record.whole).size
    return exact or bool(np.all(sizes**2 < _NEAR_NOISE * fit.noise))


def _blames_the_sensor(record: Record, fit: Fit) -> bool:
    """Whether a fit without process noise follows the data as a filter should."""
    return bool(innovations_of(fit, record.whole).size.max() < _PLAUSIBLE_NOISE)
