"""The linear readout."""

import equinox as eqx
from jaxtyping import Array, Float

from .. import linalg
from ..checks import require_shape


class Linear(eqx.Module):
    """`weights @ features + intercept`; W^out in Hart, Hook and Dawes.

    It is evaluated about the features' mean, `center`, where it has the value `level`. The plain
    sum would cancel large terms, and its rounding would cut a precise forecast short.
    """

    weights: Float[Array, "outputs features"]
    center: Float[Array, " features"]
    level: Float[Array, " outputs"]

    def __check_init__(self) -> None:
        require_shape(self.weights, "The readout", (*self.level.shape, *self.center.shape))

    @property
    def intercept(self) -> Float[Array, " outputs"]:
        return self.level - linalg.matmul(self.weights, self.center)

    def __call__(self, features: Float[Array, " features"]) -> Float[Array, " outputs"]:
        return linalg.matmul(self.weights, features - self.center) + self.level
