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

    def fold(
        self, function: Callable[..., tuple[Any, Any]], total: Any, extras: PyTree = None
    ) -> tuple[Any, Array, Any]:
        """Scan `function(total, rows, extra)` over the chunks of rows and of any `extras`.

        Gives the total, the final state, and the function's second results.
        """

        @jax.checkpoint
        def add(carry: tuple[Any, Array], item: tuple) -> tuple[tuple[Any, Array], Any]:
            state, rows = self.rows(carry[1], item[0])
            total, output = function(carry[0], rows, item[1])
            return (total, state), output

        (total, last), outputs = lax.scan(add, (total, self.initial_state()), (self.chunks, extras))
        return total, last, outputs


def accumulate(design: Design, solver: str, intercept: bool = True) -> tuple[Ridge, Array]:
    """The summary of all the rows, and the final state."""
    empty = SOLVERS[solver].init(*design.shape, design.initial_state().dtype, intercept)
    return design.fold(lambda summary, rows, _: (summary.update(rows), None), empty)[:2]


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
    point = (readout.weights.T, mean[n:])
    zero = jax.tree.map(jnp.zeros_like, point)

    def balance(design: Design, ridge: Array, fit: tuple, misfit: Callable, kept: Any) -> tuple:
        """How far the condition is from met, for the residuals `misfit(targets, guess, kept)`."""

        def add(total: Array, rows: Array, kept: Any) -> tuple[Array, Array]:
            mask = rows[:, -1:]
            features = rows[:, :n] - mask * mean[None, :n]
            guess = mask * fit[1][None] + linalg.matmul(features, fit[0])
            residual = misfit(rows[:, n:-1], guess, kept)
            both = jnp.concatenate([features, mask], axis=1)
            return total + linalg.matmul(residual.T, both).T, residual

        total, last, residuals = design.fold(
            add, jnp.zeros((n + 1, len(fit[1])), ridge.dtype), kept
        )
        return (total[:n] - ridge * fit[0], total[n]), last, residuals

    def stepped(fit: tuple, imbalance: tuple) -> tuple[Array, Array]:
        level = fit[1] + imbalance[1] / count if intercept else fit[1]
        return fit[0] + cho_solve((triangle, False), imbalance[0]), level

    # The residuals' rounding would be divided by the ridge, unless they are made orthogonal to the
    # states again and then kept as they are.
    imbalance, _, residuals = balance(design, ridge, point, lambda y, guess, _: y - guess, None)

    def project(loop: tuple, _: None) -> tuple[tuple, None]:
        penalty, imbalance, residuals = loop
        step = stepped(zero, imbalance)
        (slope, offset), _, residuals = balance(
            design, ridge, step, lambda _, g, r: r - g, residuals
        )
        return (penalty + ridge * step[0], (slope - penalty, offset), residuals), None

    residuals = lax.scan(project, (ridge * point[0], imbalance, residuals), length=2)[0][2]

    def condition(design: Design, ridge: Array, fit: tuple) -> tuple:
        def misfit(targets: Array, guess: Array, kept: Array) -> Array:
            return _valued(kept, targets - guess)

        return balance(design, ridge, fit, misfit, residuals)[:2]

    def refine(change: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        imbalance, moved = eqx.filter_jvp(condition, (*primals, point), (*tangents, change))[1]
        return stepped(change, imbalance), jnp.zeros_like(last) if moved is None else moved

    (weights, level), moved = lax.scan(refine, zero, length=_REFINEMENTS[solver])
    change = Linear(weights.T, jnp.zeros_like(readout.center), level)
    residual = summary.residual(readout)
    return (readout, last, residual), (change, moved[0], jnp.zeros_like(residual))


@jax.custom_jvp
def _valued(value: Array, like: Array) -> Array:
    """`value`, with the derivative of `like`."""
    return value


_valued.defjvp(lambda primals, tangents: (primals[0], tangents[1]))
