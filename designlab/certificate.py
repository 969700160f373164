"""The one place where a design gets its efficiency and status. Nothing a solver says is trusted."""

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE
from designlab.errors import InfeasibleError, ToleranceWarning, warn
from designlab.problem import Problem, Proposal
from designlab.solution import Certificate, Design, Status


def proven_efficiency(ratio: float, rounding_error: float) -> float:
    """A ratio above 1 can only be numerical error, so it counts against the design."""
    if not ratio > 0:
        return 0.0
    return max(min(ratio, 1 / ratio) - rounding_error, 0.0)


def warn_if_short(efficiency: float, tol: float, reason: str = "the solver stalled") -> None:
    if efficiency < 1 - tol:
        warn(
            f"{reason}: the proven efficiency is 1 - {1 - efficiency:.3g}, not the "
            f"1 - {tol:.3g} asked for. The result is the best found, and its bound is true",
            ToleranceWarning,
        )


def require_feasible(problem: Problem, indices: Indices, weights: Floats) -> None:
    face = problem.polytope.restrict(indices)
    excess = np.maximum(-weights, -np.inf if face.upper is None else weights - face.upper)
    if excess.max(initial=0) > FEASIBILITY_TOLERANCE:
        raise InfeasibleError(f"the design breaks a bound on candidate {indices[excess.argmax()]}")
    violations = face.violations(weights)
    if not violations.max() <= FEASIBILITY_TOLERANCE:
        labels = ["the total" if face.prices is None else "the budget", *problem.region.labels]
        raise InfeasibleError(f"the design breaks {labels[int(violations.argmax())]}")


def _peak(problem: Problem, proposal: Proposal) -> float:
    """A bound on trace(H M Hᵀ) that covers every candidate."""
    dual, polytope = proposal.dual, problem.polytope
    if polytope.is_simplex:
        scores = problem.space.strongest(dual.witness)[1]
    else:
        scores = problem.space.scores(dual.witness)
    best = polytope.bound(scores, dual.multipliers)
    return best + float(np.square(problem.held @ dual.witness.T).sum())


def grade(problem: Problem, proposal: Proposal, tol: float, timed_out: bool = False) -> Design:
    """Check a proposal against the constraints and against every candidate."""
    space, objective, region = problem.space, problem.objective, problem.region
    require_feasible(problem, proposal.indices, proposal.weights)
    used = np.flatnonzero((proposal.weights > 0) & (not region.is_pinned))
    used = used[np.argsort(proposal.indices[used])]
    support, weights = proposal.indices[used], proposal.weights[used]

    peak = _peak(problem, proposal)
    ceiling = objective.ceiling(peak, proposal.dual)
    score = objective.score(problem.restrict(support).matrix(weights))
    efficiency = proven_efficiency(score / ceiling if score else 0.0, space.span.rounding_error)
    status: Status = "time_limit" if timed_out else "suboptimal"
    if efficiency >= 1 - tol:
        status = "optimal"
    elif score == 0:
        status = "not_estimable"

    if region.lower is not None:
        amounts = region.lower.copy()
        amounts[support] += weights
        support = np.flatnonzero(amounts)
        weights = amounts[support]
    size = float(weights.sum())
    n_runs = region.unit * (1.0 if problem.polytope.prices is None else size)
    per_run = region.unit / (n_runs + problem.n_existing)
    witness, contrasts = objective.published(proposal.dual)
    certificate = Certificate(
        bound=objective.value(ceiling * per_run),
        witness=witness @ space.span.whitener.T,
        contrasts=contrasts,
        peak=peak * per_run,
    )
    return Design(
        criterion=objective.description,
        support=support,
        support_weights=weights / size,
        value=objective.value(score * per_run),
        efficiency=efficiency,
        status=status,
        certificate=certificate,
        rank=space.rank,
        n_candidates=space.n_rows,
        n_runs=n_runs,
        scans=space.scans,
        candidates=problem.inputs.model,
    )
