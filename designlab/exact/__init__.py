"""Designs in whole runs."""

from designlab.exact.design import exact_design
from designlab.exact.result import ExactDesign

__all__ = ["ExactDesign", "exact_design"]
