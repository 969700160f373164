"""The problem with fractions of runs allowed, whose optimum no exact design can beat."""

from dataclasses import replace

import numpy as np

from designlab.blocks import with_block_effects
from designlab.certificate import grade, require_feasible
from designlab.checks import Floats, Indices
from designlab.clock import Clock, show
from designlab.constraints.whole_runs import WholeRunSet
from designlab.criteria.objective import Differentiable, Dual
from designlab.errors import DesignError
from designlab.exact.ranking import Ranking
from designlab.problem import Problem, Proposal
from designlab.results import Design
from designlab.rows import scan
from designlab.solvers.choice import propose

RELAXATION_TOL = 1e-6
# Above this many candidates, only the most sensitive and a sample are ranked.
_MAX_SCORED = 2 * 10**7
_MAX_PRICED = 10**5


def _unsolved(problem: Problem, allowed: WholeRunSet) -> Proposal:
    """The cheapest design, with a witness whose bound is loose but true."""
    least = max(int(allowed.lows.sum()), 1) if allowed.n_runs is None else allowed.n_runs
    counts = replace(allowed, n_runs=least).cheapest()
    dual = problem.objective.dual_from(np.eye(problem.space.rank))
    dual = replace(dual, multipliers=np.zeros(len(problem.polytope.rhs)))
    return Proposal(np.flatnonzero(counts), counts[counts > 0] / problem.relaxation.unit, dual)


def relax(
    problem: Problem, allowed: WholeRunSet, tol: float, seconds: float, progress: bool | None
) -> tuple[Design, Ranking]:
    """`allowed` holds the runs beyond the floors."""
    relaxed = with_block_effects(problem)
    show("solving with fractions of runs")
    # The solver sets aside the time of one pass, for its proof.
    clock = Clock(seconds + relaxed.space.scan_seconds if seconds < np.inf else None, progress)
    try:
        proposal = propose(relaxed, "auto", tol, clock)
        require_feasible(relaxed.relaxation, proposal.indices, proposal.weights)
    except DesignError:
        # The restrictions are known to allow a design, so it is the solver that has failed.
        proposal = _unsolved(relaxed, allowed)
    was_hurried = clock.expired
    design = grade(relaxed, proposal, tol, was_hurried)
    dual, polytope, space = proposal.dual, relaxed.polytope, relaxed.space
    if space.n_rows > _MAX_SCORED and polytope.is_simplex:
        top = scan.top_scores(space.source, space.span, dual.witness, 2**17)[0]
        candidates = np.union1d(top, space.source.sample(2**15))
        scores = np.square(space.take(candidates) @ dual.witness.T).sum(axis=1)
    else:
        candidates, scores = np.arange(space.n_rows), space.scores(dual.witness)
    net = polytope.net_scores(scores, dual.multipliers)
    level = polytope.maximum(net, dual.multipliers)[1]
    lacks = (level - net).clip(0)
    # By weak duality, each run of a row takes its lack off the certificate's peak.
    peak = design.certificate.peak * (design.n_runs + problem.n_existing)
    penalties = lacks * (1.0 if polytope.prices is None else polytope.prices) / peak
    shortfalls = lacks / (max(abs(level), float(np.median(scores))) or 1.0)
    usable = allowed.caps[candidates] > 0
    support, runs = design.support, design.support_weights * design.n_runs
    if (lower := problem.relaxation.lower) is not None:
        runs = runs - lower[support] * design.n_runs
        support, runs = support[runs > 1e-9], runs[runs > 1e-9]
    ranking = Ranking.of(
        support,
        runs,
        ceiling_of(problem, design) * (1 if relaxed is problem else 1 + space.span.rounding_error),
        candidates[usable],
        shortfalls[usable],
        penalties[usable],
    )
    return design, replace(ranking, was_hurried=was_hurried)


def ceiling_of(problem: Problem, design: Design) -> float:
    """The certificate's bound as a score."""
    return problem.ceiling(design.certificate.bound, design.n_runs)


def own_dual(problem: Problem, support: Indices, weights: Floats) -> Dual | None:
    """A design's own witness, which is exact if the design solves the relaxation."""
    objective, matrix = problem.objective, problem.restrict(support).matrix(weights)
    if not isinstance(objective, Differentiable) or matrix.basis is not None:
        return None
    return objective.vetted(objective.tangent(matrix.root))


def priced(problem: Problem, dual: Dual) -> Dual:
    """With the multipliers of the constraints that suit its witness best."""
    if len(problem.polytope.rhs) == 0:
        return dual
    multipliers = problem.polytope.best_multipliers(problem.space.scores(dual.witness))
    return replace(dual, multipliers=multipliers)


def own_ceiling(problem: Problem, allowed: WholeRunSet, support: Indices, counts: Floats) -> float:
    """The bound from a design's own witness."""
    objective, weights = problem.objective, counts / problem.relaxation.unit
    is_dear = len(problem.polytope.rhs) and allowed.budget and problem.space.n_rows > _MAX_PRICED
    if is_dear or (dual := own_dual(problem, support, weights)) is None:
        return np.inf
    if allowed.labels and allowed.budget is None and problem.prior is None:
        # Caps and quotas make a matroid, on which the greedy choice has the largest score.
        scores = problem.space.scores(dual.witness)
        peak = scores @ allowed.fullest(np.argsort(-scores)) / problem.relaxation.unit
        return objective.ceiling(peak + np.square(problem.held @ dual.witness.T).sum(), dual)
    proposal = Proposal(support, weights, priced(problem, dual))
    return ceiling_of(problem, grade(problem, proposal, 1e-6))
