"""The central path of D, Ds and sums of variances."""

import numpy as np
from scipy.linalg import lapack

from designlab.checks import Floats
from designlab.criteria.objective import Dual, Factored
from designlab.linalg import squared_norms
from designlab.problem import Subproblem
from designlab.solvers.newton.path import CentralPath

# While M⁻¹ has a root this small, the gradient is steady enough to serve as the witness.
_REGULAR_ROOT = 2.0


class FactoredPath(CentralPath):
    def __init__(self, problem: Subproblem, start: Floats, objective: Factored) -> None:
        super().__init__(problem, start)
        self._objective = objective
        self._model(None)
        self._start_prices(self._scores)

    def _model(self, witness: Floats | None) -> None:
        log_information, gradient = self._objective.direction(self.root)
        self.curvature, self._lag, self.direction = self._objective.curvature, 0.0, gradient
        self._is_carried = False
        if gradient is None:
            self._witness = self.root.T / np.sqrt(len(self.root))
            self._scores = self.pull = squared_norms(self.rows) / len(self.root)
            return
        self._witness = (self.root @ gradient).T if witness is None else witness
        is_regular = gradient.shape[1] == len(gradient) and abs(self.root).max() < _REGULAR_ROOT
        if witness is None and is_regular:
            self._scores = self.pull = squared_norms(self.rows @ gradient)
            return
        self._is_carried = True
        self.direction = direction = lapack.dtrtrs(self.root, self._witness.T)[0]
        if self.curvature:
            # A determinant fixes the gradient's witness only up to a rotation.
            left, _, right = np.linalg.svd(gradient.T @ direction)
            gradient = gradient @ left @ right
            self.curvature = min(self.curvature, 1.5 / float(np.linalg.norm(direction, 2)) ** 2)
        self._drift = gradient - direction
        self._projected = self.rows @ direction
        self._scores = squared_norms(self._projected)
        self.pull = np.einsum("ij,ij->i", self._projected, self.rows @ (gradient + self._drift))
        proven = np.exp(log_information) * self._objective.polar(Dual(self._witness))
        self._lag = abs(float(np.vdot(direction.T, direction.T)) - proven)

    def _advance(self, moves: Floats, length: float) -> None:
        witness = None
        if self._is_carried and self.direction is not None:
            response = self.rows.T @ (moves[:, None] * self._projected)
            change = self._drift - response
            if self.curvature:
                change += self.curvature / 2 * self.direction @ (self.direction.T @ response)
            witness = self._witness + length * (self.root @ change).T
        self._factor()
        self._model(witness)

    def gap(self) -> float:
        return self._unearned(self._scores, self.multipliers[1:]) + self._lag

    def dual(self) -> Dual:
        return Dual(self._witness, self.multipliers[1:])
