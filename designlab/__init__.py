"""Optimal experimental designs, each with a proof of how good it is."""

from designlab.errors import DesignError, InfeasibleError, NotEstimableError, ToleranceWarning
