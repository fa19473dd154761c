"""A square matrix, stored so that its product with a vector is quick."""

import abc
import functools
import operator
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from .._backend import linalg
from .._backend.tracing import array_module, is_concrete, staged
from ..checks import as_float, require_finite, require_shape
from ..errors import DataError

_UNROLLED = 32  # adding more rows than this one by one costs more to compile than it saves


class Weights(eqx.Module):
    """A square matrix whose entries are `values`."""

    values: eqx.AbstractVar[Float[Array, "width size"]]

    @property
    def size(self) -> int:
        return self.values.shape[-1]

    @abc.abstractmethod
    def mv(self, x: Float[Array, " size"]) -> Float[Array, " size"]:
        """The product of the matrix and `x`."""

    @abc.abstractmethod
    def _on_host(self) -> Any:
        """The matrix for SciPy, sparse if it is."""

    def as_matrix(self) -> Float[Array, "size size"]:
        return jax.vmap(self.mv, out_axes=1)(jnp.eye(self.size, dtype=self.values.dtype))

    def spectral_radius(self) -> Float[Array, ""]:
        """The largest modulus of an eigenvalue. Its derivative costs a dense factorisation."""
        return linalg.RADIUS(self, type(self)._on_host, type(self).as_matrix)

    def norm(self) -> Float[Array, ""]:
        """The largest singular value. Its derivative costs a dense factorisation."""
        return linalg.NORM(self, type(self)._on_host, type(self).as_matrix)

    def divided_by(self, divisor: Any) -> Self:
        xp = array_module(self.values, divisor)
        values = xp.asarray(self.values) / xp.asarray(divisor)
        return eqx.tree_at(lambda weights: weights.values, self, values)


class Dense(Weights):
    """Every entry."""

    values: Float[Array, "size size"]

    def __check_init__(self) -> None:
        require_shape(self.values, "A dense matrix", (self.size, self.size))

    def mv(self, x: Float[Array, " size"]) -> Float[Array, " size"]:
        if self.size > linalg.FEW:
            return linalg.matmul(self.values, x)
        return linalg.combine(self.values.T, x)

    def _on_host(self) -> Any:
        return self.values


class SparseRows(Weights):
    """Row i holds `values[:, i]` at `columns[:, i]`. Short rows are padded with zeros."""

    values: Float[Array, "width size"]
    columns: Int[Array, "width size"]

    def __check_init__(self) -> None:
        require_shape(self.columns, "columns", (len(self.values), self.size))
        require_shape(self.values, "values", self.columns.shape)
        if is_concrete(self.columns):  # `mv` reads memory at these indices unchecked
            columns = np.asarray(self.columns)
            if columns.dtype.kind != "i" or columns.min() < 0 or columns.max() >= self.size:
                raise DataError(f"columns must be whole numbers from 0 to {self.size - 1}.")

    def mv(self, x: Float[Array, " size"]) -> Float[Array, " size"]:
        def take(columns: Array) -> Array:
            at = jnp.asarray(x).at[columns]
            return at.get(mode="promise_in_bounds", wrap_negative_indices=False)

        if len(self.values) > _UNROLLED:
            return (self.values * take(self.columns)).sum(axis=0)
        return _sum_of_products(self.values, [take(columns) for columns in self.columns])

    def _on_host(self) -> Any:
        return _scipy_rows(self.values, self.columns)


class Diagonals(Weights):
    """Row i holds `values[k, i]` at column `(i + offsets[k]) % size`: slices, with no gather."""

    values: Float[Array, "width size"]
    offsets: tuple[int, ...] = eqx.field(static=True)

    def __check_init__(self) -> None:
        require_shape(self.values, "values", (len(self.offsets), self.size))
        if not all(0 <= offset < self.size for offset in self.offsets):
            raise DataError(f"offsets must lie from 0 to {self.size - 1}, not be {self.offsets}.")

    def mv(self, x: Float[Array, " size"]) -> Float[Array, " size"]:
        wrapped = jnp.concatenate([x, x[: max(self.offsets)]])
        return _sum_of_products(self.values, [wrapped[k : k + self.size] for k in self.offsets])

    def _on_host(self) -> Any:
        return _scipy_rows(self.values, np.add.outer(self.offsets, range(self.size)) % self.size)


def _sum_of_products(left: Array, right: Sequence[Array]) -> Array:
    # Term by term, since a reduction over a stacked axis would not fuse with the activation.
    return functools.reduce(operator.add, map(operator.mul, left, right, strict=True))


def _scipy_rows(values: Any, columns: Any) -> Any:
    from scipy import sparse

    width, size = values.shape
    rows = np.tile(np.arange(size), width)
    return sparse.coo_array((values.ravel(), (rows, columns.ravel())), shape=(size, size))


def from_matrix(matrix: Any, dtype: DTypeLike | None = None) -> Weights:
    """Store a NumPy, SciPy or JAX matrix. A mostly zero one from the host is stored sparse."""
    from scipy import sparse

    if isinstance(matrix, Weights):
        return matrix
    if not sparse.issparse(matrix):
        matrix = as_float(matrix, "recurrent", dtype)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise DataError(f"recurrent must be a square matrix, not of shape {matrix.shape}.")
    size = matrix.shape[0]
    if not sparse.issparse(matrix):
        require_finite(matrix, "recurrent")
        if isinstance(matrix, jax.Array) or np.count_nonzero(matrix, axis=1).max() * 8 > size:
            return Dense(matrix)
    rows = sparse.csr_array(matrix)
    data = as_float(rows.data, "recurrent", dtype)
    require_finite(data, "recurrent")
    counts = np.diff(rows.indptr)
    if counts.max() * 2 > size:
        return Dense(rows.toarray().astype(data.dtype))
    row = np.repeat(np.arange(size), counts)
    place = np.arange(len(row)) - rows.indptr[row]
    values = np.zeros((max(counts.max(), 1), size), data.dtype)
    columns = np.zeros(values.shape, np.int32)
    values[place, row], columns[place, row] = data, rows.indices
    return SparseRows(staged(values), staged(columns))


def pad_to_common_width[Tree](trees: Sequence[Tree]) -> list[Tree]:
    """Pad the `SparseRows` in reservoirs or models to one width, so that they stack for `vmap`."""

    def is_sparse(node: Any) -> bool:
        return isinstance(node, SparseRows)

    found = filter(is_sparse, jax.tree.leaves(list(trees), is_leaf=is_sparse))
    width = max((len(weights.values) for weights in found), default=0)

    def pad(node: Any) -> Any:
        if not is_sparse(node):
            return node
        return jax.tree.map(lambda array: jnp.pad(array, ((0, width - len(array)), (0, 0))), node)

    return jax.tree.map(pad, list(trees), is_leaf=is_sparse)
