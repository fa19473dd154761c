"""A verification as one self-contained HTML page, and as JSON."""

from .page import write_report

__all__ = ["write_report"]
