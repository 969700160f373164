"""The ascent on one shortlist after another, until a scan of all the candidates confirms it."""

from collections.abc import Callable

import numpy as np

from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.linalg import highest, length
from designlab.problem import Problem, Proposal
from designlab.rows.space import Space
from designlab.solvers.caratheodory import caratheodory_from_gram
from designlab.solvers.regular.ascent import (
    LEAST_NARROWED,
    PAUSED,
    SOLVED,
    STALLED,
    dust,
    fine_precision,
)
from designlab.solvers.regular.dense import factor_of, outer, scores_of
from designlab.solvers.working_set import wanted_gap

Ascend = Callable[
    [Floats, Floats, Floats, float, float, bool], tuple[int, Indices, Floats, Floats, bool]
]

# Beyond this, the overhead of the general solver does not count, and it keeps closer to the clock.
MAX_RANK = 128
_MAX_PASSES = 100
# A scan ranks the peaks of a fine grid fairly only once the support has levelled them.
_ROUGH = 0.02, 1e-4


def _pool(space: Space, start: tuple[Indices, Floats] | None) -> tuple[Indices, Floats, Floats]:
    """The shortlist and the rows of `start`: their positions, the rows, and their weights."""
    indices, rows = space.shortlist.indices, space.shortlist.rows
    if start is None:
        return indices, rows.copy(), np.zeros(len(rows))
    support, weights = start
    places = np.searchsorted(indices, support).clip(max=len(indices) - 1)
    others = support[is_other := indices[places] != support]
    places[is_other] = len(indices) + np.arange(len(others))
    indices = np.concatenate([indices, others])
    rows = np.concatenate([rows, space.take(others) if len(others) else rows[:0]])
    return indices, rows, np.bincount(places, weights, len(rows)).astype(float, copy=False)


def _reduced(rows: Floats, weights: Floats, tol: float) -> Floats:
    """On no more rows than this M needs, and without the weights that are too small to matter."""
    mapped = outer(rows, factor_of(rows, weights))
    reduced = caratheodory_from_gram(np.square(mapped @ mapped.T), weights, np.ones(len(rows)))
    reduced = reduced * (reduced > dust(tol, rows.shape[1]))
    return np.asarray(reduced / reduced.sum()) if reduced.any() else weights


def solve_regular(
    problem: Problem, contrasts: Floats, ascend: Ascend, tol: float, clock: Clock, patience: int
) -> Proposal | None:
    """None if the ascent fails, as it does near a singular optimum.

    It is given up at pause number `patience` without progress, and with 0 at the first.
    """
    space, start, is_stiff = problem.space, problem.initial, False
    wanted, most = wanted_gap(space, tol), space.rank * (space.rank + 1) // 2
    fine = wanted, fine_precision(wanted)
    is_rough = len(space.shortlist.rows) < space.n_rows and wanted < _ROUGH[0]
    proven, reductions, record = None, 0, np.inf
    for done in range(_MAX_PASSES):
        indices, pool, weights = _pool(space, start)
        outcome, places, weights, witness, is_stiff = ascend(
            pool, contrasts, weights, *(_ROUGH if is_rough else fine), is_stiff
        )
        if outcome == STALLED:
            if done or start is not None or witness.any():
                return None
            # The first rows missed a direction.
            start = space.spanning, np.full(len(space.spanning), 1 / len(space.spanning))
            continue
        # With the same M the same witness serves, and needs no further scan.
        if proven is not None and length(witness - proven) < 1e-3 * wanted * length(proven):
            witness = proven
        start, clock.reserve = (indices.take(places), weights), space.scan_seconds
        if outcome == PAUSED:
            clock.report(gap := highest(scores_of(pool, witness)) - 1, space.scans)
            patience, record = (patience, gap) if gap < record / 2 else (patience - 1, record)
            if patience <= 0:
                return None
        else:
            record = np.inf
            is_checked = len(pool) == space.n_rows <= LEAST_NARROWED
            gap = 0.0 if is_checked else highest(space.strongest(witness)[1]) - 1
            clock.report(gap, space.scans)
            if gap <= wanted and not is_rough:
                if outcome == SOLVED or (reductions > 0 and len(weights) <= most):
                    return Proposal(*start, Dual(witness))
                if (reductions := reductions + 1) > 3:
                    return None
                start, proven = (start[0], _reduced(pool[places], weights, wanted)), witness
            is_rough = False
        if clock.expired:
            return Proposal(*start, Dual(witness))
    return None
