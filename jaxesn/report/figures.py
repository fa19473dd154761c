"""The figures of a report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import plot
from ..diagnosis import Diagnosis
from ..plot.style import MODEL, axes, literal
from ..search import Backtest
from ..verification import Evidence

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 12  # inches
_MOST_ROWS = 8  # channels that are drawn one by one; more are drawn as images
_MOST_NAMED = 32  # channels on the axis of an image
_RUN_SHOWN = 4  # times the length of a forecast


def _figure(height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(_WIDTH, height), layout="constrained")


def of_diagnosis(diagnosis: Diagnosis) -> "Figure":
    """The surrogates, the data's exponent, and how far they can be forecast."""
    figure = _figure(3.4)
    plot.diagnosis(diagnosis, axes=figure.subplots(1, 3))
    return figure


def of_backtest(result: Backtest) -> "Figure":
    """The error by lead time, beside the rivals'."""
    figure = _figure(3.4)
    plot.backtest(result, ax=figure.subplots())
    return figure


def of_channels(evidence: Evidence, names: Sequence[str], unit: str) -> "Figure":
    """For each channel that is forecast: a forecast, the residuals, and the long run."""
    shown = [k for k in range(len(names)) if k not in evidence.known]
    if len(shown) > _MOST_ROWS:
        return _as_images(evidence, shown, names, unit)
    figure, dt = _figure(0.5 + 2 * len(shown)), evidence.dt
    rows = figure.subplots(len(shown), 4, squeeze=False, width_ratios=(3, 3, 3, 2))
    data, errors = np.concatenate(evidence.runs.data), evidence.errors
    for channel, (ahead, missed, running, spread) in zip(shown, rows, strict=True):
        plot.forecast(evidence.forecast, evidence.truth, dt=dt, channel=channel, ax=ahead)
        ahead.set_ylabel(literal(names[channel]))
        axes(missed).plot(dt * np.arange(len(errors)), errors[:, channel], color=MODEL, lw=0.4)
        missed.set_ylabel("usual errors")
        plot.forecast(_end_of_run(evidence), dt=dt, channel=channel, ax=running)
        running.legend().remove()
        plot.distribution(evidence.run[: evidence.escape], data, channel=channel, ax=spread)
        spread.set_xlabel(literal(names[channel]))
        for ax in (ahead, missed, running):
            ax.set_xlabel(f"{unit}s")
    for ax in rows[1:, [0, 3]].ravel():
        ax.legend().remove()
    titles = ("A typical forecast", "Residuals", _run_title(evidence), "Distribution")
    for ax, title in zip(rows[0], titles, strict=True):
        ax.set_title(title)
    return figure


def _end_of_run(evidence: Evidence) -> np.ndarray:
    end = None if evidence.escape is None else evidence.escape + 1
    return evidence.run[:end][-_RUN_SHOWN * len(evidence.truth) :]


def _run_title(evidence: Evidence) -> str:
    return "The end of the run" + ", without its trend" * evidence.runs.detrended


def _as_images(evidence: Evidence, shown: list[int], names: Sequence[str], unit: str) -> "Figure":
    def standardised(values: np.ndarray, like: np.ndarray) -> np.ndarray:
        spread = like.std(axis=0)
        return (values - like.mean(axis=0)) / np.where(spread > 0, spread, 1)

    series, data = evidence.series, np.concatenate(evidence.runs.data)
    images = {
        "What was measured": standardised(evidence.truth, series),
        "A typical forecast of it": standardised(evidence.forecast, series),
        "Residuals, in usual errors": evidence.errors,
        _run_title(evidence): standardised(_end_of_run(evidence), data),
    }
    figure, every = _figure(8), -(-len(shown) // _MOST_NAMED)
    panels = figure.subplots(2, 2, sharey=True)
    for ax, (title, values) in zip(panels.ravel(), images.items(), strict=True):
        extent = (0, evidence.dt * len(values), len(shown) - 0.5, -0.5)
        image = ax.imshow(
            values[:, shown].T, "RdBu_r", vmin=-3, vmax=3, aspect="auto", extent=extent,
            interpolation="nearest",
        )  # fmt: skip
        ax.set(title=title, xlabel=f"{unit}s")
        labels = [literal(names[k]) for k in shown[::every]]
        ax.set_yticks(range(0, len(shown), every), labels, fontsize="x-small")
    figure.colorbar(image, ax=panels, label="standard deviations", shrink=0.5)
    return figure


def of_dynamics(evidence: Evidence, unit: str) -> "Figure":
    """The attractors, the exponents, the eigenvalues and the persistence diagrams."""
    figure, shapes, reference = _figure(3.4), evidence.shapes, evidence.reference
    states, exponents, eigenvalues, diagrams = panels = figure.subplots(1, 4)
    if len(shapes.projection.spreads) > 1:
        near = [shapes.project(point.path[-1:]) for point in evidence.equilibria if not point.far]
        plot.states(shapes.clouds, paths=near, ax=states).set_title("The model's states")
    draw_exponents(evidence, exponents)
    exponents.set(xlabel=f"{unit}s", ylabel=f"per {unit}")
    draw_eigenvalues(evidence, eigenvalues)
    extra = {} if reference is None else {"system": reference.homology}
    plot.diagrams(shapes.diagrams | extra, ax=diagrams).set_title("H₁ persistence")
    for panel in panels:
        panel.set_visible(panel.has_data())
    return figure


def draw_exponents(evidence: Evidence, ax: Any) -> None:
    """The running estimates of the free run, if there is one."""
    if evidence.spectrum is not None:
        true = None if evidence.reference is None else evidence.reference.spectrum.exponents
        plot.exponents(evidence.spectrum, trusted=evidence.trusted, reference=true, ax=ax)
        ax.set_title("Exponents as the run lengthens")


def draw_eigenvalues(evidence: Evidence, ax: Any) -> None:
    """Those at the equilibrium that lies nearest to the data, if any does."""
    near = [point for point in evidence.equilibria if not point.far]
    if evidence.matches:
        plot.eigenvalues(evidence.matches[0].found, evidence.matches[0].true, ax=ax)
    elif near:
        plot.eigenvalues(near[0], ax=ax)
    ax.set_title("Eigenvalues at an equilibrium")
