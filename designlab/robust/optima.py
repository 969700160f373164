"""The best design for each guess alone, proven from both sides."""

import numpy as np

from designlab.checks import Floats, Indices
from designlab.clock import Clock, show
from designlab.errors import ToleranceWarning, warn
from designlab.results import LocalProofs
from designlab.robust.batch import scores_of
from designlab.robust.bounds import beyond_scores, log_polars, peak_of, standing
from designlab.robust.columns import Solution, generate
from designlab.robust.newton import FAIR
from designlab.robust.problem import EnsembleProblem, LocalOptima

_BATCH_ENTRIES = 2**21
_MOST_IN_A_BATCH = 512


def _solved(problem: EnsembleProblem, tol: float, clock: Clock) -> tuple[Floats, Floats, Solution]:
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
    high = np.log(peak_of(most, *beyond_scores(problem, witness))) - log_polars(problem, witness)
    designs = Solution(
        pool[found.indices], weights, witness @ problem.whitening.matrices, found.multipliers
    )
    return standing(problem, designs.indices, weights).assured, high, designs


def local_optima(problem: EnsembleProblem, tol: float, clock: Clock) -> LocalOptima:
    count, entries = len(problem.guesses), problem.stored[0, ..., 0].size * len(problem.usable)
    size, parts = min(_BATCH_ENTRIES // entries or 1, _MOST_IN_A_BATCH), []
    for start in range(0, count, size):
        show(f"the best design for each guess: {start:,} of {count:,}")
        some: Indices = np.arange(start, min(start + size, count))
        parts.append(_solved(problem.among(some).pooling(problem.usable), tol, clock))
    lows, highs, each = zip(*parts, strict=True)
    unit = problem.relaxation.unit
    lower = problem.relaxation.lower
    designs = Solution.joined(list(each))
    low, high = (np.concatenate(ends) + np.log(unit) for ends in (lows, highs))
    if (gaps := np.where(np.isfinite(low), high - low, 0.0)).max() > 2 * FAIR:
        warn(
            f"under {problem.ensemble.name(int(gaps.argmax()))} the best design is known only "
            f"within a factor of {np.exp(gaps.max()):.3g}, so its efficiency may be that much "
            "higher than is stated",
            ToleranceWarning,
        )
    floors = None if lower is None else lower * unit
    return LocalOptima(
        low, high, LocalProofs(designs.indices, designs.weights * unit, floors, designs.witness)
    )
