"""Series cut into stretches that a fit filters side by side, each from a start of its own."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._backend.padding import pad, padded_length
from .._backend.tracing import staged, to_device
from ..errors import DataError

LANES = 16
CHUNK = 16  # rows, whose share of the Gauss–Newton matrix is one matrix product
_LEAST_ROWS = 1024  # to which a view is padded, so that most share a compiled program
_MOST_ROWS = 8192  # beyond which more data no longer improve a few hundred parameters
_LEAST_LENGTH = 6  # samples for each stretch
_SKETCHED = 144  # samples of each stretch: about six periods
_WIDEST_ANGLE = 0.29  # radians of a Runge–Kutta step, which is then good to about 1e-4
DRAFT_ANGLE = 0.12
_CLEAN_ANGLE = 0.0125  # good to about 1e-10


class Lanes(NamedTuple):
    """What a compiled filter takes.

    Attributes:
        samples: One row for each Runge–Kutta step; NaN where nothing was measured.
        settling: The first rows, which only bring the filter into step and do not count.
        used: The rows that are not padding, rounded up to whole chunks.
    """

    samples: Float[Array, "rows channels lanes"]
    settling: Int[Array, ""]
    used: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Segments:
    """Scaled series, and where they are cut. Build one with `of`.

    Attributes:
        values: The series end to end.
        firsts, lengths: Of each stretch, in samples.
        lead: The samples before each stretch that belong to the same series, at the least.
        overlap: The first samples of a stretch, which do not count. The likelihood of the others
            hardly depends on the start, nor on the units of the hidden coordinates.
    """

    values: Float[np.ndarray, "time channels"]
    firsts: Int[np.ndarray, " lanes"]
    lengths: Int[np.ndarray, " lanes"]
    lead: int
    overlap: int

    @classmethod
    def of(cls, series: list[np.ndarray], lead: int, period: float) -> "Segments":
        """Cut all but the first `lead` samples of each series into nearly equal stretches, which
        overlap by a period if they are long enough."""
        series = [item for item in series if len(item) > lead + 1]
        spare = np.array([len(item) - lead for item in series])
        lanes = LANES * math.ceil(2 * len(series) / LANES)
        if spare.sum() < _LEAST_LENGTH * max(lanes, LANES):
            left = f"{spare.sum():.0f} samples after a washout of {lead}"
            raise DataError(f"{left} are too few for a state-space model.")
        overlap = int(min(period, spare.sum() / LANES / 2, spare.min() / 2))
        sizes = spare - overlap
        pieces = np.ones(len(series), int)
        for _ in range(lanes - len(series)):
            pieces[np.argmax(sizes / pieces)] += 1
        ends = np.cumsum(spare + lead)
        cuts = [
            np.linspace(end - size, end, count + 1).astype(int)
            for end, size, count in zip(ends, sizes, pieces, strict=True)
        ]
        firsts = np.concatenate([own[:-1] for own in cuts]) - overlap
        lengths = np.concatenate(list(map(np.diff, cuts))) + overlap
        return cls(np.concatenate(series), firsts, lengths, lead, overlap)

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    def whole(self, angle: float, clean: bool, brief: bool = False) -> "View":
        """Every sample, in steps whose error the noise hides. `angle` is the radians of a sample.

        Data without noise need far shorter steps, and only a few samples of each stretch. A `brief`
        view of other data is cut to as many steps, which bounds the cost of a search.
        """
        substeps = math.ceil(angle / (_CLEAN_ANGLE if clean else _WIDEST_ANGLE))
        return self._every(1, substeps, (_LEAST_ROWS if clean or brief else _MOST_ROWS) // substeps)

    def sketch(self, angle: float) -> "View":
        """A few samples in long steps, on which many starts can be tried."""
        stride = max(int(_WIDEST_ANGLE / angle), 1)
        return self._every(stride, math.ceil(angle / _WIDEST_ANGLE), _SKETCHED)

    def draft(self, angle: float) -> "View":
        """Between the two: a few samples, in steps that are good to about 1e-6."""
        stride = max(int(DRAFT_ANGLE / angle), 1)
        return self._every(stride, math.ceil(angle / DRAFT_ANGLE), _SKETCHED)

    def lead_in(self, angle: float) -> "View":
        """The samples before each stretch, and its own first."""
        places = self.firsts + np.arange(-self.lead, 1)[:, None]
        return self._view(places, 1, math.ceil(angle / _WIDEST_ANGLE))

    def _every(self, stride: int, substeps: int, longest: int) -> "View":
        offsets = np.arange(0, self.lengths.max(), stride)[:longest, None]
        places = np.where(offsets < self.lengths, self.firsts + offsets, -1)
        return self._view(places, stride, substeps)

    def _view(self, places: np.ndarray, stride: int, substeps: int) -> "View":
        rows = np.full((len(places), substeps, len(self.firsts), self.channels), np.nan)
        rows[:, 0] = np.where(places[..., None] >= 0, self.values[places], np.nan)
        samples = np.concatenate(rows).swapaxes(1, 2)
        size = padded_length(len(samples), _LEAST_ROWS)
        used = staged(np.int32(CHUNK * math.ceil(len(samples) / CHUNK)))
        overlap = math.ceil(self.overlap / stride)
        is_cut = len(places) * stride < self.lengths.max()
        settling = substeps * (min(overlap, len(places) // 3) if is_cut else overlap)
        lanes = to_device(Lanes(pad(samples, size, np.nan), staged(np.int32(settling)), used))
        return View(lanes, places, stride, substeps, int(np.isfinite(samples[settling:]).sum()))


@dataclasses.dataclass(frozen=True)
class View:
    """Some of the samples of `Segments`, laid out for a filter.

    Attributes:
        lanes: The samples.
        places: The index of each among the `values`; −1 past the end of a stretch.
        stride, substeps: A step is `stride / substeps` samples long.
        measured: The number of values that count.
    """

    lanes: Lanes
    places: Int[np.ndarray, "samples lanes"]
    stride: int
    substeps: int
    measured: int

    @property
    def step(self) -> float:
        """The length of a step, in samples."""
        return self.stride / self.substeps

    def rows_of(self, path: Float[np.ndarray, "time dim"]) -> Float[np.ndarray, "rows lanes dim"]:
        """A path that has a point for each of the `values`, at the times of the rows."""
        times = self.places[0] + self.step * np.arange(len(self.filled))[:, None]
        return np.stack([np.interp(times, np.arange(len(path)), x) for x in path.T], axis=-1)

    @functools.cached_property
    def filled(self) -> Bool[np.ndarray, "rows lanes"]:
        """Which rows lie within their stretch."""
        return np.repeat(self.places >= 0, self.substeps, axis=0)
