"""Settings that are about to be tried, and the record of those that were."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ..evaluation import Outcome, penalties
from ..models import Recipe
from .families import Family
from .space import Range, Settings

_RUNGS = np.linspace(-1, 1, 4)
_PHRASES = {
    "increment": "fitted to the increment",
    "squares": "with squared states",
    "exact": "without process noise",
}


@dataclasses.dataclass(frozen=True)
class Trial:
    """Settings that were tried. Each is also an attribute, as in `trial.ridge`.

    Attributes:
        family: The name of the family that they belong to.
        size: The number of units; zero for a family without any.
        settings: By name. An ESN's are `spectral_radius`, `input_scale`, `bias_scale`, `leak`,
            `ridge`, `noise`, `increment` and `squares`. A state-space model's are `dimension`,
            `degree`, `units` and `exact`; or with inputs, `dimension`, `degree`, `curves` and
            `members`.
        score: On held-out data; lower is better.
        limited: Whether the model that was scored is held tightly to the data's range.
        escapes, stalls: Whether a long free run left that range, or came to rest.
        blowups: The share of its forecasts that a guard had to catch, some of them from starts
            beyond that range.
        complexity: The share of the score that it forfeits for its settings alone.
        seconds: How long the search had run.
        early: A forecaster's score over the first eighth of the horizon, with the ridge that suits
            those lead times.
    """

    family: str
    size: int
    settings: Settings = dataclasses.field(hash=False)
    score: float = np.inf
    limited: bool = False
    escapes: bool = False
    stalls: bool = False
    blowups: float = 0.0
    complexity: float = 0.0
    seconds: float = dataclasses.field(default=0.0, compare=False)
    early: float = np.inf

    def __getattr__(self, name: str) -> Any:
        settings = self.__dict__.get("settings", {})  # it is missing while a copy is being made
        if name not in settings:
            raise AttributeError(f"This trial has no {name!r}, but {', '.join(settings)}.")
        return settings[name]

    def __str__(self) -> str:
        parts = [f"{self.size} units" if self.size else self.family]
        for name, value in self.settings.items():
            if not isinstance(value, bool):
                parts.append(f"{name.replace('_', ' ')} {_shown(value)}")
            elif value:
                parts.append(_PHRASES.get(name, name))
        return ", ".join(parts)

    @property
    def rank(self) -> float:
        """The score with its penalties, which `evaluation.penalties` lists; lower is better."""
        return self.penalized(penalties.stability(self.escapes, self.stalls))

    def penalized(self, stability: float) -> float:
        """The score with the penalties for its complexity and its blow-ups, and this one for its
        free runs."""
        score = penalties.penalized(self.score, self.complexity + stability)
        return score + penalties.blowing_up(self.blowups)


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    if not isinstance(value, tuple):
        return str(value)
    if all(isinstance(item, float) for item in value):
        value = tuple(dict.fromkeys(value))  # channels that share a scale show it once
    text = " / ".join(map(_shown, value[:4]))
    return f"{text} / ..." if len(value) > 4 else text


class Proposal(NamedTuple):
    """Settings that have no score yet.

    Attributes:
        reach: The decades on either side of its own value over which the family's ladder is tried.
    """

    family: Family
    size: int
    settings: Settings
    reach: float

    def recipe(self) -> Recipe:
        """One with a variant for each rung of the ladder."""
        settings, ladder = dict(self.settings), self.family.ladder
        if ladder is not None:
            settings[ladder] = self._rungs(ladder)
        return self.family.recipe(settings, self.size).stackable()

    def scored(self, outcome: Outcome, limited: bool, seconds: float) -> Trial:
        """The trial of the best rung."""
        scores = np.nan_to_num(outcome.scores, nan=np.inf, posinf=np.inf)
        blowups = np.broadcast_to(outcome.blowups, scores.shape)
        best = np.argmin(scores + penalties.blowing_up(blowups))
        settings, ladder = dict(self.settings), self.family.ladder
        for name, value in self.family.fixed.items():
            settings.setdefault(name, value)
        if ladder is not None:
            settings[ladder] = float(self._rungs(ladder)[best])
        return Trial(
            family=self.family.name,
            size=self.size,
            settings=settings,
            score=float(scores[best]),
            limited=limited,
            escapes=bool(outcome.escapes),
            stalls=bool(outcome.stalls),
            blowups=float(blowups[best]),
            complexity=self.family.complexity(settings),
            seconds=seconds,
            early=float(np.nan_to_num(outcome.early, nan=np.inf, posinf=np.inf)),
        )

    def _rungs(self, ladder: str) -> np.ndarray:
        span = self.family.space[ladder]
        assert isinstance(span, Range), "a family's ladder must name a Range"
        return np.clip(self.settings[ladder] * 10 ** (self.reach * _RUNGS), span.low, span.high)
