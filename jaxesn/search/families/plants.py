"""State-space models with inputs."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import jax
import numpy as np

from ...data.ranges import Guard
from ...estimation.plants import PlantRecipe
from ...estimation.plants.descent import Experiment
from ...estimation.plants.identification import MOST_CHANNELS, identify
from ...estimation.recipes import on_host_in_float64
from ...evaluation import FilterObjective
from ..space import Settings, Space
from .base import Family, Problem
from .feedback import has_dense_targets

if TYPE_CHECKING:
    from ..trials import Trial

_FEWEST_SAMPLES = 300  # after the washouts
_LEAST_SECONDS = 15.0  # to begin with
_UNBEATABLE = 1e-8  # a network's NMSE
_CLEAR_LEAD = 1.0  # in the log of the NMSE: more than refining the first networks gains


class DrivenStateSpaces(Family):
    """A few coordinates with linear equations, and monomials or curves. It finds its own shape."""

    name = "state-space"
    space = Space({})
    learns = is_slow = True

    _recipe: PlantRecipe

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Self]:
        suits = problem.dataset.channels <= MOST_CHANNELS and has_dense_targets(
            problem, MOST_CHANNELS
        )
        return [cls(problem)] if suits and problem.reservoir is None else []

    def recipe(self, settings: Settings, size: int) -> PlantRecipe:
        return self._recipe

    def candidates(
        self, objective: FilterObjective, rivals: Sequence["Trial"], time_left: Callable[[], float]
    ) -> Iterator[Settings]:
        data = Experiment.of(objective.block)[0]
        rival = math.exp(min(rivals[0].score, 0)) if rivals else math.inf
        self.verdict = "No state-space model was found: the data are too short, or too nonlinear."
        is_needless = rivals and (rival < _UNBEATABLE or time_left() < _LEAST_SECONDS)
        if is_needless or data.fitted.sum(axis=0).min() < _FEWEST_SAMPLES:
            return
        random = np.random.default_rng(np.asarray(jax.random.key_data(self.problem.draw_key)))
        with on_host_in_float64():
            try:
                members = identify(data, rival, random, lambda: time_left() > 0)
            except np.linalg.LinAlgError:  # degenerate data; the networks may still do
                return
        if members:
            self._recipe = PlantRecipe(members=tuple(members), guard=Guard())
            yield members[0].shape._asdict() | {"members": len(members)}

    def settles(self, own: float, rival: float) -> bool:
        return own + _CLEAR_LEAD < rival

    @property
    def note(self) -> str:
        return "The model is a set of state equations, fitted by its simulation error."
