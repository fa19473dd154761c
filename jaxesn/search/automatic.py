"""From a series to a tuned model, with no settings."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..checks import (
    DataError,
    NumericalError,
    as_count,
    as_setting,
    default_float,
    is_concrete,
    require_choice,
)
from ..progress import bar
from ..reservoirs import ESN
from ..series import as_series_list
from ..training import Forecaster, fit, synchronize
from .certainty import most_certain
from .evaluation import evaluate_all, free_run
from .holdout import Holdout, mean_period
from .quality import Quality
from .strategy import GENERATION, Proposal, Strategy, Trial

_SIZES = {"forecast": 300, "exponents": 600}
_PILOT = 300  # a larger network's settings are first found at this size, and carry over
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
        best = self.best
        scales = ", ".join(f"{scale:.3g}" for scale in best.input_scale[:4])
        lines = [
            f"Best of {len(self.trials)} trials{' (interrupted)' * self.interrupted}: "
            f"{best.size} units, spectral radius {best.spectral_radius:.3g}, leak {best.leak:.3g},",
            f"input scale {scales}{', ...' * (len(best.input_scale) > 4)}, "
            f"bias {best.bias_scale:.3g}, ridge {best.ridge:.2g}, noise {best.noise:.2g}"
            f"{', fitted to the increment' * best.increment}",
            str(self.quality),
        ]
        if self.model.limits is not None:
            lines.append("Predictions are held to the data's range, which they would else leave.")
        if self.bounded is False:
            lines.append("Long forecasts stick at those limits: trust only short ones.")
        return "\n".join(lines)


def autofit(
    series: Any,
    *,
    dt: float = 1.0,
    size: int | None = None,
    key: PRNGKeyArray | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    aim: str = "forecast",
    washout: int | None = None,
    horizon: int | None = None,
    progress: bool = True,
) -> Found:
    """Search the hyperparameters of an echo state network, and fit the best to all the data.

    Settings are scored by closed-loop error from at least 16 starts in the last fifth of the data,
    or for a short series in each fifth in turn. One whose free run leaves the data's range loses
    a fifth of its score. Ctrl-C ends the search and keeps the best so far.

    Args:
        series: `(time, channels)` in any units, or a list of such series. NaN is a gap.
        dt: Time between samples. It labels the results and does not change the search.
        size: Units in the network: by default 300, or 600 to aim at the exponents.
        key: The same key gives the same model; a fixed one by default.
        trials: Reservoir settings to try, each with several ridges; 256 by default.
        seconds: Try fewer if the search would take longer than this. The result then depends on
            the machine's speed, and the final fit comes on top.
        aim: `"forecast"`, or `"exponents"`: a network that forgets fast, chosen so that independent
            fits agree on its Lyapunov exponents. From a partial observation only such a network
            shows the negative ones, and its forecasts are shorter.
        washout, horizon: In samples; by default from the data's own time scale.
        progress: Show a progress bar on standard error.
    """
    if not is_concrete(series, key):
        raise DataError("autofit decides as it goes, so it cannot run under jit, vmap or grad.")
    items = [np.asarray(item) for item in as_series_list(series)]
    require_choice(aim, "aim", _SIZES)
    size = as_count(_SIZES[aim] if size is None else size, "size")
    trials = as_count(256 if trials is None else trials, "trials")
    as_setting(dt, "dt", default_float(), above=True)
    limit = np.inf if seconds is None else float(as_setting(seconds, "seconds", float, above=True))
    began = time.perf_counter()
    holdout = Holdout.of(items, washout, horizon, folds=None)
    draw_key, noise_key, seed = jax.random.split(jax.random.key(0) if key is None else key, 3)
    channels = items[0].shape[1]
    strategy = Strategy(
        np.asarray(jax.random.key_data(seed)),
        channels,
        mean_period(items),
        default_float(),
        aim == "exponents",
    )
    draws = {n: ESN.random(n, channels, key=draw_key) for n in {min(size, _PILOT), size}}
    tried: list[Trial] = []
    forecasts: dict[Trial, np.ndarray] = {}

    def run(proposals: list[Proposal], advance: Callable[[str], None]) -> list[Trial]:
        settings = [proposal.setting(draws[proposal.trial.size]) for proposal in proposals]
        for k, outcome in enumerate(evaluate_all(settings, holdout, noise_key)):
            trial = proposals[k].scored(outcome, time.perf_counter() - began)
            forecasts[trial] = np.asarray(outcome.forecasts)
            tried.append(trial)
            advance(f"best score {_ranked(tried)[0].score:.3f}")
        return tried[-len(proposals) :]

    def refit(trial: Trial) -> tuple[Forecaster, Array]:
        return fit(
            trial.reservoir(draws[trial.size]), items, ridge=trial.ridge, washout=holdout.washout,
            dt=dt, noise=trial.noise, key=noise_key, increment=trial.increment, solver="qr",
        )  # fmt: skip

    plain, weighed = (trials, 0) if aim == "forecast" else (-(-trials // 4), trials // 5)
    interrupted, finalists = False, []
    try:
        with bar("Searching", plain + weighed, progress) as advance:
            for proposals in _generations(strategy, size, plain, tried, limit):
                run(proposals, advance)
            if weighed:
                finalists = most_certain(
                    _ranked(tried), strategy, weighed, max(items, key=len),
                    score=lambda proposals: run(proposals, lambda _: None),
                    model=lambda trial: refit(trial)[0], advance=advance,
                    stays=lambda model: not any(_long_run(model, holdout)),
                )  # fmt: skip
    except KeyboardInterrupt:
        if not tried:
            raise
        interrupted = True
        if tried[-1].size != size:
            run(strategy.repeat(size, _ranked(tried)[:1]), lambda _: None)

    finalists = finalists or [
        trial for place, trial in enumerate(_ranked(tried)) if place in _FINALISTS
    ]
    finalists = finalists[:1] if interrupted else finalists
    best, model, state, escapes = _first_that_stays(finalists, refit, holdout)
    return Found(
        model=model,
        state=state,
        best=best,
        trials=tuple(tried),
        quality=Quality.of(forecasts[best], holdout, float(dt)),
        washout=holdout.washout,
        bounded=not escapes if holdout.stationary else None,
        interrupted=interrupted,
    )


def _ranked(tried: list[Trial]) -> list[Trial]:
    """The trials at the latest size, best first."""
    return sorted((t for t in tried if t.size == tried[-1].size), key=lambda trial: trial.rank)


def _generations(
    strategy: Strategy, size: int, total: int, tried: list[Trial], seconds: float
) -> Iterator[list[Proposal]]:
    """Groups of proposals, each made once the caller has added the last one's trials to `tried`."""

    def spent() -> float:
        return max(len(tried) / total, tried[-1].seconds / seconds)

    full = 0 if size <= _PILOT else max(total // 8, 1)
    pilot = min(size, _PILOT) if total > full else size
    # Time is shared unlike trials, since one at full size costs many of the pilot's.
    stages = [(pilot, total - full, seconds / 2 if full else seconds), (size, total, seconds)]
    opening = strategy.explore(
        pilot, min(max(total - full, 1), max(GENERATION, (total - full) // 4))
    )
    stride = len(opening) if seconds == np.inf else GENERATION
    for k in range(0, len(opening), stride):
        if not tried or tried[-1].seconds < seconds / 3:
            yield opening[k : k + stride]
    for units, end, deadline in stages:
        if tried[-1].size != units:
            yield strategy.repeat(units, _ranked(tried)[: max(1, min(GENERATION, full // 2))])
        while len(tried) < end and tried[-1].seconds < deadline:
            count = min(GENERATION, end - len(tried))
            yield strategy.refine(units, count, _ranked(tried), min(spent(), 1))


_free_run = jax.jit(free_run, static_argnums=3)


def _long_run(model: Forecaster, holdout: Holdout) -> tuple[bool, bool]:
    """Whether the model escapes, and whether it stalls, in some hundred periods from each start."""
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
