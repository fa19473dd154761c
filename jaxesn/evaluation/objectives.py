"""The held-out score of a way to fit a model. `autofit`, `sweep` and `tune` all minimise it."""

import abc
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from .._backend import devices
from .._backend.batches import in_batches
from .._backend.padding import closely_padded_length
from .._backend.tracing import pick, to_device
from ..data import Block, Dataset
from ..data.ranges import Guard
from ..data.series import Series
from ..errors import DataError
from ..models import Forecaster, Recipe, RidgeRecipe
from ..models.loops import closed_loop, guarded_loop
from ..models.model import as_limits
from ..models.synchronizing import state_after
from ..reservoirs import Reservoir
from . import penalties
from .holdout import LONGEST, PARTS, Holdout
from .metrics import squared_error

_LOST_WEIGHT = 0.05  # of an NMSE above one, against one below
_LARGEST_ERROR = 1e12
_ROUNDING = 1e-6  # standard deviations, below which a correction is none
_AT_REST = 0.1  # standard deviations, by less than which a run that has stalled still moves
_TRIAL_RUN = 1500  # steps at least, and five horizons, in a trial's free runs
_TRIAL_STARTS = 4
_EARLY = 8  # one lead time in so many is early


class Outcome(NamedTuple):
    """How a recipe did on held-out data.

    Attributes:
        scores: One for each variant; lower is better.
        forecasts: Those of the best variant, if it forecasts.
        escapes, stalls: Whether its long free runs left the data's range, or came to rest.
        blowups: For each variant, the share of its forecasts that a guard had to catch: those from
            the held-out starts, and from some beyond the range of the data.
        early: The best score of any variant over the first lead times alone.
    """

    scores: Float[Array, " variants"]
    forecasts: Float[Array, "starts horizon channels"] | None = None
    escapes: Bool[Array, ""] | bool = False
    stalls: Bool[Array, ""] | bool = False
    blowups: Float[Array, " variants"] | float = 0.0
    early: Float[Array, ""] | float = math.inf


class Objective(eqx.Module):
    """Data that are split once, to score many models on. `objective` makes one.

    It is a pytree, and calling it passes through `jit`, `vmap` and `grad`.
    """

    @property
    @abc.abstractmethod
    def block(self) -> Block:
        """The data that are fitted."""

    @property
    def washout(self) -> int:
        """The rows left out at the start of each series. Fit with it to get the model scored."""
        return int(self.block.washout)

    @property
    def limits(self) -> Float[Array, "2 channels"] | None:
        """The tight range that a forecast of these data may be held to, if there is one."""
        return None

    @property
    def guard(self) -> Guard:
        """The one under which a search tries its models."""
        return Guard()

    @property
    def rows(self) -> int:
        """How many rows one score fits, over all folds."""
        return len(self.block.inputs)

    def __call__(
        self,
        reservoir: Reservoir,
        *,
        ridge: ArrayLike = 1e-6,
        noise: ArrayLike = 0.0,
        increment: bool = False,
        key: PRNGKeyArray | None = None,
        limits: Any = None,
    ) -> Float[Array, "..."]:
        """The score of the model that `fit` would make with these settings. Lower is better.

        Args:
            reservoir: Any that takes the data's channels.
            ridge: One number; or a vector of them, which share a rollout and a factorisation.
            noise, increment, key: As in `fit`.
            limits: As in `Model.limited`. Nothing is clipped unless the model has them.

        Returns:
            A score for each ridge. It is infinite where the fit or a forecast is not finite.

        Raises:
            DataError: If a setting lies outside its range, or the reservoir does not suit the data.
        """
        block = self.block
        if (reservoir.inputs, reservoir.dtype) != (block.inputs.shape[1], block.inputs.dtype):
            raise DataError(
                f"The data have {block.inputs.shape[1]} channels in {block.inputs.dtype}, and the "
                f"reservoir takes {reservoir.inputs} in {reservoir.dtype}."
            )
        if block.targets is not None and (increment is not False or limits is not None):
            raise DataError(
                "increment and limits are for a forecaster, and cannot go with targets."
            )
        recipe = RidgeRecipe.of(
            reservoir, ridge=ridge, noise=noise, increment=increment, key=key, several=True
        )
        recipe = recipe.guarded(Guard(as_limits(limits, reservoir.inputs, reservoir.dtype)))
        return _scores(self, recipe).reshape(np.shape(ridge))

    @abc.abstractmethod
    def scores(self, recipe: Recipe) -> Float[Array, " variants"]:
        """The score of each variant of any recipe."""

    def evaluate(self, recipe: Recipe) -> Outcome:
        """The scores, and all else that a search judges by."""
        return Outcome(self.scores(recipe))

    def each(self, function: Callable, recipes: Sequence[Recipe], batch: int) -> Iterator[Any]:
        """`function(recipe, self)` for recipes of one kind, as NumPy arrays. Where they can be
        traced it is compiled, and takes a `batch` of them at once."""
        if not recipes[0].traceable:
            return (jax.device_get(function(recipe, self)) for recipe in recipes)
        width = max(recipe.width for recipe in recipes)
        return in_batches(function, recipes, self, batch=batch, width=width)


