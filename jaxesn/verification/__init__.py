"""All the evidence that a model has learned the dynamics, gathered and judged."""

from .evidence import Evidence, Reference, Shapes, shapes
from .findings import Finding, Status
from .result import Verification, verify

__all__ = [
    "Evidence",
    "Finding",
    "Reference",
    "Shapes",
    "Status",
    "Verification",
    "shapes",
    "verify",
]
