"""Readouts that learn a row at a time: recursive least squares, and least mean squares."""

import abc
import dataclasses
import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from .._backend.linalg import matmul
from .._backend.tracing import is_concrete, staged
from .linear import Linear

_WOUND_UP = 1000


class Rule(eqx.Module):
    """`weights` for a one followed by the features, and how they learn."""

    weights: eqx.AbstractVar[Float[Array, "outputs columns"]]
    block: eqx.AbstractVar[int]
    """The most rows that `update` may be given."""

    @property
    def readout(self) -> Linear:
        return Linear(self.weights[:, 1:], jnp.zeros_like(self.weights[0, 1:]), self.weights[:, 0])

    def update(
        self, features: Float[Array, "rows features"], targets: Float[Array, "rows outputs"]
    ) -> tuple[Self, Float[Array, "rows outputs"]]:
        """Learn from each row in turn, unless its targets hold NaN. Also gives what was predicted
        for each row just before it was learned."""
        rows = jnp.pad(features, ((0, 0), (1, 0)), constant_values=1)
        return self._learn(rows, jnp.nan_to_num(targets), ~jnp.isnan(targets).any(axis=1))

    @abc.abstractmethod
    def _learn(
        self, rows: Array, targets: Array, known: Bool[Array, " rows"]
    ) -> tuple[Self, Array]:
        pass


class LMS(Rule):
    """W ← W + rate · error · row, over the row's squared length if it is to `normalize`."""

    weights: Float[Array, "outputs columns"]
    rate: Float[Array, ""]
    normalize: bool = eqx.field(static=True)
    block: int = eqx.field(static=True)

    def _learn(self, rows: Array, targets: Array, known: Array) -> tuple[Self, Array]:
        def advance(weights: Array, item: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            row, target, rate = item
            guess = matmul(weights, row)
            return weights + jnp.outer(rate * (target - guess), row), guess

        rates = jnp.where(known, self.rate, 0) / (jnp.sum(rows**2, axis=1) if self.normalize else 1)
        weights, guesses = lax.scan(advance, self.weights, (rows, targets, rates))
        return dataclasses.replace(self, weights=weights), guesses


class RLS(Rule):
    """The ridge solution for the rows so far, each weighed by `forgetting` to the power of its age.

    It keeps a square `root` of the inverse Gram matrix, which no rounding can make indefinite, and
    takes a block of rows in matrix products. Forgetting wears the ridge away too, until directions
    that the rows never excite overflow. So it is put back when they have grown a thousandfold.
    """

    weights: Float[Array, "outputs columns"]
    root: Float[Array, "columns columns"]
    ridge: Float[Array, ""]
    forgetting: Float[Array, ""] | None
    block: int = eqx.field(static=True)

    @classmethod
    def init(cls, features: int, outputs: int, ridge: Array, forgetting: Array) -> "RLS":
        dtype, block, most = ridge.dtype, 8, min(max(features // 6, 40), 128)
        if concrete := is_concrete(forgetting):  # a block's weights differ at most a hundredfold
            block = int(np.clip(math.log(100) / max(-math.log(forgetting), 1e-9), 1, most))
        # The intercept's penalty is too small to count, so that it is free as in `fit`.
        root = np.diag(np.append(np.finfo(dtype).eps ** -0.25, np.ones(features)).astype(dtype))
        fading = None if concrete and forgetting == 1 else forgetting
        return cls(
            weights=staged(np.zeros((outputs, features + 1), dtype)),
            root=staged(root) / ridge**0.5,
            ridge=ridge,
            forgetting=fading,
            block=block,
        )

    def _learn(self, rows: Array, targets: Array, known: Array) -> tuple[Self, Array]:
        scales = known.astype(rows.dtype)
        if self.forgetting is None:
            return self._absorb(rows, targets, scales)
        growth = self.forgetting ** (-jnp.cumsum(scales) / 2)
        new, guesses = self._absorb(rows, targets, scales * growth)
        new = dataclasses.replace(new, root=new.root * growth[-1])

        def restored() -> RLS:
            units = jnp.eye(len(self.root), dtype=rows.dtype)[1:]
            nothing = jnp.zeros((len(units), len(self.weights)), rows.dtype)
            return new._absorb(units, nothing, jnp.full(len(units), jnp.sqrt(self.ridge)))[0]

        wound_up = jnp.sum(new.root[1:] ** 2, axis=1).max() * self.ridge > _WOUND_UP
        return lax.cond(wound_up, restored, lambda: new), guesses

    def _absorb(self, rows: Array, targets: Array, scales: Array) -> tuple[Self, Array]:
        """Andrews' square-root update, for rows whose errors count `scales` times."""
        whitened, guesses = matmul(rows, self.root), matmul(rows, self.weights.T)
        scaled, one = scales[:, None] * whitened, jnp.eye(len(rows), dtype=rows.dtype)
        lower, inverse, basis = _factor(scaled)
        shrink = scaled / (lower + 1) if len(rows) == 1 else matmul(_inverted(lower + one), scaled)
        news = matmul(inverse, scales[:, None] * (targets - guesses))
        gains = matmul(self.root, basis)
        weights, root = self.weights + matmul(gains, news).T, self.root - matmul(gains, shrink)
        guesses += matmul(jnp.tril(matmul(whitened, basis), -1), news)
        return dataclasses.replace(self, weights=weights, root=root), guesses


def _inverted(lower: Array) -> Array:
    return solve_triangular(lower, jnp.eye(len(lower), dtype=lower.dtype), lower=True)


def _factor(rows: Float[Array, "k n"]) -> tuple[Array, Array, Float[Array, "n k"]]:
    """Lower triangular L with L Lᵀ = 1 + rows rowsᵀ, its inverse, and (L⁻¹ rows)ᵀ."""
    count, one = len(rows), jnp.eye(len(rows), dtype=rows.dtype)
    products = one + matmul(rows, rows.T)
    if count == 1:
        return jnp.sqrt(products), lax.rsqrt(products), rows.T * lax.rsqrt(products)

    def quickly() -> tuple[Array, Array, Array]:
        inverse = _inverted(lower := jnp.linalg.cholesky(products))
        return lower, inverse, matmul(inverse, rows).T

    def surely() -> tuple[Array, Array, Array]:
        q, r = jnp.linalg.qr(jnp.concatenate([rows.T, one]))
        signs = jnp.where(jnp.diag(r) < 0, -1, 1).astype(rows.dtype)[None]
        return r.T * signs, (q[-count:] * signs).T, q[:-count] * signs

    # Rows unlike any before them are so long that their products would drown the one.
    return lax.cond(jnp.trace(products) < jnp.finfo(rows.dtype).eps ** -0.4, quickly, surely)
