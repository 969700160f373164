"""Tables on disk: CSV, TSV and xlsx."""

from designlab.files.reading import read_table
from designlab.files.writing import write_table

__all__ = ["read_table", "write_table"]
