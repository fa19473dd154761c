"""Box counting in any number of dimensions, on points that arrive in chunks."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from ..checks import as_array
from ..data.series import as_series
from ..errors import DataError
from .scaling import Scaling

CHUNK = 2**20
_MOST_BOXES = 2**27  # occupied, over all scales: 2 GB of keys and counts
_PER_BOX = 10  # points in the average occupied box, below which boxes are being missed


@dataclasses.dataclass(frozen=True)
class Boxes:
    """How many points lie in each occupied box, on grids of `scales` boxes a side.

    Only occupied boxes are stored, each by a 64-bit hash of its place.
    """

    scales: Float[np.ndarray, " scales"]
    occupancy: tuple[np.ndarray, ...]
    chosen: bool
    """Whether the scales came from the data, so that a fit may choose among them."""

    @property
    def counts(self) -> np.ndarray:
        return np.array([len(boxes) for boxes in self.occupancy])

    @property
    def entropies(self) -> Float[np.ndarray, " scales"]:
        """Of the share of points in each box, in nats, with Miller and Madow's correction."""
        total = self.occupancy[0].sum()
        plain = np.log(total) - np.array([n @ np.log(n) for n in self.occupancy]) / total
        return plain + (self.counts - 1) / (2 * total)

    def box_dimension(self) -> Scaling:
        return self._fit(self.counts)

    def information_dimension(self) -> Scaling:
        """Its `counts` are the effective numbers of boxes, exp(entropy)."""
        return self._fit(np.exp(self.entropies))

    def _fit(self, counts: np.ndarray) -> Scaling:
        points = int(self.occupancy[0].sum())
        if not self.chosen:
            return fit_all(self.scales, counts, points)
        # Boxes seen once stand for others not seen at all, and coarse grids feel the set's outline.
        rare = np.array([np.mean(boxes == 1) for boxes in self.occupancy])
        filled = self.counts * _PER_BOX <= points
        if filled.any():  # a set may graze a steady share of its boxes at every scale
            filled &= rare < np.clip(1.5 * np.median(rare[filled]), 0.1, 0.3)
        top = self.scales[filled].max(initial=1)
        fitted = (self.scales <= top) & (self.scales >= min(top**0.45, top / 4))
        return Scaling.of(self.scales, counts, fitted, starved=top < 16)


def fit_all(scales: np.ndarray, counts: np.ndarray, points: int) -> Scaling:
    """The slope over scales that the caller fixed."""
    return Scaling.of(scales, counts, np.ones(len(scales), bool), counts[-1] * _PER_BOX > points)


def as_scales(scales: Any) -> np.ndarray:
    values = np.unique(np.asarray(as_array(scales, "scales"), float))
    if len(values) == 0 or not np.all((values >= 1) & (values < 2**53) & (values % 1 == 0)):
        raise DataError(f"scales are whole numbers of boxes a side, such as 8, 16; not {scales}.")
    return values


def count_boxes(points: Any, scales: Any = None, bounds: Any = None) -> Boxes:
    """Count a cloud of shape `(points, dim)`, or an iterator over such chunks, which are not kept.

    The grids divide `bounds`, a pair (low, high); by default the smallest cube round the cloud, or
    round its first million. By default they double until most boxes hold a single point.
    """
    chunks = _checked(points)
    first = next(chunks, None)
    if first is None:
        raise DataError("There are no points to count.")
    whole = first if isinstance(points, Iterator) else np.reshape(points, (-1, first.shape[1]))
    low, size = _cube(whole, bounds)
    mixer = np.random.default_rng(0).integers(2**63, size=len(low), dtype=np.uint64) * 2 + 1

    def shares(chunk: np.ndarray) -> np.ndarray:
        unit = (chunk - low) / size
        if bounds is not None and (unit.min() < 0 or unit.max() > 1):
            raise DataError(f"Some points lie outside the bounds {bounds}.")
        # The few points just outside the first chunk's cube must not open a whole layer of boxes.
        return np.where(np.abs(unit - 0.5) < 0.501, np.clip(unit, 0, np.nextafter(1, 0)), unit)

    def occupied(unit: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        cells = np.floor(unit * scale).astype(np.int64).view(np.uint64)
        return np.unique(cells @ mixer, return_counts=True)

    unit = shares(first)
    if scales is None:
        # Below the finest grid, rounding or a sensor's own steps would pass for a sparse set.
        finest = (size / np.maximum(np.abs(low), size)).min() / (64 * np.finfo(first.dtype).eps)
        distinct = len(occupied(unit, finest)[0])
        ladder, grids = 2 ** np.arange(1.0, np.log2(max(finest, 4))), []
        for scale in ladder:
            grids.append(occupied(unit, scale))
            if 1 < distinct < 3 * len(grids[-1][0]):
                break
        ladder = ladder[: len(grids)]
    else:
        ladder = as_scales(scales)
        grids = [occupied(unit, scale) for scale in ladder]
    for unit in map(shares, chunks):
        grids = [_merge(old, occupied(unit, n)) for old, n in zip(grids, ladder, strict=True)]
        if sum(len(keys) for keys, _ in grids) > _MOST_BOXES:
            raise DataError(f"Over {_MOST_BOXES:,} boxes are occupied. Use coarser scales.")
    return Boxes(ladder, tuple(counts for _, counts in grids), scales is None)


def _checked(points: Any) -> Iterator[np.ndarray]:
    def check(chunk: Any) -> np.ndarray:
        chunk = as_array(chunk, "points")
        dtype = np.float32 if chunk.dtype == np.float32 else np.float64
        return as_series(np.asarray(chunk), "points", dtype=dtype, gaps=False)

    if isinstance(points, Iterator):
        return _gathered(map(check, points))
    cloud = check(points)
    count = -(-len(cloud) // CHUNK)
    return (cloud[k::count] for k in range(count))  # each chunk samples the whole


def _gathered(chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Small chunks joined, since the first one settles the grids."""
    waiting, rows = [], 0
    for chunk in chunks:
        waiting.append(chunk)
        if (rows := rows + len(chunk)) >= CHUNK or rows * chunk.shape[1] >= 16 * CHUNK:
            yield np.concatenate(waiting)
            waiting, rows = [], 0
    if waiting:
        yield np.concatenate(waiting)


def _cube(cloud: np.ndarray, bounds: Iterable | None) -> tuple[np.ndarray, np.ndarray]:
    cloud = np.asarray(cloud, np.float64)
    if bounds is None:
        low = cloud.min(axis=0)
        return low, np.full(len(low), (cloud.max(axis=0) - low).max() or max(abs(low).max(), 1))
    try:
        low, high = (np.broadcast_to(np.asarray(x, float), cloud.shape[1:]) for x in bounds)
    except TypeError, ValueError:
        raise DataError(f"bounds must be a pair (low, high), not {bounds}.") from None
    if not np.all((low < high) & np.isfinite(high - low)):
        raise DataError(f"bounds must be finite, with low below high, not {bounds}.")
    return low, high - low


def _merge(*grids: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    keys, counts = map(np.concatenate, zip(*grids, strict=True))
    order = np.argsort(keys, kind="stable")  # which merges sorted runs in linear time
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return keys[starts], np.add.reduceat(counts[order], starts)
