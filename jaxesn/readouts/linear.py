"""The linear readout."""

import equinox as eqx
from jaxtyping import Array, Float

from .. import linalg
from ..checks import require_shape


class Linear(eqx.Module):
    """`weights @ features + intercept`; W^out in Hart, Hook and Dawes."""

    weights: Float[Array, "outputs features"]
    intercept: Float[Array, " outputs"]

    def __check_init__(self) -> None:
        require_shape(self.intercept, "intercept", self.weights.shape[:-1])

    def __call__(self, features: Float[Array, " features"]) -> Float[Array, " outputs"]:
        return linalg.matmul(self.weights, features) + self.intercept
