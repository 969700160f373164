"""From a solver's name to the method that runs."""

from functools import partial

import numpy as np

from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.errors import DesignError
from designlab.linalg import numerical_rank, pivoted_factor
from designlab.problem import Problem, Proposal
from designlab.solvers import engines
from designlab.solvers.elfving import (
    ElfvingMethod,
    completed,
    solve_by_reweighting,
    solve_elfving,
)
from designlab.solvers.frank_wolfe import solve_by_frank_wolfe
from designlab.solvers.regular.route import MAX_RANK, solve_regular
from designlab.solvers.wide_eigenvalue import solve_wide_eigenvalue
from designlab.solvers.working_set import Method, solve_on_working_sets

_OWN = ("auto", "compiled")
# A direction of the contrasts that is this weak gets next to no weight.
_WEAKEST = 1e-5


def conic_backend(solver: str, others: tuple[str, ...] = _OWN) -> str | None:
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
        return engines.current.get().solve_elfving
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
        solve = engines.current.get().tuned_solver()
        return Method(solve, max(16 + 2 * rank, min(3 * rank**2 // 10, 20 * rank)))
    from designlab.solvers.conic import solve_by_cone_program

    return Method(partial(solve_by_cone_program, backend), 40 + rank**2, is_gradual=False)


def _ascent(problem: Problem, tol: float, clock: Clock) -> Proposal | None:
    contrasts, rank = problem.objective.ascent_form(), problem.space.rank
    if contrasts is None or problem.is_constrained or rank > MAX_RANK:
        return None
    engine = engines.current.get()
    if len(contrasts) == 0 or numerical_rank(pivoted_factor(contrasts)[0], _WEAKEST) == rank:
        return solve_regular(problem, contrasts, engine.ascend, tol, clock, patience=3)
    # Otherwise the optimum is often singular, and only a compiled try is cheap enough.
    if engine is engines.NUMPY:
        return None
    found = solve_regular(problem, contrasts, engine.ascend, tol, clock, patience=0)
    is_regular = found and found.weights.min() > max(1e-3 / len(found.weights), 10 * tol)
    return found if is_regular or clock.expired else None


def propose(problem: Problem, solver: str, tol: float, clock: Clock) -> Proposal:
    """The solvers "auto" and "compiled" name the same methods, which run on the engine in force."""
    backend = conic_backend(solver, (*_OWN, "frank-wolfe"))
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
    for shortcut in (_ascent, solve_wide_eigenvalue) if solver in _OWN else ():
        if proposal := shortcut(problem, tol, clock):
            return proposal
    return solve_on_working_sets(problem, _method(problem, solver, backend), tol, clock)
