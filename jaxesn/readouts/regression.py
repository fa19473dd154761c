"""A ridge regression over rows that are made on the fly, and its derivatives."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int, PyTree

from .._backend import linalg
from .._backend.tracing import frozen, pick
from .linear import Linear
from .ridge import Ridge

Coefficients = tuple[Float[Array, "features targets"], Float[Array, " targets"]]
"""The weights, and the value at the features' mean."""


class Design(eqx.Module):
    """The rows of a regression, which are made a chunk at a time and never all held.

    Attributes:
        chunks: What each chunk is made from, along the first axis.
        counts: The samples in each chunk that are not padding. Any empty chunks come last.
        start: The state before the first chunk.
    """

    chunks: eqx.AbstractVar[PyTree]
    counts: eqx.AbstractVar[Int[Array, " chunks"]]
    start: eqx.AbstractVar[Float[Array, " size"]]

    @abc.abstractmethod
    def rows(
        self, state: Array, chunk: PyTree, count: Int[Array, ""]
    ) -> tuple[Array, Float[Array, "rows columns"], Int[Array, ""]]:
        """The state after this chunk, its rows as `Ridge` takes them, and how many are used."""

    def fold(
        self, function: Callable[..., tuple[Any, Any]], total: Any, extras: PyTree = None
    ) -> tuple[Any, Array, Any]:
        """Scan `function(total, rows, extra)` over the chunks of rows and of any `extras`.

        Gives the total, the final state, and the function's second results.
        """

        @jax.checkpoint
        def add(loop: tuple[Any, Array], item: tuple) -> tuple[tuple[Any, Array], Any]:
            (total, state), (chunk, count, extra) = loop, item
            state, rows, _ = self.rows(state, chunk, count)
            total, output = function(total, rows, extra)
            return (total, state), output

        items = self.chunks, self.counts, extras
        (total, last), outputs = lax.scan(add, (total, self.start), items)
        return total, last, outputs


def accumulate(design: Design, summary: Ridge) -> tuple[Ridge, Array]:
    """The summary with the design's rows added, and the final state. Neither has a derivative."""
    design = frozen(design)

    def add(index: Array, loop: tuple[Ridge, Array]) -> tuple[Ridge, Array]:
        summary, state = loop
        state, rows, used = design.rows(state, *pick((design.chunks, design.counts), index))
        return summary.update(rows, used), state

    chunks = jnp.sum(design.counts > 0, dtype=jnp.int32)
    return lax.fori_loop(jnp.int32(0), chunks, add, (frozen(summary), design.start))


class _Solved(NamedTuple):
    """A solution as plain numbers, with the factor R and the count of rows behind it."""

    coefficients: Coefficients
    last: Array
    center: Array
    triangle: Array
    rows: Array


def solve(
    design: Design, summary: Ridge, last: Array, ridge: Float[Array, ""]
) -> tuple[Linear, Array, Array]:
    """The ridge solution, from what `accumulate` gave for this design.

    Returns:
        The readout and the final state, with derivatives of any order by the design and the
        ridge; and the root mean square of each target's errors, which has none.
    """
    triangle, projected = summary.factor(frozen(ridge))
    readout, count = summary.readout(triangle, projected), summary.totals()[0]
    level = jnp.where(count > 0, readout.level, jnp.nan)
    solved = _Solved((readout.weights.T, level), last, readout.center, triangle, count)
    (weights, level), last = _solution(
        design, ridge, solved, refinements=summary.refinements, intercept=summary.intercept
    )
    return Linear(weights.T, readout.center, level), last, summary.residual(readout)


@eqx.filter_custom_jvp
def _solution(
    design: Design, ridge: Array, solved: _Solved, *, refinements: int, intercept: bool
) -> tuple[Coefficients, Array]:
    return solved.coefficients, solved.last


