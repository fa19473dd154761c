"""Splitting data into a part to fit and forecasts to judge by."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ..checks import DataError, as_count, to_device
from ..series import as_channels, bridged, may_have_gaps
from ..training import Forecaster
from ..training.samples import Samples, join, prepare

SHORTEST = 40
PARTS = 5
LONGEST = 20_000  # samples that a search looks at
SHORT = 2500  # samples, below which one fifth shows too little of an attractor


class Holdout(eqx.Module):
    """Forecasts that start in a fifth of each series, for models fitted to the rest.

    With one fold that is the last fifth. With more, the fifths before it take their turns.

    Attributes:
        masks: The rows of `samples` that each fold fits.
        recent: What each forecast has seen before it starts, with gaps bridged. The folds have
            equally many starts, and follow each other.
        truth: What follows; NaN in gaps and past the end of the fifth.
        low, high: The range of all the data, widened by half of itself.
        stationary: Whether the last fifth resembles the rest. If not, no attractor is expected.
        given: What follows in channels that are known in advance. They are then NaN in `truth`.
    """

    samples: Samples
    masks: Bool[Array, "folds time"]
    recent: Float[Array, "starts washout channels"]
    truth: Float[Array, "starts horizon channels"]
    low: Float[Array, " channels"]
    high: Float[Array, " channels"]
    stationary: Array
    given: Float[Array, "starts horizon channels"] | None = None

    @property
    def washout(self) -> int:
        return self.recent.shape[1]

    @property
    def horizon(self) -> int:
        return self.truth.shape[1]

    @property
    def limits(self) -> Float[Array, "2 channels"]:
        """For `Forecaster.limited`: the data's range widened by a twentieth, unless they drift."""
        ends = narrowed(self.low, self.high)
        far = jnp.finfo(ends.dtype).max ** 0.5
        return jnp.where(self.stationary, ends, jnp.array([[-far], [far]], ends.dtype))

    def strays(self, model: Forecaster, values: Float[Array, "... steps channels"]) -> Array:
        """Where free runs leave the range, or lie on a model's limits if they do so for long."""
        low, high = (jnp.broadcast_to(x, values.shape) for x in (self.low, self.high))
        outside = (~((values >= low) & (values <= high)) & (high > low)).any(axis=-1)
        pinned = model.pinned(values)
        return outside | (pinned & (pinned.mean(axis=-1, keepdims=True) > 0.05))

    @classmethod
    def of(
        cls,
        series: list[np.ndarray],
        washout: int | None = None,
        horizon: int | None = None,
        *,
        folds: int | None = 1,
        starts: int | None = None,
        known: Sequence[int] = (),
    ) -> "Holdout":
        """Split checked series. Washout and horizon follow the data's own time scale by default.

        With `folds=None` a short, stationary series gets all five, and any other one.
        """
        lengths = [len(item) for item in series]
        if sum(lengths) < SHORTEST or min(lengths) < 10:
            raise DataError(
                f"A search needs {SHORTEST} samples, and 10 in each series, but got shape "
                f"{series[np.argmin(lengths)].shape}. Series are (time, channels)."
            )
        period = mean_period(series)
        if washout is None:
            washout = min(int(np.clip(2 * period, 100, max(200, period))), min(lengths) // 8)
        washout = max(as_count(washout, "washout", 0), 1)
        low, high = np.nanmin(whole := np.concatenate(series), axis=0), np.nanmax(whole, axis=0)
        # A long series is searched on its end, which must still span many periods.
        budget = max(LONGEST, int(100 * period))
        series = [x[-max(budget * len(x) // sum(lengths), 5 * washout) :] for x in series]
        fifths = [len(item) // PARTS for item in series]
        if horizon is None:
            horizon = max(min(max(int(4 * period), 100), max(fifths) // 2), 1)
        horizon = as_count(horizon, "horizon")
        heads = [item[:-fifth] for item, fifth in zip(series, fifths, strict=True)]
        stationary = _alike(heads, [x[len(h) :] for x, h in zip(series, heads, strict=True)])
        stationary &= ~trending(series).any()
        if folds is None:
            folds = PARTS if stationary and sum(lengths) < SHORT else 1
        if as_count(folds, "folds") > PARTS:
            raise DataError(f"The data are cut into fifths, so folds cannot be {folds}.")

        fitted = heads if folds == 1 else series
        values, position = join(fitted, washout)
        samples = _prepare(values, position, washout, standardize=True, gaps=may_have_gaps(values))
        masks, windows = [], []
        for fold in range(folds)[::-1]:
            ends = [len(x) - fold * fifth for x, fifth in zip(series, fifths, strict=True)]
            spans = [(end - fifth, end) for end, fifth in zip(ends, fifths, strict=True)]
            first, end = np.repeat(spans, list(map(len, fitted)), axis=0).T
            if len(places := _places(series, spans, washout, horizon)):
                masks.append(
                    np.asarray(samples.usable) & ((position + 1 < first) | (position + 1 >= end))
                )
                windows.append(places)
        if not windows:
            raise DataError("The held-out data are all gaps, so no forecast can be judged.")
        count = -(-(starts or int(np.clip(6400 // horizon, 16, 64))) // len(windows))
        count = min(count, max(map(len, windows)))
        chosen = [p[np.linspace(0, len(p) - 1, count).round().astype(int)] for p in windows]
        recent, truth = _windows(series, np.concatenate(chosen), washout, horizon)
        bounds = low - (high - low) / 2, high + (high - low) / 2
        given = None
        if len(known):
            told = np.isin(range(len(low)), as_channels(known, len(low)))
            if told.all():
                raise DataError(
                    "Every channel is known in advance, so there is nothing to forecast."
                )
            given, truth = np.where(told, truth, np.nan), np.where(told, np.nan, truth)
            stationary = np.False_  # a driven system has no attractor of its own
        return to_device(cls(samples, np.stack(masks), recent, truth, *bounds, stationary, given))

    def fold(self, mask: Bool[Array, " time"]) -> Samples:
        """The samples that one of the `masks` fits."""
        return eqx.tree_at(lambda samples: samples.usable, self.samples, mask)

    def practice(self, key: PRNGKeyArray) -> "Holdout":
        """As many forecasts, but from random starts in the part that the last fold fits."""
        samples, usable = self.samples, self.masks[-1]
        odds = usable.astype(self.truth.dtype)
        last = jax.random.choice(key, len(usable), (len(self.recent), 1), p=odds / odds.sum())
        values, ahead = (
            samples.scaling.decode(samples.inputs),
            last + jnp.arange(self.horizon)[None],
        )
        known = jnp.cumsum(~usable.at[ahead].get(mode="fill", fill_value=False), axis=1) == 0
        return dataclasses.replace(
            self,
            masks=self.masks[-1:],
            recent=values[last + jnp.arange(1 - self.washout, 1)[None]],
            truth=jnp.where(known[..., None], values[ahead + 1], jnp.nan),
        )


def narrowed(low: Array, high: Array) -> Float[Array, "2 channels"]:
    """From a range that was widened by half, the one that is widened by a twentieth."""
    inward = 0.225 * (high - low)
    return jnp.stack([low + inward, high - inward])


_prepare = jax.jit(prepare, static_argnames=("standardize", "gaps"))


def mean_period(series: list[np.ndarray]) -> float:
    """The time scale in samples: one over the mean frequency of the longest series' power."""
    values = bridged(max(series, key=len)).astype(np.float64)
    values = values[:, np.ptp(values, axis=0) > 0]
    if values.size == 0:
        return 1.0
    values = (values - values.mean(axis=0)) / np.ptp(values, axis=0)
    power = np.abs(np.fft.rfft(values * np.hanning(len(values) + 2)[1:-1, None], axis=0)) ** 2
    return float(1 / np.mean(np.fft.rfftfreq(len(values)) @ power / power.sum(axis=0)))


def trending(series: list[np.ndarray]) -> Bool[np.ndarray, " channels"]:
    """The channels whose mean rises, or falls, from each fifth of the longest series to the next,
    by more in all than twice their spread within a fifth, and is still moving at the end."""
    parts = [
        np.ma.masked_invalid(x.astype(float)) for x in np.array_split(max(series, key=len), PARTS)
    ]
    steps = np.ma.diff([part.mean(axis=0) for part in parts], axis=0)
    steady = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    steady &= abs(steps[-1]) > 0.1 * abs(steps.sum(axis=0))
    spread = np.ma.mean([part.std(axis=0) for part in parts], axis=0)
    return np.ma.filled(steady & (abs(steps.sum(axis=0)) > 2 * spread), False)


def _alike(heads: list[np.ndarray], tails: list[np.ndarray]) -> np.bool_:
    old, new = (np.ma.masked_invalid(np.concatenate(x).astype(float)) for x in (heads, tails))
    # Differences from one sample make a constant channel's mean and spread exactly zero.
    old, new = old - old.max(axis=0), new - old.max(axis=0)
    alike = (abs(new.mean(0) - old.mean(0)) <= old.std(0)) & (new.std(0) >= old.std(0) / 4)
    return np.all(alike.filled(True))


def _places(
    series: list[np.ndarray], spans: list[tuple[int, int]], washout: int, horizon: int
) -> np.ndarray:
    """Rows of (series, start, end) for the held-out forecasts that start farthest from any gap."""
    places = []
    for index, (item, (first, end)) in enumerate(zip(series, spans, strict=True)):
        missing, time, first = np.isnan(item).any(axis=1), np.arange(len(item)), max(first, washout)
        age = time - np.maximum.accumulate(np.where(missing, time, -washout))
        starts = range(first, min(max(end - horizon, first) + 1, end))
        places += [(min(age[k - 1], washout), index, k, end) for k in starts if not missing[k]]
    table = np.array(places, int).reshape(-1, 4)
    return table[table[:, 0] >= np.median(table[:, 0]), 1:] if places else table


def _windows(
    series: list[np.ndarray], places: np.ndarray, washout: int, horizon: int
) -> tuple[Any, Any]:
    filled = list(map(bridged, series))
    truth = np.full((len(places), horizon, series[0].shape[1]), np.nan, series[0].dtype)
    for window, (index, start, end) in zip(truth, places, strict=True):
        ahead = series[index][start:end][:horizon]
        window[: len(ahead)] = ahead
    return np.stack([filled[index][start - washout : start] for index, start, _ in places]), truth
