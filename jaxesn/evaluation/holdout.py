"""Splitting data into a part to fit and forecasts to judge by."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from .._backend.tracing import at_once, staged, to_device
from ..checks import as_count
from ..data import Block, Dataset, Statistics
from ..data.gaps import bridged
from ..data.ranges import (
    ESCAPE_ROOM,
    LIMIT_ROOM,
    Guard,
    extent,
    limits_round,
    never_negative,
    widened,
)
from ..data.statistics import alike, mean_period, trending, wandering
from ..errors import DataError
from ..models import Forecaster
from ..models.experts.examples import Examples, Fold

PARTS = 5
SHORTEST = 40  # samples that a search needs
LONGEST = 20_000  # samples that a search looks at
SHORT = 2500  # samples, below which one fifth shows too little of an attractor
_SHORTEST_SERIES = 10
_LEAST_PERIODS = 100  # that the end of a long series must span
_SCORED_STEPS = 6400  # over all starts together, of which there are 16 to 64
_MOST_PINNED = 0.05  # the share of a free run that may lie on a model's limits
_ON_EDGE = 1e-4  # of a range, within which a value lies on its end
PROBES = 9
_PROBE_DELAYS = (0, 0.2, 0.4)  # periods after an extreme, by when a network has taken it in
_NOVEL_PERIODS = 10  # for which the next record of a series is to be expected and survived
_STRETCH = 1.3  # of the data's swings, in a probe; a series' next record is seldom further out


class Holdout(eqx.Module):
    """Forecasts that start in a fifth of each series, for models fitted to the rest.

    With one fold that is the last fifth. With more, the fifths before it take their turns.

    Attributes:
        block: The data that any fold fits.
        values, mean, spread: Those data with their gaps bridged, and each channel's statistics.
        masks: The rows that each fold fits.
        recent: What each forecast has seen before it starts, with gaps bridged. The folds have
            equally many starts, and follow each other.
        truth: What follows; NaN in gaps, in known channels, and past the end of the fifth.
        given: What follows in the known channels, if there are any; NaN in the others.
        places: For each start: its series, and counted back from that one's end, the start and
            the beginning and end of its fifth.
        low, high: The range of all the data, widened by half of itself at either end.
        guard: The loosest that a model of these data may have.
        limits: The data's range widened by a twentieth, if they keep to an attractor of one level.
        probes, probes_given: Like `recent` and `given`, but stretched past the data's extremes.
        novelty: The share of later starts that the probes stand for. The more periods the data
            span, the less likely the next few are to set a record.
        stationary: Whether the last fifth resembles the rest.
        drifting: The channels that have no settled level.
        forward: Whether each fold fits only what comes before it.
        samples: How many were asked for, of data that may be longer.
        usual_horizon: The one that the data's time scale suggests.
    """

    block: Block
    values: Float[Array, "time channels"]
    mean: Float[Array, " channels"]
    spread: Float[Array, " channels"]
    masks: Bool[Array, "folds time"]
    recent: Float[Array, "starts washout channels"]
    truth: Float[Array, "starts horizon channels"]
    given: Float[Array, "starts horizon channels"] | None
    places: Int[Array, "starts 4"]
    low: Float[Array, " channels"]
    high: Float[Array, " channels"]
    guard: Guard
    limits: Float[Array, "2 channels"] | None
    probes: Float[Array, "probes washout channels"]
    probes_given: Float[Array, "probes horizon channels"] | None
    novelty: Float[Array, ""]
    stationary: bool = eqx.field(static=True)
    drifting: Bool[Array, " channels"]
    forward: bool = eqx.field(static=True)
    samples: Int[Array, ""]
    usual_horizon: Int[Array, ""]

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        washout: int | None = None,
        horizon: int | None = None,
        *,
        folds: int | None = 1,
        starts: int | None = None,
        forward: bool = False,
    ) -> "Holdout":
        """Split a dataset whose values are concrete.

        Args:
            washout, horizon: In samples; by default from the data's own time scale.
            folds: From one to five. With None a short series that has an attractor gets all five,
                and any other one.
            starts: How many forecasts to make; by default 16 to 64.
            forward: Let each fold fit only what comes before it.

        Raises:
            DataError: If the data are too short, or all gaps where they are held out.
        """
        _require_length(dataset)
        period = mean_period(dataset.series)
        if washout is None:
            usual = int(np.clip(2 * period, 100, max(200, period)))
            washout = min(usual, min(map(len, dataset.series)) // 8)
        washout = max(as_count(washout, "washout", 0), 1)
        whole, samples = dataset.series, dataset.samples
        low, high = widened(staged(extent(whole)), ESCAPE_ROOM)

        dataset = dataclasses.replace(dataset, washout=washout)
        most = max(LONGEST, int(_LEAST_PERIODS * period))
        dataset = dataset.last(most)
        series = dataset.series
        fifths = [len(item) // PARTS for item in series]
        usual_horizon = max(min(max(int(4 * period), 100), max(fifths) // 2), 1)
        horizon = as_count(usual_horizon if horizon is None else horizon, "horizon")
        heads = dataset.cut(slice(-fifth) for fifth in fifths)
        tails = dataset.cut(slice(-fifth, None) for fifth in fifths)
        shifting = ~alike(heads.series, tails.series) | trending(series)
        stationary = not shifting.any()
        if folds is None:
            folds = PARTS if stationary and not dataset.known and samples < SHORT else 1
        if as_count(folds, "folds") > PARTS:
            raise DataError(f"The data are cut into fifths, so folds cannot be {folds}.")

        fitted = heads if folds == 1 else dataset
        block = fitted.block()
        with at_once():
            values, statistics, usable = _prepared(block)
        # No program that fits these data then has to be compiled for their statistics.
        block = dataclasses.replace(block, given_statistics=statistics)
        masks, places = _folds(series, fitted, folds, horizon, forward)
        count = starts or int(np.clip(_SCORED_STEPS // horizon, 16, 64))
        chosen = _spread_out(places, count)
        recent, truth = _windows(series, chosen, washout, horizon)
        own, start, end = chosen.T
        lengths = np.array(list(map(len, series)))[own]
        bounds = np.stack([start, end - lengths // PARTS, end], axis=1) - lengths[:, None]
        guard = Guard.of(whole, shifting)
        settled = guard.corridor is None and not dataset.known
        probes, after_probes = _probes(series, washout, horizon, period, never_negative(whole))
        novelty = _NOVEL_PERIODS / (_NOVEL_PERIODS + samples / period)
        given = probes_given = None
        if dataset.known:
            is_known = np.isin(range(dataset.channels), dataset.known)
            given, truth = np.where(is_known, truth, np.nan), np.where(is_known, np.nan, truth)
            probes_given = staged(np.where(is_known, after_probes, np.nan))
        holdout = cls(
            block=block,
            values=values,
            mean=statistics.mean,
            spread=statistics.spread,
            masks=staged(masks & np.asarray(usable)),
            recent=recent,
            truth=truth,
            given=None if given is None else staged(given),
            places=staged(np.c_[own, bounds].astype(np.int32)),
            low=low,
            high=high,
            guard=guard,
            limits=limits_round(whole, LIMIT_ROOM) if settled else None,
            probes=probes,
            probes_given=probes_given,
            novelty=staged(dataset.dtype.type(novelty)),
            stationary=stationary,
            drifting=staged(shifting | wandering(whole)),
            forward=forward,
            samples=staged(np.int32(most)),
            usual_horizon=staged(np.int32(usual_horizon)),
        )
        return to_device(holdout)

    @property
    def washout(self) -> int:
        return self.recent.shape[1]

    @property
    def horizon(self) -> int:
        return self.truth.shape[1]

    @property
    def has_attractor(self) -> bool:
        """Whether a free run should stay among the data: they neither drift nor are driven."""
        return self.stationary and self.given is None

    def outside(self, values: Float[Array, "*rows channels"]) -> Bool[Array, "*rows channels"]:
        """Which values reach `low` or `high`, as one does that is held by wide limits."""
        low, high = (jnp.broadcast_to(x, values.shape) for x in (self.low, self.high))
        rounding = _ON_EDGE * (high - low)
        return ~((values > low + rounding) & (values < high - rounding)) & (high > low)

    def strays(
        self, model: Forecaster, values: Float[Array, "*starts steps channels"]
    ) -> Bool[Array, "*starts steps"]:
        """Where free runs leave the range, or lie on a model's limits if they do so for long."""
        outside = self.outside(values).any(axis=-1)
        pinned = model.pinned(values)
        return outside | (pinned & (pinned.mean(axis=-1, keepdims=True) > _MOST_PINNED))

    def fold(self, mask: Bool[Array, " time"]) -> Block:
        """The data that one of the `masks` fits."""
        return dataclasses.replace(self.block, mask=mask)

    def folds(self, examples: Examples, reach: int) -> list[Fold]:
        """The same starts and fifths in some examples of the same data, with futures this long."""
        known = np.isin(range(examples.channels), examples.dataset.known)
        measured = np.pad(examples.measured, ((0, reach), (0, 0)), constant_values=np.nan)
        folds = []
        for places in np.split(np.asarray(self.places), len(self.masks)):
            start, first, end = (places[:, 1:] + examples.ends[places[:, :1]]).T
            held_out = np.zeros(len(examples.values), bool)
            last = examples.ends[places[:, 0]] if self.forward else end
            for span in set(zip(first, last, strict=True)):
                held_out[slice(*span)] = True
            rows = start[:, None] + np.arange(reach)
            future = np.where((rows < end[:, None])[..., None], measured[rows], np.nan)
            coming = np.where(known, future, np.nan) if known.any() else None
            past, truth = examples.pasts(start, examples.memory), np.where(known, np.nan, future)
            folds.append(Fold(examples.without(held_out), past, truth, coming))
        return folds

    def practice(self, key: PRNGKeyArray) -> "Holdout":
        """As many forecasts, but from random starts in the part that the last fold fits."""
        usable = self.masks[-1]
        odds = usable.astype(self.truth.dtype)
        last = jax.random.choice(key, len(usable), (len(self.recent), 1), p=odds / odds.sum())
        ahead = last + jnp.arange(self.horizon)[None]
        unbroken = jnp.cumsum(~usable.at[ahead].get(mode="fill", fill_value=False), axis=1) == 0
        truth, given = jnp.where(unbroken[..., None], self.values[ahead + 1], jnp.nan), None
        if self.given is not None:
            is_known = np.isin(range(truth.shape[-1]), self.block.known)[None, None]
            given, truth = jnp.where(is_known, truth, jnp.nan), jnp.where(is_known, jnp.nan, truth)
        recent = self.values[last + jnp.arange(1 - self.washout, 1)[None]]
        return dataclasses.replace(
            self, masks=self.masks[-1:], recent=recent, truth=truth, given=given
        )


