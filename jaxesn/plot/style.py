"""What all plots share."""

from typing import Any

TRUTH, MODEL, OTHER = "0.45", "#d55e00", "#0072b2"


def axes(ax: Any) -> Any:
    """The given Axes, or a new one."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: str) -> str:
    """A user's text, which Matplotlib would otherwise read as mathematics."""
    return text.replace("$", r"\$")
