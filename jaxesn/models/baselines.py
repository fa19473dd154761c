"""First guesses at the next sample, which a readout is fitted to correct."""

import abc
from typing import Self

import equinox as eqx
from jaxtyping import Array, Float

from ..checks import require_shape
from ..data import Scaling


class Baseline(eqx.Module):
    """A guess at the next sample from the last one. Both are in the model's scaled units."""

    @abc.abstractmethod
    def __call__(self, last: Float[Array, " channels"]) -> Float[Array, " channels"]: ...

    def scaled_by(self, scaling: Scaling) -> Self:
        """The baseline for a model with this scaling."""
        return self


class LastValue(Baseline):
    """A skip connection from the last input to the output, so that the readout fits the increment.

    Attributes:
        weight: One. A search also sets it to zero, so that models with and without the connection
            share a compiled program.
    """

    weight: Float[Array, ""]

    def __check_init__(self) -> None:
        require_shape(self.weight, "The skip connection's weight", ())

    def __call__(self, last: Float[Array, " channels"]) -> Float[Array, " channels"]:
        return self.weight * last
