"""Find an optimal approximate design, or grade a given one."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from designlab.allocation import Allocated, Allocation, amounts_of, are_weights, keeping_index
from designlab.appraisal import Appraisal, appraise
from designlab.blocks import in_blocks, with_block_effects
from designlab.certificate import grade, warn_if_short
from designlab.checks import nonnegative_vector, proper_fraction
from designlab.clock import Clock
from designlab.constraints.feasible import FeasibleSet
from designlab.constraints.specification import Constraints
from designlab.constraints.whole_runs import WholeRunSet
from designlab.criteria.criterion import Criterion
from designlab.criteria.registry import resolve_criterion
from designlab.errors import DesignError, InfeasibleError, NotEstimableError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.problem import Problem, Proposal
from designlab.request import checked_constraints, in_polytope, needs_ensemble, posed
from designlab.results import Design, WholeRuns
from designlab.rows.pace import require_time_for
from designlab.solvers.choice import propose
from designlab.solvers.engines import EngineFor
from designlab.threads import single_threaded_blas
from designlab.verbs.small import small_design


@keeping_index
def optimal_design(
    candidates: CandidatesLike,
    criterion: str | Criterion = "D",
    *,
    constraints: Constraints | None = None,
    tol: float = 1e-6,
    solver: str = "auto",
    initial: Allocated | ArrayLike | None = None,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Design:
    """Weights w on the k candidate rows a that optimise a criterion of M = Σ w aaᵀ.

    candidates: a (k, d) array, memory map or Dask array; a (k, m, d) array, in which each
        candidate brings m rows; or a `Candidates`.
    criterion: "D", "G", "A", "I", "E", or a criterion object. With several rows or guesses it must
        be D, Ds or a sum of variances. It is averaged over the guesses, unless it is a `Maximin`.
    tol: the status is "optimal" only if the proven efficiency is at least 1 - tol. Otherwise the
        best design found is returned, with a `ToleranceWarning`.
    solver: "auto"; "compiled", which is faster once numba is loaded; "frank-wolfe"; "conic" (cvxpy
        with SCS), or "conic:NAME" for another of cvxpy's.
    initial: an earlier design, or k weights, to start from.
    time_limit: in seconds, not counting compilation. The input checks and the certificate
        always run.
    progress: show a progress line. By default only long solves do, on a terminal.
    """
    tol = proper_fraction(tol, "tol")

    with EngineFor(solver, progress), Clock(time_limit, progress) as clock, single_threaded_blas():
        given, criterion = CandidateSet.of_any(candidates), resolve_criterion(criterion)
        if needs_ensemble(given, criterion):
            from designlab.verbs.ensembles import ensemble_weights

            limits = checked_constraints(constraints)
            return ensemble_weights(given, criterion, limits, tol, solver, initial, clock)
        if given.over_region is not None:
            from designlab.verbs.over_regions import weights_over

            return weights_over(
                given.over_region, criterion, constraints, tol, solver, initial, clock
            )
        is_plain = solver == "compiled" and constraints is None and initial is None
        if (
            is_plain
            and (asked := criterion._by_variances)
            and (small := small_design(given, asked, tol))
        ):
            return small
        require_time_for(2, given.source, time_limit and float(time_limit))
        problem = posed(given, criterion, constraints, initial=initial)
        proposal = propose(problem, solver, tol, clock)
        timed_out = clock.expired
        try:
            design = grade(problem, proposal, tol, timed_out)
        except InfeasibleError as error:
            raise DesignError(
                "time ran out before any design within the constraints was found; raise time_limit"
                if timed_out
                else f"the constraints can be met, but the solver failed to ({error}); "
                "try another solver, or rescale them"
            ) from None
    if design.status == "not_estimable" and timed_out:
        raise DesignError("time ran out before any usable design was found; raise time_limit")
    if design.status == "not_estimable" and (
        problem.relaxation.is_pinned or not problem.polytope.is_simplex
    ):
        raise NotEstimableError(
            "the constraints seem to rule out candidates that are needed: no design was found "
            f"that meets them and can estimate what {design.criterion} asks for"
        )
    warn_if_short(design.efficiency, tol, "time ran out" if timed_out else "the solver stalled")
    return design


@keeping_index
def certify(
    candidates: CandidatesLike,
    weights: ArrayLike | Allocated,
    criterion: str | Criterion = "D",
    *,
    constraints: Constraints | None = None,
    tol: float = 1e-6,
) -> Design:
    """Prove a lower bound on the efficiency of anyone's design, or of weights or counts.

    The witness comes from the solved problem, so the bound is within `tol` of the true efficiency.
    A design that cannot estimate what the criterion asks has efficiency 0. One that breaks the
    constraints is refused. Without `n_runs` or a budget, counts give the number of runs. Under a
    budget alone, counts are compared with all that it could buy, and weights that sum to 1 are
    scaled to spend it. A design in blocks is graded in them, but the result keeps only its weights.
    """
    tol = proper_fraction(tol, "tol")
    candidates, criterion = CandidateSet.of_any(candidates), resolve_criterion(criterion)
    if isinstance(weights, Allocated) and weights._allocation.plots:
        raise DesignError("certify takes the runs as independent; for plots, use evaluate_design")
    if candidates.over_region is not None:
        from designlab.verbs.over_regions import certified_over

        return certified_over(candidates.over_region, weights, criterion, constraints, tol)
    if is_ensemble := needs_ensemble(candidates, criterion):
        from designlab.verbs import ensembles

        candidates, weights = ensembles.with_runs(
            candidates, weights, checked_constraints(constraints)
        )
    if runs := weights._allocation if isinstance(weights, Allocated) else None:
        runs.require_made_on(candidates)
    amounts = nonnegative_vector(amounts_of(weights), "weights")
    if not amounts.any():
        raise DesignError("weights: every entry is zero")
    is_whole, total = isinstance(weights, WholeRuns), float(amounts.sum())
    are_shares = not runs.is_sized if runs else total == 1 or are_weights(amounts)
    is_blocked = runs is not None and runs.blocks is not None
    if constraints is not None or is_blocked:
        constraints = checked_constraints(constraints)
        if is_whole and constraints.n_runs not in (None, total):
            raise InfeasibleError(
                f"the design has {total:g} runs, but n_runs is {constraints.n_runs}"
            )
        is_open = constraints.budget is None or is_blocked
        if constraints.n_runs is None and is_open and not (are_shares and (amounts % 1).any()):
            constraints = replace(constraints, n_runs=total)
    with Clock() as clock, single_threaded_blas():
        if is_ensemble:
            given = checked_constraints(constraints)
            return ensembles.certified(
                candidates, amounts, are_shares, criterion, given, tol, clock
            )
        problem = posed(candidates, criterion, constraints)
        (indices, shares), worth = in_polytope(problem.relaxation, amounts, are_shares), None
        if constraints is not None and runs is not None and runs.blocks is not None:
            problem, worth = _blocked(problem, constraints, runs)
        accuracy = max(tol / 100, min(tol, 1e-9))
        dual = problem.objective.known_dual() or propose(problem, "auto", accuracy, clock).dual
        return grade(problem, Proposal(indices, shares, dual), tol, worth=worth)


def _blocked(problem: Problem, given: Constraints, runs: Allocation) -> tuple[Problem, Appraisal]:
    """The problem that bounds all designs in these blocks, and this one's worth on its scale."""
    assert runs.blocks is not None
    feasible, usable = FeasibleSet.of(given, problem.space.n_rows), problem.usable
    if not feasible.on_shares:
        usable = WholeRunSet.within(feasible).tightened().may_be_run()
    problem = in_blocks(problem, np.bincount(runs.blocks, runs.amounts), usable)
    shares = runs.amounts / problem.relaxation.unit
    worth, relaxed = (
        appraise(problem, runs.positions, shares, runs.blocks),
        with_block_effects(problem),
    )
    score = relaxed.objective.score_for(problem.objective.value(worth.score))
    return relaxed, replace(worth, score=score)
