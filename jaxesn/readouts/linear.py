"""The linear readout."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from .._backend import linalg
from .._backend.tracing import staged
from ..checks import require_shape
from ..errors import DataError


class Linear(eqx.Module):
    """`weights @ features + intercept`; W^out in Hart, Hook and Dawes.

    It is evaluated about the features' mean, `center`, where it has the value `level`. The plain
    sum would cancel large terms, and its rounding would cut a precise forecast short.
    """

    weights: Float[Array, "outputs features"]
    center: Float[Array, " features"]
    level: Float[Array, " outputs"]

    def __check_init__(self) -> None:
        require_shape(self.weights, "The readout", (*self.level.shape, self.center.shape[-1]))
        require_shape(self.center[..., 0], "The readout", self.level.shape[:-1])

    @classmethod
    def identity(cls, outputs: int, dtype: np.dtype) -> "Linear":
        """For a reservoir whose features are the outputs."""
        zeros = staged(np.zeros(outputs, dtype))
        return cls(staged(np.eye(outputs, dtype=dtype)), zeros, zeros)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weights.shape

    @property
    def intercept(self) -> Float[Array, " outputs"]:
        return self.level - linalg.matmul(self.weights, self.center)

    def __call__(self, features: Float[Array, " features"]) -> Float[Array, " outputs"]:
        return linalg.matmul(self.weights, features - self.center) + self.level


class Tiled(eqx.Module):
    """A readout for each of `tiles` equal parts of the features: a stack, or one that all share."""

    linear: Linear
    tiles: int = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the block-diagonal matrix it amounts to."""
        *stack, outputs, features = self.linear.shape
        if stack not in ([], [self.tiles]):
            raise DataError(
                f"{self.tiles} tiles cannot have readouts of shape {self.linear.shape}."
            )
        return self.tiles * outputs, self.tiles * features

    def __call__(self, features: Float[Array, " features"]) -> Float[Array, " outputs"]:
        each = jax.vmap(Linear.__call__, (0 if len(self.linear.shape) > 2 else None, 0))
        return each(self.linear, features.reshape(self.tiles, -1)).ravel()
