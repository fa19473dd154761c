"""A bifurcation diagram."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..analysis import Bifurcations
from . import style
from .style import MODEL, OTHER, TRUTH

_MARKERS = {"hopf": "o", "fold": "s", "flip": "^"}


def bifurcations(result: Bifurcations, *, axes: Sequence[Any] | None = None) -> list[Any]:
    """The diagram with the equilibria and the tipping points, and below it the exponents.

    Args:
        result: From `jaxesn.bifurcations`.
        axes: Two to draw on; by default those of a new figure.

    Returns:
        The two Axes.
    """
    options: dict[str, Any] = {"figsize": (9, 6), "sharex": True, "height_ratios": (3, 1)}
    upper, lower = style.panels(axes, rows=2, **options)
    values, channel = result.values, result.channel
    upper.plot(np.repeat(values, result.diagram.shape[1]), result.diagram.ravel(), "k.", ms=1)
    for branch in result.branches:
        for is_stable, line, label in ((True, "-", "stable"), (False, "--", "unstable")):
            own = np.where(
                (branch.rates.real < 0) == is_stable, branch.observed[:, channel], np.nan
            )
            if np.isfinite(own).any():
                upper.plot(branch.values, own, line, color=OTHER, label=f"{label} equilibrium")
    for kind, value, observed in result.events:
        upper.plot(value, observed[channel], _MARKERS[kind], color=OTHER, label=kind)
    lower.plot(values, result.exponents, lw=1)
    lower.axhline(0, color="black", lw=0.6)
    for ax in (upper, lower):
        ax.axvspan(*result.trained, color=TRUTH, alpha=0.12, lw=0, label="trained")
        for point in result.tipping:
            ax.axvline(point.value, color=MODEL, label="attractor lost")
            ax.axvspan(
                *np.clip(point.interval, values[0], values[-1]), color=MODEL, alpha=0.2, lw=0
            )
        if result.too_far.any():
            hatching = {"facecolor": "none", "edgecolor": TRUTH, "hatch": "//", "lw": 0}
            along = ax.get_xaxis_transform()
            ax.fill_between(
                values, 0, 1, result.too_far, transform=along, label="too far", **hatching
            )
        ax.set_xlim(values[0], values[-1])
    handles, labels = upper.get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    upper.legend(once.values(), once.keys(), fontsize="small", frameon=False, **place)
    upper.set_ylabel(f"channel {channel}")
    lower.set(xlabel="parameter", ylabel="exponents")
    return [upper, lower]
