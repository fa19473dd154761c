"""Forecasts from rolling origins, beside those of simple rivals."""

import dataclasses
import math
import textwrap
import warnings

import numpy as np
from jaxtyping import Float, Int

from .._backend.tracing import staged
from ..checks import as_count
from ..data import Dataset, Scaling
from ..data.gaps import bridged
from ..data.series import Series
from ..errors import DataError, HistoryWarning
from ..evaluation.holdout import PARTS, SHORTEST, Holdout
from ..models import Forecaster, forecast, intervals, refit, synchronize
from ..models.experts.analogues import MOST_CHANNELS, SPAN, TIMES, Analogues
from ..models.experts.base import mean_squares
from ..models.experts.examples import Examples
from ..models.experts.linear import Autoregression
from ..models.forecaster import require_forecaster
from ..models.model import as_observations
from .results import Found

_LONGEST = 20_000  # samples before the first origin, to which the rivals are fitted
_MEMORY = SPAN * max(TIMES) + 16
_SETTLING = 10  # washouts that a model sees before each origin
_SAME_DATA = 1e-4  # of the spread, within which a mean and a spread are the training data's
_SHOWN = 4  # lead times in the summary

Forecasts = Float[np.ndarray, "origins horizon channels"]


@dataclasses.dataclass(frozen=True)
class Backtest:
    """What `backtest` found. Print it for a summary, and draw it with `plot.backtest`.

    Attributes:
        origins: The row of the first sample of each forecast.
        truth: What was measured from there; NaN in gaps and in known channels.
        forecasts: The model's, as `"model"`, and then each rival's.
        lower: The lower ends of the model's intervals, if it has any.
        upper: Their upper ends.
        level: The share of the truth that they are to hold.
        variances: Of each channel from the first origin on, by which errors are divided.
        refitted: Whether the model was fitted again, to what comes before the first origin.
        taken_for_new: Whether the series showed no sign of being its training data.
    """

    origins: Int[np.ndarray, " origins"]
    truth: Forecasts = dataclasses.field(repr=False)
    forecasts: dict[str, Forecasts] = dataclasses.field(repr=False)
    lower: Forecasts | None = dataclasses.field(repr=False)
    upper: Forecasts | None = dataclasses.field(repr=False)
    level: float
    variances: Float[np.ndarray, " channels"]
    refitted: bool
    taken_for_new: bool

    @property
    def errors(self) -> dict[str, Float[np.ndarray, " horizon"]]:
        """The NMSE of each of the `forecasts` at each lead time, over origins and channels."""
        scale = np.where(self.variances > 0, self.variances, 1)
        return {
            name: _mean((values - self.truth) ** 2 / scale, self.truth)
            for name, values in self.forecasts.items()
        }

    @property
    def nmse(self) -> dict[str, float]:
        """The mean of the `errors` over the lead times."""
        return {name: float(np.nanmean(errors)) for name, errors in self.errors.items()}

    @property
    def covered(self) -> Float[np.ndarray, " horizon"] | None:
        """The share of the truth that lies within the intervals, at each lead time."""
        if self.lower is None or self.upper is None:
            return None
        return _mean((self.lower <= self.truth) & (self.truth <= self.upper), self.truth)

    @property
    def coverage(self) -> float | None:
        """The mean of `covered` over the lead times."""
        return None if self.covered is None else float(np.nanmean(self.covered))

    def __str__(self) -> str:
        horizon = self.truth.shape[1]
        leads = np.unique(np.geomspace(1, horizon, _SHOWN).round().astype(int))

        def row(label: str, *cells: str) -> str:
            return f"{label:20}" + "".join(f"{cell:>11}" for cell in cells)

        lines = [
            f"{len(self.origins)} forecasts of {horizon} steps, from row {self.origins[0]} on",
            row("NMSE", "all leads", *(f"lead {lead}" for lead in leads)),
        ]
        for name, errors in self.errors.items():
            lines.append(row(name, *(f"{x:.3g}" for x in (self.nmse[name], *errors[leads - 1]))))
        if (covered := self.covered) is not None:
            shares = (self.coverage, *covered[leads - 1])
            lines.append(row(f"In {100 * self.level:g}% intervals", *(f"{x:.0%}" for x in shares)))
        if self.refitted:
            note = (
                "These seem to be the model's training data, so it was fitted again to the rows "
                "before the first origin. Its settings were chosen on all, which is optimistic."
            )
            lines.append(textwrap.fill(note, 100))
        if self.taken_for_new:
            lines.append(
                "These rows were taken to be new to the model. If not, this is optimistic."
            )
        return "\n".join(lines)


