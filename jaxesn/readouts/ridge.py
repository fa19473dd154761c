"""Ridge regression from rows that arrive in chunks, in memory that does not grow with them."""

import abc
import dataclasses
import math
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from .._backend import linalg
from .._backend.tracing import is_concrete
from ..checks import require_choice
from .linear import Linear


class Ridge(eqx.Module):
    """A summary of the rows so far, from which the solution for any ridge follows.

    It minimises ‖targets − features W − c‖² + ridge ‖W‖², with c = 0 if there is no intercept.
    A row is `[features, targets, 1]`, or all zeros if it is masked.
    """

    features: eqx.AbstractVar[int]
    intercept: eqx.AbstractVar[bool]
    refinements: eqx.AbstractClassVar[int]
    """Passes that a derivative needs to be as precise as the solution."""

    @classmethod
    @abc.abstractmethod
    def init(
        cls, features: int, targets: int, dtype: DTypeLike, intercept: bool = True
    ) -> Self: ...

    @abc.abstractmethod
    def update(self, rows: Float[Array, "rows columns"], used: Int[Array, ""]) -> Self:
        """The summary with these rows too. Those after the first `used` must be masked."""

    @abc.abstractmethod
    def merge(self, other: Self) -> Self:
        """The summary of both one's rows and the other's."""

    @abc.abstractmethod
    def totals(self) -> tuple[Float[Array, ""], Float[Array, " width"]]:
        """The number of rows, and the mean taken off them: zero without an intercept."""

    @abc.abstractmethod
    def factor(self, ridge: Array) -> tuple[Float[Array, "n n"], Float[Array, "n targets"]]:
        """Upper triangular R with RᵀR = XᵀX + ridge, and R⁻ᵀXᵀY, for centred X and Y."""

    @abc.abstractmethod
    def residual(self, readout: Linear) -> Float[Array, " targets"]:
        """The root mean square of a solution's errors over the rows."""

    def solve(self, ridge: Array) -> Linear:
        return self.readout(*self.factor(ridge))

    def readout(self, triangle: Array, projected: Array) -> Linear:
        """The solution, from the result of `factor`."""
        weights = solve_triangular(triangle, projected).T
        mean, n = self.totals()[1], self.features
        return Linear(weights, mean[:n], mean[n:])


class NormalEquations(Ridge):
    """Sums of products, solved by Cholesky. Quick, but blind to a ridge below their rounding."""

    refinements: ClassVar[int] = 2

    gram: Float[Array, "columns columns"]
    features: int = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)

    @classmethod
    def init(cls, features: int, targets: int, dtype: DTypeLike, intercept: bool = True) -> Self:
        return cls(
            gram=jnp.zeros((features + targets + 1,) * 2, dtype),
            features=features,
            intercept=intercept,
        )

    def update(self, rows: Float[Array, "rows columns"], used: Int[Array, ""]) -> Self:
        return dataclasses.replace(self, gram=linalg.add_gram(self.gram, rows, used))

    def merge(self, other: Self) -> Self:
        return dataclasses.replace(self, gram=self.gram + other.gram)

    def totals(self) -> tuple[Float[Array, ""], Float[Array, " width"]]:
        count, sums = self.gram[-1, -1], self.gram[-1, :-1]
        return count, sums / count if self.intercept else jnp.zeros_like(sums)

    def factor(self, ridge: Array) -> tuple[Float[Array, "n n"], Float[Array, "n targets"]]:
        (count, mean), n = self.totals(), self.features
        centered = self.gram[:-1, :n] - jnp.outer(count * mean, mean[:n])
        regular = centered[:n] + ridge * jnp.eye(n, dtype=centered.dtype)
        lower = linalg.cholesky(regular)
        return lower.T, solve_triangular(lower, centered[n:].T, lower=True)

    def residual(self, readout: Linear) -> Float[Array, " targets"]:
        error = jnp.concatenate([_error_map(readout), readout.intercept[:, None]], axis=1)
        lower = jnp.sum(linalg.matmul(error, self.gram) * error, axis=1)
        squares = 2 * lower - linalg.matmul(error**2, jnp.diag(self.gram))
        return jnp.sqrt(jnp.maximum(squares, 0) / self.gram[-1, -1])


