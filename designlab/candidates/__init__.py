"""From tables, factors and models to the feature rows that the solvers work on."""

from designlab.candidates.candidates import Candidates

__all__ = ["Candidates"]
