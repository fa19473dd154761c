"""Triangular factors: Cholesky's, and that of a QR factorisation as its rows arrive."""

import ctypes
import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..host import with_cpu_kernel
from ..threads import blas_threads


@functools.cache
def _routine(name: str) -> tuple[Callable[..., None], type]:
    """One of SciPy's LAPACK routines, and the type of its whole numbers.

    SciPy's Python wrappers keep the GIL, which stalls a search.
    """
    from scipy import LowLevelCallable
    from scipy.linalg import cython_lapack

    exported = LowLevelCallable.from_cython(cython_lapack, name)
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))
    routine = ctypes.CFUNCTYPE(None)(pointer(exported.function, exported.signature.encode()))
    return routine, integer_type(exported.signature)


def integer_type(signature: str) -> type:
    """That of the first argument in a routine's C signature. LAPACK is built with 32 bits or 64,
    and given the wrong ones it would overwrite memory."""
    first = signature.partition("(")[2].partition("*")[0].strip()
    if first == "int":
        return np.intc
    if first.endswith(("int64_t", "int64", "long long")):
        return np.int64
    raise RuntimeError(
        f"SciPy's LAPACK counts in {first!r}, whose width is not known. Set JAXESN_PURE_JAX=1."
    )


def _lapack(name: str, dtype: np.dtype, *arguments: int | np.ndarray) -> None:
    """Call with whole numbers and Fortran-ordered arrays. Bad shapes are the only failure."""
    routine, whole = _routine({"float32": "s", "float64": "d"}[dtype.name] + name)
    arrays = [np.asarray(x, whole) if isinstance(x, int) else x for x in (*arguments, 0)]
    routine(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))


def _extend(
    triangle: Float[Array, "n n"], rows: Float[Array, "k n"], *_used: Array
) -> Float[Array, "n n"]:
    return jnp.linalg.qr(jnp.concatenate([triangle, rows]), mode="r")


def _geqrt(triangle: np.ndarray, rows: np.ndarray, used: np.ndarray) -> None:
    """LAPACK's recursive QR, which unlike the one JAX calls stays quick on tall matrices."""
    n, rows = len(triangle), rows[: int(used)]
    parts = [triangle, rows] if len(rows) < n or triangle.any() else [rows]
    height, block = (
        sum(map(len, parts)),
        min(n, 8 if n < 64 else 32 if n < 600 else 64 if n < 1500 else 128),
    )
    stacked = np.empty((height, n), rows.dtype, order="F")
    for target, source in zip(np.split(stacked, [len(parts[0])]), parts, strict=False):
        for k in range(0, len(source), 128):  # a transpose in strips stays in the cache
            target[k : k + 128] = source[k : k + 128]
    reflectors, work = np.empty((2, block * n), rows.dtype)
    with blas_threads(4 * n):
        _lapack("geqrt", rows.dtype, height, n, block, stacked, height, reflectors, block, work)
    triangle[:] = np.triu(stacked[:n])


# A GPU's batched QR is made for tiny matrices, and is many times slower than a loop on ours.
extend_triangle = with_cpu_kernel(_extend, _geqrt, batches=False)
"""The upper triangle of the QR factorisation of `triangle` stacked on `rows`, of which those
after the first `used` are zero."""


def _tpqrt(triangle: np.ndarray, rows: np.ndarray) -> None:
    (m, n), top, bottom = rows.shape, np.asfortranarray(triangle), np.array(rows, order="F")
    block = min(n, 32)
    reflectors, work = np.empty((2, block * n), top.dtype)
    _lapack("tpqrt", top.dtype, m, n, n, block, top, n, bottom, m, reflectors, block, work)
    triangle[:] = top


merge_triangles = with_cpu_kernel(_extend, _tpqrt, batches=False)
"""`extend_triangle` by rows that end in an upper triangle, at a fifth of the cost on a CPU."""


def _cholesky(lower: Float[Array, "n n"]) -> Float[Array, "n n"]:
    return jnp.linalg.cholesky(jnp.where(jnp.tri(len(lower), dtype=bool), lower, lower.T))


def _potrf(lower: np.ndarray) -> None:
    from scipy.linalg import get_lapack_funcs

    if get_lapack_funcs("potrf", dtype=lower.dtype)(lower.T, overwrite_a=True)[1] != 0:
        lower.fill(np.nan)


cholesky = with_cpu_kernel(_cholesky, _potrf)
"""The lower Cholesky factor of the symmetric matrix with this lower triangle, or else NaN."""
