"""All the evidence that a model has learned the dynamics, gathered and judged."""

from .evidence import Evidence, Reference
from .findings import Finding, Status
from .result import Verification, verify
from .shapes import Shapes, shapes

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
