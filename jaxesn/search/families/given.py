"""The caller's own reservoir."""

from collections.abc import Sequence
from typing import Self

from .base import Family, Problem
from .ridge import DrawnFamily


class Given(DrawnFamily):
    """Any reservoir that is passed to `autofit`, with whatever `hyperparameters` it has."""

    name = "given"

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Self]:
        reservoir = problem.reservoir
        if reservoir is None:
            return []
        if reservoir.hyperparameters.get("spectral_radius", 1.0) is None:
            reservoir = reservoir.replace(spectral_radius=1.0)  # a given matrix is measured once
        return [cls(problem, {reservoir.size: reservoir})]
