"""From a series to a tuned model, with no settings."""

import dataclasses
import functools
import math
import time
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack, overload

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._backend.tracing import is_concrete
from ..checks import as_count, require_choice
from ..data import Dataset
from ..data.labels import Labels
from ..data.outliers import Screening
from ..data.parameters import NAME, with_parameter
from ..data.ranges import Guard
from ..data.series import Series
from ..data.statistics import mean_period, trending
from ..errors import DataError
from ..estimation import fit_constants
from ..evaluation import FilterObjective, ForecastObjective, Objective, Quality
from ..evaluation.holdout import PARTS, SHORT, SHORTEST
from ..evaluation.objectives import objective_for
from ..evaluation.quality import linear_filter_nmse
from ..maps import Map
from ..models.fitting import fit_recipe
from ..models.physics import require_map, step_for
from ..reservoirs import Reservoir
from . import blending, finalists
from .families import Family, Problem, families_for
from .loop import Batched, Search
from .results import Found, FoundFilter
from .trials import Trial
from .variation import with_variation
from .voting import elect, needing_no_vote

_SIZES = {"forecast": 300, "exponents": 600}
_SIZE_WITH_PARAMETER = 150  # its readout has three times as many features
_RECENT = 2000  # samples that a result keeps
_REMATCHED = 4
_LEAST_WITH_SLOW = 64  # trials; a state-space fit takes as long as so many
_PRECISE = -3.5  # an early score that is far better than any timid network's
_LOST = -1.0  # a score that a timid network can reach
_NEARER = 4  # the factor by which the horizon is then cut
_FORECASTER_TRIALS, _FILTER_TRIALS = 192, 128


class FilterOptions(TypedDict, total=False):
    """The keywords of `autofit` with targets."""

    dt: float | None
    size: int | None
    reservoir: Reservoir | None
    families: Sequence[type[Family] | str] | None
    key: PRNGKeyArray | None
    trials: int | None
    seconds: float | None
    washout: int | None
    keep_outliers: bool
    progress: bool


class ForecasterOptions(FilterOptions, total=False):
    """The keywords of `autofit` without targets."""

    known: Sequence[int | str]
    parameters: Any
    physics: Map | None
    free: Sequence[str] | None
    aim: str
    horizon: int | None


