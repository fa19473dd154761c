"""After a search: weighing the winner's free run against other forecasts, and calibrating it."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.optimize import nnls

from .._backend.threads import in_threads
from .._backend.tracing import in_precision, pick, staged, to_device
from ..checks import has_nonfinite
from ..data import Block, Dataset
from ..data.gaps import bridged
from ..errors import DataError, NumericalError
from ..evaluation import Quality
from ..evaluation.holdout import PARTS, Holdout
from ..models import Forecaster, Recipe
from ..models.blend import Blend, mixed
from ..models.calibration import DRIFTING, Calibration, interpolated
from ..models.experts import analogues, readouts, runs, seasons
from ..models.experts.base import Candidate, Expert, Guess, knots, mean_squares, pooling
from ..models.experts.examples import Examples
from ..models.experts.linear import Autoregression
from ..models.fitting import with_blend
from ..models.intervals import PAIRS, spread_round
from ..models.loops import shocks
from ..models.model import unnamed

_FORWARD_FOLDS = 3
_SETTLING = 3  # washouts, since a network near the edge of chaos needs more than one
_STARTS_TO_CALIBRATE = 60
_MOST_FORECAST = 100_000  # steps from all starts together, of which there are 60 at least
_MOST_OUTPUTS = 4096  # leads times channels, for the experts that fit each lead by itself
_FURTHER = 3  # times the usual horizon, to which a blend reaches if the free run tracks that far
_TRACKING = 0.5  # an NMSE

_DETERMINISTIC = 1e-4  # the one-step NMSE of a model that has learned a law
_OUTLASTING = 1.5  # times the linear model's valid time
_UNBEATABLE = 1e-3  # an NMSE over the horizon
_WORTH_BLENDING = 0.95  # of the free run's error
_CLEARLY_NONLINEAR = 0.8  # of the linear model's error
_STILL_AHEAD = 0.1  # of the linear model's error
_SHRINKAGE = 40.0  # samples, at which the simple methods pull as strongly as the data
_CALMEST = 0.3  # of the mean squared error, which is added to that of every start
# Blended values are rougher than smooth data, whose own linear model would blow that up.
_ROUGHNESS = 1e-2  # a share of the variance
_NEGLIGIBLE = 0.03  # a weight


class Effort(NamedTuple):
    """The further networks whose runs are averaged, and the held-out starts."""

    draws: int
    starts: int


THOROUGH, QUICK = Effort(draws=2, starts=300), Effort(draws=0, starts=100)


class Finished(NamedTuple):
    """The model to return, its state after the data, and its held-out forecasts."""

    model: Forecaster
    state: Array
    quality: Quality


class _Draw(NamedTuple):
    """A network that is fitted to all the data, and the held-out runs of its folds."""

    model: Forecaster
    paths: Float[np.ndarray, "starts runs reach channels"]


def finish(
    winner: Finished,
    recipe: Recipe,
    dataset: Dataset,
    searched: Holdout,
    horizon_is_given: bool,
    effort: Effort,
    key: PRNGKeyArray,
    larger: Callable[[], Recipe | None],
) -> Finished:
    """Give the winner of a search its intervals, and a blend if that has less error.

    Args:
        winner, recipe: What the search found, and how that was fitted.
        dataset, searched: The data, and how the search split them.
        horizon_is_given: Whether the caller said how far ahead to care about.
        effort: How much to spend on the blend.
        key: For the further networks, and for the readouts' units.
        larger: Gives the recipe of which those are drawn, if there is one.
    """
    model = winner.model
    if _free_run_stands(winner, searched, horizon_is_given):
        holdout = _holdout(
            dataset, searched, searched.horizon, _STARTS_TO_CALIBRATE, len(searched.masks)
        )
        split = Split(dataset, holdout, model, holdout.horizon, holdout.washout)
        return _calibrated(winner, split, split.by_fold(recipe))

    reach, longest = _reach(winner.quality, dataset, searched), max(map(len, dataset.series))
    season = seasons.season_of(list(map(bridged, dataset.series)))
    settling = min(_SETTLING * searched.washout, longest)
    memory = max(settling, min(readouts.MEMORY, longest // 3), seasons.memory_for(season, longest))
    holdout = _holdout(dataset, searched, reach, effort.starts, PARTS)
    split = Split(dataset, holdout, model, reach, memory, settling)
    draw_key, seed = jax.random.split(key)
    is_promising = effort.draws > 0 and _is_nonlinear(winner.quality)
    recipes = _draws(larger(), effort.draws, draw_key) if is_promising else []
    experts = _experts(split, season, np.asarray(jax.random.key_data(seed)).tolist())
    networks = [functools.partial(split.draw, own) for own in recipes]
    # The first two jobs compile, and the experts fill the time until the later draws need not.
    jobs = [functools.partial(split.own, recipe), *networks[:1], *experts, *networks[1:]]
    (folds, paths), *done = in_threads(operator.call, jobs, model.reservoir.width)
    draws = [x for x in done if isinstance(x, _Draw) and not has_nonfinite(x.model.readout)]
    candidates = [x for result in done if not isinstance(result, _Draw) for x in result]
    for group in filter(None, ([_Draw(unnamed(model), paths)], draws)):
        expert = runs.Runs(tuple(draw.model for draw in group), model.scaling, settling)
        candidates.append(Candidate(expert, runs.mean_of([draw.paths for draw in group])))

    free = Guess.sure(paths[:, 0])
    blend, guess = _weighed(split, free, candidates)
    linear = candidates[0].guess
    is_cut_short = not horizon_is_given and _outlasts_the_reach(split, free, linear)
    if is_cut_short or not _is_worth_it(split, guess, free, linear):
        return _calibrated(winner, split, folds)
    calibration = split.calibration(guess, most_growth=1.0)
    forecasts = (split.decoded(own.values)[:, : holdout.horizon] for own in (free, guess))
    quality = Quality.of(next(forecasts), holdout, float(dataset.dt), blended=next(forecasts))
    return Finished(*with_blend(model, blend, calibration, dataset), quality)


def _free_run_stands(winner: Finished, searched: Holdout, horizon_is_given: bool) -> bool:
    """Whether nothing need be weighed against it. Unless told how far to look, a user of a model
    that has learned the dynamics wants that model's run, for as long as it lasts."""
    quality, model = winner.quality, winner.model
    own, linear = quality.network, quality.autoregression
    # Beside the variance of data that drift, any error seems small and any forecast valid.
    drifts = _drifts(searched)
    is_constant = not np.any(np.asarray(model.spread) > 0)
    if own.nmse < _UNBEATABLE * (linear.nmse if drifts else 1) or is_constant:
        return True
    lasts = own.valid_time >= _OUTLASTING * linear.valid_time
    lasts |= own.valid_time >= quality.horizon and not drifts
    has_law = own.one_step_nmse < _DETERMINISTIC or model.leaves_only_noise
    return lasts and has_law and not horizon_is_given


