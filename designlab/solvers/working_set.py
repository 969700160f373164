"""Column generation: solve on a few rows, add the rows that violate the proof, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.feasibility import feasible_rows
from designlab.criteria.objective import Dual, SmoothObjective
from designlab.problem import Problem, Proposal, Subproblem
from designlab.progress import Watch
from designlab.rows.scan import largest, union
from designlab.rows.selection import choose_violators
from designlab.solvers.support import settle

_MAX_ROUNDS = 300
# A design this close is worth a full scan: the pool then holds every row that matters.
_RESCAN_GAP = 0.02


@dataclass(frozen=True)
class Goal:
    gap: float
    """The shortfall in efficiency that a solve on the working set may leave."""
    is_final: bool


@dataclass(frozen=True)
class Method:
    """A solver for the working set."""

    solve: Callable[[Subproblem, Floats, Goal, Watch], tuple[Floats, Dual]]
    rows_per_round: int
    """How many rows the method can take in one round at little extra cost."""
    is_gradual: bool = True
    """Whether asking for less accuracy saves time."""


@dataclass(frozen=True)
class _Prices:
    """Candidates' net scores under a dual. Those above `level` would improve the design."""

    indices: Indices
    net: Floats
    level: float
    peak: float
    take: Callable[[Indices], Floats]


def _price(problem: Problem, working: Subproblem, dual: Dual, exhaustive: bool) -> _Prices:
    """Unless `exhaustive`, an unconstrained problem looks only at the pool."""
    space, polytope = problem.space, problem.polytope
    own = working.polytope.net_scores(working.scores(dual.witness), dual.multipliers)
    level = working.polytope.maximum(own, dual.multipliers)[1]
    if polytope.is_simplex:
        net = space.strongest(dual.witness)[1] if exhaustive else space.pool.scores(dual.witness)
        peak = working.held_score(dual) + polytope.total * max(float(net.max()), level)
        return _Prices(space.pool.indices, net, level, peak, space.pool.rows.__getitem__)
    net = polytope.net_scores(space.scores(dual.witness), dual.multipliers)
    peak = working.held_score(dual) + polytope.maximum(net, dual.multipliers)[0]
    if polytope.upper is not None:
        net = np.where(polytope.upper > 0, net, -np.inf)
    return _Prices(np.arange(len(net)), net, level, peak, space.take)


def _entering(
    prices: _Prices, active: Indices, support: Floats, root: Floats, count: int
) -> Indices:
    """Positions in `prices` of the rows to add: the worst violators, and a spread of the rest."""
    is_violator = prices.net > prices.level + 1e-13 * abs(prices.level)
    places = np.searchsorted(prices.indices, active).clip(max=len(prices.indices) - 1)
    is_violator[places[prices.indices[places] == active]] = False
    violators = np.flatnonzero(is_violator)
    return choose_violators(violators, prices.net, prices.take, support, root, count)


def _first_rows(problem: Problem, count: int) -> tuple[Indices, Indices]:
    """Rows that keep every working set feasible and of full rank, and promising rows to add."""
    space, polytope = problem.space, problem.polytope
    usable = np.arange(min(space.n_rows, 2 * count + 1))
    if space.n_rows <= 2 * count:
        usable = usable if polytope.upper is None else usable[polytope.upper > 0]
        if polytope.is_simplex:
            return space.spanning, usable
    anchors = problem.spanning_space.spanning
    if polytope.is_simplex:
        scores = space.pool.scores(space.pool.witness)
        return anchors, space.pool.indices[largest(scores, count)]
    preference = polytope.net_scores(space.scores(np.eye(space.rank)), np.zeros(len(polytope.rhs)))
    anchors = union(anchors, feasible_rows(polytope, problem.region.labels, preference))
    if polytope.upper is not None:
        anchors = anchors[polytope.upper[anchors] > 0]
    return anchors, usable if space.n_rows <= 2 * count else anchors


def _first_working_set(problem: Problem, count: int) -> tuple[Indices, Indices, Floats]:
    anchors, promising = _first_rows(problem, count)
    given, amounts = problem.initial or (anchors[:0], np.zeros(0))
    active = union(anchors, promising, given)
    weights = np.zeros(len(active))
    weights[np.searchsorted(active, given)] = amounts
    usable = slice(None) if problem.polytope.upper is None else problem.polytope.upper[active] > 0
    return anchors, active[usable], weights[usable]


