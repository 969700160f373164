"""The problem with fractions of runs allowed, whose optimum no exact design can beat."""

from dataclasses import replace
from typing import Any

import numpy as np

from designlab.certificate import grade, require_feasible
from designlab.checks import Floats, Indices
from designlab.constraints.linear import MAX_CONSTRAINT_ENTRIES
from designlab.constraints.specification import Constraints
from designlab.criteria import Criterion
from designlab.criteria.determinant import Determinant, SubsetDeterminant
from designlab.criteria.objective import Dual, Objective, SmoothObjective
from designlab.criteria.trace import Trace
from designlab.errors import DesignError, NotEstimableError
from designlab.exact.blocking import Blocking, usable_rows
from designlab.exact.guide import Guide
from designlab.exact.restrictions import NO_CAP, Restrictions
from designlab.problem import Problem, Proposal
from designlab.progress import Watch
from designlab.rows import scan
from designlab.rows.inputs import CandidatesLike, Inputs
from designlab.rows.source import MaskedRows, RowSource
from designlab.rows.space import Space
from designlab.solution import Design
from designlab.solvers.choice import propose

# Above this many candidates, only the most sensitive and a sample are ranked.
_MAX_SCORED = 2 * 10**7
_MAX_PRICED = 10**5
_FREE_SHARE = 1e-3


def _spending(restrictions: Restrictions) -> tuple[Floats, float | None]:
    """Costs and a budget that every design meets, and that can set the scale of the relaxation."""
    costs, budget = restrictions.costs, restrictions.budget
    if budget is None or restrictions.n_runs is not None:
        return costs, budget
    if restrictions.is_capped or restrictions.labels:
        most = float(costs @ restrictions.fullest(restrictions.by_cost()[::-1]))
        budget = min(budget, 2 * most or budget)
    if costs.min() > 0:
        return costs, budget
    # Free runs are limited in number. Each is charged a trifle, and the budget is raised to match.
    n_free = int(restrictions.fullest(np.flatnonzero(costs == 0)).sum())
    trifle = _FREE_SHARE * budget / n_free if n_free and most else budget / (n_free + 1)
    return np.where(costs > 0, costs, trifle), budget + trifle * n_free


def relaxed_problem(
    candidates: CandidatesLike,
    criterion: str | Criterion,
    restrictions: Restrictions,
    existing: Any,
) -> Problem:
    n_runs, (costs, budget) = restrictions.n_runs, _spending(restrictions)
    quotas = {
        group: (int(restrictions.lows[group]), int(restrictions.highs[group]))
        for group in range(1, len(restrictions.lows))
    }
    shares = {
        group: low / n_runs if low == high else (low / n_runs, min(high / n_runs, 1))
        for group, (low, high) in quotas.items()
        if n_runs is not None
    }
    constraints = Constraints(
        n_runs=n_runs,
        max_repeats=restrictions.caps if restrictions.is_capped else None,
        groups=restrictions.groups if shares else None,
        quotas=shares or None,
        cost=None if budget is None else costs,
        budget=budget,
        existing=existing,
    )
    problem = Problem.of(candidates, criterion, constraints)
    if n_runs is not None or not quotas:
        return problem
    # With the number of runs free, a quota in runs is no share, so it joins the polytope directly.
    limits = [
        (sign, group, sign * runs / problem.region.unit, low < high)
        for group, (low, high) in quotas.items()
        for sign, runs in ((-1.0, low), (1.0, high))
        if (0 < low < high if sign < 0 else high < NO_CAP)
    ]
    if not limits:
        return problem
    if len(limits) * len(costs) > MAX_CONSTRAINT_ENTRIES:
        raise DesignError(f"quotas × candidates is limited to {MAX_CONSTRAINT_ENTRIES:,}")
    signs, groups, rhs, is_limit = map(np.array, zip(*limits, strict=True))
    matrix = signs[:, None] * (restrictions.groups == groups[:, None])
    polytope = replace(problem.polytope, matrix=matrix, rhs=rhs, is_limit=is_limit)
    labels = ["the quotas"] * len(limits)
    return replace(problem, region=replace(problem.region, polytope=polytope, labels=labels))


class _ExtendedRows(RowSource):
    """Another source, with the same few numbers after every row."""

    def __init__(self, source: RowSource, extension: Floats) -> None:
        super().__init__(source.n_rows, source.n_columns + len(extension))
        self._source = source
        self._extension = extension

    def take(self, indices: Indices) -> Floats:
        return _extended(self._source.take(indices), self._extension)

    def chunk(self, start: int, stop: int) -> Floats:
        return _extended(self._source.chunk(start, stop), self._extension)


def _extended(rows: Floats, extension: Floats) -> Floats:
    return np.column_stack([rows, np.tile(extension, (len(rows), 1))])


