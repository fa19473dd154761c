"""Persistent homology of a cloud of points, on evenly spread landmarks."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from .._backend import linalg
from .._backend.tracing import array_module
from ..checks import as_count
from ..data.frames import Timing
from ..data.series import as_series
from ..errors import DataError

# By the highest dimension: the landmarks taken by default, and the most that ripser can manage.
_LANDMARKS = {0: (600, 20_000), 1: (600, 5_000), 2: (300, 800)}


@dataclasses.dataclass(frozen=True)
class Homology:
    """Vietoris–Rips persistence diagrams, one for each dimension, as rows of (birth, death).

    Attributes:
        cover: No point is farther than this from a landmark.
        diameter: Of the landmarks.
        pieces: Parts that are twice the `threshold` apart, and hold over 2% of the points each.
    """

    diagrams: tuple[Float[np.ndarray, "bars 2"], ...]
    cover: float
    diameter: float
    pieces: int

    @property
    def threshold(self) -> float:
        """The length above which a bar counts: twice the cover, and 4% of the diameter.

        Taking landmarks in place of the points can move a bar's ends by twice the cover.
        """
        return _threshold(self.cover, self.diameter)

    @property
    def betti(self) -> tuple[int, ...]:
        """In each dimension, the bars longer than `threshold`.

        A stray point makes a long bar in dimension zero, so there the number is `pieces`.
        """
        holes = (int(np.sum(self.bars(k) > self.threshold)) for k in range(1, len(self.diagrams)))
        return (self.pieces, *holes)

    def bars(self, dimension: int = 1) -> Float[np.ndarray, " bars"]:
        """The lengths of the bars, longest first."""
        return np.sort(np.diff(self.diagrams[dimension]).ravel())[::-1]


def _threshold(cover: float, diameter: float) -> float:
    return max(2 * cover, 0.04 * diameter)


def landmarks(
    points: Float[np.ndarray, "points dim"], count: int
) -> tuple[Int[np.ndarray, " k"], float]:
    """Up to `count` points, each the farthest from those before, and the radius they cover."""
    chosen, largest = [], None
    for index, square in farthest_points(points):
        chosen.append(int(index))
        largest = square if largest is None else largest
        if len(chosen) == count or square <= 1e-14 * largest:
            break
    return np.array(chosen), float(np.sqrt(max(square, 0)))


def farthest_points(points: Any) -> Iterator[tuple[Any, Any]]:
    """Without end, the index of the point that is farthest from those before, and the square of
    the radius that they then cover. The points may be traced."""
    xp = array_module(points)
    product: Any = np.matmul if xp is np else linalg.matmul
    centered = points - points.mean(axis=0, keepdims=True)
    squares = xp.sum(centered**2, axis=1)
    index, nearest = squares.argmax(), xp.full_like(squares, np.inf)
    while True:
        distances = product(centered, -2 * centered[index])
        distances += squares
        distances += squares[index]
        nearest = xp.minimum(nearest, distances)
        farthest = nearest.argmax()
        yield index, nearest[farthest]
        index = farthest


def homology(
    points: Float[ArrayLike, "points dim"], dimension: int = 1, count: int | None = None
) -> Homology:
    """Persistent homology up to H₀, H₁ or H₂, by ripser on `count` landmarks.

    By default there are 600 landmarks, or 300 for H₂, and at most a third of the points, so that
    the cover still measures their spacing.
    """
    from ripser import ripser
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import distance

    if dimension not in _LANDMARKS:
        raise DataError(f"dimension must be 0, 1 or 2, not {dimension!r}.")
    cloud = np.asarray(as_series(points, "points", dtype=np.float64, gaps=False, timing=Timing()))
    usual, most = _LANDMARKS[dimension]
    count = min(usual, max(len(cloud) // 3, 1)) if count is None else as_count(count, "count")
    if count > most:
        raise DataError(f"{count} landmarks are too many for H{dimension}: the limit is {most}.")
    chosen, cover = landmarks(cloud, count)
    distances = distance.squareform(distance.pdist(cloud[chosen]))
    diameter = float(distances.max())
    unit = diameter or 1.0  # ripser works in float32
    found = ripser(distances / unit, maxdim=dimension, distance_matrix=True)["dgms"]
    parts = connected_components(distances <= 2 * _threshold(cover, diameter))[1]
    nearest = distance.cdist(cloud[:: -(-len(cloud) // 2000)], cloud[chosen]).argmin(axis=1)
    pieces = max(int(np.sum(np.bincount(parts[nearest]) > 0.02 * len(nearest))), 1)
    diagrams = tuple(unit * diagram.astype(float) for diagram in found)
    return Homology(diagrams, cover, diameter, pieces)


def diagram_distance(
    first: Homology, second: Homology, dimension: int = 1, *, relative: bool = False
) -> float:
    """The bottleneck distance between two diagrams' finite bars.

    With `relative`, each is divided by its cloud's diameter, to compare clouds in different spaces.
    Only the 40 longest bars of each are matched, so the error is at most half the next one.
    """
    from persim import bottleneck

    def longest(result: Homology) -> np.ndarray:
        bars = result.diagrams[dimension] / (result.diameter or 1.0 if relative else 1.0)
        bars = bars[np.isfinite(bars[:, 1])]
        return bars[np.argsort(bars[:, 0] - bars[:, 1])[:40]]

    with warnings.catch_warnings(action="ignore"):
        return float(bottleneck(longest(first), longest(second)))
