"""The scores of a sweep."""

from typing import Any

import numpy as np

from ..checks import require_choice
from ..errors import DataError
from ..search import Sweep
from .style import axes


def heatmap(result: Sweep, x: str | None = None, y: str | None = None, *, ax: Any = None) -> Any:
    """Scores over two of the swept names, by default the first two other than the seed.

    A cell shows the median over seeds, and then the best over all else. Failed cells are grey, and
    a star marks the best. Sampled points are drawn as dots.
    """
    names = sorted(result.axes, key=lambda name: name == "seed")
    if len(names) < 2:
        raise DataError("A heat map needs two swept names.")
    y = y or next(name for name in names if name != x)
    x = x or next(name for name in names if name != y)
    for name in (x, y):
        require_choice(name, "An axis", names)
    ax, scores = axes(ax), result.scores
    if scores.ndim == 1:
        across, up = (result.axes[name].reshape(len(scores), -1)[:, 0] for name in (x, y))
        drawn = ax.scatter(across, up, c=scores, cmap="viridis_r", s=16)
        for values, scale in ((across, ax.set_xscale), (up, ax.set_yscale)):
            scale("log" if values.max() > 100 * values.min() > 0 else "linear")
        best = across[scores.argmin()], up[scores.argmin()]
    else:
        order = list(result.axes)
        if "seed" in set(order) - {x, y}:
            scores = np.quantile(scores, 0.5, order.index("seed"), method="higher", keepdims=True)
        scores = np.moveaxis(scores, (order.index(y), order.index(x)), (0, 1))
        cells = scores.reshape(*scores.shape[:2], -1).min(axis=2)
        drawn = ax.imshow(
            np.ma.masked_invalid(cells), origin="lower", aspect="auto", cmap="viridis_r"
        )
        ax.set_facecolor("0.7")
        for name, axis in ((x, ax.xaxis), (y, ax.yaxis)):
            values = result.axes[name]
            ticks = range(0, len(values), -(-len(values) // 8))
            axis.set_ticks(ticks, [", ".join(f"{v:.3g}" for v in values[k].flat) for k in ticks])
        best = np.unravel_index(cells.argmin(), cells.shape)[::-1]
    ax.plot(*best, "*", color="white", mec="black", ms=12)
    ax.figure.colorbar(drawn, ax=ax, label="score (lower is better)")
    ax.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))
    return ax
