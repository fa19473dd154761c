"""Fitting plants of a known shape to data, from near ones."""

from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float

from ..._backend.threads import in_threads
from ..._backend.tracing import in_precision, is_concrete, staged, to_device
from ...data import Block
from ...data.ranges import Guard
from ...errors import DataError
from ...models import Filter, Fitting, Recipe
from ...readouts import Linear
from ..recipes import on_host_in_float64
from .descent import Experiment, descend, simulated
from .plant import Plant, Plants

_ROUNDS, _FOLD_ROUNDS = 40, 15


class PlantRecipe(Recipe):
    """Plants, to be moved to the nearest optimum for other data of the same system.

    Attributes:
        members: Where they start, in float64.
    """

    traceable: ClassVar[bool] = False

    members: tuple[Plant, ...]
    guard: Guard

    @property
    def width(self) -> int:
        return self.members[0].shape.dimension

    def fit(self, block: Block, earlier: Any = None) -> tuple[Filter, Float[Array, " dim"]]:
        data, scaling, target_scaling = _experiment(block)
        members, outputs = self._descended(data, _ROUNDS)
        residual = (data.squares(outputs, data.fitted) / data.fitted.sum(axis=0)) ** 0.5
        statistics, zero = jax.device_get(_statistics(block)), staged(np.zeros(()))
        fitting = Fitting(
            ridge=zero,
            noise=zero,
            washout=block.washout,
            samples=statistics.samples,
            residual=staged(residual),
            standardize=True,
            intercept=True,
            gaps=statistics.gaps,
            extent=statistics.extent,
        )
        plants = Plants(tuple(members))
        readout = Linear.identity(plants.width, np.dtype(float))
        model = Filter(plants, readout, scaling, target_scaling, fitting, limits=self.guard.limits)
        model = in_precision(model, block.inputs.dtype)
        return to_device(
            jax.tree.map(lambda leaf: leaf[None], model)
        ), model.reservoir.initial_state()

    def cross_validate(self, block: Block, folds: int) -> Float[Array, "variants outputs"]:
        data, squares = _experiment(block)[0], np.zeros(1)
        for index in range(folds):
            held_out = data.fold(index, folds)
            outputs = self._descended(data.without(held_out), _FOLD_ROUNDS)[1]
            squares = squares + data.squares(outputs, held_out)
        return staged((squares / data.scored.sum(axis=0))[None].astype(block.inputs.dtype))

    def _descended(self, data: Experiment, rounds: int) -> tuple[list[Plant], np.ndarray]:
        """The members, and the median of their outputs."""
        with on_host_in_float64():
            members = list(in_threads(lambda x: descend(x, data, rounds), self.members, width=1))
            return members, np.median([simulated(plant, data)[1] for plant in members], axis=0)


_statistics = jax.jit(Block.statistics)


def _experiment(block: Block) -> Any:
    if not is_concrete(block):
        raise DataError("A state-space fit decides as it goes, so it cannot be traced.")
    if block.targets is None:
        raise DataError("A state-space model with inputs needs targets.")
    return Experiment.of(block)
