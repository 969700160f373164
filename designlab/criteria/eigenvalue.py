"""E: the information in the direction that is estimated worst."""

from typing import Any

import numpy as np

from designlab.checks import Floats
from designlab.criteria.criterion import Criterion, require_every_parameter
from designlab.criteria.exchange import WORST_DIRECTION, Exchange
from designlab.criteria.objective import ConeForm, Dual, Objective, WorstOfDirections
from designlab.linalg import Information
from designlab.models.candidate_set import CandidateSet
from designlab.rows.space import Space


class SmallestEigenvalue(WorstOfDirections):
    """φ = the smallest eigenvalue of M, with the polar trace(N), in the caller's coordinates."""

    description = "E"

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        size = float(np.linalg.norm(space.span.whitener, 2))
        self.contrasts, self.unit = space.span.whitener / size, size**-2

    def information(self, matrix: Information) -> float:
        if matrix.basis is not None:
            return 0.0
        # The largest eigenvalue of M⁻¹ is accurate even when the smallest of M would not be.
        return float(np.linalg.norm(self.contrasts @ matrix.root, 2)) ** -2

    def polar(self, dual: Dual) -> float:
        return float(np.square(dual.witness @ self.contrasts.T).sum())

    def cone_form(self, cp: Any, matrix: Any, basis: Floats) -> ConeForm:
        contrasts, level = self.contrasts @ basis, cp.Variable()
        shape = contrasts.T @ contrasts / np.linalg.norm(contrasts, 2) ** 2
        return ConeForm(cp.Maximize(level), [matrix - level * shape >> 0], self.dual_from)

    def exchange(self) -> Exchange:
        return Exchange(WORST_DIRECTION, self.contrasts)


class EOptimal(Criterion):
    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        require_every_parameter(space, "E")
        return SmallestEigenvalue(space)
