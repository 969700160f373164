"""Spectral projected gradient: cheaper than Newton's method when the support is large."""

from contextlib import suppress

import numpy as np

from designlab.checks import Floats
from designlab.clock import Clock
from designlab.criteria.objective import Differentiable, Dual
from designlab.linalg import RANK_TOLERANCE, inverse_root
from designlab.problem import Subproblem

_MEMORY = 8


def _is_hopeless(gaps: list[float], accuracy: float, steps_left: int) -> bool:
    """Whether the gap, falling as it did over the later half of the steps, will fall short."""
    if len(gaps) < 12 + steps_left // 10:
        return False
    half = len(gaps) // 2
    return bool(gaps[-1] * (gaps[-1] / gaps[-1 - half]) ** (1.5 * steps_left / half) > accuracy)


def solve_by_gradient(
    problem: Subproblem, start: Floats, accuracy: float, clock: Clock, max_steps: int
) -> tuple[Floats, Dual, float]:
    """Weights with exact zeros, their witness and their gap. The polytope must be separable.

    Raises LinAlgError if it finds no regular design to start from.
    """
    objective, polytope, has_held = problem.objective, problem.polytope, len(problem.held) > 0
    assert isinstance(objective, Differentiable)

    def root_at(weights: Floats) -> Floats:
        used = weights.nonzero()[0]
        weighted = problem.rows.take(used, axis=0)
        weighted *= np.sqrt(weights.take(used))[:, None]
        return inverse_root(np.concatenate([problem.held, weighted]) if has_held else weighted)

    weights = polytope.repair(start)
    if weights is not None and (warm := problem.matrix(weights)).basis is None:
        root = warm.root
    elif (weights := polytope.repair(start + 0.5 * polytope.total / len(start))) is not None:
        root = root_at(weights)
    else:
        raise np.linalg.LinAlgError("no feasible weights to start from")
    height, witness = objective.gradient_witness(root)
    scores = problem.scores(witness)
    # The inverse of the Hessian's diagonal, up to a factor.
    curvature = np.maximum(scores, scores @ weights) * problem.scores(root.T)
    freedom = 1 / np.maximum(curvature, 0.1 * (curvature @ weights))
    length, heights = 0.5, [height]
    best = (weights, Dual(witness, np.zeros(len(polytope.rhs)), anchor=root), np.inf)
    gaps = []
    for step in range(max_steps):
        earned, multipliers = float(scores @ weights), polytope.best_multipliers(scores)
        gap = polytope.bound(scores, multipliers) - earned
        if gap < best[2]:
            best = (weights, Dual(witness, multipliers, anchor=root), gap)
        gaps.append(best[2])
        if gap <= accuracy or clock.expired or _is_hopeless(gaps, accuracy, max_steps - step):
            break
        gains = scores - earned / polytope.total
        move = polytope.nearest(weights + length * freedom * gains, freedom) - weights
        slope = float(gains @ move)
        for _ in range(20):
            height = -np.inf
            with suppress(np.linalg.LinAlgError):
                # Rounding can make a singular M look regular, and its height is then noise.
                if np.abs(root := root_at(weights + move)).max() < 1 / RANK_TOLERANCE:
                    height, witness = objective.gradient_witness(root)
            if height >= min(heights[-_MEMORY:]) + 1e-4 * slope - 1e-14:
                break
            move, slope = 0.3 * move, 0.3 * slope
        else:
            break
        weights, previous, scores = weights + move, scores, problem.scores(witness)
        heights.append(height)
        bend = float(move @ (previous - scores))
        if bend <= 0:
            break
        length = min(float(move @ (move / freedom)) / bend, 1e6)
    return best
