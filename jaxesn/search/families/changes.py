"""Networks for data with a trend."""

from collections.abc import Sequence
from typing import Self

from ...reservoirs import Differenced
from ..space import Choice
from .base import Family, Problem
from .echo_state import EchoState
from .ridge import DrawnFamily


class Changes(DrawnFamily):
    """An `ESN` that is fed the changes of the channels that trend, and so never extrapolates."""

    name = "changes"
    follows_trend = True

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Self]:
        if problem.aim != "forecast" or problem.physics or not problem.trending.any():
            return []
        families = []
        for plain in EchoState.offered(problem, ()):
            series, channels = problem.dataset.series, problem.trending
            draws = {n: Differenced.of(draw, series, channels) for n, draw in plain.draws.items()}
            family = cls(problem, draws)
            family.space["increment"] = Choice((True,))  # nothing else carries the level
            families.append(family)
        return families

    @property
    def note(self) -> str:
        return "The data have a trend, so the network is fed their changes."
