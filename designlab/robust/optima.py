"""The best design for each guess alone, proven from both sides."""

import numpy as np

from designlab.checks import Indices
from designlab.clock import Clock, show
from designlab.robust.batch import gathered, scores_of
from designlab.robust.bounds import beyond_scores, log_polars, peak_of, standing
from designlab.robust.columns import Solution, generate
from designlab.robust.problem import EnsembleProblem, LocalOptima

_BATCH_ENTRIES = 2**21
_MOST_IN_A_BATCH = 512


def _solved(problem: EnsembleProblem, tol: float, clock: Clock) -> LocalOptima:
    batch, pool = problem.one_by_one(), problem.pool
    anchors, polytope = np.searchsorted(pool, problem.anchors), batch.polytope
    found = generate(batch, anchors, anchors[:0], np.zeros(0), tol, clock)
    weights, witness = found.weights.copy(), found.witness[:, 0]
    scores = scores_of(batch.rows, found.witness)
    if polytope.is_simplex:
        weights *= polytope.total / weights.sum(axis=1, keepdims=True)
        most = polytope.total * scores.max(axis=1)
    else:
        for own, columns in zip(weights, found.indices, strict=True):
            repaired = polytope.restrict(columns).repair(own)
            own[:] = 0 if repaired is None else repaired
        most = np.array(list(map(polytope.safe_bound, scores, found.multipliers)))
    rows = gathered(problem.stored, np.arange(len(batch)), found.indices)
    high = np.log(peak_of(most, *beyond_scores(problem, witness))) - log_polars(problem, witness)
    designs = Solution(pool[found.indices], weights, witness, found.multipliers)
    runs = np.log(problem.relaxation.unit)
    return LocalOptima(standing(problem, rows, weights).assured + runs, high + runs, designs)


def local_optima(problem: EnsembleProblem, tol: float, clock: Clock) -> LocalOptima:
    count, entries = len(problem.guesses), problem.stored[0, ..., 0].size * len(problem.usable)
    size, parts = min(_BATCH_ENTRIES // entries or 1, _MOST_IN_A_BATCH), []
    for start in range(0, count, size):
        show(f"the best design for each guess: {start:,} of {count:,}")
        some: Indices = np.arange(start, min(start + size, count))
        parts.append(_solved(problem.among(some).pooling(problem.usable), tol, clock))
    low, high = (np.concatenate([getattr(part, end) for part in parts]) for end in ("low", "high"))
    return LocalOptima(low, high, Solution.joined([part.designs for part in parts]))
