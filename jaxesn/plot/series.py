"""Forecasts and attractors."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from .style import MODEL, TRUTH, axes, literal


def _channel(series: Any, channel: int) -> np.ndarray:
    series = np.asarray(series)
    return series.reshape(len(series), -1)[:, channel]


def forecast(
    values: Float[ArrayLike, "time channels"],
    truth: Float[ArrayLike, "time channels"] | None = None,
    *,
    dt: float = 1.0,
    channel: int = 0,
    valid: float | None = None,
    interval: tuple[Any, Any] | None = None,
    ax: Any = None,
) -> Any:
    """One channel of a forecast over the truth, with its `interval` and its `valid` time."""
    ax = axes(ax)
    if interval is not None:
        lower, upper = (_channel(end, channel) for end in interval)
        time = dt * np.arange(1, len(lower) + 1)
        ax.fill_between(time, lower, upper, color=MODEL, alpha=0.2, lw=0, label="interval")
    for series, color, label in ((truth, TRUTH, "truth"), (values, MODEL, "forecast")):
        if series is not None:
            line = _channel(series, channel)
            ax.plot(
                dt * np.arange(1, len(line) + 1),
                line,
                color=color,
                lw=2 if color == TRUTH else 1,
                label=label,
            )
    if valid is not None:
        ax.axvline(valid, color="0.5", ls=":", label="valid time")
    ax.set_xlabel("time since the last observation")
    ax.margins(x=0, y=0.25)
    ax.legend(loc="upper left", ncols=3, frameon=False)
    return ax


def attractor(
    series: Float[ArrayLike, "time channels"],
    *,
    lag: int = 1,
    channel: int = 0,
    name: str = "u",
    color: str = MODEL,
    ax: Any = None,
) -> Any:
    """One channel against itself `lag` samples later."""
    ax, line = axes(ax), _channel(series, channel)
    ax.plot(line[:-lag], line[lag:], color=color, lw=0.3)
    ax.set(xlabel=f"{literal(name)}[k]", ylabel=f"{literal(name)}[k + {lag}]")
    return ax


def distribution(
    run: Float[ArrayLike, "steps channels"],
    series: Float[ArrayLike, "time channels"],
    *,
    channel: int = 0,
    ax: Any = None,
) -> Any:
    """Histograms of one channel in a model's free run and in the data."""
    ax, data = axes(ax), _channel(series, channel)
    margin = 0.1 * np.ptp(data) or 1.0
    edges = np.linspace(data.min() - margin, data.max() + margin, 41)
    for values, color, label in (
        (data, TRUTH, "data"),
        (_channel(run, channel), MODEL, "run"),
    ):
        ax.stairs(
            np.histogram(values, edges)[0] / max(len(values), 1), edges, color=color, label=label
        )
    ax.set_ylabel("share of samples")
    ax.legend(fontsize="small")
    return ax
