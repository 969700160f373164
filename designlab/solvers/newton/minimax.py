"""The central path of minimax variance."""

import numpy as np
from scipy.linalg import lapack

from designlab.checks import Floats
from designlab.criteria.objective import Dual, WorstOfTargets
from designlab.linalg import inverse_root, squared_norms, triangular_factor
from designlab.problem import Subproblem
from designlab.solvers.newton.path import CentralPath
from designlab.solvers.newton.system import Solve, constraint_solver


class MinimaxPath(CentralPath):
    """Each target adds the inequality variance <= level, whose multiplier is its probability."""

    def __init__(self, problem: Subproblem, start: Floats, objective: WorstOfTargets) -> None:
        super().__init__(problem, start)
        self._objective, self.curvature = objective, 0.0
        variances = squared_norms(objective.modelled @ self.root)
        self._targets = objective.modelled / np.sqrt(variances.max())
        self._solved = self._targets @ self.root @ self.root.T
        spare = 1.3 - variances / variances.max()
        probabilities = 1 / spare / (1 / spare).sum()
        self._start_prices(np.square(problem.rows @ self._solved.T) @ probabilities)

        self._own = slice(-len(spare), None)
        self.slacks = np.concatenate([self.slacks, spare])
        self.prices = np.concatenate([self.prices, probabilities])
        self.multipliers = np.concatenate([self.multipliers, probabilities])
        self.is_limit = np.concatenate([self.is_limit, np.ones(len(spare), dtype=bool)])
        self.rhs = np.concatenate([self.rhs, spare])
        self.matrix = np.concatenate([self.matrix, np.zeros((len(spare), self.size))])
        self._model()

    def _model(self) -> None:
        probabilities = self.multipliers[self._own].clip(0)
        gradient = (self._targets @ self.root).T
        self._variances = squared_norms(gradient.T)
        carried = lapack.dtrtrs(self.root, self._solved.T)[0]
        self._drift = gradient - carried
        self._projected = self.rows @ carried
        self.direction = triangular_factor((carried * np.sqrt(probabilities)).T).T
        level = float(self._variances.max())
        self.pull = 2 * (self._projected * (self.rows @ self._drift)) @ probabilities
        self.matrix[self._own] = -np.square(self._projected).T
        excess = self._variances - level
        self.rhs[self._own] = self.matrix[self._own] @ self.weights - excess
        overlap = float((gradient * carried).sum(axis=0) @ probabilities)
        self._spent = float(np.square(self.direction).sum())
        self._lag = abs(self._spent - overlap**2 / level)

    def _multiplier_solver(self, schur: Floats) -> Solve:
        """The level is a free unknown, and in return the probabilities keep their sum."""
        solve, is_own = constraint_solver(schur), np.zeros(len(schur))
        is_own[self._own] = 1
        along = solve(is_own)

        def bordered(rhs: Floats) -> Floats:
            shifts = solve(rhs)
            return shifts - along * float(shifts @ is_own / (along @ is_own))

        return bordered

    def _safe_length(self, moves: Floats, length: float, gap: float) -> float:
        """The linear model understates how fast a neglected target's variance grows."""
        ceiling = self._variances.max() * (1 + min(10 * gap, 0.2))
        for _ in range(12):
            root = inverse_root(self.problem.weighted(self.weights + length * moves))
            if squared_norms(self._targets @ root).max() <= ceiling:
                break
            length *= 0.7
        return length

    def _advance(self, moves: Floats, length: float) -> None:
        change = self._drift - self.rows.T @ (moves[:, None] * self._projected)
        self._solved = self._solved + length * (self.root @ change).T
        self._factor()
        self._model()

    def gap(self) -> float:
        scores = -self.multipliers[self._own] @ self.matrix[self._own]
        unearned = self._unearned(scores, self.multipliers[1 : self._own.start])
        return (unearned + self._lag) / (unearned + self._spent)

    def dual(self) -> Dual:
        probabilities = self.multipliers[self._own].clip(0)
        multipliers = self.multipliers[1 : self._own.start] / probabilities.sum()
        return self._objective.dual_of(self._solved, probabilities, multipliers)
