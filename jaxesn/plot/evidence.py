"""Exponents, eigenvalues, persistence diagrams and reservoir attractors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from ..analysis import Homology, Spectrum
from ..embedding import Equilibrium
from .style import MODEL, OTHER, TRUTH, axes, literal

_STYLES = [(OTHER, "o"), (MODEL, "v"), (TRUTH, "^")]


def exponents(
    spectrum: Spectrum,
    *,
    trusted: Bool[ArrayLike, " k"] | None = None,
    reference: Float[ArrayLike, " m"] | None = None,
    ax: Any = None,
) -> Any:
    """Running estimates, dashed where they are not `trusted`, over the `reference` values."""
    ax, values = axes(ax), np.asarray(spectrum.exponents)
    solid = np.ones(len(values), bool) if trusted is None else np.asarray(trusted)
    labels = {True: "model" if trusted is None else "trusted", False: "not trusted"}
    for line, sure in zip(np.asarray(spectrum.running).T, solid.tolist(), strict=True):
        ax.plot(
            spectrum.times,
            line,
            "-" if sure else "--",
            color=MODEL if sure else "0.6",
            label=labels.pop(sure, None),
        )
    for k, value in enumerate(() if reference is None else np.asarray(reference)):
        ax.axhline(value, color="black", ls=":", lw=1, label=None if k else "system")
    ax.set_yscale(
        "symlog", linthresh=10 ** np.ceil(np.log10(max(abs(values[0]), 10 / spectrum.times[-1])))
    )
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="time", ylabel="Lyapunov exponent")
    ax.margins(x=0, y=0.15)
    ax.legend(fontsize="small")
    return ax


def eigenvalues(point: Equilibrium, true: Equilibrium | None = None, *, ax: Any = None) -> Any:
    """An equilibrium's multipliers in the complex plane, and the `true` system's."""
    ax, circle = axes(ax), np.exp(2j * np.pi * np.linspace(0, 1, 300))
    ax.plot(circle.real, circle.imag, color="0.8", lw=0.8)
    ax.plot(point.multipliers.real, point.multipliers.imag, ".", color=MODEL, ms=4, label="model")
    if true is not None:
        ax.plot(
            true.multipliers.real, true.multipliers.imag, "x", color=OTHER, ms=8, label="system"
        )
    ax.set(xlabel="real part", ylabel="imaginary part")
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend(fontsize="small", loc="upper left")
    return ax


def diagrams(results: Mapping[str, Homology], dimension: int = 1, *, ax: Any = None) -> Any:
    """Persistence diagrams by name, each as a share of its cloud's diameter.

    Points above a cloud's dashed line count towards its Betti number.
    """
    ax, top = axes(ax), 0.05
    for k, (name, result) in enumerate(results.items()):
        (color, marker), unit = _STYLES[k % len(_STYLES)], result.diameter or 1.0
        bars = result.diagrams[dimension] / unit
        bars = bars[np.isfinite(bars[:, 1])]
        ax.plot(*bars.T, marker, color=color, mfc="none", ms=5, label=literal(name))
        ax.axline((0, result.threshold / unit), slope=1, color=color, ls="--", lw=0.6)
        top = max(top, 1.1 * bars.max(initial=0))
    ax.axline((0, 0), slope=1, color="0.7", lw=0.8)
    ax.set(xlabel="birth", ylabel="death", xlim=(0, top), ylim=(0, top))
    ax.legend(fontsize="small", loc="lower right")
    return ax


def states(
    clouds: Mapping[str, Float[ArrayLike, "time k"]],
    *,
    paths: Sequence[Float[ArrayLike, "iterations k"]] = (),
    components: tuple[int, int] | None = None,
    ax: Any = None,
) -> Any:
    """Projected reservoir orbits by name, and Newton's `paths` to their equilibria.

    By default the `components` shown are the first and the one that opens the orbit up most.
    """
    ax, (first, second) = (
        axes(ax),
        components or _most_open(np.asarray(next(iter(clouds.values())))),
    )
    for k, (name, cloud) in enumerate(clouds.items()):
        line, color = np.asarray(cloud), _STYLES[k % len(_STYLES)][0]
        ax.plot(line[:, first], line[:, second], color=color, lw=0.3, alpha=0.7)
        ax.plot([], [], color=color, label=literal(name))
    for k, path in enumerate(map(np.asarray, paths)):
        ax.plot(path[:, first], path[:, second], ".-", color="black", lw=0.8, ms=3)
        ax.plot(path[-1, first], path[-1, second], "k*", ms=9, label=None if k else "equilibrium")
    ax.set(xlabel=f"component {first + 1}", ylabel=f"component {second + 1}")
    ax.legend(fontsize="small")
    return ax


def _most_open(cloud: np.ndarray) -> tuple[int, int]:
    filled = [np.count_nonzero(np.histogram2d(cloud[:, 0], other, 30)[0]) for other in cloud.T[1:]]
    return 0, 1 + int(np.argmax(filled))
