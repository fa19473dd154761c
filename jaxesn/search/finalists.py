"""Choosing among the best models of a search, each as it would be returned."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from .._backend.tracing import staged
from ..data import Dataset
from ..data.gaps import bridged
from ..data.ranges import ESCAPE_ROOM, extent, never_negative, widened
from ..errors import NumericalError
from ..evaluation import FilterObjective, ForecastObjective, Outcome, penalties
from ..evaluation.holdout import LONGEST, PROBES, stretched
from ..models import Forecaster, Recipe
from ..models.filters import predict_unchecked
from ..models.fitting import fit_recipe
from ..models.model import unnamed
from ..models.synchronizing import state_after
from .loop import Judge, Search
from .trials import Proposal, Trial

# The very best trials tend to share one weakness, so later finalists come from further down.
_PLACES = (0, 1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90)
_LONG_RUN = 2000  # steps at least, and 25 horizons: some hundred periods
_ENLARGED, _MOST_UNITS, _ROWS_PER_UNIT = 3, 1000, 8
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
        trials = [choose(search, objective, dataset.last(_FITTED_BY_ALL), trials).source]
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
    """A trial's model under the loosest guard and under tight limits, where each has a chance."""
    loose = jax.device_get(objective.holdout.guard)
    recipe = search.recipe(trial).guarded(loose)
    try:
        model, state = fit_recipe(recipe, dataset)
    except NumericalError:
        return
    escapes, stalls = long_run(model, objective)
    if not trial.limited:
        yield Finalist(trial, trial, recipe, model, state, escapes, stalls)
        return
    if not escapes:
        # The search scored it under tight limits, so without them it has to earn its score again.
        loosened = dataclasses.replace(trial, limited=False)
        outcome = outcome_of(search, objective, loosened, search.judge)
        score, blowups = float(outcome.scores[0]), float(np.ravel(outcome.blowups)[0])
        loosened = dataclasses.replace(loosened, score=score, blowups=blowups)
        free = Finalist(trial, loosened, recipe, model, state, escapes, stalls)
        yield free
        if free.rank <= trial.penalized(penalties.stability(False, stalls, limited=True)):
            return
    tight = search.judge.guard
    model = model.limited(tight.limits)
    yield Finalist(trial, trial, recipe.guarded(tight), model, state, *long_run(model, objective))


def enlarged(search: Search, winner: Trial) -> Recipe | None:
    """The settings of the best network, for one with as many units as the data can fit.

    It is too costly to search with, but it errs less, and above all where the data are sparse.
    """
    trials = [winner, *search.parents]
    trial = next((x for x in trials if not search.families[x.family].learns), None)
    if trial is None or not np.isfinite(trial.score):
        return None
    family = search.families[trial.family]
    size = min(
        _ENLARGED * trial.size, _MOST_UNITS, family.problem.dataset.samples // _ROWS_PER_UNIT
    )
    if size > trial.size:
        family = family.root.enlarged(size)
    return family.recipe(trial.settings, family.sizes[-1]).guarded(search.judge.guard)


def outcome_of(search: Search, objective: ForecastObjective, trial: Trial, judge: Judge) -> Outcome:
    """A trial's outcome again, under tight limits only if it is `limited`. It compiles nothing."""
    guard = judge.guard if trial.limited else jax.device_get(objective.holdout.guard)
    proposal = Proposal(search.families[trial.family], trial.size, trial.settings, reach=0.0)
    (outcome,) = judge.outcomes([proposal.recipe().guarded(guard)])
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


def choose_filter(search: Search, dataset: Dataset) -> tuple[Trial, Trial]:
    """The best filter once blow-ups count, as the search has it and with those filled in.

    A cross-validation never starts a filter afresh, nor feeds it anything new. So the best are
    fitted, and run on inputs that are stretched past those of the data.
    """
    assert dataset.targets is not None
    low, high = widened(staged(extent(dataset.targets)), ESCAPE_ROOM)
    dataset = FilterObjective.searched_part(dataset)
    probe = stretched(bridged(max(dataset.series, key=len)), never_negative(dataset.series))
    tested: list[tuple[Trial, Trial]] = []
    for trial in shortlist(search.ranked):
        if not np.isfinite(trial.score) or any(own.rank <= trial.rank for _, own in tested):
            break
        try:
            model = fit_recipe(search.recipe(trial), dataset)[0].at_rest()
            outputs = np.asarray(predict_unchecked(model, probe, None)[0])
        except NumericalError:
            continue
        wild = ((outputs < low) | (outputs > high)) & (high > low)
        blowups = np.mean([part.any() for part in np.array_split(wild, PROBES)])
        tested.append((trial, dataclasses.replace(trial, blowups=float(blowups))))
    if not tested:
        raise NumericalError("No setting gave a finite model.")
    return min(tested, key=lambda pair: pair[1].rank)