@jax.jit
def _scores(objective: Objective, recipe: Recipe) -> Array:
    return objective.scores(recipe)


class ForecastObjective(Objective):
    """The log of the NMSE up to each lead time, averaged over lead times and held-out starts.

    Chaos grows an error exponentially, so its logarithm tracks the valid time, and goes on telling
    models apart where none has failed yet. An NMSE above one counts for little more than one:
    otherwise a model that sinks to the mean would beat one that stays on the attractor.

    Attributes:
        holdout: The split of the data.
    """

    holdout: Holdout

    @property
    def block(self) -> Block:
        return self.holdout.block

    @property
    def limits(self) -> Float[Array, "2 channels"] | None:
        return self.holdout.limits

    @property
    def guard(self) -> Guard:
        return self.holdout.guard if self.limits is None else Guard(self.limits)

    @property
    def rows(self) -> int:
        return self.holdout.masks.size

    def forecasts(
        self, recipe: Recipe
    ) -> tuple[Any, Array, Float[Array, "variants starts horizon channels"]]:
        """The models by fold and variant, the starting states by fold, and the forecasts."""
        models = recipe.fit_folds(self.block, self.holdout.masks)
        states, values, _ = self._runs(models, probing=False)
        return models, states, self._held_out(values)

    @eqx.filter_jit
    def _runs(self, models: Any, probing: bool) -> tuple[Array, Array, Array | None]:
        """The states, forecasts and their corrections, all by fold. If `probing`, each
        fold's own starts are followed by the probes."""
        holdout = self.holdout

        def fold(item: tuple[Any, Any]) -> tuple[Array, Array, Array | None]:
            models, windows = item
            if probing:
                probes = holdout.probes, holdout.probes_given
                windows = jax.tree.map(lambda *parts: jnp.concatenate(parts), windows, probes)
            recent, given = windows
            states = state_after(pick(models, 0), recent)

            @jax.checkpoint  # a gradient would otherwise hold every step of every start
            def run(model: Forecaster) -> tuple[Array, Array | None]:
                return guarded_loop(model, states, holdout.horizon, given, None)[:2]

            values, corrections = devices.map_over(run, models)
            return states, values, corrections

        def by_fold(starts: Array) -> Array:
            return starts.reshape(len(holdout.masks), -1, *starts.shape[1:])

        windows = jax.tree.map(by_fold, (holdout.recent, holdout.given))
        return devices.map_over(fold, (models, windows))

    def _held_out(self, values: Array) -> Array:
        """From forecasts by fold and variant, each variant's from the held-out starts."""
        truth = self.holdout.truth
        own = values[:, :, : len(truth) // len(values)]
        return own.swapaxes(0, 1).reshape(-1, *truth.shape)

    def _blowups(self, values: Array, corrections: Array | None) -> Array:
        """Each variant's share of forecasts in which the network's own estimate goes as far as the
        loosest guard allows."""
        holdout = self.holdout
        estimates = values if corrections is None else values - corrections
        wild = holdout.outside(estimates)
        if corrections is not None and holdout.guard.corridor is not None:
            # A trend may leave the data's range, and is judged by its corridor instead.
            rounding = jnp.broadcast_to(_ROUNDING * holdout.spread, values.shape)
            held = (jnp.abs(corrections) > rounding) & (rounding > 0)
            wild = held & (wild | (values != 0))
        shares = wild.any(axis=(3, 4)).astype(values.dtype).mean(axis=0)
        held_out, probes = jnp.split(shares, [shares.shape[1] - len(holdout.probes)], axis=1)
        return (1 - holdout.novelty) * held_out.mean(axis=1) + holdout.novelty * probes.mean(axis=1)

    def levels(
        self, forecasts: Float[Array, "starts horizon channels"]
    ) -> Float[Array, "starts horizon"]:
        """The log of the NMSE up to each lead time; NaN where the truth is missing."""
        error = squared_error(forecasts, self.holdout.truth, self.holdout.spread)
        measured = ~jnp.isnan(error)
        counts = jnp.maximum(jnp.cumsum(measured.astype(error.dtype), axis=1), 1)
        sums = jnp.cumsum(jnp.where(measured, jnp.minimum(error, _LARGEST_ERROR), 0), axis=1)
        return jnp.where(measured, jnp.log(sums / counts + jnp.finfo(sums.dtype).eps ** 2), jnp.nan)

    def score(self, forecasts: Float[Array, "starts horizon channels"]) -> Float[Array, ""]:
        """The score of forecasts that follow `holdout.recent`, whatever made them."""
        return _mean_level(self.levels(forecasts))

    def scores(self, recipe: Recipe) -> Float[Array, " variants"]:
        return self._finite_scores(self.forecasts(recipe)[2])

    def evaluate(self, recipe: Recipe) -> Outcome:
        return self._judge(recipe.fit_folds(self.block, self.holdout.masks))

    @eqx.filter_jit
    def _judge(self, models: Any) -> Outcome:
        states, values, corrections = self._runs(models, probing=True)
        forecasts, blowups = self._held_out(values), self._blowups(values, corrections)
        scores = self._finite_scores(forecasts)
        best = jnp.argmin(scores + penalties.blowing_up(blowups))
        own = states[-1, : -len(self.holdout.probes)]
        few = own[:: max(len(own) // _TRIAL_STARTS, 1)]
        steps = max(_TRIAL_RUN, 5 * self.holdout.horizon)
        escapes, stalls = self.free_run(pick(models, -1, best), few, steps)
        leads = math.ceil(self.holdout.horizon / _EARLY)
        early = jax.vmap(lambda own: _mean_level(self.levels(own)[:, :leads]))(forecasts)
        return Outcome(scores, forecasts[best], escapes, stalls, blowups, jnp.nanmin(early))

    def free_run(
        self, model: Forecaster, states: Float[Array, "starts dim"], steps: int
    ) -> tuple[Any, Any]:
        """Whether a long forecast from any of the states leaves the data's range, and whether one
        comes to rest. Neither is a fault where the data have no attractor."""
        if not self.holdout.has_attractor:
            return False, False
        values = closed_loop(model, states, steps)[0]
        motion = model.scaling.encode(values[:, -steps // 4 :]).std(axis=1).max(axis=1)
        stalls = (motion < _AT_REST).any() & (model.spread > 0).any()
        return self.holdout.strays(model, values).any(), stalls

    def _finite_scores(self, forecasts: Array) -> Array:
        scores = jax.vmap(lambda own: self.score(own))(forecasts)
        return jnp.where(jnp.isfinite(forecasts).all(axis=(1, 2, 3)), scores, jnp.inf)


def _mean_level(levels: Float[Array, "starts leads"]) -> Float[Array, ""]:
    weighted = jnp.where(levels < 0, levels, _LOST_WEIGHT * levels)
    return jnp.mean(weighted, where=~jnp.isnan(levels))


class FilterObjective(Objective):
    """The log of the NMSE on each fifth of the targets in turn, by a fit to the rest.

    Attributes:
        data: The inputs and targets.
    """

    data: Block

    @classmethod
    def of(cls, dataset: Dataset) -> "FilterObjective":
        """On the `searched_part` of the data."""
        searched = cls.searched_part(dataset)
        return to_device(cls(searched.block(closely_padded_length(searched.samples))))

    @staticmethod
    def searched_part(dataset: Dataset) -> Dataset:
        """All the data; or if they are long, the end of each series up to its last target."""
        assert dataset.targets is not None
        measured = [np.flatnonzero(~np.isnan(item).all(axis=1)) for item in dataset.targets]
        share, washout = LONGEST / max(sum(map(len, measured)), 1), dataset.washout

        def span(rows: np.ndarray) -> slice:
            if len(rows) == 0:
                return slice(washout + 1)
            first = rows[-math.ceil(share * len(rows))]
            return slice(max(first - washout, 0), max(rows[-1], washout) + 1)

        return dataset.cut(map(span, measured)) if share < 1 else dataset

    @property
    def block(self) -> Block:
        return self.data

    def scores(self, recipe: Recipe) -> Float[Array, " variants"]:
        errors = recipe.cross_validate(self.data, PARTS).mean(axis=1)
        scores = jnp.log(errors + jnp.finfo(errors.dtype).eps ** 2)
        return jnp.where(jnp.isnan(scores), jnp.inf, scores)


@overload
def objective(
    series: Series,
    targets: None = None,
    *,
    known: Sequence[int | str] = (),
    washout: int | None = None,
    horizon: int | None = None,
    folds: int | None = None,
    dtype: DTypeLike | None = None,
    keep_outliers: bool = False,
) -> ForecastObjective: ...
@overload
def objective(
    series: Series,
    targets: Series,
    *,
    washout: int | None = None,
    dtype: DTypeLike | None = None,
    keep_outliers: bool = False,
) -> FilterObjective: ...
def objective(
    series: Series,
    targets: Series | None = None,
    *,
    known: Sequence[int | str] = (),
    washout: int | None = None,
    horizon: int | None = None,
    folds: int | None = None,
    dtype: DTypeLike | None = None,
    keep_outliers: bool = False,
) -> Objective:
    """The held-out score that `autofit` minimises, as a function for a search of your own.

    Args:
        series, targets, known, washout, horizon, keep_outliers: As in `autofit`.
        folds: How many fifths of the data take their turn at being forecast, counted from the
            end. By default all five for a short, stationary series, and else one.
        dtype: The precision of the reservoirs to be scored; by default as JAX's flag says.

    Returns:
        An `Objective`. Call it with a reservoir and the options of `fit`, under `jit`, `vmap` or
        `grad` if you like.

    Raises:
        DataError: If the data cannot be used, or are traced: they are split once, beforehand.
    """
    dataset = Dataset.of(series, targets, washout=washout, known=known, dtype=dtype)
    return objective_for(dataset.screened(keep_outliers)[0], washout, horizon, folds)


def objective_for(
    dataset: Dataset, washout: int | None, horizon: int | None, folds: int | None
) -> Objective:
    """`objective` for checked data. `washout` is the caller's own, or None."""
    if not dataset.is_concrete:
        raise DataError("The data are split once, beforehand. Do that outside jit, vmap and grad.")
    if dataset.targets is None:
        return ForecastObjective(Holdout.of(dataset, washout, horizon, folds=folds))
    if horizon is not None:
        raise DataError("horizon is for a forecaster, and cannot go with targets.")
    return FilterObjective.of(dataset)
