"""`verify`, and how its result prints."""

import dataclasses
import html
import io
from typing import Any

from jaxtyping import ArrayLike, Float

from .._backend import devices
from ..analysis.results import in_words, plain
from ..checks import as_count
from ..data.series import Series
from ..maps import Map
from ..models import Forecaster
from ..models.forecaster import require_forecaster
from ..systems import Observation
from .evidence import Evidence, gather
from .findings import Finding, Status, judge

_HEADER = ("Check", "Result", "Model", "Against", "Note")
_COLORS = {Status.PASS: "#1a7f37", Status.FAIL: "#cf222e", Status.INFO: "#777"}
_COLORS[Status.NOT_APPLICABLE] = _COLORS[Status.INFO]


@dataclasses.dataclass(frozen=True, repr=False)
class Verification:
    """The `findings`, one to a row, and the `evidence` behind them."""

    findings: tuple[Finding, ...]
    evidence: Evidence

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == Status.FAIL]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def summary(self) -> str:
        names = dict.fromkeys(finding.name.lower() for finding in self.failures)
        return f"Failed: {', '.join(names)}." if names else "No check failed."

    @property
    def verdict(self) -> str:
        """A few sentences: whether the model passes, and its largest exponent."""
        passes = sum(finding.status == Status.PASS for finding in self.findings)
        failures = {finding.name.lower(): finding.note for finding in self.failures}
        sentences = [f"The model passes all {passes} checks that apply."]
        if failures:
            sentences = [f"The model fails these checks: {', '.join(failures)}."]
            sentences.append(next(iter(failures.values())))
        if (spectrum := self.evidence.spectrum) is not None:
            largest = in_words(spectrum.exponents[0], self.evidence.trust.intervals[0])
            sentences.append(
                f"Its largest Lyapunov exponent per {self.evidence.unit} is {largest}."
            )
        return " ".join(filter(None, sentences))

    def __repr__(self) -> str:
        from rich import box
        from rich.console import Console
        from rich.table import Table

        # A rule under the header alone, in characters that every code page has.
        rule = box.Box("\n".join(["    ", "    ", " -- ", *["    "] * 5]), ascii=True)
        table = Table(*_HEADER, box=rule, pad_edge=False, show_edge=False)
        for finding in self.findings:
            table.add_row(*dataclasses.astuple(finding))
        text = io.StringIO()
        Console(file=text, width=120, markup=False, color_system=None, force_jupyter=False).print(
            table
        )
        return "\n".join([*map(str.rstrip, text.getvalue().splitlines()), self.summary])

    def _repr_html_(self) -> str:
        def row(cells: Any, tag: str = "td", color: str = "inherit") -> str:
            styles = ["", f"color:{color};font-weight:600", "", "", ""]
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:left;{style}">{html.escape(cell)}</{tag}>'
                    for cell, style in zip(cells, styles, strict=True)
                )
            )

        rows = [row(dataclasses.astuple(f), color=_COLORS[f.status]) for f in self.findings]
        table = f"<table>{row(_HEADER, 'th')}{''.join(rows)}</table>"
        return f"<p><b>{html.escape(self.summary)}</b></p>{table}"

    def as_dict(self) -> dict[str, Any]:
        """The findings and their main numbers, ready for JSON. What is not finite becomes None."""
        evidence, reference = self.evidence, self.evidence.reference
        diagrams, spectra = dict(evidence.shapes.diagrams), {"model": evidence.spectrum}
        if reference is not None:
            diagrams["system"], spectra["system"] = reference.homology, reference.spectrum
        return plain(
            {
                "passed": self.passed,
                "verdict": self.verdict,
                "findings": self.findings,
                "forecasts": evidence.quality,
                "synchronization": evidence.synchronization,
                "escape_step": evidence.escape,
                "lyapunov": {
                    name: {"exponents": spectrum.exponents, "errors": spectrum.errors}
                    for name, spectrum in spectra.items()
                    if spectrum is not None
                },
                "correlation_dimension": evidence.dimensions,
                "diagnosis": evidence.diagnosis and evidence.diagnosis.as_dict(),
                "trusted": evidence.trusted,
                "trust": evidence.trust,
                "equilibria": [
                    {
                        "observed": p.observed,
                        "rates": p.rates[:8],
                        "residual": p.residual,
                        "far": p.far,
                    }
                    for p in evidence.equilibria
                ],
                "homology": {
                    name: {"betti": h.betti, "h1_bars": h.bars()[:10], "threshold": h.threshold}
                    for name, h in diagrams.items()
                },
            }
        )


def verify(
    model: Forecaster,
    series: Series,
    *,
    system: Map | None = None,
    observe: Observation | None = None,
    x0: Float[ArrayLike, " dim"] | None = None,
    k: int | None = None,
    steps: int = 40_000,
) -> Verification:
    """Gather the evidence that a model has learned the dynamics behind a series, and judge it.

    A model of noisy or random data is judged by a run with its own noise put back, and by what
    `diagnose` finds in the data. A model of data with a trend is judged with the trend taken out.

    Args:
        model: A forecaster. If it has known inputs, those of the series drive its free run.
        series: The training data or, better, other data of the same system: one series, or a list
            of them. The last 20,000 samples are used.
        system: The true system, if known, to compare with. The model saw it through `observe`:
            by default its first coordinates. `x0` is needed if it has no start of its own.
        k: Exponents to compute: by default four, or one more than the system has.
        steps: Length of the free run. With known inputs it is no longer than the series.

    Returns:
        The `Verification`. Print it for a table of findings.

    Raises:
        DataError: If the series is too short, or it or the system does not suit the model.
    """
    require_forecaster(model)
    loop, k = model.without_blend(), None if k is None else as_count(k, "k")
    with devices.for_stepping(loop, loop.dimension):
        evidence = gather(model, series, system, observe, x0, k, as_count(steps, "steps", 1000))
    return Verification(tuple(judge(evidence)), evidence)
