"""Turn a solver's dense weights into a design with few support points and exact zeros."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.polytope import Polytope
from designlab.criteria.objective import Differentiable, Dual
from designlab.linalg import squared_norms
from designlab.problem import Subproblem
from designlab.solvers.caratheodory import caratheodory, caratheodory_from_gram

PRUNING_THRESHOLDS = (1e-3, 1e-5, 1e-7, 1e-9, 0.0)
# A support this large is reduced only if it breaks Carathéodory's bound.
_DEAR_SUPPORT = 2000
_BATCH = 300

TrueScore = Callable[[Floats], float]
"""What singular weights are really worth, if they only nearly estimate what is asked."""


def _from_gram(rows: Floats, linear: Floats, weights: Floats) -> Floats:
    gram = rows @ rows.T
    gram *= gram
    if linear.size:
        gram += linear @ linear.T
    return caratheodory_from_gram(gram, weights, np.ones(len(rows)))


def _from_features(rows: Floats, linear: Floats, weights: Floats) -> Floats:
    first, second = np.triu_indices(rows.shape[1])
    features = np.concatenate([rows[:, first] * rows[:, second], linear], axis=1)
    return caratheodory(features, weights, np.ones(len(rows)))


def _movable(polytope: Polytope, weights: Floats) -> Indices:
    """The support, group by group, without the rows that carry a quota alone."""
    support, quotas = np.flatnonzero(weights), polytope.quotas
    if quotas is None:
        return support
    is_shared = quotas.totals(np.sign(weights)) > quotas.by_group(abs(quotas.signs)).clip(max=1)
    support = support[is_shared[quotas.groups[support]]]
    return support[np.argsort(quotas.groups[support], kind="stable")]


def _kept_sums(face: Polytope) -> Floats:
    """A column for the size, for each linear constraint, and for each group that has a quota."""
    columns = face.system(fold_quotas=True)[0].T
    if quotas := face.quotas:
        is_member = quotas.groups[:, None] == np.intersect1d(quotas.groups, quotas.owners)
        return np.column_stack([columns, is_member])
    return columns[:, : 0 if face.is_simplex else None]


def _reductions(problem: Subproblem, weights: Floats) -> Iterator[Floats]:
    """The same M, or a multiple above it, from at most r(r+1)/2 rows plus one per constraint.

    A quick attempt comes first, and then a careful one.
    """
    polytope, rank = problem.polytope, problem.rows.shape[1]
    n_entries, n_used = rank * (rank + 1) // 2, np.count_nonzero(weights)
    if polytope.upper is not None or _DEAR_SUPPORT < len(_movable(polytope, weights)) <= n_entries:
        return
    root = problem.matrix(weights).root
    for attempt in (_from_gram, _from_features):
        # Quotas swell the support, and a few groups at a time are reduced much faster.
        reduced, size = weights.copy(), _BATCH if polytope.quotas else n_used
        while len(batch := (movable := _movable(polytope, reduced))[:size]):
            rows = problem.rows[batch] @ root
            linear = _kept_sums(polytope.restrict(batch)) * squared_norms(rows).mean()
            reduced[batch] = attempt(rows, linear, reduced[batch])
            if len(movable) <= size:
                break
            size *= 2 if np.count_nonzero(reduced[batch]) > 0.75 * size else 1
        if np.count_nonzero(reduced) == n_used:
            return
        yield reduced


def prune(polytope: Polytope, weights: Floats, threshold: float) -> Floats | None:
    upper = polytope.upper
    spending = weights if polytope.prices is None else weights * polytope.prices
    pruned = np.where(spending > threshold * spending.mean(), weights, 0.0)
    if upper is not None:
        pruned = np.where(pruned > upper * (1 - threshold), upper, pruned)
    return polytope.repair(pruned)


def _grade(
    problem: Subproblem, weights: Floats, dual: Dual, wanted: float, true_score: TrueScore
) -> tuple[float, Dual]:
    """The gap and its proof: the design's own gradient where that is enough, else `dual`."""
    objective, matrix = problem.objective, problem.matrix(weights)
    information = objective.information(matrix)
    if matrix.basis is not None and information:
        information = min(information, true_score(weights))
        if not information:
            return np.inf, dual
    if not isinstance(objective, Differentiable) or matrix.basis is not None:
        return problem.gap(information, dual), dual
    own = replace(objective.tangent(matrix.root), multipliers=dual.multipliers)
    own_gap = problem.gap(information, own)
    if own_gap <= wanted:
        return own_gap, own
    gap = problem.gap(information, dual)
    # With every direction of interest the optimum is regular, and users check it by its own M.
    if own_gap <= gap or (objective.curvature == len(matrix.root)):
        return own_gap, own
    return max(gap, wanted * 1.001) if objective.n_contrasts == len(matrix.root) else gap, dual


def settle(
    problem: Subproblem, weights: Floats, dual: Dual, wanted: float, true_score: TrueScore
) -> tuple[Floats, Dual]:
    """The sparsest pruning whose gap on the working set is within `wanted`, else the best one."""
    best_gap, best, best_threshold = np.inf, (weights, dual), 0.0
    tried = -1
    for threshold in PRUNING_THRESHOLDS:
        pruned = prune(problem.polytope, weights, threshold)
        if pruned is None or (np.count_nonzero(pruned) == tried and problem.polytope.is_simplex):
            continue
        tried = int(np.count_nonzero(pruned))
        gap, proof = _grade(problem, pruned, dual, wanted, true_score)
        if gap < best_gap:
            best_gap, best, best_threshold = gap, (pruned, proof), threshold
        if gap <= wanted:
            break
    for reduced in _reductions(problem, best[0]):
        # Weights that reach zero together leave dust behind.
        for threshold in (min(best_threshold, 1e-5), 0.0):
            if (pruned := prune(problem.polytope, reduced, threshold)) is not None:
                gap, proof = _grade(problem, pruned, dual, wanted, true_score)
                if gap <= max(wanted, best_gap) * 1.01:
                    return pruned, proof
    return best
