"""From a series to a tuned model, with no settings."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..checks import DataError, NumericalError, as_count, as_setting, is_concrete, require_choice
from ..reservoirs import Differenced, Reservoir
from ..series import as_channels, as_series_list
from ..training import Forecaster, fit, synchronize
from ..training.design import plan
from ..training.pairs import as_targets
from .certainty import most_certain
from .evaluation import evaluate_all, free_run
from .holdout import LONGEST, PARTS, SHORT, SHORTEST, Holdout, mean_period, trending
from .loop import Search
from .quality import Quality
from .strategy import Trial
from .supervised import search_filter

_SIZES = {"forecast": 300, "exponents": 600}
_DEGREE = 24  # for a filter, whose search costs little more for it, and whose memory gains
# The places in the ranking that are refitted in turn. The very best tend to share one weakness,
# so the later ones are drawn from further down.
_FINALISTS = (0, 1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90)


@dataclasses.dataclass(frozen=True)
class Found:
    """What `autofit` found. Print it for a summary.

    Attributes:
        model, state: The model fitted to all the data, and its state after the last sample.
        best: The trial whose settings the model has.
        trials: Every trial, in the order tried.
        quality: Held-out forecasts of those settings, beside simple rivals.
        washout: Samples that `synchronize` should be given, at the least.
        bounded: Whether long free runs stayed in the data's range; None if the data drift.
        interrupted: Whether Ctrl-C ended the search early.
    """

    model: Forecaster = dataclasses.field(repr=False)
    state: Float[Array, " dim"] = dataclasses.field(repr=False)
    best: Trial
    trials: tuple[Trial, ...] = dataclasses.field(repr=False)
    quality: Quality
    washout: int
    bounded: bool | None
    interrupted: bool

    def __str__(self) -> str:
        lines = [
            f"Best of {len(self.trials)} trials{' (interrupted)' * self.interrupted}: {self.best}",
            str(self.quality),
        ]
        if gaps := int(self.model.fitting.gaps or 0):
            lines.append(f"{gaps} missing values were bridged as inputs and masked as targets.")
        if isinstance(self.model.reservoir, Differenced):
            lines.append("The data have a trend, so the network is fed their changes.")
        if self.model.limits is not None:
            lines.append("Predictions are held to the data's range, which they would else leave.")
        if self.bounded is False:
            lines.append("Long forecasts stick at those limits: trust only short ones.")
        return "\n".join(lines)


def autofit(
    series: Any,
    targets: Any = None,
    *,
    dt: float = 1.0,
    size: int | None = None,
    reservoir: Reservoir | None = None,
    known: Sequence[int] = (),
    key: PRNGKeyArray | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    aim: str = "forecast",
    washout: int | None = None,
    horizon: int | None = None,
    progress: bool = True,
) -> Any:
    """Search the hyperparameters of an echo state network, and fit the best to all the data.

    Settings are scored by closed-loop error from at least 16 starts in the last fifth of the data,
    or for a short series in each fifth in turn. One whose free run leaves the data's range loses
    a fifth of its score. Ctrl-C ends the search and keeps the best so far.

    The result is a `Found`.

    Args:
        series: `(time, channels)` in any units, or a list of such series. NaN is a gap.
        targets: As in `fit`. The score is then cross-validated, and the result a `FoundFilter`.
        dt: Time between samples. It labels the results and does not change the search.
        size: Units in the network: by default 300, or 600 to aim at the exponents.
        reservoir: Tune this one, of any kind built on an `ESN`, rather than draw one.
        known: Channels whose coming values `forecast` will be given. They are not scored.
        key: The same key gives the same model; a fixed one by default.
        trials: Reservoir settings to try, each with several ridges: 192, or with targets 128.
        seconds: Try fewer if the search would take longer than this. The result then depends on
            the machine's speed, and the final fit comes on top.
        aim: `"forecast"`, or `"exponents"`: a network that forgets fast, chosen so that independent
            fits agree on its Lyapunov exponents. From a partial observation only such a network
            shows the negative ones, and its forecasts are shorter.
        washout, horizon: In samples; by default from the data's own time scale.
        progress: Show a progress bar on standard error.
    """
    if not is_concrete(series, targets, reservoir, key):
        raise DataError("autofit decides as it goes, so it cannot run under jit, vmap or grad.")
    fixed = {} if reservoir is None else {"channels": reservoir.inputs, "dtype": reservoir.dtype}
    items = [np.asarray(item) for item in as_series_list(series, **fixed)]  # type: ignore[arg-type]
    if reservoir is None and items[0].shape[1] > sum(map(len, items)) >= SHORTEST:
        raise DataError(
            f"The series is {items[0].shape}, but time runs down the rows. Transpose it."
        )
    require_choice(aim, "aim", _SIZES)
    if size is not None and reservoir is not None:
        raise DataError("Give size or reservoir, not both.")
    trials = as_count((192 if targets is None else 128) if trials is None else trials, "trials")
    as_setting(dt, "dt", float, above=True)
    washout = None if washout is None else as_count(washout, "washout", 0)
    if targets is not None:
        if len(known) or horizon is not None or aim != "forecast":
            raise DataError(
                "known, horizon and aim are for a forecaster, and cannot go with targets."
            )
        wanted = list(map(np.asarray, as_targets(targets, items)))
    else:
        holdout = Holdout.of(items, washout, horizon, folds=None, known=known)
    search = Search(
        reservoir,
        _SIZES[aim] if size is None else size,
        items[0].shape[1],
        key,
        seconds,
        6 if targets is None else _DEGREE,
    )
    if targets is not None:
        return search_filter(search, items, wanted, washout, trials, progress)
    plan(search.draws[search.size], sum(map(len, items)))
    search.start(lambda some: evaluate_all(some, holdout, search.key), mean_period(items), aim)
    trend = trending(items)
    trend[as_channels(known, len(trend))] = False
    if trend.any() and reservoir is None and aim == "forecast":
        search.prefer_changes(lambda draw: Differenced.of(draw, items, trend))
        if search.strategy.differenced and sum(map(len, items)) < SHORT:
            # Such a network cannot see the level, so every fifth is a fair test of it.
            holdout = Holdout.of(items, washout, horizon, folds=PARTS, known=known)

    def refit(trial: Trial, data: list[np.ndarray] = items) -> tuple[Forecaster, Array]:
        return fit(
            search.reservoir(trial), data, ridge=trial.ridge, washout=holdout.washout, dt=dt,
            noise=trial.noise, key=search.key, increment=trial.increment, solver="qr",
        )  # fmt: skip

    plain, weighed = (trials, 0) if aim != "exponents" else (-(-trials // 4), trials // 5)
    finalists = []
    with search.searched(plain, progress, weighed) as advance:
        if weighed and advance:
            finalists = most_certain(
                search.ranked, search.strategy, weighed, max(items, key=len), score=search.run,
                model=lambda trial: refit(trial)[0], advance=advance,
                stays=lambda model: not any(_long_run(model, holdout)),
            )  # fmt: skip
    finalists = finalists or [t for place, t in enumerate(search.ranked) if place in _FINALISTS]
    finalists = finalists[:1] if search.interrupted else finalists
    if (share := 5 * LONGEST / sum(map(len, items))) < 0.5:  # only one is fitted to all of these
        ends = [x[-max(int(share * len(x)), 5 * holdout.washout) :] for x in items]
        finalists = [_first_that_stays(finalists, lambda trial: refit(trial, ends), holdout)[0]]
    best, model, state, escapes = _first_that_stays(finalists, refit, holdout)
    forecasts = next(search.evaluate([search.settings[best]])).forecasts
    return Found(
        model=model,
        state=state,
        best=best,
        trials=tuple(search.tried),
        quality=Quality.of(forecasts, holdout, float(dt)),
        washout=holdout.washout,
        bounded=not escapes if holdout.stationary else None,
        interrupted=search.interrupted,
    )


_free_run = jax.jit(free_run, static_argnums=3)


def _long_run(model: Forecaster, holdout: Holdout) -> tuple[bool, bool]:
    """Whether the model escapes, and whether it stalls, in some hundred periods from each start."""
    if not holdout.stationary:
        return False, False
    states = synchronize(model, np.asarray(holdout.recent))
    escapes, stalls = _free_run(model, states, holdout, max(2000, 25 * holdout.horizon))
    return bool(escapes), bool(stalls)


def _first_that_stays(
    finalists: list[Trial], refit: Callable[[Trial], tuple[Forecaster, Array]], holdout: Holdout
) -> tuple[Trial, Forecaster, Array, bool]:
    """Fit the finalists to all the data in turn. More data make another model, so each runs free
    again, for longer and from every start. One that stays on the attractor only when `limited` is
    taken if it beats the others clearly.
    """
    results: list[tuple] = []
    for trial in finalists:
        if results and min(result[0] for result in results) <= trial.rank:
            break
        try:
            model, state = refit(trial)
        except NumericalError:
            continue
        escapes, stalls = _long_run(model, holdout)
        if escapes:
            model = model.limited(holdout.limits)
            escapes, stalls = _long_run(model, holdout)
        score = trial.score + 0.15 * abs(trial.score) * (
            model.limits is not None and not (escapes or stalls)
        )
        rank = dataclasses.replace(trial, score=score, escapes=escapes, stalls=stalls).rank
        results.append((rank, trial, model, state, escapes))
    if not results:
        raise NumericalError("No setting gave a finite model.")
    return min(results, key=lambda result: result[0])[1:]
