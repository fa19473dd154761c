"""The page of a report, and its JSON."""

import base64
import html
import io
import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..analysis.results import counted, plain
from ..atomic import replacing
from ..diagnosis import Diagnosis
from ..errors import DataError, GuardWarning, NumericalError
from ..search import Backtest, backtest
from ..verification import Evidence, Verification
from . import figures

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
h2 {{ font-size: 1.15rem; margin-top: 2.5rem }}
.verdict {{ font-size: 17px; border-left: 4px solid {color}; padding-left: 1rem }}
div {{ overflow-x: auto }}
table {{ border-collapse: collapse; width: 100%; font-size: 14px }}
td, th {{ padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #ddd; vertical-align: top }}
img {{ width: 100%; margin-top: 1rem }}
</style>
<h1>{title}</h1>
<p class="verdict">{verdict}</p>
<p>{data}</p>
{sections}
</html>
"""
_RIVALS = {"autoregression": "an autoregression", "neighbours": "nearest neighbours"}
_RIVALS |= {"persistence": "the last value", "mean": "the mean"}


def write_report(
    verification: Verification,
    folder: str | os.PathLike[str],
    *,
    names: Sequence[str] | None = None,
    title: str = "Has the network learned the dynamics?",
) -> Path:
    """Write `report.html` and `report.json` into a folder.

    The page opens with a verdict. Beside the checks it holds a `diagnose` of the data and a
    `backtest` of the model, which are run here if need be, and it shows every channel.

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
    diagnosis, result = evidence.diagnosed(), _backtest(evidence)
    opening = [] if diagnosis is None else [diagnosis.headline]
    closing = [] if result is None else [_skill(result)]
    verdict = " ".join([*opening, verification.verdict, *closing])
    page = _PAGE.format(
        title=html.escape(title),
        color="#1a7f37" if verification.passed else "#cf222e",
        verdict=html.escape(verdict),
        data=html.escape(_data_in_words(evidence, names)),
        sections="\n".join(_sections(verification, diagnosis, result, names)),
    )
    more = {
        "verdict": verdict,
        "time_unit": evidence.unit,
        "diagnosis": diagnosis and diagnosis.as_dict(),
        "nmse_by_lead": result and plain(result.errors),
    }
    numbers = json.dumps(
        {"channels": list(names), **verification.as_dict(), **more}, indent=1, allow_nan=False
    )
    for name, text in (("report.html", page), ("report.json", numbers)):
        with replacing(Path(folder, name)) as file:
            file.write(text.encode())
    return Path(folder, "report.html")


def _backtest(evidence: Evidence) -> Backtest | None:
    """None if the data are too short for one, or the model's forecasts overflow."""
    try:
        with warnings.catch_warnings(action="ignore", category=GuardWarning):  # the checks tell
            return backtest(evidence.model, max(evidence.data, key=len))
    except DataError, NumericalError:
        return None


def _skill(result: Backtest) -> str:
    errors = result.nmse
    own, best = errors.pop("model"), min(errors, key=errors.__getitem__)
    return (
        f"Over {result.truth.shape[1]} steps its forecasts have an NMSE of {own:.2g}, against "
        f"{errors[best]:.2g} for the best simple rival, {_RIVALS[best]}."
    )


def _data_in_words(evidence: Evidence, names: Sequence[str]) -> str:
    count, unit = len(evidence.data), evidence.unit
    several = f", in {count} series" if count > 1 else ""
    step = "" if unit == "sample" else f" The step is {counted(evidence.dt, unit)}."
    return (
        f"{sum(map(len, evidence.data)):,} samples of {', '.join(names)}{several}.{step} Times are "
        f"in {unit}s, rates are per {unit}, and each channel is in its own units."
    )


def _sections(
    verification: Verification,
    diagnosis: Diagnosis | None,
    result: Backtest | None,
    names: Sequence[str],
) -> list[str]:
    evidence, unit = verification.evidence, verification.evidence.unit
    parts = ["<h2>Checks of the model</h2>", f"<div>{verification._repr_html_()}</div>"]
    if not evidence.runs.detrended:
        dynamics = figures.of_dynamics(evidence, unit)
        parts.append(
            _image(dynamics, "Attractors, exponents, eigenvalues and persistence diagrams")
        )
    channels = figures.of_channels(evidence, names, unit)
    parts += ["<h2>Each channel</h2>", _image(channels, "Forecasts, residuals and the long run")]
    if result is not None:
        parts += [
            "<h2>Forecasts beside simple rivals</h2>",
            f"<pre>{html.escape(str(result))}</pre>",
        ]
        parts.append(_image(figures.of_backtest(result), "The error by lead time"))
    if diagnosis is not None:
        parts += ["<h2>The data by themselves</h2>", diagnosis._repr_html_()]
        parts.append(_image(figures.of_diagnosis(diagnosis), "Surrogates, exponents and forecasts"))
    return parts


def _image(figure: "Figure", description: str) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    encoded = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{encoded}">'
