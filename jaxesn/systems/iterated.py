"""Systems in discrete time."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend.tracing import to_device
from ..checks import as_setting, default_float, require_shape
from ..errors import DataError
from .base import System, as_start, as_tree, with_parameters

Rule = Callable[[Float[Array, " dim"]], Float[Array, " dim"]]


class Iterated(System):
    """The map x ← `function(x)`, with its `inverse` if there is one."""

    function: Rule
    backward: Rule | None
    dt: Float[Array, ""]
    start: Float[Array, " dim"] | None

    def __init__(
        self, function: Rule, inverse: Rule | None = None, *, dt: ArrayLike = 1.0, start: Any = None
    ) -> None:
        self.function = as_tree(function)
        self.backward = None if inverse is None else as_tree(inverse)
        self.dt = to_device(as_setting(dt, "dt", default_float(), above=True))
        self.start = as_start(start)

    def step(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        return self._apply(self.function, x)

    def inverse(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        if self.backward is None:
            raise DataError("This map has no inverse. Give Iterated one, or work along an orbit.")
        return self._apply(self.backward, x)

    def _apply(self, rule: Rule, x: Array) -> Array:
        x = jnp.asarray(x, self.dt.dtype)
        result = jnp.asarray(rule(x), x.dtype)
        require_shape(result, "The map's result", x.shape)
        return result


def _henon(point: Array, a: Array, b: Array) -> Array:
    x, y = point
    return jnp.stack([1 - a * x**2 + y, b * x])


def _henon_inverse(point: Array, a: Array, b: Array) -> Array:
    x, y = point
    return jnp.stack([y / b, x - 1 + a * (y / b) ** 2])


def henon(*, a: ArrayLike = 1.4, b: ArrayLike = 0.3) -> Iterated:
    """(x, y) ← (1 − ax² + y, bx) (Hénon, 1976)."""
    forward, backward = (with_parameters(rule, a=a, b=b) for rule in (_henon, _henon_inverse))
    return Iterated(forward, backward, start=np.zeros(2, default_float()))


def _rotate(point: Array, first: Array, second: Array) -> Array:
    angles, x, y = jnp.stack([first, second]), point[::2], point[1::2]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.stack([cos * x - sin * y, sin * x + cos * y], axis=1).ravel()


def torus(first: ArrayLike = 0.7, second: ArrayLike = 3**0.5) -> Iterated:
    """A quasi-periodic example: the planes (x₀, x₁) and (x₂, x₃) each turn by an angle a step.

    An orbit fills a torus. To see both turns, observe a sum such as x₀ + x₂.
    """
    forward = with_parameters(_rotate, first=first, second=second)
    backward = with_parameters(_rotate, first=-1 * first, second=-1 * second)
    return Iterated(forward, backward, start=np.array([1, 0, 1, 0], default_float()))
