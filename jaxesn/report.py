"""A verification as one self-contained HTML page, and as JSON."""

import base64
import html
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import plot
from .atomic import replacing
from .plot.style import literal
from .verification import Evidence, Verification

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #222;
  max-width: 72rem; margin: 2rem auto; padding: 0 1rem }}
h1 {{ font-size: 1.5rem }}
div {{ overflow-x: auto }}
table {{ border-collapse: collapse; width: 100%; font-size: 14px }}
td, th {{ padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #ddd; vertical-align: top }}
img {{ width: 100%; margin-top: 2rem }}
</style>
<h1>{title}</h1>
<p>{samples:,} samples of {names}, dt {dt:g}. Times and rates are in the unit in which dt is given:
days for dates, or months for monthly data. The plots show the first channel that is forecast.</p>
<div>{table}</div>
<img alt="A forecast, the attractors, exponents, eigenvalues and persistence diagrams"
  src="data:image/png;base64,{image}">
</html>
"""


def _shown_channel(evidence: Evidence) -> int:
    """The first that is forecast."""
    return min(set(range(evidence.series.shape[1])) - set(evidence.known))


def figure(evidence: Evidence, name: str = "channel 1") -> "Figure":
    """The evidence in one figure. Plots of the data show one channel, called `name`."""
    from matplotlib.figure import Figure

    result = Figure(figsize=(12, 10), layout="constrained")
    ax = result.subplot_mosaic("FFF;SDR;LEH", height_ratios=(2, 3, 3))
    shapes, reference = evidence.shapes, evidence.reference
    shown = [_shown_channel(evidence)]
    run, series = evidence.run[:, shown], evidence.series[:, shown]
    plot.forecast(evidence.forecast[:, shown], evidence.truth[:, shown], dt=evidence.dt, ax=ax["F"])
    ax["F"].set(title="A typical forecast", ylabel=literal(name))
    plot.distribution(run[: evidence.escape], series, ax=ax["D"])
    ax["D"].set(title="Long-run distribution", xlabel=literal(name))
    stretch = run[: None if evidence.escape is None else evidence.escape + 1][
        -6 * len(evidence.truth) :
    ]
    plot.forecast(stretch, dt=evidence.dt, ax=ax["R"])
    ax["R"].set(title="The end of the free run", xlabel="time", ylabel=literal(name))
    ax["R"].legend().remove()

    near = [point for point in evidence.equilibria if not point.far]
    if len(shapes.projection.spreads) > 1:
        plot.states(
            shapes.clouds, paths=[shapes.project(point.path[-1:]) for point in near], ax=ax["S"]
        )
        ax["S"].set_title("Reservoir states")
    draw_exponents(evidence, ax["L"])
    draw_eigenvalues(evidence, ax["E"])
    extra = {} if reference is None else {"system": reference.homology}
    plot.diagrams(shapes.diagrams | extra, ax=ax["H"]).set_title("H₁ persistence")
    for panel in ax.values():
        panel.set_visible(panel.has_data())
    return result


def draw_exponents(evidence: Evidence, ax: Any) -> None:
    if evidence.spectrum is not None:
        true = None if evidence.reference is None else evidence.reference.spectrum.exponents
        plot.exponents(evidence.spectrum, trusted=evidence.trusted, reference=true, ax=ax)
        ax.set_title("Exponents as the run lengthens")


def draw_eigenvalues(evidence: Evidence, ax: Any) -> None:
    near = [point for point in evidence.equilibria if not point.far]
    if evidence.matches:
        plot.eigenvalues(evidence.matches[0].found, evidence.matches[0].true, ax=ax)
    elif near:
        plot.eigenvalues(near[0], ax=ax)
    ax.set_title("Eigenvalues at an equilibrium")


def write_report(
    verification: Verification,
    folder: str | os.PathLike[str],
    *,
    names: Sequence[str] | None = None,
    title: str = "Has the network learned the dynamics?",
) -> Path:
    """Write `report.html` and `report.json` into a folder.

    Args:
        verification: From `verify`.
        folder: It is made if need be.
        names: Of the channels; by default the model's own.
        title: Of the page.

    Returns:
        The page's path.
    """
    evidence = verification.evidence
    names = names or evidence.names or [f"channel {k + 1}" for k in range(evidence.series.shape[1])]
    image = io.BytesIO()
    figure(evidence, names[_shown_channel(evidence)]).savefig(image, format="png", dpi=110)
    page = _PAGE.format(
        title=html.escape(title),
        samples=len(evidence.series),
        names=html.escape(", ".join(names)),
        dt=evidence.dt,
        table=verification._repr_html_(),
        image=base64.b64encode(image.getvalue()).decode(),
    )
    numbers = json.dumps(
        {"channels": list(names), **verification.as_dict()}, indent=1, allow_nan=False
    )
    for name, text in (("report.html", page), ("report.json", numbers)):
        with replacing(Path(folder, name)) as file:
            file.write(text.encode())
    return Path(folder, "report.html")
