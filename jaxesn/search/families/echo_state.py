"""The echo state network."""

from collections.abc import Sequence
from typing import Self

from ...models.recipes import require_fit
from ...reservoirs import ESN
from .base import Family, Problem
from .ridge import DrawnFamily

_PILOT = 300  # units; a much larger network's settings are first found at this size
_DEGREE = 6
_FILTER_DEGREE = 24  # a filter's search costs little more for it, and its memory gains


class EchoState(DrawnFamily):
    """A random `ESN`. It is offered unless the caller brings a reservoir."""

    name = "esn"

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Self]:
        if problem.reservoir is not None:
            return []
        size, dataset = problem.size, problem.dataset
        require_fit(size, size, dataset.dtype)
        degree = _DEGREE if problem.closes_loop else _FILTER_DEGREE
        sizes = (_PILOT, size) if size > 1.5 * _PILOT else (size,)
        draws = {
            units: ESN.random(units, dataset.channels, key=problem.draw_key, degree=degree)
            for units in sizes
        }
        return [cls(problem, draws)]
