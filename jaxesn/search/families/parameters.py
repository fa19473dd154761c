"""Networks whose readout is a polynomial in a control parameter."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..._backend.tracing import staged
from ...models import RidgeRecipe
from ...models.fitting import fit_recipe
from ...reservoirs import ESN, Modulated
from ..space import Choice, Range
from .base import Family, Problem
from .ridge import DrawnFamily

_MOST_DEGREE = 2
_COUPLING = 0.003
_LEAST_RIDGE = 1.3  # a power of rounding
_EXACT = 1e-3  # a one-step error, as a share of the spread, that leaves nothing to remember
_PROBES = (0.1, 0.5, 1.5)  # input scales


class Parameters(DrawnFamily):
    """A `Modulated` network, for data whose last channel is a control parameter.

    Where each sample follows from the last alone, it is given no memory. With one it would read the
    parameter off the recent path, which fits the data as well and fails beyond them.
    """

    name = "parameters"

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence[Family]) -> list[Self]:
        if not problem.has_parameter:
            return []
        dataset = problem.dataset
        values = np.unique(np.concatenate([item[:, -1] for item in dataset.series]))
        inner = problem.reservoir or ESN.random(
            problem.size, dataset.channels - 1, key=problem.draw_key
        )
        coupling = staged(np.array(_COUPLING, dataset.dtype))
        draw = Modulated(inner, coupling, min(len(values) - 1, _MOST_DEGREE))
        family = cls(problem, {inner.size: draw})
        if problem.reservoir is None and _needs_no_memory(problem, draw):
            family._keep_plain()
        return [family]

    def _keep_plain(self) -> None:
        """Exact data are fitted ever better by ever wilder readouts, which no held-out sample of
        the same attractors shows. So what the values do not share is held down."""
        space, rounding = self.space, float(np.finfo(self.problem.dataset.dtype).eps)
        fixed = {"spectral_radius": 0.0, "leak": 1.0, "noise": 0.0, "coupling": _COUPLING}
        space.update({name: Choice((value,)) for name, value in fixed.items()})
        ridge, scale = space["ridge"], space["input_scale"]
        assert isinstance(ridge, Range)
        assert isinstance(scale, Range)
        space["ridge"] = dataclasses.replace(ridge, low=rounding**_LEAST_RIDGE)
        space["input_scale"] = dataclasses.replace(scale, shape=())

    def opening(self, shares: Mapping[str, float]) -> tuple[dict[str, Any], float]:
        settings, reach = super().opening(shares)
        if isinstance(self.space["noise"], Choice):
            settings["noise"] = 0.0
        return settings, reach


def _needs_no_memory(problem: Problem, draw: Modulated) -> bool:
    ridge = np.finfo(draw.dtype).eps
    for scale in _PROBES:
        network = draw.replace(spectral_radius=0.0, leak=1.0, input_scale=scale)
        model = fit_recipe(RidgeRecipe.of(network, ridge=ridge, solver="qr"), problem.dataset)[0]
        if model.relative_residual.max() < _EXACT:
            return True
    return False
