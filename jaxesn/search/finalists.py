"""Choosing among the best forecasters of a search, each as it would be returned."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from ..data import Dataset
from ..errors import NumericalError
from ..evaluation import ForecastObjective, Outcome, penalties
from ..evaluation.holdout import LONGEST, last_part
from ..models import Forecaster, Recipe
from ..models.fitting import fit_recipe
from ..models.model import unbounded, unnamed
from ..models.synchronizing import state_after
from .loop import Search
from .trials import Proposal, Trial

# The very best trials tend to share one weakness, so later finalists come from further down.
_PLACES = (0, 1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90)
_LONG_RUN = 2000  # steps at least, and 25 horizons: some hundred periods
_FITTED_BY_ALL = 5 * LONGEST  # samples; of data twice as long, only the winner fits the whole


class Finalist(NamedTuple):
    """A model that was fitted to all the data, with the held-out score of that very recipe.

    Attributes:
        source: The trial of the search that it stems from.
        trial: The same, with the score and limits of this model.
        escapes, stalls: How the model's own long free runs went.
    """

    source: Trial
    trial: Trial
    recipe: Recipe
    model: Forecaster
    state: Array
    escapes: bool
    stalls: bool

    @property
    def rank(self) -> float:
        stability = penalties.stability(self.escapes, self.stalls, limited=self.trial.limited)
        return self.trial.penalized(stability)


def shortlist(ranked: Sequence[Trial]) -> list[Trial]:
    return [trial for place, trial in enumerate(ranked) if place in _PLACES]


def choose(
    search: Search, objective: ForecastObjective, dataset: Dataset, trials: Sequence[Trial]
) -> Finalist:
    """Fit the trials to all the data in turn, until none that is left could win.

    More data make another model, so each runs free again, for longer and from every start.
    """
    if len(trials) > 1 and dataset.samples > 2 * _FITTED_BY_ALL:
        trials = [choose(search, objective, last_part(dataset, _FITTED_BY_ALL), trials).source]
    finalists: list[Finalist] = []
    for trial in trials:
        if finalists and min(finalist.rank for finalist in finalists) <= trial.rank:
            break
        if np.isfinite(trial.score):
            finalists += _versions(search, objective, dataset, trial)
    if not finalists:
        raise NumericalError("No setting gave a finite model.")
    return min(finalists, key=lambda finalist: finalist.rank)


def _versions(
    search: Search, objective: ForecastObjective, dataset: Dataset, trial: Trial
) -> Iterator[Finalist]:
    """A trial's model without limits and with them, where each has a chance."""
    recipe = search.recipe(trial)
    try:
        model, state = fit_recipe(recipe, dataset)
    except NumericalError:
        return
    escapes, stalls = long_run(model, objective)
    if not trial.limited:
        yield Finalist(trial, trial, recipe, model, state, escapes, stalls)
        return
    if not escapes:
        # The search scored it with limits, so without them it has to earn its score again.
        unlimited = dataclasses.replace(trial, limited=False)
        score = float(outcome_of(search, unlimited).scores[0])
        unlimited = dataclasses.replace(unlimited, score=score)
        free = Finalist(trial, unlimited, recipe, model, state, escapes, stalls)
        yield free
        if free.rank <= trial.penalized(penalties.stability(False, stalls, limited=True)):
            return
    limits = search.judge.limits
    model = model.limited(limits)
    yield Finalist(trial, trial, recipe.limited(limits), model, state, *long_run(model, objective))


def outcome_of(search: Search, trial: Trial) -> Outcome:
    """A trial's outcome again, with limits only if it is `limited`. It compiles nothing new."""
    limits = search.judge.limits
    if limits is not None and not trial.limited:
        far = unbounded(limits.dtype)
        limits = np.stack([np.full_like(limits[0], -far), np.full_like(limits[1], far)])
    proposal = Proposal(search.families[trial.family], trial.size, trial.settings, reach=0.0)
    (outcome,) = search.judge.outcomes([proposal.recipe().limited(limits)])
    return outcome


def long_run(model: Forecaster, objective: ForecastObjective) -> tuple[bool, bool]:
    """Whether the model escapes, and whether it stalls, in a long run from each held-out start."""
    if not objective.holdout.has_attractor:
        return False, False
    escapes, stalls = _long_run(unnamed(model), objective)
    return bool(escapes), bool(stalls)


@jax.jit
def _long_run(model: Forecaster, objective: ForecastObjective) -> tuple[Array, Array]:
    holdout = objective.holdout
    states = state_after(model, holdout.recent)
    return objective.free_run(model, states, max(_LONG_RUN, 25 * holdout.horizon))
