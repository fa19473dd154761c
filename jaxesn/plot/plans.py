"""A plan of control."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..estimation import Plan
from . import style
from .style import TRUTH


def plan(result: Plan, *, axes: Sequence[Any] | None = None) -> list[Any]:
    """What a plan expects beside its target, and its inputs between their bounds.

    Args:
        result: From `control`.
        axes: Two to draw on; by default those of a new figure.

    Returns:
        The two Axes.
    """
    upper, lower = style.panels(axes, rows=2, figsize=(7, 4.5), sharex=True)
    steps = int(result.time) + np.arange(len(result.inputs))
    times, (steered, steering) = steps * float(result.task.model.dt), result.task.places
    wanted = np.asarray(result.task.path)[np.minimum(steps, len(result.task.path) - 1)]
    for channel, own, target in zip(steered, np.asarray(result.values).T, wanted.T, strict=True):
        (line,) = upper.plot(times, own, label=f"channel {channel}")
        upper.plot(times, target, ":", color=line.get_color())
    for channel, own in zip(steering, np.asarray(result.inputs).T, strict=True):
        lower.step(times, own, where="post", label=f"channel {channel}")
    lower.set_ylim(lower.get_ylim())  # a bound that is far off is not to set the scale
    for bound in np.unique(result.task.bounds):
        lower.axhline(bound, color=TRUTH, ls="--", lw=0.8)
    upper.set_ylabel("expected; dotted, wanted")
    lower.set(xlabel="time", ylabel="inputs; dashed, bounds")
    for ax in (upper, lower):
        ax.legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return [upper, lower]
