"""The correlation dimension (Grassberger and Procaccia, 1983)."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from ..checks import as_count, as_setting
from ..data.frames import Timing
from ..data.series import as_series
from ..errors import DataError
from .scaling import Scaling

_MOST_POINTS = 100_000
_MOST_PAIRS = 1e7  # within the largest radius


def correlation_dimension(
    points: Float[ArrayLike, "time dim"], *, theiler: int | None = None, radii: Any = None
) -> Scaling:
    """The slope of log C(r) against log r, where C is the share of pairs of points within r.

    Pairs at most `theiler` rows apart are left out, since they are close in time rather than on the
    attractor (Theiler, 1986). By default that is twice the time the orbit takes to move halfway to
    the typical distance. Default `radii` span three decades of C, the lowest that enough pairs
    reach. The result's `scales` are 1 / r and its `counts` 1 / C. Long orbits are thinned.
    """
    from scipy.spatial import KDTree

    given = np.float32 if getattr(points, "dtype", None) == np.float32 else np.float64
    cloud = np.asarray(as_series(points, "points", dtype=np.float64, gaps=False, timing=Timing()))
    if cloud.shape[1] == 1:
        raise DataError("One channel fills a line. Embed it first, by systems.delay_coordinates.")
    # Points nearer than this differ only by rounding.
    tiny = max(1e-9 * cloud.std(axis=0).max(), 8 * np.finfo(given).eps * np.abs(cloud).max())
    cloud = cloud - cloud.mean(axis=0)
    stride = -(-len(cloud) // _MOST_POINTS)
    cloud = cloud[::stride]
    window = _window(cloud) if theiler is None else as_count(theiler, "theiler", 0) // stride
    n = len(cloud)
    if n < window + 10:
        raise DataError(f"{n} points are too few for a Theiler window of {window}.")
    pairs = (n - window) * (n - window - 1) / 2
    highest = min(0.02, _MOST_PAIRS / pairs)
    if radii is None:
        ladder = _ladder(cloud, window, highest, tiny)
    else:
        ladder = np.unique(as_setting(radii, "radii", float, above=True, shape=np.shape(radii)))
    ladder = ladder[ladder > tiny]
    tree = KDTree(cloud)
    close = np.cumsum(tree.count_neighbors(tree, np.append(tiny, ladder), cumulative=False))
    close = (close - n) / 2
    for lag in range(1, window + 1):
        apart = np.sort(np.linalg.norm(cloud[lag:] - cloud[:-lag], axis=1))
        close -= np.searchsorted(apart, np.append(tiny, ladder), side="right")
    repeats, close = close[0], close[1:]
    seen = close > 0
    ladder, close = ladder[seen][::-1], close[seen][::-1]
    # Coinciding points mark a sensor's resolution, below which any set has dimension zero.
    least = max(1000, highest * pairs / 1000, 10 * repeats) if radii is None else 1
    result = Scaling.of(1 / ladder, pairs / close, close >= least)
    # n points cannot show a dimension above 2 log₁₀ n (Eckmann and Ruelle, 1992).
    starved = result.dimension > 2 * np.log10(n) or close[result.fitted].min(initial=100) < 100
    return Scaling.of(result.scales, result.counts, result.fitted, bool(starved))


def _window(cloud: np.ndarray) -> int:
    lag, typical = 1, 2 * cloud.var(axis=0).sum()
    while lag < len(cloud) // 40:
        if np.mean(np.sum((cloud[lag:] - cloud[:-lag]) ** 2, axis=1)) >= typical / 2:
            break
        lag += 1 + lag // 4
    return 2 * lag


def _ladder(cloud: np.ndarray, window: int, highest: float, tiny: float) -> np.ndarray:
    """Radii up to the one that holds the share `highest` of a random sample of pairs."""
    first, second = np.random.default_rng(0).integers(len(cloud), size=(2, 100_000))
    apart = np.linalg.norm(cloud[first] - cloud[second], axis=1)
    apart = apart[(np.abs(first - second) > window) & (apart > tiny)]
    if len(apart) == 0:
        return np.ones(1)
    top, lower = np.quantile(apart, [highest, highest / 10])
    return top * max(lower / top, 1e-3) ** np.linspace(4, 0, 41)
