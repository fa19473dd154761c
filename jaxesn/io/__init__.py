"""Model files and data tables."""

from ..data.timeline import Timeline
from .manifest import register
from .models import load, load_metadata, save
from .reading import read_table
from .tables import Table, Tables, write_table

__all__ = [
    "Table",
    "Tables",
    "Timeline",
    "load",
    "load_metadata",
    "read_table",
    "register",
    "save",
    "write_table",
]
