"""A network of coupled oscillators."""

from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ...checks import as_setting, require_shape
from ..esn import ESN
from .base import Cell, require_esn

_SHARES = (0.02, 1.0)  # of the stiffness and of the damping, over which the units are spread
_GOLDEN = (5**0.5 - 1) / 2


class Oscillators(Cell):
    """v ← v + leak (σ(A y + W_in u + b) − γ y − ε v), and then y ← y + leak v.

    Each unit is a damped spring. Their γ are spread evenly up to `stiffness`, and their ε up to
    `damping`. The state is y and then v, and the readout sees y. A spring is stable while
    leak² γ + 2 leak ε < 4, as it is at the defaults; beyond that the state overflows. After Ceni
    and others, *Random oscillators network for time series processing*.
    """

    reservoir: ESN
    stiffness: Float[Array, ""]
    damping: Float[Array, ""]

    ranges: ClassVar[dict[str, tuple[float, float]]] = {
        "stiffness": (0.03, 3),
        "damping": (0.01, 2),
    }

    def __check_init__(self) -> None:
        for name in self.ranges:
            require_shape(getattr(self, name), name, ())

    @classmethod
    def of(cls, esn: ESN, stiffness: ArrayLike = 1.0, damping: ArrayLike = 0.5) -> Self:
        """With this network's weights. Its leak is the step."""
        dtype = require_esn(esn).dtype
        return cls(
            esn, as_setting(stiffness, "stiffness", dtype), as_setting(damping, "damping", dtype)
        )

    @property
    def size(self) -> int:
        return 2 * self.width

    @property
    def width(self) -> int:
        return self.reservoir.size

    @property
    def constants(self) -> tuple[Float[Array, " units"], Float[Array, " units"]]:
        """γ and ε of each unit. The golden ratio pairs them off without a pattern."""
        units = np.arange(self.width)
        places = np.stack([(units + 0.5) / self.width, units * _GOLDEN % 1])
        shares = np.interp(places, (0, 1), _SHARES).astype(self.dtype)
        return self.stiffness * shares[0], self.damping * shares[1]

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        return state[: self.width]

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        esn, (y, v), (stiffness, damping) = self.reservoir, jnp.split(state, 2), self.constants
        v += esn.leak * (esn.activated(esn.excitation(y, u)) - stiffness * y - damping * v)
        return jnp.concatenate([y + esn.leak * v, v])
