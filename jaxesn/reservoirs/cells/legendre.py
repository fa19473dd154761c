"""The Legendre memory."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float

from ..._backend.linalg import matmul
from ...checks import as_count, as_dtype, as_setting, require_shape
from ...errors import DataError
from ..base import Reservoir


class Legendre(Reservoir):
    """The last `window` samples of each channel, as coefficients of Legendre polynomials.

    It is linear and draws nothing. After Voelker, Kajić and Eliasmith, *Legendre memory units*.

    Attributes:
        transition, gain: Their equations over one sample, with the input held.
    """

    window: Float[Array, ""]
    transition: Float[Array, "order order"]
    gain: Float[Array, " order"]
    channels: int = eqx.field(static=True)

    def __check_init__(self) -> None:
        require_shape(self.transition, "The transition", 2 * self.gain.shape)

    @classmethod
    def of(
        cls, inputs: int = 1, *, order: int, window: ArrayLike, dtype: DTypeLike | None = None
    ) -> Self:
        """With so many polynomials for each of the `inputs`. The window need not be whole."""
        window = as_setting(window, "window", as_dtype(dtype), above=True)
        transition, gain = _sampled(window, as_count(order, "order"))
        return cls(window, transition, gain, as_count(inputs, "inputs"))

    @property
    def size(self) -> int:
        return self.channels * self.gain.shape[-1]

    @property
    def inputs(self) -> int:
        return self.channels

    @property
    def dtype(self) -> np.dtype:
        return self.gain.dtype

    @property
    def lipschitz(self) -> Float[Array, ""]:
        return jnp.linalg.norm(self.transition, 2)

    @property
    def hyperparameters(self) -> dict[str, Array]:
        return {"window": self.window}

    def replace(self, **changes: Any) -> Self:
        window = changes.pop("window", self.window)
        if changes:
            raise DataError(f"Legendre has no hyperparameter {next(iter(changes))}.")
        return self.of(self.channels, order=self.gain.shape[-1], window=window, dtype=self.dtype)

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        kept = matmul(state.reshape(self.channels, -1), self.transition.T)
        return (kept + jnp.outer(u, self.gain)).ravel()


@jax.jit(static_argnums=1)
def _sampled(window: Array, order: int) -> tuple[Array, Array]:
    row, column = np.indices((order, order))
    rates = np.zeros((order + 1, order + 1), window.dtype)  # the last coordinate is the held input
    rates[:-1, :-1] = (2 * row + 1) * np.where(row < column, -1, (-1.0) ** (row - column + 1))
    rates[:-1, -1] = (2 * np.arange(order) + 1) * (-1.0) ** np.arange(order)
    with jax.default_matmul_precision("highest"):
        moved = jax.scipy.linalg.expm(rates / window)
    return moved[:-1, :-1], moved[:-1, -1]