@overload
def autofit(
    series: Series, targets: None = None, **options: Unpack[ForecasterOptions]
) -> Found: ...
@overload
def autofit(series: Series, targets: Series, **options: Unpack[FilterOptions]) -> FoundFilter: ...
def autofit(
    series: Series,
    targets: Series | None = None,
    *,
    dt: float | None = None,
    size: int | None = None,
    reservoir: Reservoir | None = None,
    families: Sequence[type[Family] | str] | None = None,
    known: Sequence[int | str] = (),
    parameters: Any = None,
    physics: Map | None = None,
    free: Sequence[str] | None = None,
    key: PRNGKeyArray | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    aim: str = "forecast",
    washout: int | None = None,
    horizon: int | None = None,
    keep_outliers: bool = False,
    progress: bool = True,
) -> Found | FoundFilter:
    """Search families of models and their settings, and fit the best to all the data.

    Settings are scored by `objective`: the closed-loop error from at least 16 starts in the last
    fifth of the data, or for a short series in each fifth in turn. One whose free run leaves the
    data's range loses a fifth of its score, and one that blows up from a start beyond that range is
    marked down too. Ctrl-C ends the search and keeps the best so far.

    For up to six channels a state-space model is tried after the first quarter of the trials. It
    keeps the true state apart from the noise. If it clearly leads the networks so far, the search
    ends there.

    Unless the winner has learned a law, its free run is then weighed at each lead time against
    other forecasts, and the model gets the `Blend` with the least held-out error. Either way it is
    calibrated for intervals.

    The model has a guard: no output lies further beyond the data than half their range, or below a
    floor of zero. For data that drift, the guard moves with their level.

    Args:
        series: `(time, channels)` in any units, or a list of such series. NaN is a gap.
        targets: As in `fit`. The score is then the cross-validated error of outputs that are
            computed from the inputs alone. Networks with output feedback and state equations take
            part too.
        dt: As in `fit`. It labels the results and does not change the search.
        size: Units in the network: by default 300; 600 to aim at the exponents, and 150 with
            `parameters`.
        reservoir: Tune this one, of any kind, rather than draw an `ESN`.
        families: What to search, by name or as subclasses of `search.Family`. By default
            `"esn"`, `"changes"`, `"squares"` and, with 64 trials or more, `"state-space"` and for
            targets `"feedback"`; `"nvar"` is tried only when named.
        known: Channels, by name or index, whose coming values `forecast` will be given. They are
            not scored.
        parameters: The value of a control parameter: one for each series, one for each sample where
            it drifts, or the name of its column. It becomes the model's last channel, which is
            known. `model.at` and `bifurcations` then go to other values.
        physics: Imperfect equations for the networks to correct: a `systems.Flow` or any map whose
            coordinates are the channels. `dt` is theirs. A state-space model competes without them.
        free: Which of their `models.constants` to fit first; by default all.
        key: The same key gives the same model; a fixed one by default.
        trials: Settings to try, each with several ridges. By default there are 128 with targets,
            and else up to 192: the search ends when more no longer help.
        seconds: Try fewer if the search would take longer than this. The result then depends on
            the machine's speed, and the final fit comes on top.
        aim: `"forecast"`, or `"exponents"`: a state-space model if one explains the data, and else
            a network that forgets fast, chosen so that independent fits agree on its Lyapunov
            exponents. The forecasts of such a network are shorter.
        washout: In samples; by default from the data's own time scale.
        horizon: The steps ahead over which the expected error is to be lowest. By default it is
            four of the data's periods, or 100 samples if that is more. A search of 64 trials or
            more begins again on a quarter of that, if its first networks are precise but lost for
            most of it.
        keep_outliers: Fit missing-value codes such as −999, and isolated wild samples, as they
            stand. By default they are gaps, and the result says where.
        progress: Show a progress bar on standard error.

    Returns:
        A `Found`; or with targets, a `FoundFilter`.

    Raises:
        DataError: If the data or an option cannot be used, or the call is under a transformation.
        NumericalError: If no setting gives a finite model.
    """
    began = time.perf_counter()
    if not is_concrete(series, targets, reservoir, key):
        raise DataError("autofit decides as it goes, so it cannot run under jit, vmap or grad.")
    require_choice(aim, "aim", _SIZES)
    if size is not None and reservoir is not None:
        raise DataError("Give size or reservoir, not both.")
    if targets is not None and aim != "forecast":
        raise DataError("aim is for a forecaster, and cannot go with targets.")
    usual_trials = _FORECASTER_TRIALS if targets is None else _FILTER_TRIALS
    may_stop = trials is None and targets is None
    trials = as_count(usual_trials if trials is None else trials, "trials")
    if parameters is not None and (physics is not None or aim != "forecast"):
        raise DataError("parameters cannot go with physics, or with another aim.")
    usual_size = _SIZES[aim] if parameters is None else _SIZE_WITH_PARAMETER
    size = usual_size if size is None else as_count(size, "size")

    if physics is None and free is not None:
        raise DataError("free names constants of the physics, so give physics too.")
    dt = dt if physics is None else step_for(require_map(physics), series, dt)
    dataset = _dataset(series, targets, reservoir, washout=washout, dt=dt, known=known)
    dataset, screening = dataset.screened(keep_outliers)
    dataset = dataset if parameters is None else with_parameter(dataset, parameters)
    objective = objective_for(dataset, washout, horizon, folds=None)
    dataset = dataclasses.replace(dataset, washout=objective.washout)
    problem, seed = pose(dataset, aim if targets is None else "targets", size, reservoir, key)
    physics = None if physics is None else fit_constants(physics, dataset.series, free)
    problem = dataclasses.replace(problem, physics=physics, has_parameter=parameters is not None)
    search = Search(families_for(problem, families), Batched(objective), seed, seconds, began)
    search.may_stop = may_stop
    if families is None and trials < _LEAST_WITH_SLOW:
        search.keep(lambda family: not family.is_slow)
    _require_room(search, dataset)
    if not isinstance(objective, ForecastObjective):
        return _search_filter(search, objective, dataset, trials, progress, screening)

    folds = None
    if _settle_trend(search) and dataset.samples < SHORT:
        folds = PARTS  # no family that is left can see the level, so every fifth is a fair test
        search.judge = Batched(objective_for(dataset, washout, horizon, folds))

    def nearer(opening: Sequence[Trial]) -> Batched | None:
        if horizon is not None or not _soon_lost(opening):
            return None
        steps = math.ceil(_objective_of(search).holdout.horizon / _NEARER)
        return Batched(objective_for(dataset, washout, steps, folds))

    search.appeal = nearer
    found = _search_forecaster(search, problem, trials, progress, screening, horizon is not None)
    model, labels = found.model, Labels.of(series)
    if problem.has_parameter:
        model = with_variation(
            model, found.recipe, dataset, jax.random.fold_in(problem.draw_key, 2)
        )
        labels = labels and labels._replace(columns=dataset.names or (*labels.columns, NAME))
    recent = dataset.tail[-_RECENT:]
    return dataclasses.replace(found, model=model, recent=recent, labels=labels, physics=physics)


