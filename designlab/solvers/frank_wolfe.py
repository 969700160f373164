"""The Kiefer–Wolfowitz iteration: Frank–Wolfe with away steps and exact line search."""

import math

import numpy as np

from designlab.checks import Floats
from designlab.clock import Clock
from designlab.criteria.objective import Dual, Factored
from designlab.linalg import inverse_root, squared_norms
from designlab.problem import Subproblem
from designlab.solvers.working_set import Goal

_MAX_STEPS = 400_000
# Rank-one updates drift, so M is factored afresh this often.
_STEPS_PER_FACTORISATION = 500


def _best_addition(variance: float, score: float, rank: int | None) -> float:
    """The t for which (M + t aaᵀ) / (1 + t) is best: for D in `rank` dimensions, else for a trace.

    `variance` is aᵀM⁻¹a, and `score` the derivative of log φ in a's weight.
    """
    if variance <= 1:
        return -math.inf if score < 1 else math.inf
    if rank is not None:
        return (variance - rank) / ((rank - 1) * variance) if rank > 1 else math.inf
    if variance - score <= 1e-12 * variance:
        return math.inf
    return (math.sqrt(score * (variance - 1) / (variance - score)) - 1) / variance


class _Iterate:
    """M⁻¹ and every row's variance under rank-one updates. M starts as the identity."""

    def __init__(self, rows: Floats, contrasts: Floats | None, weights: Floats) -> None:
        self.rows, self.weights = rows, weights
        self.inverse = np.eye(rows.shape[1])
        self.variances = squared_norms(rows)
        self.products = None if contrasts is None else rows @ contrasts.T

    def scores(self) -> Floats:
        return self.variances if self.products is None else squared_norms(self.products)

    def add(self, row: int, amount: float) -> None:
        """M becomes (M + amount aaᵀ) / (1 + amount)."""
        solved = self.inverse @ self.rows[row]
        covariances = self.rows @ solved
        shrink, growth = amount / (1 + amount * covariances[row]), 1 + amount
        self.inverse = growth * (self.inverse - shrink * solved[:, None] * solved)
        self.variances = growth * (self.variances - shrink * covariances**2)
        if self.products is not None:
            change = shrink * covariances[:, None] * self.products[row]
            self.products = growth * (self.products - change)
        self.weights[row] += amount
        self.weights /= growth

    def step(self, accuracy: float) -> bool:
        """Move towards the best row, or away from the worst. False if neither is needed."""
        scores, weights = self.scores(), self.weights
        scores = scores / (scores @ weights)
        toward, away = int(scores.argmax()), int(np.where(weights > 0, scores, np.inf).argmin())
        excess, deficit = scores[toward] - 1, 1 - scores[away]
        if max(excess, deficit) <= accuracy:
            return False
        row = toward if excess >= deficit else away
        variance = float(self.variances[row])
        rank = len(self.inverse) if self.products is None else None
        amount = _best_addition(variance, scores[row], rank)
        # Stop short of a singular M.
        self.add(row, min(max(amount, -weights[row], -0.9 / max(variance, 1e-300)), 100.0))
        return True

    def exchange(self, row: int) -> None:
        """A step towards `row` and an away step at once, with their exact joint line search.

        Single steps zigzag between the neighbouring points of a fine grid; this one does not.
        """
        scores, donors = self.scores(), np.flatnonzero(self.weights)
        donors = donors[scores[donors] < scores[row]]
        if len(donors) == 0:
            return
        own, theirs = self.variances[row], self.variances[donors]
        covariances = self.rows[donors] @ (self.inverse @ self.rows[row])
        # Moving t multiplies det M by 1 + t rise - t² bend.
        rise, bend = own - theirs, np.maximum(own * theirs - covariances**2, 1e-16 * own**2)
        most = np.minimum(self.weights[donors], 0.9)
        if self.products is None:
            amounts = np.minimum(rise / (2 * bend), most)
            gains = amounts * (rise - amounts * bend)
        else:
            # The trace falls by (t slope - t² drag) over that factor.
            slope, shared = scores[row] - scores[donors], self.products[donors] @ self.products[row]
            drag = theirs * scores[row] + own * scores[donors] - 2 * covariances * shared
            root = np.sqrt(np.maximum(drag**2 - slope * (slope * bend - drag * rise), 0))
            amounts = np.minimum(slope / np.maximum(drag + root, 1e-16 * slope), most)
            factors = 1 + amounts * (rise - amounts * bend)
            gains = (
                amounts * (slope - amounts * drag) / np.maximum(factors, 1e-3) * (factors > 1e-3)
            )
        best = int(gains.argmax())
        if gains[best] > 0:
            share = amounts[best] / self.weights[donors[best]]
            self.add(row, amounts[best])
            self.add(donors[best], -share * self.weights[donors[best]])


def _improve(iterate: _Iterate, accuracy: float) -> None:
    for count in range(_STEPS_PER_FACTORISATION):
        if not iterate.step(accuracy) or iterate.variances.max() > 1e6 * len(iterate.rows):
            return
        if count % 4 == 0:
            iterate.exchange(int(iterate.scores().argmax()))
        elif count % 4 == 2:
            support = np.flatnonzero(iterate.weights)
            iterate.exchange(int(support[count // 4 % len(support)]))


def solve_by_frank_wolfe(
    problem: Subproblem, start: Floats, goal: Goal, clock: Clock
) -> tuple[Floats, Dual]:
    """For D, G and sums of variances, without constraints."""
    objective, accuracy = problem.objective, goal.gap / 3
    assert isinstance(objective, Factored)
    is_usable = start.any() and problem.matrix(start).basis is None
    weights = start / start.sum() if is_usable else np.full(len(start), 1 / len(start))
    for _ in range(_MAX_STEPS // _STEPS_PER_FACTORISATION):
        root = inverse_root(problem.weighted(weights))
        witness = objective.gradient_witness(root)[1]
        scores, solved = problem.scores(witness), weights.copy()
        settled = max(scores.max() - 1, 1 - scores[weights > 0].min()) <= accuracy
        if settled or clock.expired or np.abs(root).max() > 1e7:
            break
        contrasts = None if objective.curvature else objective.contrasts @ root
        _improve(_Iterate(problem.rows @ root, contrasts, weights), accuracy)
    return solved, Dual(witness)
