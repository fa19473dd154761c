"""The edge-of-stability echo state network."""

from typing import Any, ClassVar, Self

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from ...checks import require_shape
from ...weights import Dense
from ..esn import ESN
from .base import Cell, require_esn


class ES2N(Cell):
    """r ← (1 − leak) O r + leak σ(A r + W_in u + b), with O a random rotation.

    What a small leak keeps is turned rather than smoothed, so old inputs stay apart and the memory
    is long. After Ceni and Gallicchio, *Edge of stability echo state networks*. O is dense, so a
    step costs the square of the size.
    """

    reservoir: ESN
    rotation: Dense

    ranges: ClassVar[dict[str, tuple[float, float]]] = {"leak": (0.003, 0.5)}

    def __check_init__(self) -> None:
        require_shape(self.rotation.values, "The rotation", (self.size, self.size))

    @classmethod
    def of(cls, esn: ESN, *, key: PRNGKeyArray) -> Self:
        """With this network's weights, and a rotation that is drawn from the key."""
        size = require_esn(esn).size
        return cls(esn, Dense(jax.random.orthogonal(key, size, dtype=esn.dtype)))

    @property
    def lipschitz(self) -> Any:
        return self.reservoir.lipschitz

    def redraw(self, key: PRNGKeyArray) -> Self:
        return self.of(self.reservoir.redraw(key), key=jax.random.fold_in(key, 2))

    def sibling(self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0) -> Self:
        inner = self.reservoir.sibling(key, size, pace, gain)
        return self.of(inner, key=jax.random.fold_in(key, 2))

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        esn = self.reservoir
        fresh = esn.activated(esn.excitation(state, u))
        return (1 - esn.leak) * self.rotation.mv(state) + esn.leak * fresh
