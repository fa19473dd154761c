"""Nonlinear vector autoregression: the next-generation reservoir."""

import dataclasses
import functools
import itertools
import math
import operator

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from ..checks import as_count, as_dtype
from ..errors import DataError
from .base import Reservoir

_MOST = 200_000  # features


class NVAR(Reservoir):
    """Products of delayed inputs, with nothing random (Gauthier and others, "Next generation
    reservoir computing").

    The state is the recent inputs, newest first. The readout sees `taps` of them, `stride` steps
    apart, and all their products of up to `order` factors. Build one with `of`.
    """

    channels: int = eqx.field(static=True)
    taps: int = eqx.field(static=True)
    order: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)
    precision: str = eqx.field(static=True)

    def __check_init__(self) -> None:
        if self.width > _MOST:
            raise DataError(
                f"{self.taps} taps of {self.channels} channels have {self.width:,} products up to "
                f"order {self.order}; the limit is {_MOST:,}. Lower one of them, or use Local."
            )

    @classmethod
    def of(
        cls,
        inputs: int = 1,
        *,
        taps: int = 2,
        order: int = 2,
        stride: int = 1,
        dtype: DTypeLike | None = None,
    ) -> "NVAR":
        given = {"inputs": inputs, "taps": taps, "order": order, "stride": stride}
        channels, taps, order, stride = (as_count(value, name) for name, value in given.items())
        return cls(channels, taps, order, stride, as_dtype(dtype).name)

    @property
    def inputs(self) -> int:
        return self.channels

    @property
    def size(self) -> int:
        return self.channels * ((self.taps - 1) * self.stride + 1)

    @property
    def width(self) -> int:
        return math.comb(self.channels * self.taps + self.order, self.order) - 1

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.precision)

    @property
    def lipschitz(self) -> float:
        return float(self.taps > 1)

    @property
    def input_lipschitz(self) -> float:
        return 1.0

    def sibling(self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0) -> "NVAR":
        """Nothing here is random, so a larger one has another tap."""
        return dataclasses.replace(self, taps=self.taps + (size > self.size))

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        taps = state.reshape(-1, self.channels)[:: self.stride].ravel()
        # A product of fewer factors is filled up with ones, so that all are made in one pass.
        padded = jnp.append(taps, jnp.ones(1, taps.dtype))
        factors = (
            padded.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for places in _factors(len(taps), self.order)
        )
        return functools.reduce(operator.mul, factors)

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        return jnp.concatenate([u, state[: -self.channels]])


@functools.cache
def _factors(count: int, order: int) -> np.ndarray:
    """`(order, products)` places among `count` values, by degree. The place `count` means one."""
    products = [
        (*places, *[count] * (order - degree))
        for degree in range(1, order + 1)
        for places in itertools.combinations_with_replacement(range(count), degree)
    ]
    return np.array(products, np.int32).T
