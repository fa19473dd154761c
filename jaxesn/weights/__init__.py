"""Recurrent weights: how they are stored, drawn and scaled."""

from .draw import DISTRIBUTIONS, TOPOLOGIES, draw
from .storage import Dense, Diagonals, SparseRows, Weights, from_matrix, pad_to_common_width

__all__ = [
    "DISTRIBUTIONS",
    "TOPOLOGIES",
    "Dense",
    "Diagonals",
    "SparseRows",
    "Weights",
    "draw",
    "from_matrix",
    "pad_to_common_width",
]
