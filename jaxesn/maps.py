"""The discrete map: a system sampled in time, or a trained network running on its own."""

import abc
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ._backend import devices, rollouts
from ._backend.memory import require_room
from ._backend.pickling import Portable
from .checks import as_count, as_float, has_nonfinite, require_finite, require_precision
from .errors import DataError, NumericalError


class Map(Portable):
    """A rule that takes a point to the point one time step `dt` later."""

    dt: eqx.AbstractVar[Float[Array, ""]]

    @abc.abstractmethod
    def step(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]: ...

    @property
    def dimension(self) -> int | None:
        """The length of a point, if the map knows it."""
        return None

    def subdivided(self, parts: int) -> "Map | None":
        """The same motion in steps that are so many times shorter; None unless it is a flow."""
        return None

    def unguarded(self) -> "Map":
        """The same rule without any limits that hold its orbits in range."""
        return self

    def as_point(self, x: Any, name: str = "x0") -> Float[Array, " dim"]:
        """`x` as a checked point of this map."""
        require_precision(self.dt.dtype)
        point = as_float(x, name, self.dt.dtype)
        if point.ndim != 1 or self.dimension not in (None, len(point)):
            raise DataError(
                f"{name} must have shape ({self.dimension or 'dim'},), not {point.shape}. "
                "Use jax.vmap for several."
            )
        require_finite(point, name)
        return point


def orbit(
    system: Map, x0: Float[ArrayLike, " dim"], steps: int, *, discard: int = 0
) -> tuple[Float[Array, "steps dim"], Float[Array, " dim"]]:
    """The `steps` points that follow `x0`, and the last of them, from which to go on.

    `discard` steps are taken first and not kept, to let the orbit settle on its attractor.
    """
    steps, discard = as_count(steps, "steps"), as_count(discard, "discard", 0)
    x0 = system.as_point(x0)
    require_room(steps * len(x0), x0.dtype, "This orbit", "Take it in pieces")
    with devices.for_stepping((system, x0), len(x0)):
        points, last = _orbit(system, x0, steps, discard)
    if has_nonfinite(last):
        first = int(np.isfinite(np.asarray(points)).all(axis=1).argmin())
        raise NumericalError(
            f"The orbit is not finite from step {first} on: it escapes, or dt is too long for it."
        )
    return points, last


@eqx.filter_jit
def _orbit(system: Map, x0: Array, steps: int, discard: int) -> tuple[Array, Array]:
    def advance(x: Array, _: None) -> tuple[Array, Array]:
        x = system.step(x)
        return x, x

    if discard:
        x0 = jax.lax.fori_loop(0, discard, lambda _, x: system.step(x), x0)
    last, points = rollouts.scan(advance, x0, None, steps)
    return points, last
