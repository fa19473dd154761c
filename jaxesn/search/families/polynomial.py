"""Nonlinear vector autoregression."""

import math
from collections.abc import Sequence
from typing import Self

from ...reservoirs import NVAR
from ..space import Choice, Settings
from .base import Family, Problem
from .ridge import RidgeFamily

_SHAPES = ((2, 2), (2, 3), (4, 2), (4, 3), (8, 2))  # taps and order; each costs a compilation
_MOST_FEATURES = 1000


class Polynomial(RidgeFamily):
    """An `NVAR` of a few usual shapes. It is tried only when asked for, as `"nvar"`."""

    name = "nvar"

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Self]:
        channels = problem.dataset.channels
        shapes = tuple(
            (taps, order)
            for taps, order in _SHAPES
            if math.comb(channels * taps + order, order) <= _MOST_FEATURES
        )
        return [cls(problem, {"taps_and_order": Choice(shapes)})] if shapes else []

    def reservoir(self, settings: Settings, size: int) -> NVAR:
        (taps, order), dataset = settings["taps_and_order"], self.problem.dataset
        return NVAR.of(dataset.channels, taps=taps, order=order, dtype=dataset.dtype)
