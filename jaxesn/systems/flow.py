"""An ordinary differential equation, sampled at equal times."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from ..checks import DataError, as_count, as_setting, default_float
from .base import System, as_start, as_tree

VectorField = Callable[[Float[Array, " dim"]], Float[Array, " dim"]]


class Flow(System):
    """The map that follows dx/dt = `vector_field(x)` for a time `dt`.

    It integrates with diffrax's eighth-order Dormand–Prince method. By default the steps adapt, to
    a tolerance near rounding; a fixed number of `substeps` is quicker, and the caller answers for
    its accuracy. To differentiate by the field's parameters, make it an Equinox module or a
    `jax.tree_util.Partial`.
    """

    vector_field: VectorField
    dt: Float[Array, ""]
    substeps: int | None = eqx.field(static=True)
    start: Float[Array, " dim"] | None

    def __init__(
        self,
        vector_field: VectorField,
        dt: ArrayLike,
        *,
        substeps: int | None = None,
        start: Any = None,
    ) -> None:
        self.vector_field = as_tree(vector_field)
        self.dt = jnp.asarray(as_setting(dt, "dt", default_float(), above=True))
        self.substeps = None if substeps is None else as_count(substeps, "substeps")
        self.start = as_start(start)

    def step(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        return self._follow(x, 1)

    def inverse(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        return self._follow(x, -1)

    def _follow(self, x: Array, sign: int) -> Array:
        import diffrax

        def rate(_time: Array, y: Array, _args: None) -> Array:
            value = jnp.asarray(self.vector_field(y), y.dtype)
            if value.shape != y.shape:
                raise DataError(f"The vector field turns shape {y.shape} into {value.shape}.")
            return sign * value

        x = jnp.asarray(x, self.dt.dtype)
        # Bounded loops are the ones that have both forward and reverse derivatives.
        term, solver = diffrax.ODETerm(rate), diffrax.Dopri8(scan_kind="bounded")
        zero = jnp.zeros_like(self.dt)
        if self.substeps is not None:
            h = self.dt / self.substeps

            def substep(y: Array, _: None) -> tuple[Array, None]:
                state = solver.init(term, zero, h, y, None)
                return solver.step(term, zero, h, y, None, state, False)[0], None

            return lax.scan(substep, x, length=self.substeps)[0]
        limits = jnp.finfo(x.dtype)
        tolerance = 16 * float(limits.eps)
        size = jnp.maximum(jnp.abs(x).max(), self.dt * jnp.abs(rate(zero, x, None)).max())
        floor = lax.stop_gradient(tolerance * jnp.where(size > 0, size, 1))
        solution = diffrax.diffeqsolve(
            term, solver, zero, self.dt, self.dt, x,
            stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=floor),
            adjoint=diffrax.DirectAdjoint(), max_steps=4095, throw=False,
        )  # fmt: skip
        return jnp.where(solution.result == diffrax.RESULTS.successful, solution.ys[0], jnp.nan)
