"""Find the candidates that would improve a design on a working set."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from designlab.checks import Floats, Indices
from designlab.criteria.objective import Dual
from designlab.problem import Problem, Subproblem
from designlab.rows.selection import choose_violators


@dataclass(frozen=True)
class Prices:
    """Candidates' net scores under a dual. Those above `level` would improve the design."""

    indices: Indices
    net: Floats
    level: float
    peak: float
    take: Callable[[Indices], Floats]


def price_rows(problem: Problem, working: Subproblem, dual: Dual, exhaustive: bool) -> Prices:
    """Unless `exhaustive`, an unconstrained problem looks only at the shortlist."""
    space, polytope = problem.space, problem.polytope
    own = working.polytope.net_scores(working.scores(dual.witness), dual.multipliers)
    level = working.polytope.maximum(own, dual.multipliers)[1]
    if polytope.is_simplex:
        net = (
            space.strongest(dual.witness)[1] if exhaustive else space.shortlist.scores(dual.witness)
        )
        peak = working.held_score(dual) + polytope.total * max(float(net.max()), level)
        return Prices(space.shortlist.indices, net, level, peak, space.shortlist.rows.__getitem__)
    net = polytope.net_scores(space.scores(dual.witness), dual.multipliers)
    peak = working.held_score(dual) + polytope.maximum(net, dual.multipliers)[0]
    if polytope.upper is not None:
        net = np.where(polytope.upper > 0, net, -np.inf)
    return Prices(np.arange(len(net)), net, level, peak, space.take)


def repriced(problem: Problem, dual: Dual) -> Dual:
    """Multipliers that suit a working set give a loose bound until it holds the best rows."""
    if not (problem.polytope.quotas and problem.polytope.is_separable):
        return dual
    scores = problem.space.scores(dual.witness)
    return replace(dual, multipliers=problem.polytope.best_multipliers(scores))


def entering_rows(
    prices: Prices, active: Indices, support: Floats, root: Floats, count: int, margin: float
) -> Indices:
    """Positions in `prices` of the rows to add: the worst violators, and a spread of the rest."""
    is_violator = prices.net > prices.level + margin * abs(prices.level)
    places = np.searchsorted(prices.indices, active).clip(max=len(prices.indices) - 1)
    is_violator[places[prices.indices[places] == active]] = False
    violators = np.flatnonzero(is_violator)
    return choose_violators(violators, prices.net, prices.take, support, root, count)
