"""Designs in whole runs."""

from designlab.exact.delta import exact_delta_design
from designlab.exact.design import exact_design
from designlab.exact.result import ExactDeltaDesign, ExactDesign

__all__ = ["ExactDeltaDesign", "ExactDesign", "exact_delta_design", "exact_design"]