@_solution.def_jvp
def _solution_jvp(primals: tuple, tangents: tuple, *, refinements: int, intercept: bool) -> tuple:
    """Differentiate the condition Xᵀ(Y − X W) = ridge W, rather than the factorisation.

    JAX's rule for QR divides by the triangle, which has no inverse where the states are dependent,
    and it is wrong at a small ridge. Solving with RᵀR squares the condition number, so the
    tangent is refined in further passes, each costing a rollout and no factorisation. R only
    steers those passes, so it needs no derivative of its own, even for a Hessian.
    """
    design, ridge, solved = primals
    point, last = _solution(design, ridge, solved, refinements=refinements, intercept=intercept)
    residuals = _orthogonal_residuals(frozen(design), frozen(ridge), solved, intercept)

    def condition(design: Design, ridge: Array, fit: Coefficients) -> tuple:
        def misfit(targets: Array, guess: Array, kept: Array) -> Array:
            return _valued(kept, targets - guess)

        return _imbalance(design, ridge, solved.center, fit, misfit, residuals)[:2]

    def refine(change: Coefficients, _: None) -> tuple[Coefficients, Array]:
        changes = (*tangents[:2], change)
        imbalance, moved = eqx.filter_jvp(condition, (design, ridge, point), changes)[1]
        step = _newton_step(solved, imbalance, intercept)
        return jax.tree.map(jnp.add, change, step), jnp.zeros_like(last) if moved is None else moved

    change, moved = lax.scan(refine, jax.tree.map(jnp.zeros_like, point), length=refinements)
    return (point, last), (change, moved[0])


def _imbalance(
    design: Design, ridge: Array, center: Array, fit: Coefficients, misfit: Callable, kept: Any
) -> tuple[Coefficients, Array, Array]:
    """How far the condition is from met, for the residuals `misfit(targets, guess, kept)`.

    Also gives the design's final state, and those residuals.
    """
    (weights, level), width = fit, len(center)

    def add(total: Array, rows: Array, kept: Any) -> tuple[Array, Array]:
        mask = rows[:, -1:]
        features = rows[:, :width] - mask * center[None]
        guess = mask * level[None] + linalg.matmul(features, weights)
        residual = misfit(rows[:, width:-1], guess, kept)
        both = jnp.concatenate([features, mask], axis=1)
        return total + linalg.matmul(residual.T, both).T, residual

    blank = jnp.zeros((width + 1, len(level)), ridge.dtype)
    total, last, residuals = design.fold(add, blank, kept)
    return (total[:width] - ridge * weights, total[width]), last, residuals


def _newton_step(solved: _Solved, imbalance: Coefficients, intercept: bool) -> Coefficients:
    slope, offset = imbalance
    level = offset / solved.rows if intercept else jnp.zeros_like(offset)
    return cho_solve((solved.triangle, False), slope), level


def _orthogonal_residuals(design: Design, ridge: Array, solved: _Solved, intercept: bool) -> Array:
    """The solution's residuals, made orthogonal to the states again.

    Their rounding would otherwise be divided by the ridge.
    """

    def project(loop: tuple, _: None) -> tuple[tuple, None]:
        penalty, imbalance, residuals = loop
        step = _newton_step(solved, imbalance, intercept)
        (slope, offset), _last, residuals = _imbalance(
            design, ridge, solved.center, step, lambda _, guess, kept: kept - guess, residuals
        )
        return (penalty + ridge * step[0], (slope - penalty, offset), residuals), None

    point = solved.coefficients
    imbalance, _, residuals = _imbalance(
        design, ridge, solved.center, point, lambda targets, guess, _: targets - guess, None
    )
    return lax.scan(project, (ridge * point[0], imbalance, residuals), length=2)[0][2]


@jax.custom_jvp
def _valued(value: Array, like: Array) -> Array:
    """`value`, with the derivatives of `like`."""
    return value


_valued.defjvp(lambda primals, tangents: (_valued(*primals), tangents[1]))
