"""Cross-validating a ridge regression, from one rollout and one factorisation of each fold."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from .._backend import devices, linalg
from .._backend.tracing import frozen, pick
from ..readouts import SOLVERS, Ridge, solve
from ..reservoirs import Reservoir
from .regressions import Method, Rows, for_each_mask


def held_out_errors(
    reservoir: Reservoir,
    rows: Rows,
    ridges: Float[Array, " ridges"],
    folds: int,
    intercept: bool,
    solver: str,
) -> Float[Array, "ridges outputs"]:
    """The mean squared error of each target, on each fold in turn by a fit to the others.

    The folds are consecutive stretches with equally many of that target's rows.
    """
    length = len(rows.inputs)
    method = Method(jnp.int32(length), solver, length, intercept, padded=False)

    def errors(mask: Bool[Array, " time"]) -> Float[Array, "ridges outputs"]:
        design = method.design(reservoir, rows._replace(fitted=mask[:, None]))
        last, table, _ = design.rows(design.start, pick(design.chunks, 0), design.counts[0])
        width, outputs = design.shape
        order, count = jnp.nonzero(mask, size=length)[0], mask.sum()

        def rows_of(fold: Array) -> tuple[Array, Array]:
            """The fold's rows as `Ridge` takes them, and which times they are."""
            first, end = fold * count // folds, (fold + 1) * count // folds
            ranks = first + jnp.arange(length // folds + 1)
            own = jnp.where((ranks < end)[:, None], table[order[ranks]], 0)
            passed = jnp.cumsum(mask)
            return own, (passed > first) & (passed <= end)

        def summarize(fold: Array) -> Ridge:
            own = frozen(rows_of(fold)[0])
            empty = SOLVERS[solver].init(width, outputs, own.dtype, intercept)
            return empty.update(own, jnp.int32(len(own)))

        summaries = lax.map(summarize, jnp.arange(folds))

        def test(fold: Array) -> Array:
            def merge(ahead: Array, total: Ridge) -> Ridge:
                return total.merge(pick(summaries, (fold + ahead) % folds))

            rest = lax.fori_loop(2, folds, merge, pick(summaries, (fold + 1) % folds))
            own, held_out = rows_of(fold)
            # Only a derivative ever runs this design.
            others = method.design(reservoir, rows._replace(fitted=(mask & ~held_out)[:, None]))
            readouts = devices.map_over(lambda r: solve(others, rest, frozen(last), r)[0], ridges)
            features = own[:, :width] - readouts.center[:1]
            guesses = linalg.matmul(readouts.weights, features.T) + readouts.level[..., None]
            return jnp.sum(own[None, None, :, -1] * (guesses - own.T[None, width:-1]) ** 2, axis=-1)

        return lax.map(test, jnp.arange(folds)).sum(axis=0) / count.astype(table.dtype)

    if rows.fitted.shape[1] == 1:
        return errors(rows.fitted[:, 0])
    return for_each_mask(errors, rows.fitted.T, lambda squares, target: squares[:, target]).T
