"""The central path of E, in the Helmberg–Kojima–Monteiro direction."""

import numpy as np
from scipy.linalg import lapack

from designlab.checks import Floats
from designlab.criteria.objective import Dual, WorstOfDirections
from designlab.problem import Subproblem
from designlab.solvers.newton.path import CentralPath
from designlab.solvers.newton.system import Solve, constraint_solver


def _symmetric_part(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2


class EigenvaluePath(CentralPath):
    """max t with S = M - tC >= 0, whose multiplier Z has trace(CZ) = 1 and is the witness squared.

    Each step works in coordinates where S is the identity. The last row of `matrix` is the
    linearised trace condition, and its multiplier is minus the change in t.
    """

    def __init__(self, problem: Subproblem, start: Floats, objective: WorstOfDirections) -> None:
        super().__init__(problem, start)
        self.cone_order, self.curvature = len(self.root), 0.0
        self._contrasts = objective.contrasts / np.linalg.norm(objective.contrasts @ self.root, 2)
        self._level = 0.5
        self._witness = self.root.T / np.linalg.norm(self._contrasts @ self.root)
        self._start_prices(problem.scores(self._witness))
        self.matrix = np.concatenate([self.matrix, np.zeros((1, self.size))])
        self.rhs = np.append(self.rhs, 0.0)
        self.is_limit = np.append(self.is_limit, False)
        self.multipliers = np.append(self.multipliers, 0.0)
        self._model()

    def _model(self) -> None:
        _, strengths, axes = np.linalg.svd(self._contrasts @ self.root)
        self._eigenvalue = float(strengths[0]) ** -2
        spare = np.sqrt(1 - self._level * strengths**2)
        self._basis = self.root @ axes.T / spare
        self.rows = self.problem.rows @ self._basis
        self._shape = (strengths / spare) ** 2
        self._dual_root = spare[:, None] * (axes @ lapack.dtrtrs(self.root, self._witness.T)[0])
        self._dual = self._dual_root @ self._dual_root.T
        self.direction = self._dual_root / np.sqrt(2)
        self.matrix[-1] = np.einsum("ij,ij->i", self.rows * self._shape, self.rows @ self._dual)
        self.multipliers[-1] = 0.0

    def _multiplier_solver(self, schur: Floats) -> Solve:
        solve, border = constraint_solver(schur[:-1, :-1]), schur[:-1, -1]
        along = solve(border)
        corner = schur[-1, -1] - self._shape**2 @ self._dual.diagonal() - border @ along

        def bordered(rhs: Floats) -> Floats:
            last = (rhs[-1] - along @ rhs[:-1]) / corner
            return np.append(solve(rhs[:-1]) - last * along, last)

        return bordered

    def _aim_cone(self, level: float, reach: float) -> None:
        self._aim = level * np.eye(self.cone_order)
        if reach:
            self._aim -= reach * _symmetric_part(self._slack_step @ self._dual_step)
        self.pull = np.einsum("ij,ij->i", self.rows @ self._aim, self.rows)
        self.rhs[-1] = self._shape @ self._aim.diagonal() - 1 + self.matrix[-1] @ self.weights

    def _cone_room(self, moves: Floats, shifts: Floats) -> float:
        self._level_step = -float(shifts[-1])
        self._slack_step: Floats = (self.rows.T * moves) @ self.rows
        self._slack_step -= np.diag(self._level_step * self._shape)
        self._dual_step: Floats = (
            self._aim - self._dual - _symmetric_part(self._slack_step @ self._dual)
        )
        inverse = np.linalg.inv(self._dual_root)
        steps = np.array([self._slack_step, inverse @ self._dual_step @ inverse.T])
        return -0.95 / min(float(np.linalg.eigvalsh(steps).min()), -1e-9)

    def _cone_product(self, length: float) -> float:
        dual = self._dual + length * self._dual_step
        return float(dual.trace() + length * (self._slack_step * dual).sum())

    def _advance(self, moves: Floats, length: float) -> None:
        self._level += length * self._level_step
        self._witness = (self._basis @ np.linalg.cholesky(self._dual + length * self._dual_step)).T
        self._factor()
        self._model()

    def gap(self) -> float:
        unearned = self._unearned(self.problem.scores(self._witness), self.multipliers[1:-1])
        spent = float(np.square(self.problem.weighted(self.weights) @ self._witness.T).sum())
        proven = self._eigenvalue * float(self._shape @ self._dual.diagonal())
        return (unearned + abs(spent - proven)) / (unearned + spent)

    def dual(self) -> Dual:
        return Dual(self._witness, self.multipliers[1:-1])
