"""Optimal weights on a pool of rows: improve a working set, and bring in the rows it misses."""

import math

import numpy as np

from designlab.checks import Floats, Indices
from designlab.solvers.regular.dense import (
    above,
    curvature,
    highest,
    indices_at,
    outer,
    rows_at,
    scattered,
    scores_of,
    solved_on,
    total,
    values_at,
)
from designlab.solvers.regular.entering import entering, first_weights, quota
from designlab.solvers.regular.steps import Tangent, gradient_steps, newton_step, tangent_at

# Past the first size, Newton's method waits until gradient steps fail. Past the second, it is out.
_CHEAP_NEWTON_ROWS = 300
_MAX_NEWTON_ROWS = 2000
# A larger support is reduced only if it breaks Carathéodory's bound.
_DEAR_SUPPORT = 1200
_PATIENCE = 8
# Of gradient steps. For each literal integer, numba would compile them again.
_FIRST_STEPS, _MOST_STEPS = np.intp(6), np.intp(100)
# From a larger pool the hopeless rows are left out. That is a guess, which the caller must check.
LEAST_NARROWED = 1000
# The last digits cost a step or two, and separate the support from its neighbours.
_TIDY_PRECISION = 1e-8
# Multiplications between two returns to Python, which watches the clock and Ctrl-C.
_WORK = 4e9

STALLED, PAUSED, UNTIDY, SOLVED = range(4)


def fine_precision(tol: float) -> float:
    return min(tol / 100, _TIDY_PRECISION)


def dust(tol: float, rank: int) -> float:
    """Without a weight this small, a score moves by a small part of `tol`."""
    return min(tol, 1e-4) / (10 * rank)


def _is_tidy(rows: Floats, weights: Floats, factor: Floats, tol: float) -> bool:
    """Whether no weight is too small to matter, and no fewer of these rows give the same M."""
    size, rank = rows.shape
    if size > rank * (rank + 1) // 2:
        return False
    if size > _DEAR_SUPPORT:
        return True
    if len(above(weights, dust(tol, rank))) < size:
        return False
    mapped = outer(rows, factor)
    gram = curvature(mapped, mapped, 1.0, -1e-11)
    return total(solved_on(gram, np.arange(size), weights)) > 0


def ascend(
    pool: Floats, contrasts: Floats, start: Floats, tol: float, precision: float, is_stiff: bool
) -> tuple[int, Indices, Floats, Floats, bool]:
    """The outcome, the support, its weights, the witness, and whether gradient steps have failed.

    `start` is a design on the pool, or zeros. Where that is cheap, the support is solved to
    `precision`. Short of `fine_precision`, it counts as untidy.
    """
    rank, places = pool.shape[1], np.arange(len(pool))
    active = above(start, 0.0)
    rows, weights = rows_at(pool, active), values_at(start, active)
    at: Tangent = (-math.inf, contrasts, contrasts)
    if len(active) >= rank:
        at = tangent_at(rows, weights, contrasts)
    if at[0] == -math.inf:
        start = (start + first_weights(pool, contrasts)) / (1.0 + (len(active) > 0))
        active = above(start, 0.0)
        rows, weights = rows_at(pool, active), values_at(start, active)
        at = tangent_at(rows, weights, contrasts)
        if at[0] == -math.inf:
            return STALLED, active, weights, at[2], is_stiff
        weights, at, _ = gradient_steps(rows, weights, contrasts, at, 0.4, _FIRST_STEPS)
    work, record, idle = 0.0, math.inf, 0
    while True:
        held = above(weights, 0.0)
        active, rows = indices_at(active, held), rows_at(rows, held)
        weights, excess = values_at(weights, held), scores_of(pool, at[2]) - 1
        gap, own_gap = highest(excess), highest(values_at(excess, active))
        idle, record = (0, gap) if gap < 0.7 * record else (idle + 1, record)
        newton_rows = _MAX_NEWTON_ROWS if is_stiff else _CHEAP_NEWTON_ROWS
        if gap <= tol and (own_gap <= precision or len(active) > newton_rows or idle > 1):
            outcome = (
                SOLVED
                if precision <= _TIDY_PRECISION and _is_tidy(rows, weights, at[1], tol)
                else UNTIDY
            )
            break
        if idle > _PATIENCE or work > _WORK or not gap > 1e-15:
            outcome = PAUSED if idle <= _PATIENCE and work > _WORK else STALLED
            break

        spread = scattered(weights, active, len(pool))
        margin = max(tol / 100, gap / 1000) if gap > tol else tol
        count = quota(rank, len(active))
        joining = entering(pool, excess * (spread == 0), margin, rows, at[1], count)
        members = spread + scattered(values_at(excess, joining), joining, len(pool))
        if gap < 0.25 and len(pool) > LEAST_NARROWED:
            near = above(np.maximum(excess + (4 * gap + 0.01), members), 0.0)
            if 3 * len(near) < len(pool):
                pool, places = rows_at(pool, near), indices_at(places, near)
                members, spread = values_at(members, near), values_at(spread, near)
        active = above(members, 0.0)
        rows, weights = rows_at(pool, active), values_at(spread, active)

        work += (len(pool) + 40 * len(active)) * rank**2
        if len(active) > newton_rows:
            is_last = 50 * len(joining) < len(active)
            accuracy = tol / 3 if is_last else max(0.04 * min(gap, 1.0), tol / 3)
            weights, at, left = gradient_steps(rows, weights, contrasts, at, accuracy, _MOST_STEPS)
            if left <= max(accuracy, 0.1 * gap) or len(active) > _MAX_NEWTON_ROWS:
                continue
            is_stiff = True
        accuracy = max(0.2 * min(gap, 1.0), precision) if len(joining) else precision
        for _ in range(6):
            excess = scores_of(rows, at[2]) - 1
            if highest(excess) <= accuracy:
                break
            weights, at = newton_step(rows, weights, contrasts, at, excess)
            work += float(len(active)) ** 3
    return outcome, indices_at(places, active), weights, at[2], is_stiff
