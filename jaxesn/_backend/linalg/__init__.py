"""Linear algebra that the rest of the package shares."""

from .measures import NORM, RADIUS, Measure, eigenvalues
from .products import FEW, add_gram, combine, matmul
from .spectrum import spectral_radius, two_norm
from .triangles import cholesky, extend_triangle, merge_triangles

__all__ = [
    "FEW",
    "NORM",
    "RADIUS",
    "Measure",
    "add_gram",
    "cholesky",
    "combine",
    "eigenvalues",
    "extend_triangle",
    "matmul",
    "merge_triangles",
    "spectral_radius",
    "two_norm",
]
