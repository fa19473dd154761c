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


def panels(given: Any, rows: int = 1, columns: int = 1, **options: Any) -> list[Any]:
    """The given Axes, or those of a new figure."""
    if given is None:
        from matplotlib import pyplot

        given = pyplot.subplots(rows, columns, layout="constrained", **options)[1]
    return list(map(axes, given))


def literal(text: str) -> str:
    """A user's text, which Matplotlib would otherwise read as mathematics."""
    return text.replace("$", r"\$")
