"""The Kiefer–Wolfowitz iteration: Frank–Wolfe with away steps and exact line search."""

import math

import numpy as np

from designlab.checks import Floats
from designlab.criteria.objective import Dual, SmoothObjective
from designlab.criteria.trace import Trace
from designlab.linalg import inverse_root, squared_norms
from designlab.problem import Subproblem
from designlab.progress import Watch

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


def _iterate(rows: Floats, contrasts: Floats | None, weights: Floats, accuracy: float) -> None:
    """Improve `weights` in place. In the coordinates of `rows` and `contrasts`, M starts as I."""
    rank = rows.shape[1]
    inverse = np.eye(rank)
    variances = squared_norms(rows)
    products = None if contrasts is None else rows @ contrasts.T
    for _ in range(_STEPS_PER_FACTORISATION):
        scores = variances if products is None else squared_norms(products)
        scores = scores / (scores @ weights)
        toward, away = int(scores.argmax()), int(np.where(weights > 0, scores, np.inf).argmin())
        excess, deficit = scores[toward] - 1, 1 - scores[away]
        if max(excess, deficit) <= accuracy:
            return
        row = toward if excess >= deficit else away
        variance = float(variances[row])
        addition = _best_addition(variance, scores[row], rank if products is None else None)
        # Stop short of a singular M, which only a singular optimum would ask for.
        addition = min(max(addition, -weights[row], -0.99 / max(variance, 1e-300)), 100.0)
        solved = inverse @ rows[row]
        covariances = rows @ solved
        shrink, growth = addition / (1 + addition * variance), 1 + addition
        inverse = growth * (inverse - shrink * solved[:, None] * solved)
        variances = growth * (variances - shrink * covariances**2)
        if products is not None:
            products = growth * (products - shrink * covariances[:, None] * products[row])
        weights[row] += addition
        weights /= growth
        if abs(shrink * variance) > 20 or variance > 1e8:
            return


def solve_by_frank_wolfe(
    problem: Subproblem, start: Floats, accuracy: float, watch: Watch
) -> tuple[Floats, Dual]:
    """For D, G and sums of variances, without constraints."""
    objective = problem.objective
    assert isinstance(objective, SmoothObjective)
    is_usable = start.any() and problem.matrix(start).basis is None
    weights = start / start.sum() if is_usable else np.full(len(start), 1 / len(start))
    for _ in range(_MAX_STEPS // _STEPS_PER_FACTORISATION):
        root = inverse_root(problem.weighted(weights))
        witness = objective.gradient_witness(root)[1]
        scores, solved = problem.scores(witness), weights.copy()
        settled = max(scores.max() - 1, 1 - scores[weights > 0].min()) <= accuracy
        if settled or watch.expired or np.abs(root).max() > 1e7:
            break
        contrasts = objective.contrasts @ root if isinstance(objective, Trace) else None
        _iterate(problem.rows @ root, contrasts, weights, accuracy)
    return solved, Dual(witness)
