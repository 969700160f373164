"""Column generation: solve on a few rows, add the rows that violate the proof, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from designlab.appraisal import appraise
from designlab.checks import Floats
from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.linalg import independent_rows
from designlab.problem import Problem, Proposal, Subproblem
from designlab.rows.space import Space
from designlab.solvers.pricing import entering_rows, price_rows, repriced
from designlab.solvers.start import first_working_set, initial_gap, spans_comfortably
from designlab.solvers.support import settle

_MAX_ROUNDS = 300
# A design this close is worth a full scan: the shortlist then holds every row that matters.
_RESCAN_GAP = 0.02


@dataclass(frozen=True)
class Goal:
    gap: float
    """The shortfall in efficiency that a solve on the working set may leave."""
    is_final: bool


@dataclass(frozen=True)
class Method:
    """A solver for the working set."""

    solve: Callable[[Subproblem, Floats, Goal, Clock], tuple[Floats, Dual]]
    rows_per_round: int
    """How many rows the method can take in one round at little extra cost."""
    is_gradual: bool = True
    """Whether asking for less accuracy saves time."""


def wanted_gap(space: Space, tol: float) -> float:
    """What is left of the tolerance once the certificate has allowed for rounding."""
    return max(0.9 * tol - space.span.rounding_error, 1e-14)


def solve_on_working_sets(problem: Problem, method: Method, tol: float, clock: Clock) -> Proposal:
    space, objective = problem.space, problem.objective
    anchors, active, weights = first_working_set(problem, method.rows_per_round)
    rows = space.take(active)
    wanted = wanted_gap(space, tol)
    is_final = len(active) == space.n_rows or not method.is_gradual
    gap, record, has_rescanned = initial_gap(problem, active, weights), 0.0, False
    lowest, proof = np.inf, None

    def true_score(pruned: Floats) -> float:
        worth = appraise(problem, solved, pruned)
        return worth.score * worth.is_sound

    for _ in range(_MAX_ROUNDS):
        solved, working = active, problem.restrict(active, rows)
        clock.reserve = space.scan_seconds
        is_final = is_final or gap < 100 * wanted
        goal = Goal(wanted if is_final else 0.1 * gap, is_final)
        dense, dual = method.solve(working, weights, goal, clock)
        matrix = working.matrix(dense)
        is_incomplete = objective.sharpen(matrix)
        information = objective.information(matrix)
        prices = price_rows(problem, working, dual, exhaustive=False)
        gap = 1 - information * objective.polar(dual) / prices.peak
        # An interior-point method leaves a little weight on every row; the others leave zeros.
        alive = dense > (dense.mean() / 20 if dense.all() else 0)
        count = max(method.rows_per_round, int(np.count_nonzero(alive)) // 2)

        # Under constraints every candidate is priced, so each round proves a bound.
        if not problem.polytope.is_simplex and objective.ceiling(prices.peak, dual) < lowest:
            lowest, proof = objective.ceiling(prices.peak, dual), dual
        if clock.expired:
            weights, dual = settle(working, dense, dual, wanted / 2, true_score)
            return Proposal(active, weights, repriced(problem, proof or dual))
        if is_final and (gap <= wanted or prices.net.max() <= prices.level * (1 + wanted / 4)):
            weights, dual = settle(working, dense, dual, wanted / 2, true_score)
            prices = price_rows(problem, working, dual, exhaustive=True)
            settled = objective.information(working.matrix(weights))
            gap = 1 - settled * objective.polar(dual) / prices.peak
            if gap <= wanted:
                clock.report(gap, space.scans)
                return Proposal(active, weights, dual)
        elif gap < _RESCAN_GAP and not has_rescanned and problem.polytope.is_simplex:
            prices, has_rescanned = price_rows(problem, working, dual, exhaustive=True), True
            gap = 1 - information * objective.polar(dual) / prices.peak
        clock.report(gap, space.scans)

        entering = entering_rows(prices, active, rows[alive], matrix.root, count, wanted / 100)
        if len(entering) == 0 and is_final and not is_incomplete:
            break
        is_final = not method.is_gradual or not (len(entering) > len(active) // 16 or is_incomplete)
        gap = min(gap, 1.0)

        # Dropping rows only after real progress rules out cycling.
        kept = np.ones(len(active), dtype=bool)
        if information > record * (1 + wanted / 10):
            record = information
            net = working.polytope.net_scores(working.scores(dual.witness), dual.multipliers)
            kept = alive | (net > prices.level - max(0.1 * gap, goal.gap) * abs(prices.level))
            if anchors is not None:
                kept |= np.isin(active, anchors)
            elif not spans_comfortably(np.concatenate([working.held, rows[kept]])):
                kept[independent_rows(rows)] = True
        active = np.concatenate([active[kept], prices.indices[entering]])
        rows = np.concatenate([rows[kept], prices.take(entering)])
        weights = np.concatenate([dense[kept], np.zeros(len(entering))])
    return Proposal(solved, *settle(working, dense, dual, wanted / 2, true_score))
