"""The one place where a design gets its efficiency and status. Nothing a solver says is trusted."""

import math
from collections.abc import Callable

import numpy as np

from designlab.appraisal import Appraisal, appraise, prior_effect
from designlab.checks import Floats, Indices
from designlab.constraints.polytope import FEASIBILITY_TOLERANCE
from designlab.constraints.relaxation import Relaxation
from designlab.errors import InfeasibleError, ToleranceWarning, warn
from designlab.linalg import length
from designlab.problem import Problem, Proposal
from designlab.results import Certificate, Design, ProofStatus

Covering = Callable[[Floats, Floats], Floats]
"""From a witness in the caller's coordinates and the candidates' scores: for each candidate, a
bound on the score of every run that it stands for."""


def proven_efficiency(ratio: float, rounding_error: float) -> float:
    """A ratio above 1 can only be numerical error, so it counts against the design."""
    if not ratio > 0:
        return 0.0
    return max(min(ratio, 1 / ratio) - rounding_error, 0.0)


def status_of(
    efficiency: float,
    tol: float,
    *,
    is_whole: bool = False,
    is_late: bool = False,
    is_estimable: bool = True,
) -> ProofStatus:
    """The status of every result. Whole runs seldom match their bound, so theirs blames nobody."""
    if efficiency >= 1 - tol:
        return "optimal"
    if not is_estimable:
        return "not_estimable"
    return "feasible" if is_whole else "time_limit" if is_late else "suboptimal"


def warn_if_short(efficiency: float, tol: float, reason: str = "the solver stalled") -> None:
    if efficiency < 1 - tol:
        warn(
            f"{reason}: the proven efficiency is 1 - {1 - efficiency:.3g}, not the "
            f"1 - {tol:.3g} asked for. The result is the best found, and its bound is true",
            ToleranceWarning,
        )


def require_feasible(relaxation: Relaxation, indices: Indices, weights: Floats) -> None:
    if (polytope := relaxation.polytope).is_simplex and len(weights):
        miss = max(abs(np.add.reduce(weights) - polytope.total), -weights.item(weights.argmin()))
        if miss <= FEASIBILITY_TOLERANCE:
            return
    face = polytope.restrict(indices)
    excess = np.maximum(-weights, -np.inf if face.upper is None else weights - face.upper)
    if excess.max(initial=0) > FEASIBILITY_TOLERANCE:
        raise InfeasibleError(f"the design breaks a bound on candidate {indices[excess.argmax()]}")
    violations = face.violations(weights)
    if not violations.max() <= FEASIBILITY_TOLERANCE:
        labels = ["the total" if face.prices is None else "the budget", *relaxation.labels]
        raise InfeasibleError(f"the design breaks {labels[int(violations.argmax())]}")


def checked_weights(
    relaxation: Relaxation, indices: Indices, weights: Floats
) -> tuple[Indices, Floats]:
    """Each candidate once and in order, checked, and scaled to be no more than the whole."""
    polytope = relaxation.polytope
    indices = indices % polytope.matrix.shape[1]
    if np.count_nonzero(indices[1:] <= indices[:-1]):
        indices, places = np.unique(indices, return_inverse=True)
        weights = np.bincount(places, weights, len(indices)).astype(float)
    require_feasible(relaxation, indices, weights)
    used = weights > (np.inf if relaxation.is_pinned else 0.0)
    indices, weights = indices[used], weights[used]
    prices = polytope.prices
    size = np.add.reduce(weights) if prices is None else weights @ prices[indices]
    if size > (0 if polytope.prices is None else polytope.total):
        weights = weights * (polytope.total / size)
    return indices, weights


def _peak(problem: Problem, witness: Floats, multipliers: Floats, cover: Covering | None) -> float:
    """A bound on trace(H M Hᵀ) that covers every candidate, and the rounding in finding it."""
    space, polytope = problem.space, problem.polytope
    if cover is None:
        scores = space.strongest(witness)[1] if polytope.is_simplex else space.scores(witness)
    else:
        scores = cover(witness @ space.span.whitener.T, space.scores(witness))
    peak = polytope.safe_bound(scores, multipliers)
    if len(problem.held):
        peak += length(problem.held @ witness.T) ** 2
    if problem.prior is not None:
        peak += prior_effect(problem, problem.prior.remainder, witness)
    # A whitened row is off by a share of its length, however small its score is.
    reach = math.sqrt(space.rank + length(problem.held) ** 2)
    slip = space.span.rounding_error * length(witness) * reach / space.rank
    root = math.sqrt(max(peak, 0)) + slip
    return root * root


def warn_of_doubts(problem: Problem, own: str | None, root: Floats | None = None) -> None:
    """`own` is a doubt about the design, which one about the candidates would explain."""
    if doubt := problem.space.doubt or problem.spanning_space.doubt or own:
        warn(doubt)
    if problem.prior is None or root is None:
        return
    if (effect := prior_effect(problem, problem.prior.uncertainty, root.T)) > 1e-7:
        warn(
            "the prior is so ill-conditioned that the rounding of its entries may have changed the "
            f"result by a share of {min(effect, 1):.0e}. Give the earlier runs as existing, or "
            "centre and scale the columns before forming XᵀX"
        )


def grade(
    problem: Problem,
    proposal: Proposal,
    tol: float,
    timed_out: bool = False,
    worth: Appraisal | None = None,
    cover: Covering | None = None,
) -> Design:
    """Check a proposal against the constraints and against every candidate.

    `worth` is given where the runs are in blocks, which the weights alone do not show.
    """
    space, objective, relaxation = problem.space, problem.objective, problem.relaxation
    support, weights = checked_weights(relaxation, proposal.indices, proposal.weights)
    dual = objective.vetted(proposal.dual)
    peak = _peak(problem, dual.witness, dual.multipliers, cover)
    ceiling = objective.ceiling(peak, dual)
    worth = worth or appraise(problem, support, weights)
    score = worth.score
    efficiency = proven_efficiency(score / ceiling if score and ceiling else 0.0, worth.error)
    warn_of_doubts(problem, worth.doubt, worth.root)

    support, weights, n_runs = relaxation.in_all(support, weights)
    per_run = problem.per_run(n_runs)
    witness, contrasts = objective.published(dual)
    certificate = Certificate(
        bound=objective.value(max(ceiling, score) * per_run),
        witness=witness.dot(space.span.whitener.T),
        contrasts=contrasts,
        peak=peak * per_run,
        _is_shown_by_variances=objective.is_shown_by_variances,
    )
    return Design(
        criterion=objective.description,
        support=support,
        support_weights=weights,
        value=objective.value(score * per_run),
        efficiency=efficiency,
        status=status_of(efficiency, tol, is_late=timed_out, is_estimable=score > 0),
        certificate=certificate,
        rank=space.rank,
        n_candidates=space.n_rows,
        n_runs=n_runs,
        scans=space.scans,
        candidates=problem.candidates.public,
    )