def _mean(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each lead time, over the places that have a truth."""
    measured = ~np.isnan(truth)
    counts = measured.sum(axis=(0, 2))
    return np.sum(values, axis=(0, 2), where=measured) / np.where(counts > 0, counts, np.nan)


def backtest(
    found: Found | Forecaster,
    series: Series,
    *,
    horizon: int | None = None,
    start: int | None = None,
    origins: int = 60,
    level: float = 0.9,
) -> Backtest:
    """Forecast from many origins in a series, having seen all before each, and score the results.

    The rivals are an autoregression, nearest neighbours, the last value and the mean. They are
    fitted once, to the rows before the first origin.

    Args:
        found: From `autofit`; or a forecaster.
        series: One series. If it begins with the training data, the origins follow those. If it is
            little more than them or a part, the model is first fitted again, to its first four
            fifths. Any other series is taken to be new, and the origins lie in its second half.
        horizon: The steps of each forecast; by default those that `autofit` cared about.
        start: The row of the first origin, in place of those rules. If it lies within the training
            data, the model is fitted again to what comes before it.
        origins: The most forecasts to make, evenly spaced.
        level: Of the intervals, if the model is calibrated.

    Returns:
        The `Backtest`.

    Raises:
        DataError: If the series does not suit the model, or is too short.
    """
    model = found.model if isinstance(found, Found) else found
    require_forecaster(model)
    values, *others = map(np.asarray, as_observations(model, series, "series"))
    if others:
        raise DataError(f"A backtest takes one series, not {len(others) + 1}.")
    trained, length = _rows_trained_on(model, values), len(values)
    if horizon is None:
        horizon = max(min(_usual_horizon(model, values), length // (2 * PARTS)), 1)
    horizon = as_count(horizon, "horizon")
    if start is None and not trained:
        start = length // 2
    elif start is None:
        start = trained if trained + horizon <= length else length - length // PARTS
    least = max(int(model.fitting.washout), SHORTEST // 2)
    if not least <= as_count(start, "start") <= length - horizon:
        raise DataError(
            f"A backtest needs {least} samples before its first origin and {horizon} after it, but "
            f"that is row {start} of {length}. Give more data, or another start or horizon."
        )
    if start < trained:
        model = refit(model, values[:start])[0]

    count = min(as_count(origins, "origins"), length - horizon - start + 1)
    rows = np.linspace(start, length - horizon, count).round().astype(int)
    future = values[rows[:, None] + np.arange(horizon)]
    seen = max(_SETTLING * least, 0 if model.blend is None else model.blend.memory)
    with warnings.catch_warnings(action="ignore", category=HistoryWarning):  # there is no more
        states = synchronize(model, [values[max(row - seen, 0) : row] for row in rows])
    known = {channel: future[:, :, channel] for channel in model.known} or None
    lower = upper = None
    if model.calibration is None:
        own = np.asarray(forecast(model, states, horizon, known=known)[0])
    else:
        own, lower, upper = map(np.asarray, intervals(model, states, horizon, level, known=known))
    return Backtest(
        origins=rows,
        truth=np.where(model.is_known, np.nan, future),
        forecasts={"model": own, **_rivals(model, values, rows, future)},
        lower=lower,
        upper=upper,
        level=float(level),
        variances=np.nanvar(values[start:].astype(float), axis=0),
        refitted=start < trained,
        taken_for_new=not trained,
    )


def _rows_trained_on(model: Forecaster, values: np.ndarray) -> int:
    """How many of the first rows the model may have been fitted to.

    Its training data are known by their length, mean and spread. A part of them is known by holding
    their least or their greatest value.
    """
    count, spread = int(model.fitting.samples), np.asarray(model.spread)
    head = values[:count].astype(float)
    gaps = np.abs([np.nanmean(head, axis=0) - model.mean, np.nanstd(head, axis=0) - spread])
    if len(head) == count and np.all(gaps <= _SAME_DATA * np.where(spread > 0, spread, np.inf)):
        return count
    extremes = np.asarray(model.fitting.extent, float)  # NaN in a file that does not hold them
    shared = (values[:, None] == extremes) & (extremes != 0) & (spread > 0)
    return len(values) if shared.any() else 0


def _usual_horizon(model: Forecaster, values: np.ndarray) -> int:
    if model.calibration is not None and model.calibration.horizon is not None:
        return int(model.calibration.horizon)
    return Holdout.of(Dataset.of(values, dtype=model.dtype)).horizon


def _rivals(
    model: Forecaster, values: np.ndarray, rows: np.ndarray, future: np.ndarray
) -> dict[str, np.ndarray]:
    horizon, earlier = future.shape[1], values[: rows[0]][-_LONGEST:]
    dataset = Dataset.of(earlier, washout=1, known=model.known, dtype=model.dtype)
    scaling = Scaling.over(dataset.series)
    center, scale = np.asarray(scaling.center), np.asarray(scaling.scale)
    examples = Examples.of(dataset, scaling, _MEMORY)
    # Each past is bridged by itself, so that no line is drawn to a sample that is yet to come.
    pasts = [bridged(values[:row][-_LONGEST:])[-_MEMORY:] for row in rows]
    padded = np.stack([np.pad(x, ((_MEMORY - len(x), 0), (0, 0)), "edge") for x in pasts])
    past = staged((padded - center) / scale.astype(float))
    coming = staged(np.where(model.is_known, (future - center) / scale, np.nan))
    guesses = {"autoregression": Autoregression.of(examples)(past, horizon, coming).values}
    if (neighbours := _neighbours(examples, horizon)) is not None:
        guesses["neighbours"] = neighbours(past, horizon).values
    guesses |= {"persistence": past[:, -1:], "mean": 0 * past[:, -1:]}
    return {
        name: np.broadcast_to(np.asarray(guess) * scale + center, future.shape)
        for name, guess in guesses.items()
    }


def _neighbours(examples: Examples, horizon: int) -> Analogues | None:
    """The plain mean of a few analogues, with the window that is best in the last fifth."""
    rows, samples = len(examples.values), examples.dataset.samples
    first = rows - max(samples // PARTS, horizon)
    earlier, origins = examples.without(np.arange(rows) >= first), examples.origins(horizon)
    origins = origins[origins >= first]
    if len(earlier.origins(horizon)) < 2 or len(origins) == 0 or examples.channels > MOST_CHANNELS:
        return None
    origins = origins[:: math.ceil(len(origins) / 60)]
    past, truth = (
        staged(examples.pasts(origins, _MEMORY)),
        examples.futures(origins, np.arange(horizon)),
    )

    def error(choice: tuple[int, bool]) -> float:
        values = Analogues.of(earlier, horizon, *choice)(past, horizon).values
        return float(mean_squares(np.asarray(values), truth, None))

    times = [time for time in TIMES if time == 1 or SPAN * time < samples / PARTS]
    best = min(((time, levelled) for time in times for levelled in (False, True)), key=error)
    return Analogues.of(examples, horizon, *best)
