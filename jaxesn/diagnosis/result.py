"""The result of `diagnose`, and how it reads."""

import dataclasses
import html
import textwrap
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from ..analysis.results import counted, in_words, plain
from .cycles import Cycles
from .divergence import Divergence
from .skill import Nonlinearity

Kind = Literal["chaotic", "periodic", "stochastic", "unclear"]

_LEAST_NOISE = 0.02  # that can be told from what the diagnosis adds
_HEADLINES = {
    "chaotic": "The series is chaotic.",
    "periodic": "The series is periodic or quasi-periodic.",
    "stochastic": "The series is stochastic.",
    "unclear": "It is unclear whether the series is chaotic.",
}


@dataclasses.dataclass(frozen=True, repr=False)
class Diagnosis:
    """What kind of series this is. Print it for the reasons, and draw it with `plot.diagnosis`.

    Times and rates are in the units of `dt`.

    Attributes:
        kind: `"chaotic"`, `"periodic"` (which includes quasi-periodic), `"stochastic"` or
            `"unclear"`.
        reasons: The evidence for that, in sentences.
        noise: The standard deviation of the white measurement noise, as a share of the data's.
        dimension: The correlation dimension of the attractor without that noise. It is NaN for a
            stochastic series, and where the data show no range of scales.
        horizon: The time after which the small networks' forecasts have lost half of the signal's
            variance; `autofit` often does better. If they never did, it is the last lead.
        drifts: Whether the series has a trend, or its level or its spread changes.
        leads, errors: Times ahead, and the NMSE of held-out forecasts at each.
        unit: The name of the unit of time.
        nonlinearity, divergence, cycles: The evidence in figures.
    """

    kind: Kind
    reasons: tuple[str, ...]
    noise: float
    dimension: float
    horizon: float
    drifts: bool
    leads: Float[np.ndarray, " leads"]
    errors: Float[np.ndarray, " leads"]
    unit: str
    nonlinearity: Nonlinearity
    divergence: Divergence
    cycles: Cycles

    @property
    def exponent(self) -> float:
        """The largest Lyapunov exponent."""
        return self.divergence.exponent

    @property
    def interval(self) -> tuple[float, float]:
        """Its 95% interval, which includes the uncertainty of the models."""
        return self.divergence.interval

    @property
    def headline(self) -> str:
        """The `kind`, as a sentence."""
        return _HEADLINES[self.kind]

    @property
    def figures(self) -> dict[str, str]:
        """The main figures in words, by their names."""
        horizon = counted(self.horizon, self.unit)
        if self.horizon >= self.leads[-1]:
            horizon = f"at least {horizon}"
        elif self.horizon == 0:
            horizon = f"less than {counted(self.leads[0], self.unit)}"
        noise = f"{self.noise:.0%}" if self.noise >= _LEAST_NOISE else f"under {_LEAST_NOISE:.0%}"
        return {
            "Noise": f"{noise} of the standard deviation",
            "Dimension": f"{self.dimension:.1f}" if np.isfinite(self.dimension) else "none found",
            f"Largest exponent, per {self.unit}": in_words(self.exponent, self.interval),
            "Can be forecast for": horizon,
        }

    def __repr__(self) -> str:
        reasons = (
            textwrap.fill(reason, 100, initial_indent="- ", subsequent_indent="  ")
            for reason in self.reasons
        )
        figures = (f"{name}: {value}" for name, value in self.figures.items())
        return "\n".join([self.headline, *reasons, *figures])

    def _repr_html_(self) -> str:
        reasons = "".join(f"<li>{html.escape(reason)}</li>" for reason in self.reasons)
        rows = "".join(
            f'<tr><th style="text-align:left">{html.escape(name)}</th>'
            f'<td style="text-align:left">{html.escape(value)}</td></tr>'
            for name, value in self.figures.items()
        )
        return f"<p><b>{self.headline}</b></p><ul>{reasons}</ul><table>{rows}</table>"

    def as_dict(self) -> dict[str, Any]:
        """All of it, ready for JSON. What is not finite becomes None."""
        derived = {"exponent": self.exponent, "interval": self.interval}
        return plain(self) | plain(derived | {"p_value": self.nonlinearity.p_value})
