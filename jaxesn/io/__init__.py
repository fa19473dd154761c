"""Model files and data tables."""

from .manifest import register
from .models import load, load_metadata, save
from .tables import Table, read_table, write_table
from .timeline import Timeline

__all__ = [
    "Table",
    "Timeline",
    "load",
    "load_metadata",
    "read_table",
    "register",
    "save",
    "write_table",
]