def _drifts(holdout: Holdout) -> bool:
    return bool(np.any(holdout.drifting))


def _reach(quality: Quality, dataset: Dataset, searched: Holdout) -> int:
    """The leads to find weights for: those that the user cares about, and all at which the free run
    may still beat the linear model, as far as a fifth of the data can tell."""
    fifth = max(map(len, dataset.series)) // PARTS
    usual = int(searched.usual_horizon) * (_FURTHER if quality.network.nmse < _TRACKING else 1)
    return max(min(searched.horizon, fifth), min(usual, fifth // 2), 1)


def _holdout(dataset: Dataset, searched: Holdout, reach: int, starts: int, folds: int) -> Holdout:
    starts = int(np.clip(_MOST_FORECAST // reach, 60, starts))
    horizon = min(searched.horizon, reach)
    # An early fifth of data that drift would be interpolated, which is too easy.
    forward = _drifts(searched)
    folds = min(folds, _FORWARD_FOLDS) if forward else folds
    return Holdout.of(
        dataset, searched.washout, horizon, folds=folds, starts=starts, forward=forward
    )


def _is_nonlinear(quality: Quality) -> bool:
    """Whether the free run clearly beats the linear model, at first or over the horizon."""
    own, linear = quality.network, quality.autoregression
    pairs = (own.one_step_nmse, linear.one_step_nmse), (own.nmse, linear.nmse)
    return any(error < _CLEARLY_NONLINEAR * rival for error, rival in pairs)


def _draws(recipe: Recipe | None, count: int, key: PRNGKeyArray) -> list[Recipe]:
    if recipe is None or not recipe.traceable:
        return []
    try:
        return recipe.drawn(jax.random.split(key, 1 + count))[1:]
    except DataError:  # the caller's own reservoir may have nothing to draw
        return []


class Split:
    """Held-out starts with long pasts and futures, in a model's scaled units.

    Attributes:
        examples, folds: All the data, and what each fold leaves of them.
        truth: What follows every start.
    """

    def __init__(
        self,
        dataset: Dataset,
        holdout: Holdout,
        model: Forecaster,
        reach: int,
        memory: int,
        settling: int | None = None,
    ) -> None:
        self.holdout, self.model, self.reach = holdout, model, reach
        self.settling = settling or memory
        self.examples = Examples.of(dataset.last(int(holdout.samples)), model.scaling, memory)
        self.folds = holdout.folds(self.examples, reach)
        self.truth = np.concatenate([fold.truth for fold in self.folds])

    def by_fold(self, recipe: Recipe) -> list[Forecaster]:
        """The model of each fold."""
        try:
            return self._fitted(recipe, np.asarray(self.holdout.masks))
        except DataError, NumericalError:  # too few data for a fold; its errors are then optimistic
            return [unnamed(self.model)] * len(self.folds)

    def own(self, recipe: Recipe) -> tuple[list[Forecaster], np.ndarray]:
        """The winner's model of each fold, and their held-out runs."""
        models = self.by_fold(recipe)
        return models, self.runs(models, runs.PAIRS)

    def draw(self, recipe: Recipe) -> _Draw:
        """One program fits the folds and, as one more, all the data that they share out."""
        masks = np.asarray(self.holdout.masks)
        *models, whole = self._fitted(recipe, np.r_[masks, np.ones_like(masks[:1])])
        return _Draw(whole, self.runs(models, runs.PAIRS))

    def _fitted(self, recipe: Recipe, masks: np.ndarray) -> list[Forecaster]:
        fit = compiled_folds if recipe.traceable else _fit_folds
        models = jax.device_get(fit(recipe, self.holdout.block, staged(masks)))
        return [pick(models, index, 0) for index in range(len(masks))]

    def runs(
        self, models: Sequence[Forecaster], pairs: int
    ) -> Float[np.ndarray, "starts runs reach channels"]:
        """Those of each fold's model. The first has no noise."""
        dtype = self.model.dtype
        noise, found = shocks(self.reach, self.model.channels, pairs, dtype), []
        for model, fold in zip(models, self.folds, strict=True):
            past, coming = in_precision((fold.past[:, -self.settling :], fold.coming), dtype)
            found.append(runs.runs_after(model, self.model.scaling, past, noise, coming))
        return np.nan_to_num(np.concatenate(found).astype(float), posinf=0, neginf=0)

    def decoded(self, values: Any) -> np.ndarray:
        """Scaled forecasts in the data's units, within the model's limits."""
        center, scale = map(np.asarray, (self.model.scaling.center, self.model.scaling.scale))
        values = (values * scale + center).astype(self.model.dtype)
        return values if self.model.limits is None else values.clip(*np.asarray(self.model.limits))

    def calibration(self, guess: Guess, most_growth: float) -> Calibration:
        """That of forecasts from these starts. If the data drift, their errors go on growing."""
        errors = np.abs(guess.values - self.truth)
        # A known input is never in doubt, so it counts as forecast without error.
        measured = np.isfinite(self.truth).any(axis=2, keepdims=True)
        errors = np.where(self.model.is_known & measured, 0, errors)
        scale = np.asarray(self.model.scaling.scale)
        errors, spreads = in_precision(
            (errors * scale, np.asarray(guess.spreads) * scale), self.model.dtype
        )
        growth = DRIFTING if _drifts(self.holdout) else (0, most_growth)
        horizon = staged(np.int32(self.holdout.horizon))
        return to_device(
            dataclasses.replace(Calibration.of(errors, spreads, *growth), horizon=horizon)
        )


def _fit_folds(recipe: Recipe, block: Block, masks: Array) -> Any:
    return recipe.fit_folds(block, masks)


compiled_folds = jax.jit(_fit_folds)


def _calibrated(winner: Finished, split: Split, folds: Sequence[Forecaster]) -> Finished:
    """The winner as it is, with intervals. On an attractor the runs' spread widens them."""
    paths = staged(split.runs(folds, PAIRS))
    guess = Guess(paths[:, 0], spread_round(paths[:, 0], paths))
    model = dataclasses.replace(winner.model, calibration=split.calibration(guess, most_growth=0.0))
    return winner._replace(model=model)


def _experts(split: Split, season: int, seed: list[int]) -> list[Callable[[], list[Candidate]]]:
    """Jobs that fit the experts which suit the data. The first expert is the linear model."""
    examples, folds = split.examples, split.folds
    dataset, channels = examples.dataset, examples.channels
    drifting = tuple(np.flatnonzero(split.holdout.drifting).tolist())

    def linear() -> list[Candidate]:
        models = [Autoregression.of(examples, kind) for kind in dict.fromkeys([drifting, ()])]
        if season > 1:
            models.append(Autoregression.of(examples, tuple(range(channels)), season))
        return [Candidate.of(model, folds) for model in models]

    def direct(levelled: bool) -> list[Candidate]:
        longest = int(examples.position.max())
        time = min(max(split.holdout.horizon, 8), longest / 10, 64) if levelled else None
        return [readouts.Readouts.candidate(examples, folds, time, seed)]

    is_small = channels <= analogues.MOST_CHANNELS and channels * split.reach <= _MOST_OUTPUTS
    has_examples = all(len(fold.examples.origins(split.reach)) > 1 for fold in folds)
    if dataset.known or not (is_small and has_examples):
        return [linear]
    # What is learned of one level says nothing of another, to which the data may drift.
    levels = (True,) if _drifts(split.holdout) else (False, True)
    return [
        linear,
        *(functools.partial(analogues.Analogues.candidates, examples, folds, x) for x in levels),
        *(functools.partial(direct, levelled) for levelled in levels),
        functools.partial(seasons.Seasons.candidates, examples, folds, season),
    ]


def _weighed(split: Split, free: Guess, candidates: Sequence[Candidate]) -> tuple[Blend, Guess]:
    """The blend of those candidates that earn a weight, and its held-out forecasts."""

    def is_simple(expert: Expert) -> bool:
        """The classical methods, to which a short record is to keep."""
        if isinstance(expert, Autoregression):
            return not expert.differenced
        return isinstance(expert, seasons.Seasons) and _drifts(split.holdout)

    def weights_of(chosen: Sequence[Candidate]) -> np.ndarray:
        values = np.stack([free.values, *(candidate.guess.values for candidate in chosen)])
        simple = np.array([0, *(is_simple(candidate.expert) for candidate in chosen)], float)
        pull = _SHRINKAGE / split.examples.dataset.samples
        return _weights(_evened(values - split.truth), simple / simple.sum(), pull)

    earning = weights_of(candidates)[1:].max(axis=(1, 2)) > _NEGLIGIBLE
    earning |= [is_simple(candidate.expert) for candidate in candidates]
    kinds: list[type] = [type(candidate.expert) for candidate in candidates]
    for needed in {Autoregression, analogues.Analogues} & set(kinds):  # for `refit`; for `simulate`
        earning[kinds.index(needed)] = True
    chosen = [candidate for candidate, earns in zip(candidates, earning, strict=True) if earns]
    weights, guesses = weights_of(chosen), [free, *(candidate.guess for candidate in chosen)]
    guess = mixed(weights[:, None], *map(np.stack, zip(*guesses, strict=True)))
    residual = mean_squares(np.asarray(guess.values)[:, 0], split.truth[:, 0], 0) ** 0.5
    linear, *others = (candidate.expert for candidate in chosen)
    assert isinstance(linear, Autoregression)
    onward = Autoregression.of(split.examples, linear.differenced, noise=_ROUGHNESS)
    return Blend(linear, tuple(others), onward, staged(weights), staged(residual)), guess


def _evened(
    errors: Float[np.ndarray, "parts starts reach channels"],
) -> Float[np.ndarray, "parts starts reach channels"]:
    """Each start's errors against their own size, as in weighted least squares. A few starts that
    took every part by surprise would otherwise decide the weights."""
    squares = np.median(mean_squares(errors, np.where(np.isnan(errors[0]), np.nan, 0), 2), axis=0)
    return errors / np.sqrt(squares + _CALMEST * squares.mean(axis=0))[:, None]


def _weights(
    errors: Float[np.ndarray, "parts starts reach channels"],
    simple: Float[np.ndarray, " parts"],
    pull: float,
) -> Float[np.ndarray, "parts reach channels"]:
    """Those with the least squared error at the leads near each, which are never negative and sum
    to one. A step of one from the `simple` weights costs this share of the best part's error."""
    parts, _, reach, channels = errors.shape
    measured = np.isfinite(errors).all(axis=0)
    rows = np.where(measured, errors, 0).transpose(2, 3, 0, 1)
    products = rows @ rows.swapaxes(2, 3)
    least = np.diagonal(products, axis1=2, axis2=3).min(axis=2)
    products /= np.maximum(least, np.finfo(float).eps * products.max(axis=(2, 3)) + 1e-300)[
        ..., None, None
    ]
    leads = knots(reach)
    pooled = np.tensordot(pooling(leads, np.arange(reach)), products, 1)
    found = np.zeros((len(leads), channels, parts))
    for index in np.ndindex(found.shape[:2]):
        # Since the weights sum to one, the pull is a quadratic form in them as the error is.
        away = np.eye(parts) - simple[:, None]
        variances, axes = np.linalg.eigh(pooled[index] + pull * away.T @ away)
        root = (axes * np.maximum(variances, 0) ** 0.5).T
        shares = nnls(np.vstack([root, np.ones(parts)]), np.eye(parts + 1)[-1])[0]
        found[index] = shares / shares.sum()
    return interpolated(np.arange(reach), leads, found.transpose(2, 0, 1))


def _outlasts_the_reach(split: Split, free: Guess, linear: Guess) -> bool:
    """Whether most free runs still track the data where the linear model would take over."""
    last = slice(split.reach * 3 // 4, None)
    of_free, of_linear = (
        np.median(mean_squares(np.asarray(guess.values)[:, last], split.truth[:, last], (1, 2)))
        for guess in (free, linear)
    )
    return bool(of_free < _STILL_AHEAD * of_linear)


def _is_worth_it(split: Split, blended: Guess, free: Guess, linear: Guess) -> bool:
    """The search chose the free run on some of these very data, so unless it is also clearly better
    than the linear model, a tie is not enough to keep it."""
    horizon = split.holdout.horizon
    own, of_free, of_linear = (
        mean_squares(np.asarray(guess.values)[:, :horizon], split.truth[:, :horizon], None)
        for guess in (blended, free, linear)
    )
    return bool(own < _WORTH_BLENDING * of_free or of_free > _CLEARLY_NONLINEAR * of_linear)
