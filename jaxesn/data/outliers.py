"""Samples that are no measurements: codes for a missing value, and isolated wild ones."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from .channels import Names

# Rows of nines and their like, the ends of the integer types, and the fill values of NetCDF.
_CODE = re.compile(
    r"-?9{2,}(\.9+)?|-9\.9+|-([678])\2{2,}|-\d999|-?3276[78]|65535|-?2\.14748e\+09"
    r"|-?(1|9\.9+|9\.96921|3\.40282)e\+[23]\d"
)
_MOST_CODES = 3  # different ones at either end of a channel
_WILD = 10  # times further off than anything else in the channel moves
_SPARSE = 100  # the same in a channel that mostly rests, whose few events say little of the next
_ABSURD = 10_000  # and for samples that are too many to be called isolated
FEW = 3  # wild samples are isolated if they are so few, or one in `_RARE`
_RARE = 1000
_LARGEST_SHARE = 0.05  # of a channel that may be wild at all
_WINDOW = 5  # samples in the running median, which so passes over one wild sample or two
_LEAST_SAMPLES = 20  # fewer say too little about what is usual
_SHOWN = 5


class BadSample(NamedTuple):
    """A value that was made a gap. Its row, channel and series count from zero."""

    row: int
    channel: int
    value: float
    series: int = 0


@dataclasses.dataclass(frozen=True)
class Screening:
    """The samples that were made gaps. Print it to see how many and where.

    Attributes:
        samples: In the order of time.
        names: Of the channels, if they have any.
    """

    samples: tuple[BadSample, ...] = ()
    names: Names = None

    def __len__(self) -> int:
        return len(self.samples)

    def __str__(self) -> str:
        several = any(sample.series for sample in self.samples)

        def place(sample: BadSample) -> str:
            channel = self.names[sample.channel] if self.names else f"channel {sample.channel}"
            series = f" in series {sample.series}" if several else ""
            return f"{sample.value:g} at row {sample.row} of {channel}{series}"

        places = ", ".join(map(place, self.samples[:_SHOWN]))
        more = f" and {len(self) - _SHOWN} more" if len(self) > _SHOWN else ""
        if len(self) == 1:
            return f"1 missing-value code or wild sample was made a gap: {places}"
        return f"{len(self)} missing-value codes or wild samples were made gaps: {places}{more}"


def screen(
    series: Sequence[np.ndarray], names: Names = None, masks: Iterable[np.ndarray] | None = None
) -> tuple[list[np.ndarray], Screening]:
    """The series with NaN for their bad samples, and a list of those. The originals stay whole.

    Args:
        series: `(time, channels)` arrays, which are judged together.
        names: Of the channels.
        masks: Where each series is bad, if that is known already.
    """
    cleaned, samples = [], []
    masks = find_bad(series) if masks is None else masks
    for index, (values, bad) in enumerate(zip(series, masks, strict=True)):
        cleaned.append(np.where(bad, np.nan, values) if bad.any() else values)
        for row, channel in np.argwhere(bad).tolist():
            samples.append(BadSample(row, channel, float(values[row, channel]), index))
    return cleaned, Screening(tuple(samples), names)


def find_bad(series: Sequence[np.ndarray]) -> list[Bool[np.ndarray, "_ channels"]]:
    """For each series, which values are codes or wild samples."""
    joined = series[0] if len(series) == 1 else np.concatenate(series)
    bad = np.zeros(joined.shape, bool)
    for channel in range(joined.shape[1]):
        column = joined[:, channel].astype(float)
        column[_codes(column)] = np.nan
        for find in (_far_out, _jumping):
            rows = np.flatnonzero(~np.isnan(column))
            if len(rows) >= _LEAST_SAMPLES:
                column[rows[find(column[rows])]] = np.nan
        bad[:, channel] = np.isnan(column) & ~np.isnan(joined[:, channel])
    return np.split(bad, np.cumsum([len(item) for item in series])[:-1])


def _codes(values: Float[np.ndarray, " time"]) -> Bool[np.ndarray, " time"]:
    """Values that are written like a code, and lie well apart from the rest.

    A code may fill most of a channel, so the rest is found by taking codes off both ends.
    """
    rest, candidates = values[~np.isnan(values)], []
    for end in (np.min, np.max):
        for _ in range(_MOST_CODES):
            if len(rest) == 0 or not _CODE.fullmatch(f"{end(rest):.6g}"):
                break
            candidates.append(end(rest))
            rest = rest[rest != candidates[-1]]
    if not candidates or len(rest) == 0:
        return np.zeros(len(values), bool)
    low, high = rest.min(), rest.max()

    def is_apart(code: float) -> bool:
        distance = max(low - code, code - high)
        if low == high:  # a switch has two levels too, of which one is often zero
            return distance > _WILD * abs(low) and (low != 0 or code < 0)
        # A record may be 99 by chance, and so needs more distance than a value that recurs.
        lengths = 1 if code < 0 or np.sum(values == code) > 1 else 3
        return code < 0 <= low or distance > max(lengths * (high - low), abs(code) / 3)

    return np.isin(values, list(filter(is_apart, candidates)))


def _far_out(values: Float[np.ndarray, " time"]) -> Int[np.ndarray, " wild"]:
    """The rows that lie far outside the range of all the others, wherever they stand."""
    low, middle, high = np.quantile(values, [_LARGEST_SHARE, 0.5, 1 - _LARGEST_SHARE])
    distances = np.abs(values - middle)
    if distances.max() <= _WILD * (high - low) / 2:
        return np.zeros(0, int)  # the usual case, which is spared the sorting
    # A constant has no motion to go by but its own size.
    return _standing_out(values, distances, abs(middle) if low == high else 0)


def _jumping(values: Float[np.ndarray, " time"]) -> Int[np.ndarray, " wild"]:
    """The rows that jump away from their neighbours far further than anything else moves."""
    steps = np.abs(np.diff(values))
    if steps.max() <= _WILD / 2 * np.quantile(steps, 1 - 2 * _LARGEST_SHARE):
        return np.zeros(0, int)  # the usual case, which is spared the running median
    windows = sliding_window_view(values, _WINDOW)
    smooth = np.pad(np.sort(windows, axis=1)[:, _WINDOW // 2], _WINDOW // 2, mode="edge")
    return _standing_out(values, np.abs(values - smooth), np.abs(np.diff(smooth)).max())


def _standing_out(values: np.ndarray, sizes: np.ndarray, least: float) -> Int[np.ndarray, " wild"]:
    """The rows whose sizes far outdo both all the others and `least`.

    Real spikes come in all heights, or rise over several samples, so none stands out from the next.
    A train of like spikes does stand out, but is too frequent to be wild.
    """
    rows = np.argsort(-sizes)[: max(int(_LARGEST_SHARE * len(values)), FEW) + 1]
    # For each count of the largest: how far the least of them outdoes the rest.
    usual = np.maximum(sizes[rows[1:]], least)
    excess = np.divide(sizes[rows[:-1]], usual, out=np.zeros_like(usual), where=usual > 0)
    few = np.arange(len(excess)) < max(FEW, len(values) // _RARE)
    dropouts = np.logical_and.accumulate(values[rows[:-1]] == 0)
    resting = np.mean(values == np.median(values)) > 0.5
    counts = np.flatnonzero(
        excess > np.where(few | dropouts, _SPARSE if resting else _WILD, _ABSURD)
    )
    return rows[: counts.max(initial=-1) + 1]
