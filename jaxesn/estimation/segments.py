"""Series cut into stretches that a fit filters side by side, each from a start of its own."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._backend.padding import pad, padded_length
from .._backend.tracing import staged, to_device

LANES = 16
CHUNK = 16  # rows, whose share of the Gauss–Newton matrix is one matrix product


class Lanes(NamedTuple):
    """What a compiled filter takes.

    Attributes:
        samples: One row for each Runge–Kutta step; NaN where nothing was measured.
        used: The rows that are not padding, rounded up to whole chunks.
    """

    samples: Float[Array, "rows channels lanes"]
    used: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Segments:
    """Scaled series, and where they are cut. Build one with `of`.

    Attributes:
        values: The series end to end.
        firsts, lengths: Of each stretch, in samples.
        lead: The samples before each stretch that belong to the same series, at the least.
    """

    values: Float[np.ndarray, "time channels"]
    firsts: Int[np.ndarray, " lanes"]
    lengths: Int[np.ndarray, " lanes"]
    lead: int

    @classmethod
    def of(cls, series: list[np.ndarray], lead: int) -> "Segments":
        """Cut all but the first `lead` samples of each series into nearly equal stretches."""
        series = [item for item in series if len(item) > lead + 1]
        sizes = np.array([len(item) - lead for item in series])
        lanes = LANES * math.ceil(len(series) / LANES)
        pieces = np.ones(len(series), int)
        for _ in range(lanes - len(series)):
            pieces[np.argmax(sizes / pieces)] += 1
        ends = np.cumsum(sizes + lead)
        cuts = [
            np.linspace(end - size, end, count + 1).astype(int)
            for end, size, count in zip(ends, sizes, pieces, strict=True)
        ]
        firsts = np.concatenate([own[:-1] for own in cuts])
        return cls(np.concatenate(series), firsts, np.concatenate(list(map(np.diff, cuts))), lead)

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    def view(self, stride: int = 1, substeps: int = 1, longest: int | None = None) -> "View":
        """Every `stride`-th sample, with so many steps from each to the next, and no more than the
        `longest` in a stretch."""
        offsets = np.arange(0, self.lengths.max(), stride)[:longest, None]
        places = np.where(offsets < self.lengths, self.firsts + offsets, -1)
        return self._view(places, stride, substeps)

    def lead_in(self, substeps: int) -> "View":
        """The samples before each stretch, and its own first."""
        return self._view(self.firsts + np.arange(-self.lead, 1)[:, None], 1, substeps)

    def _view(self, places: np.ndarray, stride: int, substeps: int) -> "View":
        rows = np.full((len(places), substeps, len(self.firsts), self.channels), np.nan)
        rows[:, 0] = np.where(places[..., None] >= 0, self.values[places], np.nan)
        samples = np.concatenate(rows).swapaxes(1, 2)
        # All views with these substeps have one shape, so that they share a compiled program.
        size = padded_length(substeps * max(int(self.lengths.max()), self.lead + 1))
        count = staged(np.int32(CHUNK * math.ceil(len(samples) / CHUNK)))
        lanes = to_device(Lanes(pad(samples, size, np.nan), count))
        return View(lanes, places, stride, substeps, int(np.isfinite(samples).sum()))


@dataclasses.dataclass(frozen=True)
class View:
    """Some of the samples of `Segments`, laid out for a filter.

    Attributes:
        lanes: The samples.
        places: The index of each among the `values`; −1 past the end of a stretch.
        stride, substeps: A step is `stride / substeps` samples long.
        measured: The number of values that are not gaps.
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
