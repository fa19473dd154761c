"""Networks that are fed their own last outputs."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from ...data.ranges import Guard
from ...evaluation import penalties
from ...models.feedback import FeedbackRecipe
from ..space import Choice, Settings
from .base import Family, Problem
from .echo_state import EchoState
from .ridge import DrawnFamily

_MOST_OUTPUTS = 8
_MOSTLY_MEASURED = 0.9  # of the rows, since each output that is missing is a gap in the inputs


class OutputFeedback(DrawnFamily):
    """An `ESN` of the inputs and the last outputs. It suits a system that rings or integrates."""

    name = "feedback"
    is_slow = True

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Self]:
        dataset = problem.dataset
        if dataset.targets is None or not has_dense_targets(problem, _MOST_OUTPUTS):
            return []
        # Its settings are those of a forecaster, whose loop is closed too.
        series = [np.hstack(pair) for pair in zip(dataset.series, dataset.targets, strict=True)]
        joined = dataclasses.replace(dataset, series=series)
        loop = dataclasses.replace(problem, dataset=joined, aim="forecast")
        families = [cls(loop, plain.draws) for plain in EchoState.offered(loop, ())]
        for family in families:
            family.space["increment"] = Choice((False,))
        return families

    def recipe(self, settings: Settings, size: int) -> FeedbackRecipe:  # type: ignore[override]
        return FeedbackRecipe(taught=super().recipe(settings, size), guard=Guard())

    def complexity(self, settings: Settings) -> float:
        return super().complexity(settings) + penalties.OUTPUT_FEEDBACK

    @property
    def note(self) -> str:
        return "The network is fed its own last outputs, and was chosen by its simulation error."


def has_dense_targets(problem: Problem, most: int) -> bool:
    """Whether there are up to so many targets, which are measured in nearly every row."""
    targets = np.concatenate(problem.dataset.targets or [np.empty((1, 0))])
    is_dense = np.isfinite(targets).all(axis=1).mean() >= _MOSTLY_MEASURED
    return 0 < targets.shape[1] <= most and bool(is_dense)
