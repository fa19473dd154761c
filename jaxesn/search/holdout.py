"""Splitting data into a part to fit and forecasts to judge by."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from ..checks import DataError, to_device
from ..series import bridged, may_have_gaps
from ..training.samples import Samples, join, prepare

SHORTEST = 40
_HELD_OUT = 0.2


class Holdout(eqx.Module):
    """The first four fifths of each series, and forecasts that start in the last fifth.

    Attributes:
        recent: What each forecast has seen before it starts, with gaps bridged.
        truth: What follows; NaN in gaps and past the end of a series.
        low, high: The range of all the data, widened by half of itself.
        stationary: Whether the last fifth resembles the rest. If not, no attractor is expected.
    """

    samples: Samples
    recent: Float[Array, "starts washout channels"]
    truth: Float[Array, "starts horizon channels"]
    low: Float[Array, " channels"]
    high: Float[Array, " channels"]
    stationary: Array

    @property
    def washout(self) -> int:
        return self.recent.shape[1]

    @property
    def horizon(self) -> int:
        return self.truth.shape[1]

    @classmethod
    def of(
        cls, series: list[np.ndarray], washout: int | None = None, horizon: int | None = None
    ) -> "Holdout":
        """Split checked series. Washout and horizon follow the data's own time scale by default."""
        lengths = [len(item) for item in series]
        if sum(lengths) < SHORTEST or min(lengths) < 10:
            raise DataError(
                f"A search needs {SHORTEST} samples, and 10 in each series, but got shape "
                f"{series[np.argmin(lengths)].shape}. Series are (time, channels)."
            )
        period = mean_period(series)
        if washout is None:
            washout = min(int(np.clip(2 * period, 100, max(200, period))), min(lengths) // 8)
        washout = max(washout, 1)
        # A long series is searched on its end, which must still span many periods.
        budget = max(20_000, int(100 * period))
        series = [x[-max(budget * len(x) // sum(lengths), 5 * washout) :] for x in series]
        cuts = [len(item) - int(_HELD_OUT * len(item)) for item in series]
        tails = [item[cut:] for item, cut in zip(series, cuts, strict=True)]
        if horizon is None:
            horizon = min(max(int(4 * period), 100), max(map(len, tails)) // 2)
        horizon = max(horizon, 1)
        values, position = join([x[:cut] for x, cut in zip(series, cuts, strict=True)], washout)
        samples = _prepare(values, position, washout, standardize=True, gaps=may_have_gaps(values))
        recent, truth = _windows(series, cuts, washout, horizon)
        whole, held = np.concatenate(series), np.concatenate(tails)
        low, high = np.nanmin(whole, axis=0), np.nanmax(whole, axis=0)
        margin, spread = (high - low) / 2, np.asarray(samples.spread)
        seen = np.ma.masked_invalid(held)
        alike = (abs(seen.mean(0) - np.asarray(samples.mean)) <= spread) & (
            seen.std(0) >= spread / 4
        )
        return to_device(
            cls(samples, recent, truth, low - margin, high + margin, np.all(alike.filled(True)))
        )


_prepare = jax.jit(prepare, static_argnames=("standardize", "gaps"))


def mean_period(series: list[np.ndarray]) -> float:
    """The data's time scale in samples: one over the mean frequency of the longest series' power."""
    values = bridged(max(series, key=len)).astype(np.float64)
    values = values[:, np.ptp(values, axis=0) > 0]
    if values.size == 0:
        return 1.0
    values = (values - values.mean(axis=0)) / np.ptp(values, axis=0)
    power = np.abs(np.fft.rfft(values * np.hanning(len(values) + 2)[1:-1, None], axis=0)) ** 2
    return float(1 / np.mean(np.fft.rfftfreq(len(values)) @ power / power.sum(axis=0)))


def _windows(
    series: list[np.ndarray], cuts: list[int], washout: int, horizon: int
) -> tuple[Any, Any]:
    """Starts spread evenly over the held-out parts, as far from any gap as can be had."""
    filled = list(map(bridged, series))
    places = []
    for index, (item, cut) in enumerate(zip(series, cuts, strict=True)):
        missing = np.isnan(item).any(axis=1)
        time = np.arange(len(item))
        age = time - np.maximum.accumulate(np.where(missing, time, -washout))
        last = max(len(item) - horizon, cut)
        places += [
            (min(age[k - 1], washout), index, k) for k in range(cut, last + 1) if not missing[k]
        ]
    if not places:
        raise DataError("The last fifth of the data is all gaps, so no forecast can be judged.")
    ages = np.array(places)[:, 0]
    clear = np.array(places)[ages >= np.median(ages), 1:]
    count = min(int(np.clip(6400 // horizon, 16, 64)), len(clear))
    chosen = clear[np.linspace(0, len(clear) - 1, count).round().astype(int)]
    truth = np.full((count, horizon, series[0].shape[1]), np.nan, series[0].dtype)
    for window, (index, start) in zip(truth, chosen, strict=True):
        ahead = series[index][start : start + horizon]
        window[: len(ahead)] = ahead
    return np.stack([filled[index][start - washout : start] for index, start in chosen]), truth