def _require_length(dataset: Dataset) -> None:
    shortest = min(dataset.series, key=len)
    if dataset.samples < SHORTEST or len(shortest) < _SHORTEST_SERIES:
        raise DataError(
            f"A search needs {SHORTEST} samples, and {_SHORTEST_SERIES} in each series, but got "
            f"shape {shortest.shape}. Series are (time, channels)."
        )


@jax.jit
def _prepared(block: Block) -> tuple[Array, Statistics, Array]:
    statistics = block.statistics()
    return block.filled(statistics), statistics, block.usable(statistics)


def _folds(
    series: list[np.ndarray], fitted: Dataset, folds: int, horizon: int, forward: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """For each fold with a start, the rows whose targets are not held out, and its `_places`."""
    lengths = list(map(len, fitted.series))
    target = np.concatenate([np.arange(length) + 1 for length in lengths])
    masks, places = [], []
    for fold in reversed(range(folds)):
        spans = [
            (len(item) - (fold + 1) * (len(item) // PARTS), len(item) - fold * (len(item) // PARTS))
            for item in series
        ]
        first, end = np.repeat(spans, lengths, axis=0).T
        if len(own := _places(series, spans, fitted.washout, horizon)):
            masks.append((target < first) | ((target >= end) & (not forward)))
            places.append(own)
    if not places:
        raise DataError("The held-out data are all gaps, so no forecast can be judged.")
    return np.stack(masks), places


def _spread_out(places: list[np.ndarray], count: int) -> np.ndarray:
    """About `count` of the places in all: equally many of each fold's, evenly spaced."""
    each = min(-(-count // len(places)), max(map(len, places)))
    return np.concatenate(
        [own[np.linspace(0, len(own) - 1, each).round().astype(int)] for own in places]
    )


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


def stretched(values: np.ndarray, floored: np.ndarray) -> np.ndarray:
    """A series without gaps, with its swings about the mean enlarged, but not through a floor."""
    values = values + (_STRETCH - 1) * (values - values.mean(axis=0))
    return np.where(floored, np.maximum(values, 0), values)


def _probes(
    series: list[np.ndarray], washout: int, horizon: int, period: float, floored: np.ndarray
) -> tuple[Any, Any]:
    """Windows that end on or just after the most extreme sample of each of a few stretches, and
    what follows them, both `stretched`."""
    longest = bridged(max(series, key=len))
    mean, spread = longest.mean(axis=0), longest.std(axis=0)
    distance = np.max(np.abs(longest - mean) / np.where(spread > 0, spread, np.inf), axis=1)
    parts = np.array_split(np.arange(washout, len(longest) + 1), PROBES // len(_PROBE_DELAYS))
    peaks = [part[distance[part - 1].argmax()] for part in parts if len(part)]
    ends = [peak + round(delay * min(period, washout)) for peak in peaks for delay in _PROBE_DELAYS]
    places = [(0, min(end, len(longest)), len(longest)) for end in ends]
    return _windows([stretched(longest, floored)], np.array(places), washout, horizon)
