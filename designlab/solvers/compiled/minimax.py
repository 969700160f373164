"""Minimax variance by interior points, as the least Σ w with every variance at most 1."""

import math

import numpy as np

from designlab.checks import Floats
from designlab.solvers.regular.dense import (
    curvature,
    dot,
    factor_of,
    highest,
    outer,
    scores_of,
    solved_on,
    total,
)


def _longest(values: Floats, moves: Floats) -> float:
    return 1 / max(highest(-moves / values) / 0.99, 1.0)


def balance(rows: Floats, targets: Floats, accuracy: float) -> tuple[float, Floats, Floats, Floats]:
    """The proven gap, the weights, M⁻¹y for each target y, and the targets' probabilities."""
    size, n_targets = len(rows), len(targets)
    weights = np.zeros(size) + 1 / size
    weights = weights * (1.5 * highest(scores_of(targets, factor_of(rows, weights))))
    shares, prices = np.zeros(n_targets) + total(weights) / n_targets, np.zeros(size) + 1.0
    best = math.inf, weights, targets, shares
    slacks = np.zeros(n_targets) + 0.5
    for _ in range(60):
        factor = factor_of(rows, weights)
        if not factor[0, 0] > 0:
            break
        variances, solved = (
            scores_of(targets, factor),
            outer(outer(targets, factor), factor.T.copy()),
        )
        responses = outer(rows, solved)
        # Newton's matrix has a term for the curvature of the variances, and one for their slacks.
        scores, mixed = np.zeros(size), np.empty((size, n_targets))
        stiff, pulls = np.empty((size, n_targets)), np.zeros(size)
        mass = total(weights)
        products = (dot(weights, prices) + dot(slacks, shares)) / (size + n_targets)
        level = max(0.15 * products, 1e-3 * min(best[0], 1.0) * mass / (size + n_targets))
        aims = (level + shares * (variances + slacks - 1)) / slacks
        roots, stiffness = np.sqrt(shares), np.sqrt(shares / slacks)
        for row in range(size):
            for target in range(n_targets):
                square = responses[row, target] ** 2
                mixed[row, target] = responses[row, target] * roots[target]
                stiff[row, target] = square * stiffness[target]
                scores[row] += square * shares[target]
                pulls[row] += square * aims[target]
        proven = dot(shares, variances) ** 2 / (total(shares) * highest(scores))
        gap = 1 - proven / (highest(variances) * mass)
        if gap < best[0]:
            best = gap, weights / mass, solved * mass, shares / total(shares)
        if not gap > accuracy:
            break
        matrix, slack_term = curvature(outer(rows, factor), mixed, 2.0, 1e-13), outer(stiff, stiff)
        for row in range(size):
            for column in range(row + 1):
                matrix[row, column] += slack_term[row, column]
            matrix[row, row] += prices[row] / weights[row]
        moves = solved_on(matrix, np.arange(size), pulls - 1 + level / weights)
        if total(moves) == 0:
            break
        relief = np.zeros(n_targets)
        for row in range(size):
            for target in range(n_targets):
                relief[target] += responses[row, target] ** 2 * moves[row]
        slack_moves = relief + 1 - variances - slacks
        share_moves = (level - shares * slack_moves) / slacks - shares
        price_moves = (level - prices * moves) / weights - prices
        length = min(_longest(weights, moves), _longest(slacks, slack_moves))
        length = min(length, _longest(shares, share_moves), _longest(prices, price_moves))
        weights, slacks = weights + length * moves, slacks + length * slack_moves
        shares, prices = shares + length * share_moves, prices + length * price_moves
    return best
