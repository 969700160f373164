"""The ascent on one shortlist after another, until a scan of all the candidates confirms it."""

from collections.abc import Callable

import numpy as np

from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.linalg import highest
from designlab.problem import Problem, Proposal
from designlab.rows.space import Space
from designlab.solvers.regular.ascent import PAUSED, SOLVED, STALLED
from designlab.solvers.support import settle
from designlab.solvers.working_set import RESCAN_GAP, wanted_gap

Ascend = Callable[
    [Floats, Floats, Floats, float, float, bool], tuple[int, Indices, Floats, Floats, bool]
]

# Beyond this, the overhead of the general solver does not count, and it keeps closer to the clock.
MAX_RANK = 128
_MAX_PASSES = 100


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


def _tidied(problem: Problem, found: Proposal, wanted: float) -> Proposal | None:
    """On fewer rows, if all the candidates confirm that too."""
    working = problem.restrict(found.indices)
    weights, dual = settle(working, found.weights, found.dual, wanted / 2, lambda _: 0.0)
    old, new = found.dual.witness, dual.witness
    # With the same M the same witness serves, and needs no further scan.
    if np.abs(new - old).max() < 1e-3 * wanted * np.abs(old).max():
        return Proposal(found.indices, weights, found.dual)
    is_proven = problem.space.strongest(new)[1].max() <= 1 + wanted
    is_regular = working.matrix(weights).basis is None
    return Proposal(found.indices, weights, dual) if is_proven and is_regular else None


def solve_regular(
    problem: Problem, contrasts: Floats, ascend: Ascend, tol: float, clock: Clock
) -> Proposal | None:
    """None if the ascent fails, as it does near a singular optimum."""
    space, start, is_stiff = problem.space, problem.initial, False
    wanted, is_whole = wanted_gap(space, tol), len(space.shortlist.rows) == space.n_rows
    fine = wanted, min(wanted / 100, 1e-8)
    goal, precision = fine if is_whole or wanted >= RESCAN_GAP else (RESCAN_GAP, RESCAN_GAP)
    for done in range(_MAX_PASSES):
        indices, pool, weights = _pool(space, start)
        outcome, places, weights, witness, is_stiff = ascend(
            pool, contrasts, weights, goal, precision, is_stiff
        )
        if outcome == STALLED:
            if done or start is not None or witness.any():
                return None
            # The first rows missed a direction.
            start = space.spanning, np.full(len(space.spanning), 1 / len(space.spanning))
            continue
        start = indices.take(places), weights
        found, clock.reserve = Proposal(*start, Dual(witness)), space.scan_seconds
        if outcome != PAUSED:
            gap = highest(space.strongest(witness)[1]) - 1
            clock.report(gap, space.scans)
            if gap <= wanted and goal == wanted:
                return found if outcome == SOLVED else _tidied(problem, found, wanted)
            goal, precision = fine
        if clock.expired:
            return found
    return None
