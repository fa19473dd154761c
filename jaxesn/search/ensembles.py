"""Fitting an ensemble, and calibrating its intervals on held-out data."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._backend.tracing import staged, to_device
from ..checks import as_count
from ..data.ranges import floor_of, unbounded
from ..data.series import Series
from ..evaluation import ForecastObjective
from ..evaluation.holdout import PARTS, Holdout
from ..models import Ensemble, Forecaster, Recipe
from ..models.calibration import DRIFTING, Calibration
from ..models.ensembles import summarize
from ..models.fitting import fit_recipe, like

_STARTS = 250  # held-out forecasts, whose errors calibrate the intervals


def ensemble(
    model: Forecaster,
    series: Series,
    members: int = 10,
    *,
    key: PRNGKeyArray | None = None,
    horizon: int | None = None,
) -> tuple[Ensemble, Float[Array, "members dim"]]:
    """Fit a model and other draws of it to a series, for forecasts with intervals.

    The intervals are calibrated on forecasts of each fifth of the data by members fitted to the
    rest; or of the last fifth alone, if the data drift.

    Args:
        model: Its settings, limits, names and known inputs are those of every member. If it has
            no limits, they still get a floor of zero where the data have one.
        series: As in `fit`.
        members: The number of models, its own among them. The others have other random weights;
            or for a state-space model, they are draws from its posterior.
        key: For the other draws; a fixed one by default.
        horizon: The steps ahead up to which to calibrate: by default a few of the data's periods.

    Returns:
        The ensemble, and its members' states after the last sample.

    Raises:
        DataError: If the reservoir cannot be drawn again, or the series is too short.
    """
    recipe, dataset = like(model, series)
    guard = recipe.guard
    if guard.limits is None:
        guard = guard._replace(limits=floor_of(dataset.series))
    key = jax.random.key(0) if key is None else key
    keys = jax.random.split(jax.random.fold_in(key, 1), as_count(members, "members", 2))
    recipes = [own.planned(dataset) for own in recipe.guarded(guard).drawn(keys)]
    models, states = zip(*(fit_recipe(recipe, dataset) for recipe in recipes), strict=True)

    holdout = Holdout.of(dataset, dataset.washout, horizon, folds=PARTS, starts=_STARTS)
    if not holdout.stationary:  # an earlier fifth would be interpolated, which is too easy
        holdout = Holdout.of(dataset, dataset.washout, horizon, starts=_STARTS)
    objective = ForecastObjective(holdout)
    runs = objective.each(_forecasts, recipes, batch=1)
    far = np.full(model.channels, unbounded(model.dtype), model.dtype)
    low, high = (
        (holdout.low, holdout.high)
        if holdout.stationary and guard.corridor is None
        else (-far, far)
    )
    center, spread = map(np.asarray, _summarize(np.stack(list(runs)), low, high))
    # A known input is never in doubt, so it counts as forecast without error.
    truth = np.where(model.is_known, center, np.asarray(holdout.truth))
    truth[np.isnan(np.asarray(holdout.truth)).all(axis=-1)] = np.nan
    errors = np.where(np.isnan(truth), np.nan, np.nan_to_num(np.abs(center - truth), nan=np.inf))
    # On an attractor the members' spread takes over; a drifting series' error goes on growing.
    calibration = Calibration.of(errors, spread, *((0, 0) if holdout.stationary else DRIFTING))
    (floor, factors), growth = calibration.at_every_lead(), calibration.growth
    parts = [staged(np.asarray(part, model.dtype)) for part in (floor, growth, factors, low, high)]
    return to_device(Ensemble(models, *parts)), jnp.stack(states)


_summarize = jax.jit(summarize)


def _forecasts(recipe: Recipe, objective: ForecastObjective) -> Array:
    return objective.forecasts(recipe)[2][0]
