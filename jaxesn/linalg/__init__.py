"""Linear algebra that the rest of the package shares."""

from .products import add_gram, combine, matmul
from .spectrum import spectral_radius, two_norm
from .triangles import cholesky, extend_triangle, regularize_triangle

__all__ = [
    "add_gram",
    "cholesky",
    "combine",
    "extend_triangle",
    "matmul",
    "regularize_triangle",
    "spectral_radius",
    "two_norm",
]
