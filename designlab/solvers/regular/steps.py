"""Steps that improve the weights on a few rows. The criterion is D if there are no contrasts."""

import math

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.levelling import on_simplex
from designlab.solvers.regular.dense import (
    above,
    applied,
    curvature,
    dot,
    factor_of,
    highest,
    log_volume,
    outer,
    scores_of,
    solved_on,
    total,
)

Tangent = tuple[float, Floats, Floats]
"""log φ, or -inf where M is singular; F with FᵀF = M⁻¹; and the witness, with Σ w score = 1."""

_DUST = 1e-11
_MEMORY = 8


def tangent_at(rows: Floats, weights: Floats, contrasts: Floats) -> Tangent:
    factor = factor_of(rows, weights)
    if factor[0, 0] == 0:
        return -math.inf, factor, factor
    if len(contrasts) == 0:
        return -2 * log_volume(factor) / len(factor), factor, factor * len(factor) ** -0.5
    solved = outer(contrasts, factor)
    variance = dot(solved.ravel(), solved.ravel())
    return -math.log(variance), factor, outer(solved, factor.T.copy()) * variance**-0.5


def _face_optimum(matrix: Floats, rhs: Floats, free: Indices) -> Floats:
    """The quadratic model's optimum, once every row that would turn negative has been dropped."""
    while True:
        target = solved_on(matrix, free, rhs)
        kept = above(target, _DUST)
        if len(kept) == 0:
            return np.zeros(len(rhs))
        if len(kept) == len(free):
            return target
        free = kept


def _careful_optimum(matrix: Floats, rhs: Floats, free: Indices, weights: Floats) -> Floats:
    """Dropping a row only when the way there empties it, this cannot be worse than `weights`."""
    while True:
        target = solved_on(matrix, free, rhs)
        if len(above(target, 0.0)) == len(free):
            return target
        # Rows without weight are all met at once.
        room = weights + 1e-200 * (target > 0)
        rates = (room - target) / (room + 1e-100)
        weights = np.maximum(room + (target - room) / highest(rates), 0.0)
        weights = weights * (rates < highest(rates) * (1 - 1e-9))
        kept = above(weights, 0.0)
        if len(kept) == len(free) or len(kept) == 0:
            return weights
        free = kept


def newton_step(
    rows: Floats, weights: Floats, contrasts: Floats, at: Tangent, excess: Floats
) -> tuple[Floats, Tangent]:
    """Newton's step for log φ - Σ w, whose optimum sums to 1. `excess` is each score less 1.

    A ridge that falls with the gap keeps it short along the directions in which M barely moves.
    """
    height, factor, witness = at
    ridge = 0.15 * min(highest(excess), 1.0) + 1e-11
    mapped = outer(rows, factor)
    if len(contrasts) == 0:
        matrix = curvature(mapped, mapped, 1 / len(factor), ridge)
    else:
        matrix = curvature(mapped, outer(rows, witness), 2.0, ridge)
    rhs, free = excess + applied(matrix, weights), above(np.maximum(weights, excess - 1e-13), 0.0)
    target = _face_optimum(matrix, rhs, free)
    move = target - weights
    if not 2 * dot(excess, move) > dot(move, applied(matrix, move)):
        target = _careful_optimum(matrix, rhs, free, weights)
    for _ in range(12):
        if total(target) > 0:
            trial = target / total(target)
            there = tangent_at(rows, trial, contrasts)
            if there[0] >= height - 1e-13:
                return trial, there
        target = 0.5 * target + 0.5 * weights
    return weights, at


def gradient_steps(
    rows: Floats, weights: Floats, contrasts: Floats, at: Tangent, accuracy: float, most: np.intp
) -> tuple[Floats, Tangent, float]:
    """Spectral projected gradient, until the gap on these rows is `accuracy`. It is returned."""
    excess = scores_of(rows, at[2]) - 1
    # The inverse of the Hessian's diagonal, up to a factor.
    bends = (np.maximum(excess, 0.0) + 1) * scores_of(rows, at[1])
    freedom = 1 / np.maximum(bends, 0.1 * dot(bends, weights))
    length, depths = 0.5, np.zeros(_MEMORY) - at[0]
    shorts, threshold = np.zeros(3), 0.5
    for step in range(most):
        if highest(excess) <= accuracy:
            break
        move = on_simplex(weights + length * freedom * excess, freedom, 1.0, 0.0) - weights
        there, floor = at, -highest(depths) - 1e-14
        for _ in range(20):
            there = tangent_at(rows, weights + move, contrasts)
            if there[0] >= floor + 1e-4 * dot(excess, move):
                break
            move = 0.3 * move
        else:
            break
        weights, at, earlier = weights + move, there, excess
        excess, depths[step % _MEMORY] = scores_of(rows, at[2]) - 1, -at[0]
        change = earlier - excess
        bend = dot(change, move)
        if not bend > 0:
            break
        # Barzilai and Borwein's long step or, if it is far longer, the least of three short ones.
        felt = freedom * (move != 0)
        change = change - dot(change, felt) / total(felt)
        length = min(dot(move, move / freedom) / bend, 1e6)
        shorts[step % 3] = dot(change, change * felt) / bend
        if shorts[step % 3] * threshold * length > 1:
            length, threshold = 1 / highest(shorts), 0.9 * threshold
        else:
            threshold /= 0.9
    return weights, at, highest(excess)
