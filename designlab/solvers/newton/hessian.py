"""The central path of any differentiable criterion, from a factor of its Hessian."""

import numpy as np

from designlab.checks import Floats
from designlab.criteria.objective import Differentiable, Dual
from designlab.linalg import Information, inverse_root
from designlab.problem import Subproblem
from designlab.solvers.newton.path import CentralPath
from designlab.solvers.newton.system import Solve, factor_solver


class HessianPath(CentralPath):
    def __init__(self, problem: Subproblem, start: Floats, objective: Differentiable) -> None:
        super().__init__(problem, start)
        self._target, self._stage = objective, 0
        self.multipliers = np.zeros(len(self.rhs))
        self._model()
        self._start_prices(self.pull)

    def _model(self) -> None:
        self._objective = self._target.eased(self._stage)
        self._height, self._witness = self._objective.gradient_witness(self.root)
        self.pull, self._lag = self.problem.scores(self._witness), 0.0
        if self._objective is not self._target:
            information = self._target.information(Information(self.root, None))
            self._lag = abs(1 - information * self._target.polar(self.dual()))

    def _newton_factor(self) -> Floats:
        self._hessian_factor = self._objective.hessian_factor(self.root, self.rows)
        return self._hessian_factor

    def _newton_solver(self, barrier: Floats) -> Solve:
        return factor_solver(self._newton_factor(), barrier)

    def _safe_length(self, moves: Floats, length: float, gap: float) -> float:
        """A criterion near E bends sharply where two eigenvalues meet, which the model misses."""
        slope, bend = self.pull @ moves, np.square(moves @ self._hessian_factor).sum()
        for _ in range(30):
            root = inverse_root(self.problem.weighted(self.weights + length * moves))
            loss = self._height + length * slope - self._objective.gradient_witness(root)[0]
            if loss <= 0.75 * length**2 * bend + 1e-3 * min(gap, 1) + self._objective.rounding(
                root
            ):
                break
            length *= 0.6
        return length

    def _advance(self, moves: Floats, length: float) -> None:
        self._factor()
        self._model()
        if self.gap() < 1.3 * self._lag:
            self._stage += 1
            self._model()

    def gap(self) -> float:
        return self._unearned(self.pull, self.multipliers[1:]) + self._lag

    def dual(self) -> Dual:
        return Dual(self._witness, self.multipliers[1:], anchor=self.root)