def pose(
    dataset: Dataset, aim: str, size: int, reservoir: Reservoir | None, key: PRNGKeyArray | None
) -> tuple[Problem, np.ndarray]:
    """The problem that the families are shown, and the seed of the search's own choices."""
    draw_key, noise_key, seed = jax.random.split(jax.random.key(0) if key is None else key, 3)
    period = max(map(mean_period, filter(None, (dataset.series, dataset.targets))))
    trend = np.zeros(dataset.channels, bool) if aim == "targets" else trending(dataset.series)
    trend[list(dataset.known)] = False
    problem = Problem(dataset, aim, period, trend, size, reservoir, draw_key, noise_key)
    return problem, np.asarray(jax.random.key_data(seed))


def _dataset(series: Any, targets: Any, reservoir: Reservoir | None, **options: Any) -> Dataset:
    if reservoir is not None:
        options |= {"channels": reservoir.inputs, "dtype": reservoir.dtype}
    dataset = Dataset.of(series, targets, **options)
    if reservoir is None and dataset.channels > dataset.samples >= SHORTEST:
        shape = dataset.series[0].shape
        raise DataError(f"The series is {shape}, but time runs down the rows. Transpose it.")
    return dataset


def _require_room(search: Search, dataset: Dataset) -> None:
    """Refuse now, rather than after the search, a final fit that is too large for the device."""
    for family in search.families.values():
        if family.parent is None:
            settings = family.opening(dict.fromkeys(family.space, 0.5))[0]
            try:
                recipe = family.recipe(settings, family.sizes[-1])
            except DataError:
                continue  # other settings may do
            recipe.planned(dataset)


def _settle_trend(search: Search) -> bool:
    """Keep only the families that follow a trend, or only the others. True for the former.

    Held-out data lie too near the rest to show what a trend does in the end, so its followers are
    kept unless a first look shows them to be far worse: what seems a trend may be a rare switch
    between parts of an attractor.
    """
    roots = [family for family in search.families.values() if family.parent is None]
    followers = [family for family in roots if family.follows_trend]
    others = [family for family in roots if not family.follows_trend]
    if not (followers and others and followers[0].problem.trending.any()):
        return bool(followers) and not others
    rivals = search.first_look(others)
    # They also try their rivals' best settings, so that one lucky draw cannot decide.
    own, rival = search.first_look(followers, rivals[:_REMATCHED])[0].score, rivals[0].score
    follow = own < rival + max(1, abs(rival) / 10)
    search.keep(lambda family: family.follows_trend == follow)
    return follow


