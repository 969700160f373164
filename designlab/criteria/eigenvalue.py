"""E: the information in the direction that is estimated worst."""

import numpy as np

from designlab.criteria.objective import Criterion, Dual, Objective
from designlab.criteria.trace import require_every_parameter
from designlab.linalg import Information
from designlab.rows.inputs import Inputs
from designlab.rows.space import Space


class SmallestEigenvalue(Objective):
    """φ = the smallest eigenvalue of M, with the polar trace(N), in the caller's coordinates."""

    description = "E"

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._unit = float(np.linalg.norm(space.span.whitener, 2))
        self.contrasts = space.span.whitener / self._unit

    def information(self, matrix: Information) -> float:
        if matrix.basis is not None:
            return 0.0
        # The largest eigenvalue of M⁻¹ is accurate even when the smallest of M would not be.
        return float(np.linalg.norm(self.contrasts @ matrix.root, 2)) ** -2

    def polar(self, dual: Dual) -> float:
        return float(np.square(dual.witness @ self.contrasts.T).sum())

    def value(self, information: float) -> float:
        return information / self._unit**2


class EOptimal(Criterion):
    def _bind(self, inputs: Inputs, space: Space, constrained: bool) -> Objective:
        require_every_parameter(space, "E")
        return SmallestEigenvalue(space)
