"""What the cells that use an ESN's weights share."""

import dataclasses
from typing import Any, ClassVar, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array

from ..._backend.tracing import to_device
from ...checks import as_setting
from ...errors import DataError
from ..esn import ESN
from ..wrapper import Wrapper


class Cell(Wrapper):
    """It has the weights and the hyperparameters of the ESN inside, and a `step` of its own.

    In `ranges` a subclass gives the bounds of a search: for its further hyperparameters, and for
    any of the ESN's that differ from the usual.
    """

    reservoir: eqx.AbstractVar[ESN]
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}

    @property
    def size(self) -> int:
        return self.reservoir.size

    @property
    def inputs(self) -> int:
        return self.reservoir.inputs

    @property
    def bounded(self) -> bool:
        return False

    @property
    def lipschitz(self) -> Any:
        return np.inf

    @property
    def hyperparameters(self) -> dict[str, Array]:
        return self.reservoir.hyperparameters | {x: getattr(self, x) for x in self._own}

    @property
    def hyperparameter_bounds(self) -> dict[str, tuple[float, float]]:
        return self.ranges

    @property
    def _own(self) -> list[str]:
        return [name for name in self.ranges if name not in self.reservoir.hyperparameters]

    def replace(self, **changes: Any) -> Self:
        own = {
            name: to_device(as_setting(changes.pop(name), name, self.dtype))
            for name in self._own
            if name in changes
        }
        return dataclasses.replace(self, reservoir=self.reservoir.replace(**changes), **own)


def require_esn(esn: Any) -> ESN:
    if not isinstance(esn, ESN):
        raise DataError(f"This cell takes its weights from an ESN, not from {type(esn).__name__}.")
    return esn
