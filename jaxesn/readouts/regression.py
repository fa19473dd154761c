"""A ridge regression over rows that are made on the fly, and its derivative."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, PyTree

from .. import linalg
from .linear import Linear
from .ridge import SOLVERS, Ridge

_REFINEMENTS = {"normal": 2, "qr": 4}


class Design(eqx.Module):
    """The rows of a regression, as a recipe: they are made a chunk at a time and never all held."""

    chunks: eqx.AbstractVar[PyTree]
    """What each chunk is made from, along the first axis."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of features and targets."""

    @abc.abstractmethod
    def initial_state(self) -> Array: ...

    @abc.abstractmethod
    def rows(self, state: Array, chunk: PyTree) -> tuple[Array, Float[Array, "rows width+1"]]:
        """The state after this chunk, and its rows as `Ridge` takes them."""

    def fold(self, function: Callable[[Any, Array], Any], total: Any) -> tuple[Any, Array]:
        """Reduce the chunks of rows with `function`. Also gives the final state."""

        @jax.checkpoint
        def add(carry: tuple[Any, Array], chunk: PyTree) -> tuple[tuple[Any, Array], None]:
            state, rows = self.rows(carry[1], chunk)
            return (function(carry[0], rows), state), None

        return lax.scan(add, (total, self.initial_state()), self.chunks)[0]


def accumulate(design: Design, solver: str, intercept: bool = True) -> tuple[Ridge, Array]:
    """The summary of all the rows, and the final state."""
    empty = SOLVERS[solver].init(*design.shape, design.initial_state().dtype, intercept)
    return design.fold(lambda summary, rows: summary.update(rows), empty)


@eqx.filter_custom_jvp
def regress(
    design: Design, ridge: Array, *, solver: str, intercept: bool
) -> tuple[Linear, Array, Array]:
    """The ridge solution, the design's final state, and the residual, which has no derivative."""
    summary, last = accumulate(design, solver, intercept)
    readout = summary.solve(ridge)
    return readout, last, summary.residual(readout)


@regress.def_jvp
def _regress_jvp(primals: tuple, tangents: tuple, *, solver: str, intercept: bool) -> tuple:
    """Differentiate the condition Xᵀ(Y − X W) = ridge W, rather than the factorisation.

    JAX's rule for QR divides by the triangle, which has no inverse where the states are dependent,
    and it is wrong at a small ridge. Solving with RᵀR squares the condition number, so the
    tangent is refined in further passes, each costing a rollout and no factorisation.
    """
    design, ridge = primals
    summary, last = accumulate(design, solver, intercept)
    triangle, projected = summary.factor(ridge)
    readout = summary.readout(triangle, projected)
    (count, mean), n = summary.totals(), summary.features

    def imbalance(design: Design, ridge: Array, weights: Array, level: Array) -> tuple:
        def add(total: Array, rows: Array) -> Array:
            mask = rows[:, -1:]
            features = rows[:, :n] - mask * mean[None, :n]
            residual = rows[:, n:-1] - mask * level[None] - linalg.matmul(features, weights)
            return total + linalg.matmul(residual.T, jnp.concatenate([features, mask], axis=1)).T

        total, last = design.fold(add, jnp.zeros((n + 1, len(level)), level.dtype))
        return total[:n] - ridge * weights, total[n], last

    point = (readout.weights.T, mean[n:])

    def refine(change: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        _, (slope, offset, moved) = eqx.filter_jvp(
            imbalance, (*primals, *point), (*tangents, *change)
        )
        level = change[1] + offset / count if intercept else change[1]
        moved = jnp.zeros_like(last) if moved is None else moved
        return (change[0] + cho_solve((triangle, False), slope), level), moved

    start = jax.tree.map(jnp.zeros_like, point)
    (weights, level), moved = lax.scan(refine, start, length=_REFINEMENTS[solver])
    change = Linear(weights.T, jnp.zeros_like(readout.center), level)
    residual = summary.residual(readout)
    return (readout, last, residual), (change, moved[0], jnp.zeros_like(residual))