class QR(Ridge):
    """The triangle of a QR factorisation. It resolves a ridge down to the square of rounding."""

    refinements: ClassVar[int] = 4

    triangle: Float[Array, "width width"]
    count: Float[Array, ""]
    mean: Float[Array, " width"]
    features: int = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)

    @classmethod
    def init(cls, features: int, targets: int, dtype: DTypeLike, intercept: bool = True) -> Self:
        zeros = jnp.zeros((features + targets,) * 2, dtype)
        return cls(
            triangle=zeros, count=zeros[0, 0], mean=zeros[0], features=features, intercept=intercept
        )

    def update(self, rows: Float[Array, "rows columns"], used: Int[Array, ""]) -> Self:
        values, mask = rows[:, :-1], rows[:, -1]
        added, own = mask.sum(), self.mean
        if self.intercept:
            # Centring first keeps the factorisation's rounding below that of the states themselves.
            own = linalg.matmul(mask, rows)[:-1] / jnp.maximum(added, 1)
            values = values - jnp.outer(mask, own)
        moved, step = self._recentered(added, own)
        triangle = linalg.extend_triangle(self.triangle, jnp.concatenate([step, values]), used + 1)
        return dataclasses.replace(moved, triangle=triangle)

    def merge(self, other: Self) -> Self:
        moved, step = self._recentered(other.count, other.mean)
        triangle = linalg.merge_triangles(self.triangle, jnp.concatenate([step, other.triangle]))
        return dataclasses.replace(moved, triangle=triangle)

    def _recentered(self, added: Array, mean: Array) -> tuple[Self, Float[Array, "1 width"]]:
        """The totals with more rows, and a row that accounts for the step between the two means."""
        share = added / jnp.maximum(self.count + added, 1)
        step = lax.stop_gradient(jnp.sqrt(self.count * share)) * (mean - self.mean)
        moved = self.mean + share * (mean - self.mean)
        return dataclasses.replace(self, count=self.count + added, mean=moved), step[None]

    def totals(self) -> tuple[Float[Array, ""], Float[Array, " width"]]:
        return self.count, self.mean

    def factor(self, ridge: Array) -> tuple[Float[Array, "n n"], Float[Array, "n targets"]]:
        n, limits = self.features, jnp.finfo(self.triangle.dtype)
        # Below this floor the solution would be fitted to rounding errors.
        floor = limits.eps**2 * jnp.sum(self.triangle[:, :n] ** 2) / n + limits.tiny / limits.eps
        root = jnp.sqrt(jnp.maximum(ridge, lax.stop_gradient(floor)))
        diagonal = jnp.where(jnp.arange(len(self.triangle)) < n, root, 1)
        triangle = linalg.merge_triangles(self.triangle, jnp.diag(diagonal))
        return triangle[:n, :n], triangle[:n, n:]

    def residual(self, readout: Linear) -> Float[Array, " targets"]:
        return jnp.sqrt(self.squares(readout) / self.count)

    def squares(self, readout: Linear) -> Float[Array, " targets"]:
        """The sum of a readout's squared errors over the rows, whatever it was fitted on."""
        errors = linalg.matmul(self.triangle, _error_map(readout).T)
        offset = readout(self.mean[: self.features]) - self.mean[self.features :]
        return jnp.sum(errors**2, axis=0) + self.count * offset**2


def _error_map(readout: Linear) -> Float[Array, "targets width"]:
    """Takes a centred row to the readout's error on it."""
    weights = readout.weights
    return jnp.concatenate([weights, -jnp.eye(len(weights), dtype=weights.dtype)], axis=1)


SOLVERS: dict[str, type[Ridge]] = {"normal": NormalEquations, "qr": QR}


def choose_solver(
    solver: str, ridge: Any, rows: int, features: int, dtype: DTypeLike, bounded: bool
) -> str:
    """The named solver, or for `"auto"` the normal equations where they are safe and else QR.

    With features in [−1, 1], rounding moves the Gram matrix by about eps · rows · √features in
    norm. A ridge a hundred times that keeps predictions within 1% of the residual.
    """
    require_choice(solver, "solver", ("auto", *SOLVERS))
    if solver != "auto":
        return solver
    safe = 100 * float(np.finfo(dtype).eps) * rows * math.sqrt(features)
    return (
        "normal" if bounded and is_concrete(ridge) and np.min(np.asarray(ridge)) >= safe else "qr"
    )
