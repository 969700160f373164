"""Tables on disk: CSV, TSV and xlsx."""

from designlab.files.atomic import replacing
from designlab.files.reading import read_table
from designlab.files.spelling import as_written
from designlab.files.writing import write_table

__all__ = ["as_written", "read_table", "replacing", "write_table"]
