"""The one place where a design gets its efficiency and status. Nothing a solver says is trusted."""

import numpy as np

from designlab.appraisal import appraise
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


def _tidied(problem: Problem, proposal: Proposal) -> tuple[Indices, Floats]:
    """Each candidate once and in order, checked, and scaled to be no more than the whole."""
    positions = proposal.indices % problem.space.n_rows
    indices, places = np.unique(positions, return_inverse=True)
    weights = np.bincount(places, proposal.weights, len(indices)).astype(float)
    require_feasible(problem, indices, weights)
    used = (weights > 0) & (not problem.region.is_pinned)
    indices, weights, polytope = indices[used], weights[used], problem.polytope
    size = weights.sum() if polytope.prices is None else weights @ polytope.prices[indices]
    if size > (0 if polytope.prices is None else polytope.total):
        weights = weights * (polytope.total / size)
    return indices, weights


def _prior_effect(problem: Problem, change: Floats, witness: Floats) -> float:
    """The most that entries of this size in the prior can add to trace(H M Hᵀ)."""
    whitener = np.abs(problem.space.span.whitener @ witness.T)
    return float((whitener * (change @ whitener)).sum()) / problem.region.unit


def _peak(problem: Problem, witness: Floats, multipliers: Floats) -> float:
    """A bound on trace(H M Hᵀ) that covers every candidate, and the rounding in finding it."""
    space, polytope = problem.space, problem.polytope
    scores = space.strongest(witness)[1] if polytope.is_simplex else space.scores(witness)
    peak = polytope.safe_bound(scores, multipliers) + float(
        np.square(problem.held @ witness.T).sum()
    )
    if problem.prior is not None:
        peak += _prior_effect(problem, problem.prior.remainder, witness)
    # A whitened row is off by a share of its length, however small its score is.
    length = np.sqrt(space.rank + np.square(problem.held).sum())
    slip = space.span.rounding_error * float(np.linalg.norm(witness) * length) / space.rank
    return float(np.sqrt(max(peak, 0)) + slip) ** 2


def warn_of_doubts(problem: Problem, own: str | None) -> None:
    """`own` is a doubt about the design, which one about the candidates would explain."""
    if doubt := problem.space.doubt or problem.spanning_space.doubt or own:
        warn(doubt)


def _warn_if_rounded(effect: float) -> None:
    if effect > 1e-7:
        warn(
            "the prior is so ill-conditioned that the rounding of its entries may have changed the "
            f"result by a share of {min(effect, 1):.0e}. Give the earlier runs as existing, or "
            "centre and scale the columns before forming XᵀX"
        )


def grade(problem: Problem, proposal: Proposal, tol: float, timed_out: bool = False) -> Design:
    """Check a proposal against the constraints and against every candidate."""
    space, objective, region = problem.space, problem.objective, problem.region
    support, weights = _tidied(problem, proposal)
    dual = objective.vetted(proposal.dual)
    peak = _peak(problem, dual.witness, dual.multipliers)
    ceiling = objective.ceiling(peak, dual)
    worth = appraise(problem, support, weights)
    score, error = worth.score, worth.error
    if problem.prior is not None and worth.root is not None:
        error += _prior_effect(problem, problem.prior.remainder, worth.root.T)
        _warn_if_rounded(_prior_effect(problem, problem.prior.uncertainty, worth.root.T))
    efficiency = proven_efficiency(score / ceiling if score and ceiling else 0.0, error)
    status: Status = "time_limit" if timed_out else "suboptimal"
    if efficiency >= 1 - tol:
        status = "optimal"
    elif score == 0:
        status = "not_estimable"
    warn_of_doubts(problem, worth.doubt)

    if region.lower is not None:
        amounts = region.lower.copy()
        amounts[support] += weights
        support = np.flatnonzero(amounts)
        weights = amounts[support]
    size = float(weights.sum())
    n_runs = region.unit * (1.0 if problem.polytope.prices is None else size)
    per_run = region.unit / (n_runs + problem.n_existing)
    witness, contrasts = objective.published(dual)
    certificate = Certificate(
        bound=objective.value(max(ceiling, score) * per_run),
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
