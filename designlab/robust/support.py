"""From the dense weights of an interior-point method to a design with few support points."""

import bisect
from dataclasses import replace

import numpy as np

from designlab import ties
from designlab.checks import Floats
from designlab.robust.batch import scores_of
from designlab.robust.bounds import standing
from designlab.robust.columns import Solution
from designlab.robust.problem import EnsembleProblem
from designlab.solvers.support import PRUNING_THRESHOLDS, prune

_GUESSES_COMPARED = 16
_MOST_MERGED = 400


def side_by_side(rows: Floats) -> Floats:
    """One long row for each candidate, under a few guesses, by which to tell which are alike."""
    return rows[:: 1 + len(rows) // _GUESSES_COMPARED].reshape(-1, rows.shape[-1]).T


def _mergers(rows: Floats, weights: Floats, scores: Floats) -> list[Floats]:
    """The weights after each of a series of steps, which join the two points that differ least."""
    products = (long := side_by_side(rows)) @ long.T
    distances = (products.diagonal()[:, None] + products.diagonal() - 2 * products).clip(0)
    distances += 1e-10 * products.diagonal().max()
    np.fill_diagonal(distances, np.inf)
    steps = [weights]
    for _ in range(len(weights) - 1):
        weights = weights.copy()
        losses = ((np.minimum.outer(weights, weights) + 1e-300) * distances).ravel()
        pair = np.array(divmod(ties.first_largest(-losses, 1e-3), len(weights)))
        stays, goes = pair[ties.descending(scores[pair], 1e-8)]
        weights[[stays, goes]] = weights[pair].sum(), 0.0
        distances[goes] = distances[:, goes] = np.inf
        steps.append(weights)
    return steps


def sparse(problem: EnsembleProblem, found: Solution, tol: float) -> Solution:
    """With small weights dropped and like points joined, as far as that costs less than `tol`."""
    face, rows = problem.relaxation.polytope.restrict(found.indices), problem.take(found.indices)

    def assured(weights: Floats) -> float:
        return float(problem.mean.of(standing(problem, found.indices, weights).assured))

    least, weights = assured(found.weights) - tol, found.weights
    for threshold in (0.02, *PRUNING_THRESHOLDS):
        pruned = prune(face, found.weights, threshold)
        if pruned is not None and (not threshold or assured(pruned) >= least + tol / 2):
            weights = pruned
            break
    used = np.flatnonzero(weights)
    if face.upper is None and 1 < len(used) <= _MOST_MERGED:
        scores = scores_of(rows[None, ..., used], found.witness[None])[0]
        steps = np.zeros((len(used), len(weights)))
        steps[:, used] = _mergers(rows[..., used], weights[used], scores)

        def is_harmful(step: Floats) -> bool:
            return face.violations(step).max() > 1e-12 or not assured(step) >= least

        weights = steps[
            bisect.bisect(range(1, len(steps)), False, key=lambda at: is_harmful(steps[at]))
        ]
    return replace(found, indices=found.indices[weights > 0], weights=weights[weights > 0])
