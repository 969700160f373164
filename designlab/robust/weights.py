"""Optimal weights for an ensemble: on the pool, on all the candidates, and for the worst guess."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.clock import Clock, show
from designlab.robust.bounds import log_ceiling, standing
from designlab.robust.columns import Solution, generate, stretch_leaders
from designlab.robust.problem import EnsembleProblem
from designlab.rows.scan import union

_MOST_SCANS = 30
# So many guesses stand for all of them at first, and so many are added for the worst case.
_FEW_GUESSES = 32
_ADDED_GUESSES = 12

Start = tuple[Indices, Floats] | None
Solve = Callable[[EnsembleProblem, Start], Solution]


def representatives(problem: EnsembleProblem, count: int) -> EnsembleProblem:
    """With about so many guesses, drawn by their probabilities and then equally likely."""
    if len(problem.guesses) <= count:
        return problem
    shares = (np.arange(count) + ties.handicaps(count)) / count
    drawn = np.searchsorted(np.cumsum(problem.mean.shares), shares).clip(
        max=len(problem.guesses) - 1
    )
    chosen, repeats = np.unique(drawn, return_counts=True)
    some = problem.among(chosen)
    return replace(some, mean=replace(some.mean, shares=repeats / count))


def logs_of(problem: EnsembleProblem, found: Solution) -> Floats:
    return standing(problem, found.indices, found.weights).logs


def _on_pool(problem: EnsembleProblem, start: Start, tol: float, clock: Clock) -> Solution:
    pool = problem.pool
    if start is None and len(problem.guesses) > 4 * _FEW_GUESSES:
        rough = _on_pool(representatives(problem, 2 * _FEW_GUESSES), None, 1e-3, clock)
        start = rough.indices, rough.weights
    indices, amounts = start or (pool[:0], np.zeros(0))
    is_in = np.isin(indices, pool) & (amounts > 1e-3 * amounts.sum() / max(len(amounts), 1))
    anchors, places = (np.searchsorted(pool, own) for own in (problem.anchors, indices[is_in]))
    found = generate(problem.together(), anchors, places, amounts[is_in], tol, clock)[0]
    return replace(found, indices=pool[found.indices])


def on_all(problem: EnsembleProblem, start: Start, tol: float, clock: Clock) -> Solution:
    """Where the rows do not all fit, each scan chooses the next pool."""
    polytope, size, usable = problem.relaxation.polytope, len(problem.pool), problem.usable
    pooled = problem
    if start is not None and not problem.is_stored:
        pooled = problem.pooling(union(problem.pool, np.intersect1d(start[0], usable)))
    for scans in range(_MOST_SCANS):
        found = _on_pool(pooled, start, tol / 2, clock)
        if problem.is_stored or clock.expired:
            break
        show(f"scan {scans + 1} of every candidate under every guess")
        scores = problem.scores(found.witness)
        ceiling = log_ceiling(problem, found.witness, polytope.bound(scores, found.multipliers))[0]
        net = polytope.net_scores(scores, found.multipliers)[usable]
        best = union(ties.leading(net, size // 8), stretch_leaders(net[None], size // 8)[0])
        is_closed = ceiling - problem.mean.of(logs_of(pooled, found)) <= tol
        if is_closed or clock.expired or np.isin(usable[best], pooled.pool).all():
            break
        start = found.indices, found.weights
        pooled = problem.pooling(union(usable[best], found.indices, problem.anchors))
    return found


def for_worst(
    problem: EnsembleProblem, solve: Solve, start: Start, tol: float, clock: Clock
) -> Solution:
    """Solve for a few guesses, add those under which the design does worse, and repeat."""
    count = len(problem.guesses)
    chosen = np.unique(np.linspace(0, count - 1, min(count, _FEW_GUESSES)).round().astype(np.intp))
    while True:
        found = solve(problem.among(chosen), start)
        logs = logs_of(problem, found)
        worse = np.flatnonzero(logs < logs[chosen].min() - tol / 4)
        if len(worse) == 0 or clock.expired:
            break
        worse = worse[ties.descending(-logs[worse], scale=1.0)]
        spread = worse[:: 1 + len(worse) // _ADDED_GUESSES]
        chosen = union(chosen, worse[:_ADDED_GUESSES], spread)
        start = (found.indices, found.weights)
    witness = np.zeros((count, *found.witness.shape[1:]))
    witness[chosen] = found.witness
    return replace(found, witness=witness)


def proposed(problem: EnsembleProblem, start: Start, tol: float, clock: Clock) -> Solution:
    """For the least efficiency, the problem's aim is already relative to the local optima."""

    def solve(own: EnsembleProblem, begin: Start) -> Solution:
        return on_all(own, begin, tol, clock)

    return (
        for_worst(problem, solve, start, tol, clock)
        if problem.mean.is_least
        else solve(problem, start)
    )
