"""The Euler state network."""

from typing import ClassVar, Self

import jax
from jaxtyping import Array, ArrayLike, Float

from ...checks import as_setting, require_shape
from ..esn import ESN
from .base import Cell, require_esn


class Euler(Cell):
    """r ← r + leak σ((A − Aᵀ − diffusion) r + W_in u + b).

    The matrix is antisymmetric, so with small steps and little diffusion it hardly forgets. After
    Gallicchio, *Euler state networks*.
    """

    reservoir: ESN
    diffusion: Float[Array, ""]

    ranges: ClassVar[dict[str, tuple[float, float]]] = {"leak": (1e-3, 1), "diffusion": (1e-3, 1)}

    def __check_init__(self) -> None:
        require_shape(self.diffusion, "diffusion", ())

    @classmethod
    def of(cls, esn: ESN, diffusion: ArrayLike = 0.1) -> Self:
        """With this network's weights. Its leak is the step."""
        return cls(esn, as_setting(diffusion, "diffusion", require_esn(esn).dtype))

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        esn = self.reservoir
        (transposed,) = jax.linear_transpose(lambda x: esn.recurrent(x), state)(state)
        total = esn.excitation(state, u) - transposed - self.diffusion * state
        return state + esn.leak * esn.activated(total)