def _soon_lost(trials: Sequence[Trial]) -> bool:
    """Whether the networks start out precise, and yet are lost for most of the horizon.

    A timid one that follows only the slow changes would then beat those that learn the dynamics.
    """
    early = min(trial.early for trial in trials)
    return early < _PRECISE and min(trial.score for trial in trials) > _LOST


def _objective_of(search: Search) -> ForecastObjective:
    assert isinstance(search.judge, Batched)
    assert isinstance(search.judge.objective, ForecastObjective)
    return search.judge.objective


def _search_forecaster(
    search: Search,
    problem: Problem,
    trials: int,
    progress: bool,
    screening: Screening,
    horizon_is_given: bool,
) -> Found:
    whole, voters = _objective_of(search), 0  # its horizon is not cut
    effort = blending.THOROUGH if trials >= _LEAST_WITH_SLOW else blending.QUICK
    if problem.aim == "exponents":
        trials, voters = -(-trials // 4), trials // 5
    shortlist: list[Trial] = []
    with search.searched(trials, progress, voters) as advance:
        if voters and advance:
            shortlist = needing_no_vote(search) or elect(
                search, _objective_of(search), problem.dataset, voters, advance
            )
    shortlist = shortlist or finalists.shortlist(search.ranked)
    winner = None
    if not search.interrupted:
        with search.until_interrupted():
            winner = finalists.choose(search, whole, problem.dataset, shortlist)
    winner = winner or finalists.choose(search, whole, problem.dataset, shortlist[:1])
    forecasts = finalists.outcome_of(search, whole, winner.trial, Batched(whole)).forecasts
    objective, holdout = _objective_of(search), whole.holdout
    dataset = problem.dataset
    quality = Quality.of(np.asarray(forecasts), holdout, float(dataset.dt))
    finished = blending.Finished(winner.model, winner.state, quality)
    if not search.interrupted:
        with search.until_interrupted():
            key = jax.random.fold_in(problem.draw_key, 1)
            larger = functools.partial(finalists.enlarged, search, winner.trial)
            finished = blending.finish(
                finished, winner.recipe, dataset, holdout, horizon_is_given, effort, key, larger
            )
    blend = finished.model.blend
    return Found(
        model=finished.model,
        state=finished.state,
        best=winner.trial,
        trials=tuple(winner.trial if x is winner.source else x for x in search.tried),
        recipe=winner.recipe,
        objective=objective,
        quality=finished.quality,
        washout=max(objective.washout, 0 if blend is None else blend.memory),
        bounded=not winner.escapes if holdout.has_attractor else None,
        interrupted=search.interrupted,
        note=search.families[winner.trial.family].note,
        verdicts=tuple(family.verdict for family in search.learners if family.verdict),
        screening=screening,
    )


def _search_filter(
    search: Search,
    objective: Objective,
    dataset: Dataset,
    trials: int,
    progress: bool,
    screening: Screening,
) -> FoundFilter:
    assert dataset.targets is not None
    measured = sum(np.sum(~np.isnan(item[dataset.washout :]), axis=0) for item in dataset.targets)
    if (count := int(np.min(measured))) < 2 * PARTS:
        raise DataError(f"A search needs {2 * PARTS} targets after the washout, not {count}.")
    with search.searched(trials, progress):
        pass
    source, best = finalists.choose_filter(search, dataset)
    recipe = search.recipe(best).guarded(Guard.of_targets(dataset.targets))
    model, state = fit_recipe(recipe, dataset)
    return FoundFilter(
        model=model.at_rest(),
        state=state,
        best=best,
        trials=tuple(best if trial is source else trial for trial in search.tried),
        recipe=recipe,
        objective=objective,
        nmse=math.exp(best.score),
        linear_nmse=linear_filter_nmse(FilterObjective.searched_part(dataset)),
        washout=objective.washout,
        interrupted=search.interrupted,
        note=search.families[best.family].note,
        screening=screening,
    )
