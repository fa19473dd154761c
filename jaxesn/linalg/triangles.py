"""Triangular factors: Cholesky's, and that of a QR factorisation as its rows arrive."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .. import devices
from .host import with_cpu_kernel


def _geqrt(columns: np.ndarray) -> None:
    from scipy.linalg import get_lapack_funcs

    get_lapack_funcs("geqrt", dtype=columns.dtype)(96, columns.T, overwrite_a=True)


def _factor_padded(columns: Float[Array, "n k"]) -> Float[Array, "n k"]:
    triangle = jnp.linalg.qr(columns.T, mode="r")
    return jnp.pad(triangle.T, ((0, 0), (0, columns.shape[1] - len(columns))))


_factor_wide = with_cpu_kernel(_factor_padded, _geqrt)


def extend_triangle(
    triangle: Float[Array, "n n"], rows: Float[Array, "k n"]
) -> Float[Array, "n n"]:
    """The upper triangle of the QR factorisation of `triangle` stacked on `rows`."""
    stacked, width = jnp.concatenate([triangle, rows]), len(triangle)
    if width < devices.WIDE:
        return jnp.linalg.qr(stacked, mode="r")
    return jnp.triu(_factor_wide(stacked.T)[:, :width].T)


def _regularize(lower: Float[Array, "n n"], diagonal: Float[Array, " n"]) -> Float[Array, "n n"]:
    return extend_triangle(lower.T, jnp.diag(diagonal)).T


def _tpqrt(lower: np.ndarray, diagonal: np.ndarray) -> None:
    from scipy.linalg import get_lapack_funcs

    width = len(lower)
    get_lapack_funcs("tpqrt", dtype=lower.dtype)(
        width, min(width, 32), lower.T, np.diag(diagonal).T, overwrite_a=True, overwrite_b=True
    )


_regularize_lower = with_cpu_kernel(_regularize, _tpqrt)


def regularize_triangle(
    triangle: Float[Array, "n n"], diagonal: Float[Array, " n"]
) -> Float[Array, "n n"]:
    """`extend_triangle` by a diagonal matrix, at a fifth of the cost on a CPU."""
    return _regularize_lower(triangle.T, diagonal).T


def _cholesky(lower: Float[Array, "n n"]) -> Float[Array, "n n"]:
    return jnp.linalg.cholesky(jnp.where(jnp.tri(len(lower), dtype=bool), lower, lower.T))


def _potrf(lower: np.ndarray) -> None:
    from scipy.linalg import get_lapack_funcs

    if get_lapack_funcs("potrf", dtype=lower.dtype)(lower.T, overwrite_a=True)[1] != 0:
        lower.fill(np.nan)


cholesky = with_cpu_kernel(_cholesky, _potrf)
"""The lower Cholesky factor of the symmetric matrix with this lower triangle; NaN if it has none."""
