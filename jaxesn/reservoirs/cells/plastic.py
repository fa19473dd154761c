"""Intrinsic plasticity."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..._backend import rollouts
from ...checks import as_count, as_setting, has_nonfinite, require_shape
from ...data.series import as_series
from ...errors import DataError, NumericalError
from ..base import Reservoir
from ..esn import ESN
from .base import Cell, require_esn


class Plastic(Cell):
    """r ← (1 − leak) r + leak tanh(gains (A r + W_in u + b) + offsets).

    Each unit's gain and offset are adapted to some inputs, until its output is about Gaussian.
    After Schrauwen and others, *Improving reservoirs using intrinsic plasticity*.
    """

    reservoir: ESN
    gains: Float[Array, " size"]
    offsets: Float[Array, " size"]

    def __check_init__(self) -> None:
        for part in (self.gains, self.offsets):
            require_shape(part, "The gains and offsets", (self.size,))

    @classmethod
    def of(
        cls,
        esn: ESN,
        inputs: Float[ArrayLike, "time channels"],
        *,
        mean: ArrayLike = 0.0,
        spread: ArrayLike = 0.2,
        rate: ArrayLike = 5e-4,
        epochs: int = 3,
    ) -> Self:
        """Adapt a network.

        Args:
            esn: One with tanh units.
            inputs: They are not scaled. For a model that standardises, as by default, do so first.
            mean, spread: Those of the Gaussian that each unit's output is to follow.
            rate: The size of a step, of which there is one for each input.
            epochs: The passes over the inputs.

        Raises:
            DataError: If the units are not tanh, or the inputs or a setting do not suit them.
            NumericalError: If the rate is so large that the gains overflow.
        """
        if require_esn(esn).activation != "tanh":
            raise DataError(f"Intrinsic plasticity needs tanh units, not {esn.activation}.")
        dtype = esn.dtype
        values = as_series(inputs, "inputs", channels=esn.inputs, dtype=dtype, gaps=False)
        settings = (
            as_setting(mean, "mean", dtype, low=-1, high=1),
            as_setting(spread, "spread", dtype, above=True),
            as_setting(rate, "rate", dtype),
        )
        cell = cls(esn, jnp.ones(esn.size, dtype), jnp.zeros(esn.size, dtype))
        for _ in range(as_count(epochs, "epochs")):
            cell = _adapted(cell, values, *settings)
        if has_nonfinite(cell.gains):
            raise NumericalError("The gains overflowed. Lower the rate.")
        return cell

    @property
    def bounded(self) -> bool:
        return True

    def redraw(self, key: PRNGKeyArray) -> Self:
        raise DataError("The gains belong to these weights. Adapt another draw with Plastic.of.")

    def sibling(self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0) -> Self:
        return Reservoir.sibling(self, key, size)  # type: ignore[return-value]

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        return self._moved(state, self.reservoir.excitation(state, u))[0]

    def _moved(self, state: Array, excitation: Array) -> tuple[Array, Array]:
        """The next state, and the units' outputs."""
        outputs = jnp.tanh(self.gains * excitation + self.offsets)
        return state + self.reservoir.leak * (outputs - state), outputs


@jax.jit
def _adapted(cell: Plastic, inputs: Array, mean: Array, spread: Array, rate: Array) -> Plastic:
    def step(loop: tuple[Array, Array, Array], u: Array) -> tuple[tuple, None]:
        state, gains, offsets = loop
        excitation = cell.reservoir.excitation(state, u)
        state, y = dataclasses.replace(cell, gains=gains, offsets=offsets)._moved(state, excitation)
        change = -rate * (2 * y + (y - mean) * (1 - y**2) / spread**2)
        return (state, gains + rate / gains + change * excitation, offsets + change), None

    start = cell.initial_state(), cell.gains, cell.offsets
    _, gains, offsets = rollouts.scan(step, start, inputs)[0]
    return dataclasses.replace(cell, gains=gains, offsets=offsets)
