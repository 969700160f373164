"""Find an optimal approximate design, or grade a given one."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from designlab.certificate import grade, require_feasible, warn_if_short
from designlab.checks import Floats, Indices, nonnegative_vector, proper_fraction
from designlab.constraints.specification import Constraints
from designlab.criteria import Criterion
from designlab.criteria.minimax import KieferWolfowitz
from designlab.criteria.objective import Dual
from designlab.errors import DesignError, InfeasibleError, NotEstimableError
from designlab.problem import Problem, Proposal
from designlab.progress import Watch
from designlab.rows.inputs import CandidatesLike, Inputs, amounts_of
from designlab.rows.pace import require_time_for
from designlab.solution import Design
from designlab.solvers.choice import propose
from designlab.threads import single_threaded_blas

if TYPE_CHECKING:
    from designlab.exact import ExactDesign


def optimal_design(
    candidates: CandidatesLike,
    criterion: str | Criterion = "D",
    *,
    constraints: Constraints | None = None,
    tol: float = 1e-6,
    solver: str = "auto",
    initial: "Design | ExactDesign | ArrayLike | None" = None,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Design:
    """Weights w on the k candidate rows a that optimise a criterion of M = Σ w aaᵀ.

    candidates: a (k, d) array, memory map or Dask array, or a `Candidates`.
    criterion: "D", "G", "A", "I", "E", or a criterion object.
    tol: the status is "optimal" only if the proven efficiency is at least 1 - tol. Otherwise the
        best design found is returned, with a `ToleranceWarning`.
    solver: "auto", "frank-wolfe", "conic" (cvxpy with SCS), or "conic:NAME" for another of cvxpy's.
    initial: an earlier design, or k weights, to start from.
    time_limit: in seconds. Checking the input and the final certificate always run.
    progress: show a progress line. By default only long solves do, on a terminal.
    """
    tol = proper_fraction(tol, "tol")
    start = initial if isinstance(initial, Design) else amounts_of(initial)
    with Watch(time_limit, progress) as watch, single_threaded_blas():
        if time_limit is not None:
            require_time_for(2, Inputs.of(candidates).source, float(time_limit))
        problem = Problem.of(candidates, criterion, constraints, start)
        proposal = propose(problem, solver, tol, watch)
        timed_out = watch.expired
        try:
            design = grade(problem, proposal, tol, timed_out)
        except InfeasibleError as error:
            raise DesignError(
                "time ran out before any feasible design was found; raise time_limit"
                if timed_out
                else f"the constraints can be met, but the solver failed to ({error}); "
                "try another solver, or rescale them"
            ) from None
    if design.status == "not_estimable" and timed_out:
        raise DesignError("time ran out before any usable design was found; raise time_limit")
    if design.status == "not_estimable" and (
        problem.region.is_pinned or not problem.polytope.is_simplex
    ):
        raise NotEstimableError(
            "the constraints seem to rule out candidates that are needed: no design was found "
            f"that meets them and can estimate what {design.criterion} asks for"
        )
    warn_if_short(design.efficiency, tol, "time ran out" if timed_out else "the solver stalled")
    return design


def certify(
    candidates: CandidatesLike,
    weights: "ArrayLike | Design | ExactDesign",
    criterion: str | Criterion = "D",
    *,
    constraints: Constraints | None = None,
    tol: float = 1e-6,
) -> Design:
    """Prove a lower bound on the efficiency of anyone's design, or of weights or counts.

    The witness comes from the solved problem, so the bound is within `tol` of the true efficiency.
    A design that cannot estimate what the criterion asks has efficiency 0. One that breaks the
    constraints is refused. Where the constraints leave the number of runs open, counts give it,
    and weights that sum to 1 are scaled to spend the budget.
    """
    tol = proper_fraction(tol, "tol")
    if getattr(weights, "blocks", None) is not None and hasattr(weights, "relaxation"):
        raise DesignError(
            "this design has blocks, which certify does not allow for: use evaluate_design, or "
            "pass its counts to grade the same runs without blocks"
        )
    amounts = nonnegative_vector(amounts_of(weights), "weights")
    if not amounts.any():
        raise DesignError("weights: every entry is zero")
    if isinstance(constraints, Constraints) and constraints.n_runs is constraints.budget is None:
        constraints = replace(constraints, n_runs=float(amounts.sum()))
    with Watch() as watch, single_threaded_blas():
        problem = Problem.of(candidates, criterion, constraints)
        indices, shares = _in_polytope(problem, amounts)
        if isinstance(problem.objective, KieferWolfowitz):
            dual = Dual(problem.space.pool.witness)
        else:
            dual = propose(problem, "auto", max(tol / 100, min(tol, 1e-9)), watch).dual
        return grade(problem, Proposal(indices, shares, dual), tol)


def _in_polytope(problem: Problem, amounts: Floats) -> tuple[Indices, Floats]:
    region, polytope = problem.region, problem.polytope
    nonnegative_vector(amounts, "weights", problem.space.n_rows)
    if polytope.prices is None:
        shares = amounts / amounts.max()
        shares /= shares.sum()
    elif abs(amounts.sum() - 1) > 1e-9:
        shares = amounts / region.unit
    else:
        crowding = 0.0 if polytope.upper is None else amounts / np.maximum(polytope.upper, 1e-300)
        shares = amounts / min(max(amounts @ polytope.prices, np.max(crowding)), 1e9)
    if region.lower is not None:
        shares = shares - region.lower
    indices = np.flatnonzero(shares)
    require_feasible(problem, indices, shares[indices])
    return indices, shares[indices]
