"""Newton's method for the fixed points of a function."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


class Newton(eqx.Module):
    """The iterates, from the start on, and how far the last is from being fixed: ‖f(x) − x‖."""

    path: Float[Array, "iterates dim"]
    residual: Float[Array, ""]

    @property
    def point(self) -> Float[Array, "*stack dim"]:
        return self.path[..., -1, :]


def newton(
    function: Callable[[Array], Array], start: Float[Array, " dim"], iterations: int = 30
) -> Newton:
    """Solve `function(x) = x`. Each step is cut back to the length that lowers the residual most,
    so the iterates never get worse, and stay put once rounding is reached."""
    fractions = jnp.array([1, 0.5, 0.2, 0.05, 0], start.dtype)

    def defect(x: Array) -> tuple[Array, Array]:
        value = function(x) - x
        return value, value

    def improve(x: Array, before: Array, _moving: Array) -> tuple[Array, Array, Array]:
        jacobian, value = jax.jacfwd(defect, has_aux=True)(x)
        change = jnp.nan_to_num(jnp.linalg.solve(jacobian, value), posinf=0, neginf=0)
        options = x[None] - jnp.outer(fractions, change)
        residuals = jnp.linalg.norm(jax.vmap(defect)(options)[0], axis=1)
        best = jnp.argmin(jnp.nan_to_num(residuals, nan=jnp.inf))
        return options[best], residuals[best], residuals[best] < before

    def advance(loop: tuple, _: None) -> tuple[tuple, Array]:
        loop = lax.cond(loop[2], improve, lambda *same: same, *loop)
        return loop, loop[0]

    first = start, jnp.array(jnp.inf, start.dtype), jnp.array(True)
    (_, residual, _), path = lax.scan(advance, first, length=iterations)
    return Newton(jnp.concatenate([start[None], path]), residual)
