"""From a solver's name to the method that runs."""

from functools import partial

import numpy as np

from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.errors import DesignError
from designlab.problem import Problem, Proposal
from designlab.solvers.elfving import (
    ElfvingMethod,
    completed,
    solve_by_reweighting,
    solve_by_simplex,
    solve_elfving,
)
from designlab.solvers.frank_wolfe import solve_by_frank_wolfe
from designlab.solvers.tuned import TunedSolver
from designlab.solvers.working_set import Method, solve_on_working_sets


def conic_backend(solver: str, others: tuple[str, ...] = ("auto",)) -> str | None:
    """cvxpy's name for the solver in "conic" or "conic:NAME"; None for one of `others`."""
    if solver in others:
        return None
    kind, _, name = str(solver).partition(":")
    if kind != "conic":
        choices = ", ".join(f'"{choice}"' for choice in (*others, "conic"))
        raise DesignError(f'unknown solver {solver!r}: use {choices} or "conic:NAME"')
    from designlab.solvers.conic import require_installed

    require_installed(name.upper() or "SCS")
    return name.upper() or "SCS"


def elfving_method(backend: str | None) -> ElfvingMethod:
    if backend is None:
        return solve_by_simplex
    from designlab.solvers.conic import solve_elfving_by_cone_program

    return partial(solve_elfving_by_cone_program, backend)


def _method(problem: Problem, solver: str, backend: str | None) -> Method:
    objective, rank = problem.objective, problem.space.rank
    if solver == "frank-wolfe":
        if problem.is_constrained:
            raise DesignError('solver="frank-wolfe" takes no constraints; use "auto" or "conic"')
        if not objective.has_line_search:
            raise DesignError(
                f'solver="frank-wolfe" solves D, G, and sums of variances that involve every '
                f'parameter (A, I), not {objective.description}; use "auto"'
            )
        return Method(solve_by_frank_wolfe, 32 + 4 * rank)
    if backend is None:
        return Method(TunedSolver(), max(16 + 2 * rank, min(3 * rank**2 // 10, 20 * rank)))
    from designlab.solvers.conic import solve_by_cone_program

    return Method(partial(solve_by_cone_program, backend), 40 + rank**2, is_gradual=False)


def propose(problem: Problem, solver: str, tol: float, clock: Clock) -> Proposal:
    backend = conic_backend(solver, ("auto", "frank-wolfe"))
    contrast = problem.objective.single_contrast()
    if contrast is not None and not problem.is_constrained and solver != "frank-wolfe":
        try:
            found = solve_elfving(
                problem.space, contrast, None, elfving_method(backend), clock, tol
            )
        except TimeoutError:
            return solve_by_reweighting(problem.space, contrast, clock)
        sizes = np.abs(found.coefficients)
        indices, weights, _ = completed(problem, found.indices, sizes / sizes.sum(), None, tol)
        return Proposal(indices, weights / weights.sum(), Dual(found.dual[None]))
    return solve_on_working_sets(problem, _method(problem, solver, backend), tol, clock)
