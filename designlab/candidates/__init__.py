"""From tables, factors and models to the feature rows that the solvers work on."""

from designlab.candidates.candidates import Candidates
from designlab.files import read_table, write_table

__all__ = ["Candidates", "read_table", "write_table"]
