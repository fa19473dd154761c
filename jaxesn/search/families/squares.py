"""Readouts that also see the squares of the states."""

from collections.abc import Sequence
from typing import Any, Self

from ...reservoirs import Augmented, Reservoir
from ..space import Settings
from .base import Family, Problem
from .ridge import DrawnFamily, RidgeFamily


class Squares(RidgeFamily):
    """Another family's networks with twice the features. They cost more, and so join late."""

    name = "squares"
    parent: DrawnFamily

    def __init__(self, parent: DrawnFamily) -> None:
        super().__init__(parent.problem, {})
        self.name = f"{parent.name} with squares"
        self.parent, self.space, self.sizes = parent, parent.space, parent.sizes
        self.follows_trend = parent.follows_trend

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Self]:
        if problem.reservoir is not None or problem.aim == "exponents":
            return []
        return [
            cls(family)
            for family in earlier
            if isinstance(family, DrawnFamily) and not family.is_slow
        ]

    def reservoir(self, settings: Settings, size: int) -> Reservoir:
        return Augmented(self.parent.reservoir(settings, size), squares=True)

    @property
    def fixed(self) -> dict[str, Any]:
        return {"squares": True}

    @property
    def note(self) -> str:
        return self.parent.note
