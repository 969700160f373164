"""The problem with fractions of runs allowed, whose optimum no exact design can beat."""

from dataclasses import replace
from typing import Any

import numpy as np

from designlab.certificate import grade
from designlab.checks import Floats, Indices
from designlab.constraints.specification import Constraints
from designlab.criteria import Criterion, DsOptimal, LOptimal
from designlab.criteria.determinant import Determinant, SubsetDeterminant
from designlab.criteria.objective import Dual, SmoothObjective
from designlab.criteria.trace import Trace
from designlab.errors import NotEstimableError
from designlab.exact.blocking import Blocking
from designlab.exact.guide import Guide
from designlab.exact.restrictions import NO_CAP, Restrictions
from designlab.problem import Problem, Proposal
from designlab.progress import Watch
from designlab.rows import scan
from designlab.rows.inputs import CandidatesLike, Inputs
from designlab.rows.source import RowSource
from designlab.rows.space import Space
from designlab.solution import Design
from designlab.solvers.choice import propose

# Above this many candidates, only the most sensitive and a sample are ranked.
_MAX_SCORED = 2 * 10**7
_MAX_PRICED = 10**5


def relaxed_problem(
    candidates: CandidatesLike,
    criterion: str | Criterion,
    restrictions: Restrictions,
    existing: Any,
) -> Problem:
    n_runs, has_budget = restrictions.n_runs, restrictions.budget is not None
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
        cost=restrictions.costs if has_budget else None,
        budget=restrictions.budget,
        existing=existing,
    )
    problem = Problem.of(candidates, criterion, constraints)
    if n_runs is not None or not quotas:
        return problem
    # With the number of runs free, a quota in runs is no share, so it joins the polytope directly.
    limits = [
        (sign * (restrictions.groups == group), sign * runs / problem.region.unit, low < high)
        for group, (low, high) in quotas.items()
        for sign, runs in ((-1.0, low), (1.0, high))
        if (0 < low < high if sign < 0 else high < NO_CAP)
    ]
    if not limits:
        return problem
    matrix, rhs, is_limit = map(np.array, zip(*limits, strict=True))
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


def with_block_effects(problem: Problem, existing: Floats, n_runs: int) -> Problem:
    """The relaxation of a blocked problem. `existing` holds the features of the earlier runs.

    By concavity the best fractional design gives every new block the same weights, so they merge
    into one. Most often its effect is then the intercept, and the problem is the unblocked one.
    That is also the answer for G, E and minimax variance, where it is a true but looser bound.
    """
    space, objective = problem.space, problem.objective
    merged = Blocking.of(np.array([n_runs]), space, space.span.whiten(existing))
    padding, criterion = np.zeros(merged.n_columns), None
    if isinstance(objective, Trace | SubsetDeterminant):
        contrasts = _extended(objective.published(Dual(np.eye(space.rank)))[1], padding)
        criterion = LOptimal(contrasts) if isinstance(objective, Trace) else DsOptimal(contrasts)
    elif type(objective) is Determinant and space.rank == space.source.n_columns:
        criterion = DsOptimal(_extended(np.eye(space.rank), padding))
    if criterion is None or merged.n_columns == 0:
        return problem
    names = [*space.names, *["a block effect"] * merged.n_columns]
    inputs = Inputs(_ExtendedRows(space.source, merged.columns[0]), names, problem.inputs.model)
    known = _extended(existing, merged.existing)
    wider = Space(inputs.source, names, known)
    held = wider.span.whiten(known) / np.sqrt(problem.region.unit)
    bound = criterion._bind(inputs, wider, True)
    bound.description = f"{objective.description}, with block effects"
    return Problem(inputs, wider, bound, problem.region, held, len(existing), wider)


def relax(
    problem: Problem, relaxed: Problem, restrictions: Restrictions, tol: float, watch: Watch
) -> tuple[Design, Guide]:
    """Solve `relaxed`, which is `problem` unless block effects have been added to it."""
    proposal = propose(relaxed, "auto", tol, watch)
    design = grade(relaxed, proposal, tol, watch.expired)
    if design.status == "not_estimable":
        raise NotEstimableError(
            f"no design that meets the restrictions can estimate what {design.criterion} asks for, "
            "even with fractions of runs; loosen the quotas or the budget"
        )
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
    return design, Guide.of(
        design.support,
        design.support_weights * design.n_runs,
        _ceiling(problem, design),
        candidates[usable],
        shortfalls[usable],
        penalties[usable],
    )


def _ceiling(problem: Problem, design: Design) -> float:
    """The certificate's bound as a score. A value is a multiple of the score or of its inverse."""
    objective, bound = problem.objective, np.float64(design.certificate.bound)
    with np.errstate(divide="ignore"):
        unit = objective.value(1.0)
        per_run = bound / unit if objective.value(2.0) > unit else unit / bound
    return float(per_run) * (design.n_runs + problem.n_existing) / problem.region.unit


def own_ceiling(problem: Problem, support: Indices, counts: Floats) -> float:
    """The bound from a design's own witness, which is exact if the design solves the relaxation."""
    objective, polytope = problem.objective, problem.polytope
    weights = counts / problem.region.unit
    matrix = problem.restrict(support).matrix(weights)
    is_dear = len(polytope.rhs) > 0 and problem.space.n_rows > _MAX_PRICED
    if not isinstance(objective, SmoothObjective) or matrix.basis is not None or is_dear:
        return np.inf
    dual = Dual(objective.gradient_witness(matrix.root)[1])
    dual = objective.dual_from(dual.witness) if isinstance(objective, Trace) else dual
    if len(polytope.rhs):
        multipliers = polytope.best_multipliers(problem.space.scores(dual.witness))
        dual = replace(dual, multipliers=multipliers)
    return _ceiling(problem, grade(problem, Proposal(support, weights, dual), 1e-6))
