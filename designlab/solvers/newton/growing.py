"""The central path of E on the simplex, joined near its end, with rows added on the way."""

import numpy as np

from designlab.checks import Floats
from designlab.criteria.objective import WorstOfDirections
from designlab.linalg import triangular_factor
from designlab.problem import Subproblem
from designlab.solvers.newton.eigenvalue import EigenvaluePath


def _centred(weights: Floats, prices: Floats, product: float, size: int) -> Floats:
    """Positive weights near these, which times prices near these come to `product`."""
    ratio = 2 / size
    lead = weights - ratio * prices
    larger = (np.abs(lead) + np.sqrt(lead**2 + 4 * ratio * product)) / 2
    return np.asarray(np.where(lead > 0, larger, ratio * product / larger))


class GrowingPath(EigenvaluePath):
    def __init__(
        self, problem: Subproblem, start: Floats, objective: WorstOfDirections, witness: Floats
    ) -> None:
        """Step back from nearly optimal weights and their witness, just far enough to be inside."""
        super().__init__(problem, start, objective)
        self._contrasts /= np.linalg.norm(self._contrasts @ problem.matrix(start).root, 2)
        witness = witness / np.linalg.norm(witness @ self._contrasts.T)
        scores = problem.scores(witness)
        gap = float(np.clip(1 - 1 / scores.max(), 1e-4, 0.5))
        product = 0.1 * gap / self.size
        self.slacks = _centred(start, scores @ start - scores, product, self.size)
        self.prices = product / self.slacks
        self._factor()
        self._contrasts /= np.linalg.norm(self._contrasts @ self.root, 2)
        self._level = 1 - gap
        padding = np.sqrt(3 * gap / len(witness)) * self.root.T
        self._witness = triangular_factor(np.concatenate([witness, padding]))
        self.multipliers[0] = problem.scores(self._witness) @ start
        self._model()

    def grow(self, problem: Subproblem) -> None:
        """Go on in a problem whose first rows are the present ones."""
        product = float(self.slacks @ self.prices) / self.size
        prices = self.multipliers[0] - problem.scores(self._witness)[self.size :]
        added = _centred(np.zeros(len(prices)), prices, product, self.size)
        self.slacks = np.concatenate([self.slacks, added])
        self.prices = np.concatenate([self.prices, product / added])
        self.problem, self.size = problem, len(self.slacks)
        self.capped, self.limits = slice(self.size, self.size), slice(self.size, None)
        self.matrix = np.ones((2, self.size))
        self._factor()
        self._model()
