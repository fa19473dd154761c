"""A leak for each unit."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..._backend.tracing import staged
from ...checks import as_setting, require_shape
from ..esn import ESN
from .base import Cell, require_esn

_SLOWEST = 0.03  # of the ESN's leak, by default


class Timescales(Cell):
    """An ESN in which unit i has the leak `leak * ratios[i] ** spread`.

    So a search moves all the leaks together by one number, and draws them apart by another.
    """

    reservoir: ESN
    ratios: Float[Array, " size"]
    spread: Float[Array, ""]

    ranges: ClassVar[dict[str, tuple[float, float]]] = {"spread": (0.1, 2.5)}

    def __check_init__(self) -> None:
        require_shape(self.ratios, "ratios", (self.size,))
        require_shape(self.spread, "spread", ())

    @classmethod
    def of(cls, esn: ESN, ratios: Float[ArrayLike, " size"] | None = None) -> Self:
        """With each unit's leak as a share of the network's: by default from 1 down to 0.03."""
        size, dtype = require_esn(esn).size, esn.dtype
        ratios = np.geomspace(1, _SLOWEST, size) if ratios is None else ratios
        checked = as_setting(ratios, "ratios", dtype, high=1, above=True, shape=(size,))
        return cls(esn, checked, staged(np.ones((), dtype)))

    @property
    def leaks(self) -> Float[Array, " size"]:
        """That of each unit."""
        return self.reservoir.leak * self.ratios**self.spread

    @property
    def bounded(self) -> bool:
        return self.reservoir.bounded

    def sibling(self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0) -> Self:
        ratios: Any = np.quantile(np.asarray(self.ratios), np.linspace(1, 0, size))
        inner = self.reservoir.sibling(key, size, pace, gain)
        return dataclasses.replace(self, reservoir=inner, ratios=ratios.astype(self.dtype))

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        esn = self.reservoir
        return state + self.leaks * (esn.activated(esn.excitation(state, u)) - state)