def _initial_gap(problem: Problem, active: Indices, weights: Floats) -> float:
    """How far from optimal a warm start is, which sets the accuracy of the first round."""
    objective = problem.objective
    if not (weights.any() and problem.polytope.is_simplex):
        return 1.0
    working = problem.restrict(active)
    matrix = working.matrix(weights)
    if matrix.basis is not None or not isinstance(objective, SmoothObjective):
        return 1.0
    dual = Dual(objective.gradient_witness(matrix.root)[1])
    gap = working.gap(objective.information(matrix), dual)
    return gap if gap < _RESCAN_GAP else 1.0


def solve_on_working_sets(
    problem: Problem,
    method: Method,
    tol: float,
    watch: Watch,
) -> Proposal:
    space, objective = problem.space, problem.objective
    anchors, active, weights = _first_working_set(problem, method.rows_per_round)
    rows = space.take(active)
    wanted = max(0.9 * tol - space.span.rounding_error, 1e-14)
    is_final = len(active) == space.n_rows or not method.is_gradual
    gap, record, has_rescanned = _initial_gap(problem, active, weights), 0.0, False

    for _ in range(_MAX_ROUNDS):
        solved, working = active, problem.restrict(active, rows)
        watch.reserve = space.scan_seconds
        is_final = is_final or gap < 30 * wanted
        goal = Goal(wanted if is_final else 0.03 * gap, is_final)
        dense, dual = method.solve(working, weights, goal, watch)
        matrix = working.matrix(dense)
        is_incomplete = objective.sharpen(matrix)
        information = objective.information(matrix)
        weights = dense
        prices = _price(problem, working, dual, exhaustive=False)
        gap = 1 - information * objective.polar(dual) / prices.peak
        # An interior-point method leaves a little weight on every row; the others leave zeros.
        alive = dense > (dense.mean() / 20 if dense.all() else 0)
        count = max(method.rows_per_round, int(np.count_nonzero(alive)) // 2)

        if watch.expired:
            break
        if is_final and (gap <= wanted or prices.net.max() <= prices.level * (1 + wanted / 4)):
            weights, dual = settle(working, dense, dual, wanted / 2)
            prices = _price(problem, working, dual, exhaustive=True)
            settled = objective.information(working.matrix(weights))
            gap = 1 - settled * objective.polar(dual) / prices.peak
            if gap <= wanted:
                watch.report(gap, space.scans)
                return Proposal(active, weights, dual)
        elif gap < _RESCAN_GAP and not has_rescanned and problem.polytope.is_simplex:
            prices, has_rescanned = _price(problem, working, dual, exhaustive=True), True
            gap = 1 - information * objective.polar(dual) / prices.peak
        watch.report(gap, space.scans)

        entering = _entering(prices, active, rows[alive], matrix.root, count)
        if len(entering) == 0 and is_final and not is_incomplete:
            break
        is_final = not method.is_gradual or not (len(entering) > len(active) // 50 or is_incomplete)
        gap = min(gap, 1.0)

        # Dropping rows only after real progress rules out cycling.
        kept = np.ones(len(active), dtype=bool)
        if information > record * (1 + wanted / 10):
            record = information
            net = working.polytope.net_scores(working.scores(dual.witness), dual.multipliers)
            kept = alive | (net > prices.level - max(0.1 * gap, goal.gap) * abs(prices.level))
            if not _is_safe_to_drop(working, kept):
                kept |= np.isin(active, anchors)
                if problem.polytope.is_simplex and not _is_safe_to_drop(working, kept):
                    kept[:] = True
        active = np.concatenate([active[kept], prices.indices[entering]])
        rows = np.concatenate([rows[kept], prices.take(entering)])
        weights = np.concatenate([dense[kept], np.zeros(len(entering))])
    return Proposal(solved, *settle(working, dense, dual, wanted / 2))


def _is_safe_to_drop(working: Subproblem, kept: np.typing.NDArray[np.bool_]) -> bool:
    """Whether the kept rows alone are feasible and comfortably of full rank."""
    if not working.polytope.is_simplex:
        return False
    matrix = working.matrix(kept / len(kept))
    return matrix.basis is None and bool(np.abs(matrix.root).max() < 100)
