"""Fold many quotas into Newton's matrix, so that a step costs no more than without them."""

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats
from designlab.constraints.quotas import QuotaRows
from designlab.linalg import squared_norms
from designlab.problem import Subproblem
from designlab.solvers.newton.system import factor_solver

_MANY_QUOTAS = 40
# Quotas that add up to one repeat the size constraint, so each must yield a little.
_JITTER = 1e-12


def is_worth_folding(problem: Subproblem) -> bool:
    """Folding needs a factor of Newton's matrix, which has r(r+1)/2 columns."""
    quotas, (size, rank) = problem.polytope.quotas, problem.rows.shape
    count = len(quotas.rhs) if quotas else 0
    return count > _MANY_QUOTAS and rank * (rank + 1) // 2 < size + count


class FoldedSystem:
    """(FFᵀ + diag(barrier)) moves + Bᵀ shifts = force, and B moves - give × shifts = missing.

    The rows of B are the quotas. Without F, each group is solved on its own, by a matrix TTᵀ.
    With F, the inverse is then T (I + TᵀF FᵀT)⁻¹ Tᵀ.
    """

    def __init__(self, lifted: Floats, barrier: Floats, quotas: QuotaRows, give: Floats) -> None:
        strength = squared_norms(lifted)
        self._lifted, self._quotas = lifted, quotas
        self._softness = 1 / (barrier + _JITTER * strength)
        groups, softness = quotas.groups, quotas.totals(self._softness) + 1e-100
        padding = _JITTER * quotas.totals(1 / (barrier + strength)) + 1e-100
        self._stiffness = 1 / (give + padding[quotas.owners])
        stiffness = quotas.by_group(self._stiffness)
        self._shares = self._stiffness / stiffness[quotas.owners]
        # The share of its free movement that a group's total keeps.
        freedom = 1 / (1 + stiffness * softness)
        self._resistance = stiffness * freedom
        self._scale = np.sqrt(self._softness)[:, None]
        axes = np.sqrt(self._softness * ((1 - np.sqrt(freedom)) / softness)[groups])
        shape, starts = (len(groups), len(softness)), np.arange(len(groups) + 1)
        self._axes = scipy.sparse.csr_array((axes, groups, starts), shape)
        self._across = self._axes.T
        self._solve = factor_solver(self._held(self._scale * lifted), np.ones(len(groups)))

    def _held(self, columns: Floats) -> Floats:
        return np.asarray(columns - self._axes @ (self._across @ columns))

    def _wanted(self, missing: Floats) -> Floats:
        """The change in each group's total that its one or two rows ask for together."""
        return self._quotas.by_group(self._quotas.signs * self._shares * missing)

    def charges(self, multipliers: Floats) -> Floats:
        return self._quotas.by_group(self._quotas.signs * multipliers)[self._quotas.groups]

    def solve(self, force: Floats) -> Floats:
        """The moves if nothing is missing."""
        columns = self._held(self._scale * force.reshape(len(force), -1))
        return (self._scale * self._held(self._solve(columns))).reshape(force.shape)

    def moves(self, force: Floats, missing: Floats) -> Floats:
        moves = self._softness * (self._resistance * self._wanted(missing))[self._quotas.groups]
        return moves + self.solve(force - self._lifted @ (moves @ self._lifted))

    def shifts(self, force: Floats, missing: Floats, moves: Floats) -> Floats:
        quotas, wanted = self._quotas, self._wanted(missing)
        unheld = quotas.totals(self._softness * (force - self._lifted @ (moves @ self._lifted)))
        charges = quotas.signs * (self._resistance * (unheld - wanted))[quotas.owners]
        # The two ends of a range also pull against each other.
        strain = self._stiffness * (quotas.signs * wanted[quotas.owners] - missing)
        return self._shares * charges + strain
