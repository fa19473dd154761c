"""What the systems with known equations share."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float

from .._backend.tracing import to_device
from ..checks import as_float, as_setting, default_float
from ..maps import Map


class System(Map):
    """A map given by equations. `start`, if known, is a point whose orbit finds the attractor."""

    start: eqx.AbstractVar[Float[Array, " dim"] | None]

    @property
    def dimension(self) -> int | None:
        return None if self.start is None else self.start.shape[-1]

    @abc.abstractmethod
    def inverse(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        """The point one step earlier."""


def as_tree(function: Callable) -> Callable:
    """The function as a pytree, so that what holds it passes through `jit` and `vmap`."""
    return function if isinstance(function, eqx.Module | Partial) else Partial(function)


@functools.cache
def with_count(function: Callable[..., Array], count: int) -> Callable[..., Array]:
    """The function with a static first argument. It is the same object each time, so that a second
    such system compiles nothing."""
    return functools.partial(function, count)


def as_start(start: Any) -> Array | None:
    return None if start is None else to_device(as_float(start, "start"))


def with_parameters(function: Callable[..., Array], **values: ArrayLike) -> Partial:
    """The function with its parameters bound as array leaves."""
    dtype = default_float()
    bound = {name: as_setting(value, name, dtype, low=-math.inf) for name, value in values.items()}
    return Partial(function, **to_device(bound))
