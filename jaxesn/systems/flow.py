"""An ordinary differential equation, sampled at equal times."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from ..checks import as_count, as_setting, default_float, require_shape
from .base import System, as_start, as_tree

VectorField = Callable[[Float[Array, " dim"]], Float[Array, " dim"]]


class Flow(System):
    """The map that follows dx/dt = `vector_field(x)` for a time `dt`.

    It integrates with diffrax's eighth-order Dormand–Prince method. By default the steps adapt, to
    a tolerance near rounding in the state and in its derivative; a fixed number of `substeps` is
    quicker, and the caller answers for its accuracy. A step that cannot be completed gives NaN.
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

    def subdivided(self, parts: int) -> "Flow":
        if parts == 1:
            return self
        substeps = None if self.substeps is None else math.ceil(self.substeps / parts)
        return Flow(self.vector_field, self.dt / parts, substeps=substeps, start=self.start)

    @eqx.filter_jit  # tracing diffrax is slow, and this way it is done once
    def _follow(self, x: Array, sign: int) -> Array:
        def rate(y: Array) -> Array:
            value = jnp.asarray(self.vector_field(y), y.dtype)
            require_shape(value, "The vector field's result", y.shape)
            return sign * value

        x = jnp.asarray(x, self.dt.dtype)
        return _follow(eqx.filter_closure_convert(rate, x), x, self.dt, substeps=self.substeps)


@eqx.filter_custom_jvp
def _follow(rate: VectorField, x: Array, dt: Array, *, substeps: int | None) -> Array:
    return _integrate(rate, x, dt, substeps, differentiable=False)


@_follow.def_jvp
def _follow_jvp(primals: tuple, tangents: tuple, *, substeps: int | None) -> tuple[Array, Array]:
    return eqx.filter_jvp(_integrate, primals, tangents, substeps=substeps, differentiable=True)


def _integrate(
    rate: VectorField, x: Array, dt: Array, substeps: int | None, differentiable: bool
) -> Array:
    """Only diffrax's bounded loops have derivatives in both modes, at ten times the cost."""
    import diffrax

    zero = jnp.zeros_like(dt)
    solver = diffrax.Dopri8(scan_kind="bounded" if differentiable else "lax")
    if substeps is not None:
        term, h = diffrax.ODETerm(lambda _time, y, _args: rate(y)), dt / substeps

        def substep(y: Array, _: None) -> tuple[Array, None]:
            state = solver.init(term, zero, h, y, None)
            return solver.step(term, zero, h, y, None, state, False)[0], None

        return lax.scan(substep, x, length=substeps)[0]
    limits, count = jnp.finfo(x.dtype), len(x)
    tolerance = 16 * float(limits.eps)
    size = jnp.maximum(jnp.abs(x).max(), dt * jnp.abs(rate(x)).max())
    # A state that dies away must not take its tolerance down to zero with it.
    floor = jnp.maximum(tolerance * jnp.where(size > 0, size, 1), limits.tiny / limits.eps)
    start, field, floor = x, rate, lax.stop_gradient(floor)
    if differentiable:
        # A state at rest would allow any step, so one tangent is carried along to have its say.
        probe = np.random.default_rng(0).normal(size=count).astype(x.dtype)
        start = jnp.concatenate([x, probe])
        floor = jnp.concatenate([jnp.full(count, floor), jnp.full(count, tolerance, x.dtype)])

        def field(y: Array) -> Array:
            slope, turn = jax.jvp(rate, (y[:count],), (y[count:],))
            return jnp.concatenate(
                [slope, jnp.nan_to_num(lax.stop_gradient(turn), posinf=0, neginf=0)]
            )

    # Time runs from 0 to 1, since diffrax would check a traced interval by a call to the host.
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(lambda _time, y, _args: dt * field(y)), solver, 0.0, 1.0, 1.0, start,
        stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=floor),
        adjoint=diffrax.DirectAdjoint() if differentiable else diffrax.ForwardMode(),
        max_steps=4095, throw=False,
    )  # fmt: skip
    end = solution.ys[0, :count]
    return jnp.where(solution.result == diffrax.RESULTS.successful, end, jnp.nan)
