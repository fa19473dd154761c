"""The evidence behind a diagnosis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..diagnosis import Diagnosis
from . import style
from .style import MODEL, OTHER, TRUTH


def diagnosis(result: Diagnosis, *, axes: Sequence[Any] | None = None) -> list[Any]:
    """The surrogate test, the estimates of the largest exponent, and the error by lead time.

    Args:
        result: From `diagnose`.
        axes: Three to draw on; by default those of a new figure.

    Returns:
        The three Axes.
    """
    panels = style.panels(axes, columns=3, figsize=(12, 3.4))
    for draw, ax in zip((_surrogates, _exponents, _forecasts), panels, strict=True):
        draw(result, ax)
    return panels


def _surrogates(result: Diagnosis, ax: Any) -> None:
    found = result.nonlinearity
    ratios = found.surrogates[np.isfinite(found.surrogates)]
    ax.hist(ratios, bins=12, color=TRUTH, label="surrogates")
    ax.axvline(found.ratio, color=MODEL, lw=2, label="data")
    ax.set(xlabel="network's error ÷ linear model's", ylabel="series")
    ax.set_title(f"Nonlinearity, p = {found.p_value:.2g}")
    ax.margins(y=0.3)
    ax.legend(fontsize="small", loc="upper center", ncols=2, frameon=False)


def _exponents(result: Diagnosis, ax: Any) -> None:
    found = result.divergence
    groups = {
        "before\ncleaning": np.array([found.uncleaned]),
        "along the\ndata": found.along,
        "free\nruns": found.free,
        "fifths of\nthe data": found.stretches,
    }
    ax.axhspan(*result.interval, color=MODEL, alpha=0.15, lw=0)
    ax.axhline(result.exponent, color=MODEL)
    ax.axhline(0, color="black", lw=0.8)
    for place, values in enumerate(groups.values()):
        apart = 0.05 * (np.arange(len(values)) - (len(values) - 1) / 2)
        ax.plot(place + apart, values, "o", color=OTHER, ms=4)
    ax.set_xticks(range(len(groups)), groups)
    ax.set(xlim=(-0.5, len(groups) - 0.5), ylabel=f"per {result.unit}")
    ax.set_title("Largest exponent, with its 95% interval")


def _forecasts(result: Diagnosis, ax: Any) -> None:
    ax.plot(result.leads, result.errors, color=MODEL)
    if 0 < result.horizon < result.leads[-1]:
        ax.axvline(result.horizon, color=TRUTH, ls=":", label="horizon")
        ax.legend(fontsize="small", frameon=False)
    ax.set(xlabel=f"{result.unit}s ahead", ylabel="NMSE", title="Held-out forecasts")
    ax.set_ylim(0, max(1.05, 1.05 * np.nanmax(result.errors)))
