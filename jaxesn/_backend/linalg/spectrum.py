"""The spectral radius and 2-norm of a large matrix, on the host and in float64."""

from typing import Any

import numpy as np

from ..threads import blas_threads

_DENSE = 200  # below this size LAPACK is as quick as ARPACK
_POWER = 31  # odd, so that the eigenvalues ±λ stay apart


def spectral_radius(matrix: Any) -> float:
    """Largest modulus among the eigenvalues of a NumPy or SciPy matrix.

    Each strongly connected part is treated alone. A nilpotent pattern then gives exactly zero,
    where an eigensolver would return the noise of a Jordan block.
    """
    from scipy import sparse

    graph = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    graph.eliminate_zeros()
    _, labels = sparse.csgraph.connected_components(graph, connection="strong")
    radius = np.abs(graph.diagonal()[np.bincount(labels)[labels] == 1]).max(initial=0.0)
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        radius = max(radius, _connected_radius(graph[members][:, members]))
    return float(radius)


def _connected_radius(block: Any) -> float:
    from scipy.sparse import linalg

    size = block.shape[0]
    if block.nnz == size:  # one cycle: every eigenvalue has the same modulus
        return float(np.exp(np.log(np.abs(block.data)).mean()))
    if size > _DENSE:
        # A random matrix's eigenvalues crowd the rim of a disc, where ARPACK picks a wrong one.
        # A power of the matrix pulls them apart.
        matrix = block.toarray() if block.nnz > size**2 / 4 else block
        start = np.random.default_rng(0).normal(size=size)
        vector, growth = start / np.linalg.norm(start), 0.0
        for _ in range(_POWER):
            vector = matrix @ vector
            length = np.linalg.norm(vector)
            if length == 0:
                return 0.0
            vector, growth = vector / length, growth + np.log(length) / _POWER
        scaled = matrix / np.exp(growth)
        try:
            values = linalg.eigs(
                linalg.aslinearoperator(scaled) ** _POWER,
                k=6, ncv=30, v0=start, tol=1e-10, maxiter=100, return_eigenvectors=False,
            )  # fmt: skip
            return float(np.abs(values).max() ** (1 / _POWER) * np.exp(growth))
        except linalg.ArpackError:
            pass  # many eigenvalues share the largest modulus, as in an orthogonal matrix
    with blas_threads(size):
        return float(np.abs(np.linalg.eigvals(block.toarray())).max())


def two_norm(matrix: Any) -> float:
    """Largest singular value of a NumPy or SciPy matrix."""
    from scipy import sparse
    from scipy.sparse import linalg

    matrix = sparse.csr_array(matrix, dtype=np.float64)
    size = min(matrix.shape)
    if size <= _DENSE or matrix.nnz > size**2 / 4:
        return float(np.linalg.norm(matrix.toarray(), 2))
    if matrix.count_nonzero() == 0:
        return 0.0
    start = np.random.default_rng(0).normal(size=size)
    return float(linalg.svds(matrix, k=1, v0=start, tol=1e-7, return_singular_vectors=False)[0])
