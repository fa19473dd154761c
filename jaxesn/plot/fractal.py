"""Reservoir states under symbols, log-log fits, and the (α, β) surface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from ..analysis import Scaling
from ..fractal import Sample, Surface
from ..fractal.separation import TOLERANCE
from .style import MODEL, OTHER, TRUTH, axes, literal


def symbol_states(
    sample: Sample, outlines: Float[ArrayLike, "curves points 2"] | None = None, *, ax: Any = None
) -> Any:
    """The first two units' states coloured by the last input, with `square_images` round them."""
    ax, states, last = axes(ax), np.asarray(sample.states), np.asarray(sample.history)[:, 0]
    for k, symbol in enumerate(np.asarray(sample.alphabet)):
        color = (OTHER, MODEL)[k] if k < 2 else f"C{k}"
        ax.plot(*states[last == k, :2].T, ".", ms=1, mew=0, color=color, rasterized=True)
        ax.plot([], [], "o", ms=4, color=color, label=", ".join(f"{x:g}" for x in symbol))
    for curve in () if outlines is None else np.asarray(outlines):
        ax.plot(*curve.T, color="black", lw=0.5)
    ax.set(xlabel="unit 1", ylabel="unit 2", aspect="equal")
    ax.legend(title="last input", fontsize="small", title_fontsize="small")
    return ax


def density(shares: Float[ArrayLike, "bins bins"], *, ax: Any = None) -> Any:
    """The result of `fractal.density`, on a logarithmic scale. Empty boxes are white."""
    ax, image = axes(ax), np.ma.masked_equal(np.asarray(shares).T, 0)
    drawn = ax.imshow(image, origin="lower", extent=(-1, 1, -1, 1), norm="log", cmap="magma_r")
    ax.figure.colorbar(drawn, ax=ax, label="share of states", shrink=0.8)
    ax.set(xlabel="unit 1", ylabel="unit 2")
    return ax


def scaling(result: Scaling, *, ax: Any = None) -> Any:
    """A dimension's log-log curve, and the line through its fitted range."""
    ax, x, y = axes(ax), result.scales[result.fitted], result.counts[result.fitted]
    ax.loglog(result.scales, result.counts, "o", color=TRUTH, ms=4)
    label = result.flag or ""
    if np.isfinite(result.dimension):
        power = (x / x[0]) ** result.dimension
        ax.loglog(x, power * np.exp(np.log(y / power).mean()), color=MODEL)
        label = f"slope {result.dimension:.2f} ± {result.error:.1g}\n{label}"
    ax.text(0.05, 0.95, label, transform=ax.transAxes, va="top", color=MODEL)
    ax.set(xlabel="1 / size", ylabel="count")
    if np.ptp(np.log10(result.scales)) < 1:
        ticks = result.scales[[0, len(result.scales) // 3, -1]]
        ax.set_xticks(ticks, [f"{tick:.4g}" for tick in ticks])
        ax.set_xticks([], minor=True)
    return ax


def surface(result: Surface, *, tolerance: float = TOLERANCE, ax: Any = None) -> Any:
    """The dimension over α and β, with where overlap begins and the echo state property fails."""
    ax = axes(ax)
    drawn = ax.pcolormesh(result.betas, result.alphas, result.dimension, shading="nearest")
    ax.figure.colorbar(drawn, ax=ax, label="dimension")
    # Without the echo state property a state is no function of the past, which is worse yet.
    excess = np.log(np.where(result.forgets, np.maximum(result.overlap / tolerance, 0.1), 10))
    boundaries = (
        (excess, MODEL, "solid", "overlap begins"),
        (0.5 - result.forgets, "black", "dashed", "echo state property fails"),
    )
    for height, color, style, label in boundaries:
        if min(height.shape) > 1 and height.min() < 0 < height.max():
            ax.contour(result.betas, result.alphas, height, [0], colors=color, linestyles=style)
            ax.plot([], [], color=color, ls=style, label=label)
            ax.legend(fontsize="small", loc="lower right")
    ax.set(xlabel="input scale β", ylabel="spectral radius α")
    return ax


def support_vectors(
    values: Float[ArrayLike, " n"],
    curves: Mapping[str, Float[ArrayLike, " n"]],
    *,
    name: str = "α",
    ax: Any = None,
) -> Any:
    """Numbers of support vectors against the `values` of a setting, a curve for each label."""
    ax = axes(ax)
    for label, counts in curves.items():
        ax.plot(values, counts, ".-", label=literal(label))
    ax.set(xlabel=literal(name), ylabel="support vectors", ylim=(0, None))
    ax.legend(fontsize="small")
    return ax
