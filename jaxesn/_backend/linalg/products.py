"""Matrix products, always at full precision: GPUs default to TF32 and TPUs to bfloat16."""

import functools
import operator

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..host import with_cpu_kernel

matmul = functools.partial(jnp.matmul, precision="highest")
FEW = 8


def combine(rows: Float[Array, "k n"], coefficients: Float[Array, " k"]) -> Float[Array, " n"]:
    """`coefficients @ rows`. A few rows are added one by one, which fuses with what follows."""
    if len(rows) > FEW:
        return matmul(coefficients, rows)
    return functools.reduce(operator.add, map(operator.mul, rows, coefficients, strict=True))


def _add_gram(
    gram: Float[Array, "n n"], rows: Float[Array, "k n"], _used: Int[Array, ""]
) -> Float[Array, "n n"]:
    return gram + jnp.tril(matmul(rows.T, rows))


def _syrk(gram: np.ndarray, rows: np.ndarray, used: np.ndarray) -> None:
    from scipy.linalg import get_blas_funcs

    # The transposes are the same memory in Fortran's order, so nothing is copied.
    syrk = get_blas_funcs("syrk", dtype=gram.dtype)
    syrk(1.0, rows[: max(int(used), 1)].T, beta=1.0, c=gram.T, overwrite_c=True)


add_gram = with_cpu_kernel(_add_gram, _syrk)
"""Add `rows.T @ rows` to the lower triangle of `gram`. Rows after the first `used` are zero."""
