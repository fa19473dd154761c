"""What reservoirs that are built round another one share."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, Shaped

from ..errors import DataError
from .base import Reservoir
from .sites import Sites


class Wrapper(Reservoir):
    """Its hyperparameters and random weights are those of the `reservoir` inside.

    To go round a `Local`, a subclass must say how it divides, by `group_reservoir` and
    `group_states`.
    """

    reservoir: eqx.AbstractVar[Reservoir]

    def __check_init__(self) -> None:
        if not isinstance(self.reservoir, Reservoir):
            raise DataError(f"{type(self).__name__} wraps a reservoir, not {self.reservoir!r}.")

    @property
    def dtype(self) -> np.dtype:
        return self.reservoir.dtype

    @property
    def bounded(self) -> bool:
        return self.reservoir.bounded

    @property
    def lipschitz(self) -> Any:
        return self.reservoir.lipschitz

    @property
    def hyperparameters(self) -> dict[str, Array]:
        return self.reservoir.hyperparameters

    @property
    def hyperparameter_bounds(self) -> dict[str, tuple[float, float]]:
        return self.reservoir.hyperparameter_bounds

    @property
    def site_layout(self) -> Sites | None:
        return self.reservoir.site_layout

    def group_reservoir(self, index: Int[Array, ""]) -> Reservoir:
        raise self._indivisible()

    def group_states(self, state: Shaped[Array, " size"]) -> Shaped[Array, "groups part"]:
        raise self._indivisible()

    def _indivisible(self) -> DataError:
        return DataError(
            f"{type(self).__name__} does not say how it divides among the groups of the Local "
            "inside it. Wrap the Local's own reservoir instead, or define group_reservoir "
            "and group_states."
        )

    def replace(self, **changes: Any) -> Self:
        return self._around(self.reservoir.replace(**changes))

    def redraw(self, key: PRNGKeyArray) -> Self:
        return self._around(self.reservoir.redraw(key))

    def sibling(self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0) -> Self:
        inner = max(size * self.reservoir.size // self.size, 1)
        return self._around(self.reservoir.sibling(key, inner, pace, gain))

    def _around(self, reservoir: Reservoir) -> Self:
        return dataclasses.replace(self, reservoir=reservoir)
