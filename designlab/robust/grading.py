"""An ensemble's design gets its efficiency and status here, as others do in `certificate`."""

import numpy as np

from designlab.certificate import checked_weights, proven_efficiency, status_of
from designlab.checks import Floats, Indices
from designlab.results import Certificate, Design
from designlab.robust.bounds import log_ceiling, standing
from designlab.robust.columns import Solution
from designlab.robust.outlook import GuessOutlook
from designlab.robust.posing import Inquiry
from designlab.robust.problem import EnsembleProblem
from designlab.robust.spacing import Spacing


def description(problem: EnsembleProblem) -> str:
    kind = ", at worst" if problem.mean.is_least else ", on average" * (len(problem.guesses) > 1)
    return problem.asked.description + kind


def worth(problem: EnsembleProblem, indices: Indices, weights: Floats) -> tuple[float, float]:
    """The log of the mean, and a lower bound on it. Local optima are known only within limits."""
    found = standing(problem, indices, weights)
    if (optima := problem.optima) is not None:
        least = float((found.assured - (optima.high - optima.low)).min())
        return least, least
    return float(problem.mean.of(found.logs)), float(problem.mean.of(found.assured))


def ceiling_of(
    problem: EnsembleProblem, found: Solution, spacing: Spacing | None = None
) -> tuple[float, float]:
    """A bound on the log of the mean for every design, and the peak behind it."""
    scores, polytope = problem.scores(found.witness), problem.relaxation.polytope
    most = polytope.safe_bound(scores, found.multipliers)
    if spacing is not None:
        most = min(most, spacing.most(problem, scores, found.multipliers))
    return log_ceiling(problem, found.witness, most)


def graded(
    inquiry: Inquiry,
    problem: EnsembleProblem,
    found: Solution,
    is_late: bool = False,
    spacing: Spacing | None = None,
) -> Design:
    """Check weights against the constraints, and their proof against every candidate and guess."""
    relaxation, ensemble = problem.relaxation, problem.ensemble
    polytope = relaxation.polytope
    indices, weights = checked_weights(relaxation, found.indices, found.weights)
    ceiling, peak = ceiling_of(problem, found, spacing)
    score, assured = worth(problem, indices, weights)
    support, shares, n_runs = relaxation.in_all(indices, weights)
    efficiency = proven_efficiency(float(np.exp(assured - ceiling)), 0.0)
    value, own = problem.value(score, n_runs), 0 if len(ensemble) == 1 else slice(None)
    certificate = Certificate(
        bound=problem.value(max(ceiling, score), n_runs),
        witness=(found.witness @ problem.whitening.matrices)[own],
        contrasts=None if problem.asked.contrasts is None else problem.asked.contrasts[own],
        peak=peak * relaxation.unit / (n_runs + problem.n_existing),
        _local=None if problem.optima is None else problem.optima.proofs,
        _charges=polytope.charges(polytope.admissible(found.multipliers)) if spacing else None,
    )
    return Design(
        criterion=description(problem),
        support=support,
        support_weights=shares,
        value=value,
        efficiency=efficiency,
        status=status_of(efficiency, inquiry.tol, is_late=is_late, is_estimable=score > -np.inf),
        certificate=certificate,
        rank=int(problem.whitening.ranks.max()),
        n_candidates=len(ensemble.candidates),
        n_runs=n_runs,
        scans=len(problem.scanned),
        candidates=ensemble.candidates.public,
        _scope=ensemble.scope,
        _outlook=GuessOutlook.of(inquiry, problem, support, shares * n_runs, value),
    )