def with_block_effects(problem: Problem, blocking: Blocking, existing: Floats) -> Problem:
    """The relaxation of a blocked problem. `existing` holds the features of the earlier runs.

    By concavity the best fractional design gives every new block the same weights, so they merge
    into one. Most often its effect is then the intercept, and the problem is the unblocked one.
    That is also the answer for G, E and minimax variance, where it is a true but looser bound.
    """
    space, objective, merged = problem.space, problem.objective, blocking.merged()
    is_whole = type(objective) is Determinant and space.rank == space.source.n_columns
    if merged.n_columns == 0 or not (is_whole or isinstance(objective, Trace | SubsetDeterminant)):
        return problem
    names = [*space.names, *["a block effect"] * merged.n_columns]
    source = MaskedRows(_ExtendedRows(space.source, merged.columns[0]), usable_rows(problem))
    inputs, known = (
        Inputs(source, names, problem.inputs.model),
        _extended(existing, merged.existing),
    )
    wider, padding = Space(source, names, known), np.zeros(merged.n_columns)
    given = np.eye(space.rank) if is_whole else objective.published(Dual(np.eye(space.rank)))[1]
    contrasts = _extended(np.asarray(given), padding)
    description = f"{objective.description}, with block effects"
    if not wider.span.contains(contrasts).all():
        raise NotEstimableError(
            f"no design in blocks can estimate what {objective.description} asks for: on the "
            "candidates that may be run, it cannot be told from the effects of the blocks. "
            "Add candidates, or leave out the blocks"
        )
    bound: Objective
    if isinstance(objective, Trace):
        # The contrasts of I are exact only when whitened, so actual rows carry them across.
        rows = np.concatenate([space.source.take(space.spanning), existing])
        shares = np.linalg.lstsq(space.span.whiten(rows).T, objective.contrasts.T)[0].T
        whitened = shares @ wider.span.whiten(_extended(rows, padding))
        bound = Trace(wider, whitened * np.sqrt(objective.value(1.0)), description)
    else:
        bound = SubsetDeterminant(wider, contrasts)
        bound.description = description
    held = wider.span.whiten(known) / np.sqrt(problem.region.unit)
    return replace(
        problem,
        inputs=inputs,
        space=wider,
        objective=bound,
        held=held,
        spanning_space=wider,
        criterion=None,
    )


def _unsolved(problem: Problem, restrictions: Restrictions) -> Proposal:
    """The cheapest design, with a witness whose bound is loose but true."""
    least = restrictions.n_runs or max(int(restrictions.lows.sum()), 1)
    counts = replace(restrictions, n_runs=least).cheapest()
    dual = problem.objective.dual_from(np.eye(problem.space.rank))
    dual = replace(dual, multipliers=np.zeros(len(problem.polytope.rhs)))
    return Proposal(np.flatnonzero(counts), counts[counts > 0] / problem.region.unit, dual)


def relax(
    problem: Problem, relaxed: Problem, restrictions: Restrictions, tol: float, watch: Watch
) -> tuple[Design, Guide]:
    """Solve `relaxed`, which is `problem` unless block effects have been added to it."""
    try:
        proposal = propose(relaxed, "auto", tol, watch)
        require_feasible(relaxed, proposal.indices, proposal.weights)
    except DesignError:
        # The restrictions are known to allow a design, so it is the solver that has failed.
        proposal = _unsolved(relaxed, restrictions)
    was_hurried = watch.expired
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
    usable = restrictions.caps[candidates] > 0
    guide = Guide.of(
        design.support,
        design.support_weights * design.n_runs,
        _ceiling(problem, design) * (1 if relaxed is problem else 1 + space.span.rounding_error),
        candidates[usable],
        shortfalls[usable],
        penalties[usable],
    )
    return design, replace(guide, was_hurried=was_hurried)


def _ceiling(problem: Problem, design: Design) -> float:
    """The certificate's bound as a score."""
    per_run = problem.objective.score_for(design.certificate.bound)
    return per_run * (design.n_runs + problem.n_existing) / problem.region.unit


def own_ceiling(
    problem: Problem, restrictions: Restrictions, support: Indices, counts: Floats
) -> float:
    """The bound from a design's own witness, which is exact if the design solves the relaxation."""
    objective, polytope = problem.objective, problem.polytope
    weights = counts / problem.region.unit
    matrix = problem.restrict(support).matrix(weights)
    is_dear = len(polytope.rhs) > 0 and restrictions.budget and problem.space.n_rows > _MAX_PRICED
    if not isinstance(objective, SmoothObjective) or matrix.basis is not None or is_dear:
        return np.inf
    dual = Dual(objective.gradient_witness(matrix.root)[1])
    dual = objective.dual_from(dual.witness) if isinstance(objective, Trace) else dual
    if restrictions.labels and restrictions.budget is None:
        # Caps and quotas make a matroid, on which the greedy choice has the largest score.
        scores = problem.space.scores(dual.witness)
        peak = scores @ restrictions.fullest(np.argsort(-scores)) / problem.region.unit
        return objective.ceiling(peak + np.square(problem.held @ dual.witness.T).sum(), dual)
    if len(polytope.rhs):
        multipliers = polytope.best_multipliers(problem.space.scores(dual.witness))
        dual = replace(dual, multipliers=multipliers)
    return _ceiling(problem, grade(problem, Proposal(support, weights, dual), 1e-6))
