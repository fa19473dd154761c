"""What `autofit` returns."""

import dataclasses
import textwrap
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from .._backend.pickling import Unrounded
from ..data.labels import Labels
from ..data.outliers import Screening
from ..estimation import StateSpace
from ..evaluation import ForecastObjective, Objective, Quality
from ..maps import Map
from ..models import Blend, Filter, Forecaster, Recipe, forecast, intervals
from ..models.forecasting import Known
from ..models.physics import constants
from .families import StateSpaces
from .trials import Trial

_WORTH_NAMING = 0.01  # a share of a blend
_HOPELESS = 0.9  # an NMSE above which a filter does not clearly beat the mean


@dataclasses.dataclass(frozen=True)
class _Found(Unrounded):
    state: Float[Array, " dim"] = dataclasses.field(repr=False)
    best: Trial
    trials: tuple[Trial, ...] = dataclasses.field(repr=False)
    recipe: Recipe = dataclasses.field(repr=False)
    objective: Objective = dataclasses.field(repr=False)
    washout: int
    interrupted: bool
    note: str = dataclasses.field(repr=False)
    screening: Screening = dataclasses.field(repr=False)

    def _heading(self) -> str:
        stopped = " (interrupted)" if self.interrupted else ""
        return textwrap.fill(f"Best of {len(self.trials)} trials{stopped}: {self.best}", 100)


@dataclasses.dataclass(frozen=True)
class Found(_Found):
    """What `autofit` found. Print it for a summary.

    Attributes:
        model, state: The model fitted to all the data, and its state after the last sample.
        best: The trial whose settings and limits the model has.
        trials: Every trial, in the order tried.
        recipe, objective: How its closed loop was fitted and judged: `objective.scores(recipe)`
            gives `best.score` again.
        quality: Its held-out forecasts, beside simple rivals. Those of a model without a blend are
            the ones behind that score.
        washout: Samples that `synchronize` should be given, at the least.
        bounded: Whether long free runs stayed in the data's range; None if the data drift, or
            have known inputs.
        interrupted: Whether Ctrl-C ended the search early.
        note: What the winning family has to say, if anything.
        verdicts: How far the state-space family got, in words.
        screening: The missing-value codes and wild samples that were made gaps.
        recent: The end of the data, for plots.
        labels: Their times and names, if they were a pandas object or a `Table`.
        physics: The equations that were given, with their fitted constants.
    """

    objective: ForecastObjective = dataclasses.field(repr=False)
    model: Forecaster = dataclasses.field(repr=False)
    quality: Quality
    bounded: bool | None
    verdicts: tuple[str, ...] = dataclasses.field(repr=False, default=())
    recent: Float[np.ndarray, "time channels"] | None = dataclasses.field(repr=False, default=None)
    labels: Labels | None = dataclasses.field(repr=False, default=None)
    physics: Map | None = dataclasses.field(repr=False, default=None)

    def forecast(
        self, steps: int, level: float | None = None, *, known: Known | None = None
    ) -> Any:
        """The best estimate of what follows the data. `plot.outlook` draws it.

        Args:
            steps: The number of samples to forecast.
            level: Add intervals that are to hold this share of the values, such as 0.9.
            known: As in `jaxesn.forecast`.

        Returns:
            For a pandas object or a `Table`, a DataFrame whose index goes on from the data's. The
            ends of a channel's interval are the columns `name_lower` and `name_upper`. For an
            array, the `(steps, channels)` values; or with a `level`, an `Interval` with its
            values and its lower and upper ends.

        Raises:
            DataError: If an argument cannot be used; or if intervals are asked of a search that
                was interrupted before it had calibrated them.
        """
        result: Any
        if level is None:
            result = values = forecast(self.model, self.state, steps, known=known)[0]
            ends = []
        else:
            result = intervals(self.model, self.state, steps, level, known=known)
            values, *ends = result
        return result if self.labels is None else self.labels.frame(values, self.model.names, ends)

    def __str__(self) -> str:
        lines = [self._heading(), str(self.quality), textwrap.fill(self._families(), 100)]
        if self.model.blend is not None:
            lines.append(textwrap.fill(self._blend(self.model.blend), 100))
        judged = round(self.quality.horizon / float(self.model.dt))
        if judged < (asked := self.objective.holdout.horizon):
            lines.append(f"The data can judge only {judged} of the {asked} steps asked for.")
        if self.screening:
            lines.append(textwrap.fill(f"{self.screening}.", 100))
        if gaps := int(self.model.fitting.gaps or 0):
            lines.append(f"{gaps} missing values were bridged as inputs and masked as targets.")
        if self.physics is not None:
            lines.append(textwrap.fill(_physics_in_words(self.physics, self.model), 100))
        if self.note:
            lines.append(self.note)
        if self.best.limited:
            lines.append("Predictions are held to the data's range, without which they are worse.")
        if self.bounded is False and self.model.blend is None:
            lines.append("Long forecasts run into the model's limits: trust only short ones.")
        return "\n".join(lines)

    def _blend(self, blend: Blend) -> str:
        shares = blend.shares(round(self.quality.horizon / float(self.model.dt)))
        parts = [
            f"{name} ({share:.0%})" for name, share in shares.items() if share >= _WORTH_NAMING
        ]
        return (
            f"Forecasts are a blend of {', '.join(parts)}. They fade towards the mean; simulate "
            "gives runs that look like the data."
        )

    def _families(self) -> str:
        """Which won, with its score beside the best of the other kind; and the noise."""
        model, best = self.model, self.best
        is_state_space = isinstance(model, StateSpace)
        rivals = [x for x in self.trials if (x.family == StateSpaces.name) != is_state_space]
        sentence = f"The {best.family} family won"
        if rivals:
            rival = min(rivals, key=lambda trial: trial.rank)
            sentence += (
                f", with a score of {best.score:.2f} against {rival.score:.2f} for {rival.family}"
            )
        findings = [model.findings()] if isinstance(model, StateSpace) else self.verdicts
        return " ".join([f"{sentence}.", *findings])


def _physics_in_words(physics: Map, model: Forecaster) -> str:
    named = [f"{name} {float(x):.5g}" for name, x in constants(physics).items() if x.ndim == 0]
    listed = f", whose constants are {', '.join(named)}" if named else ""
    use = "does better without" if model.physics is None else "corrects"
    return f"It {use} the physics{listed}."


@dataclasses.dataclass(frozen=True)
class FoundFilter(_Found):
    """What `autofit` found for given targets. The other fields are as in `Found`.

    Attributes:
        nmse: Of each fifth of the targets in turn, by a fit to the rest. The search chose on it,
            so it is optimistic.
        linear_nmse: The same for a linear filter of the last inputs.
    """

    model: Filter = dataclasses.field(repr=False)
    nmse: float
    linear_nmse: float

    def __str__(self) -> str:
        errors = f"Cross-validated NMSE {self.nmse:.3g}; a linear filter's {self.linear_nmse:.3g}"
        lines = [self._heading(), errors]
        if self.linear_nmse < self.nmse:
            lines.append("A simple rival is better: the linear filter has less error.")
        if self.screening:
            lines.append(textwrap.fill(f"{self.screening}.", 100))
        if self.note:
            lines.append(self.note)
        if self.nmse > _HOPELESS:
            lines.append("Nothing is predictable here: no fit does clearly better than the mean.")
        return "\n".join(lines)
