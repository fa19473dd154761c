"""What a model expects next, and how its earlier forecasts fared."""

from typing import Any

import numpy as np

from ..data.channels import as_channels
from ..models import intervals
from ..search import Backtest, Found
from .style import MODEL, OTHER, TRUTH, axes, literal

_PAST_SHOWN = 3  # times the forecast's length
_RIVAL_STYLES = ((OTHER, "-"), ("#009e73", "-"), (TRUTH, "--"), (TRUTH, ":"))


def outlook(
    found: Found,
    steps: int,
    level: float = 0.9,
    *,
    channel: int | str = 0,
    known: Any = None,
    ax: Any = None,
) -> Any:
    """The end of the data, and one channel of `found.forecast` with its interval."""
    ax, model = axes(ax), found.model
    (place,) = as_channels([channel], model.channels, model.names)
    parts = intervals(model, found.state, steps, level, known=known)
    values, lower, upper = (np.asarray(part)[:, place] for part in parts)
    past = np.empty(0) if found.recent is None else found.recent[-_PAST_SHOWN * steps :, place]
    time: Any = float(model.dt) * np.arange(1 - len(past), steps + 1)
    if found.labels is None:
        ax.set_xlabel("time since the last observation")
    else:
        time = found.labels.following(len(time), 1 - len(past))
        time = time.to_timestamp() if hasattr(time, "to_timestamp") else time
        time = time.total_seconds() if hasattr(time, "total_seconds") else time
    ahead = time[len(past) :]
    ax.plot(time[: len(past)], past, color=TRUTH, lw=1, label="measured")
    ax.plot(ahead, values, color=MODEL, label="forecast")
    label = f"{100 * level:g}% interval"
    ax.fill_between(ahead, lower, upper, color=MODEL, alpha=0.2, lw=0, label=label)
    ax.set_ylabel(literal(model.names[place]) if model.names else "")
    ax.margins(x=0, y=0.2)
    ax.legend(loc="upper left", ncols=3, frameon=False)
    if time.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return ax


def backtest(result: Backtest, *, ax: Any = None) -> Any:
    """The error at each lead time, beside the rivals'."""
    ax, errors = axes(ax), result.errors
    own = errors.pop("model")
    leads = np.arange(1, len(own) + 1)
    marker = "o" if len(leads) == 1 else None
    ax.plot(leads, own, color=MODEL, lw=2.5, marker=marker, label="model", zorder=3)
    styles = _RIVAL_STYLES[: len(errors) - 2] + _RIVAL_STYLES[2:]
    for (name, values), (color, dashes) in zip(errors.items(), styles, strict=True):
        ax.plot(leads, values, color=color, ls=dashes, lw=1, marker=marker, label=name)
    ax.set(xlabel="steps ahead", ylabel="NMSE", yscale="log")
    if result.coverage is not None:
        ax.set_title(f"The {100 * result.level:g}% intervals hold {result.coverage:.0%}")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax
