"""Turn a solver's dense weights into a design with few support points and exact zeros."""

from dataclasses import replace

import numpy as np
from scipy.linalg import blas, lapack

from designlab.checks import Floats
from designlab.criteria.objective import Dual, SmoothObjective
from designlab.linalg import numerical_rank, pivoted_factor
from designlab.problem import Subproblem

_PRUNING_THRESHOLDS = (1e-3, 1e-5, 1e-7, 1e-9, 0.0)


def caratheodory(features: Floats, weights: Floats, costs: Floats) -> Floats:
    """Weights on linearly independent rows, with the same weights @ features and no more cost."""
    factor, order = pivoted_factor((features * weights[:, None] ** 0.25).T)
    rank = numerical_rank(factor)
    if rank in (0, len(weights)):
        return weights
    basis, spare = order[:rank].copy(), order[rank:]
    # Column j expresses the j-th spare row through the basis.
    tableau = lapack.dtrtrs(factor[:rank, :rank], factor[:rank, rank:])[0]
    tableau *= (weights[basis, None] / weights[spare]) ** 0.25
    weights = weights.copy()
    for column in reversed(range(len(spare))):
        row, shares = spare[column], tableau[:, column].copy()
        is_dearer = shares @ costs[basis] > costs[row] + 1e-12 * (np.abs(shares) @ costs[basis])
        change = -shares if is_dearer else shares
        falling = np.flatnonzero(change < -1e-11 * np.abs(change).max())
        limits = weights[basis[falling]] / -change[falling]
        length = min(limits.min(initial=np.inf), np.inf if is_dearer else weights[row])
        if length == np.inf:
            continue
        weights[basis] = np.maximum(weights[basis] + length * change, 0)
        weights[row] += length if is_dearer else -length
        if weights[row] > 0:
            leaving = falling[limits.argmin()]
            weights[basis[leaving]], basis[leaving] = 0.0, row
            if column:
                pivot_row = tableau[leaving, :column] / shares[leaving]
                shares[leaving] -= 1
                tableau[:, :column] = blas.dger(
                    -1.0, shares, pivot_row, a=tableau[:, :column], overwrite_a=True
                )
    return weights


def _has_independent_outer_products(rows: Floats) -> bool:
    if len(rows) > rows.shape[1] * (rows.shape[1] + 1) // 2:
        return False
    gram = np.square(rows @ rows.T)
    factor, failed = lapack.dpotrf(gram)
    return not failed and bool((factor.diagonal() ** 2 > 1e-10 * gram.diagonal()).all())


def reduce_support(problem: Subproblem, weights: Floats) -> Floats:
    """The same M, or a multiple above it, from at most r(r+1)/2 rows plus one per constraint."""
    polytope = problem.polytope
    movable = np.flatnonzero(weights)
    rows = problem.rows[movable] @ problem.matrix(weights).root
    if polytope.upper is not None or _has_independent_outer_products(rows):
        return weights
    first, second = np.triu_indices(rows.shape[1])
    features = rows[:, first] * rows[:, second]
    if not polytope.is_simplex:
        features = np.concatenate([features, polytope.system()[0].T[movable]], axis=1)
    reduced = weights.copy()
    reduced[movable] = caratheodory(features, weights[movable], np.ones(len(movable)))
    repaired = polytope.repair(reduced)
    return weights if repaired is None else repaired


def _prune(problem: Subproblem, weights: Floats, threshold: float) -> Floats | None:
    upper = problem.polytope.upper
    spending = weights if problem.polytope.prices is None else weights * problem.polytope.prices
    pruned = np.where(spending > threshold * spending.mean(), weights, 0.0)
    if upper is not None:
        pruned = np.where(pruned > upper * (1 - threshold), upper, pruned)
    return problem.polytope.repair(pruned)


def _grade(problem: Subproblem, weights: Floats, dual: Dual, wanted: float) -> tuple[float, Dual]:
    """The gap and its proof: the design's own gradient where that is enough, else `dual`."""
    objective, matrix = problem.objective, problem.matrix(weights)
    information = objective.information(matrix)
    if not isinstance(objective, SmoothObjective) or matrix.basis is not None:
        return problem.gap(information, dual), dual
    own = replace(dual, witness=objective.gradient_witness(matrix.root)[1])
    own_gap = problem.gap(information, own)
    if own_gap <= wanted:
        return own_gap, own
    gap = problem.gap(information, dual)
    # With every direction of interest the optimum is regular, and users check it by its own M.
    if own_gap <= gap or (objective.curvature == len(matrix.root)):
        return own_gap, own
    return max(gap, wanted * 1.001) if objective.n_contrasts == len(matrix.root) else gap, dual


def settle(problem: Subproblem, weights: Floats, dual: Dual, wanted: float) -> tuple[Floats, Dual]:
    """The sparsest pruning whose gap on the working set is within `wanted`, else the best one."""
    best_gap, best = np.inf, (weights, dual)
    tried = -1
    for threshold in _PRUNING_THRESHOLDS:
        pruned = _prune(problem, weights, threshold)
        if pruned is None or (np.count_nonzero(pruned) == tried and problem.polytope.is_simplex):
            continue
        tried = int(np.count_nonzero(pruned))
        gap, proof = _grade(problem, pruned, dual, wanted)
        if gap < best_gap:
            best_gap, best = gap, (pruned, proof)
        if gap <= wanted:
            break
    reduced = reduce_support(problem, best[0])
    if reduced is not best[0]:
        gap, proof = _grade(problem, reduced, dual, wanted)
        if gap <= max(wanted, best_gap) * 1.01:
            return reduced, proof
    return best
