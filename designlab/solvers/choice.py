"""From a solver's name to the method that runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from types import ModuleType

import numpy as np

from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.errors import DesignError
from designlab.problem import Problem, Proposal
from designlab.rows.scan import scorer, scores_of
from designlab.solvers.regular.ascent import ascend
from designlab.solvers.regular.route import MAX_RANK, solve_regular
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


def conic_backend(solver: str, others: tuple[str, ...] = ("auto", "compiled")) -> str | None:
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


@contextmanager
def scans_for(solver: str) -> Iterator[None]:
    """Within this, the candidates are scanned as the solver does it."""
    token = scorer.set(_compiled().scores_of if solver == "compiled" else scores_of)
    try:
        yield
    finally:
        scorer.reset(token)


@cache
def _compiled() -> ModuleType:
    return import_module("designlab.solvers.compiled.methods")


def elfving_method(backend: str | None) -> ElfvingMethod:
    if backend is None:
        return solve_by_simplex if scorer.get() is scores_of else _compiled().solve_elfving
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
        solve = _compiled().CompiledSolver() if solver == "compiled" else TunedSolver()
        return Method(solve, max(16 + 2 * rank, min(3 * rank**2 // 10, 20 * rank)))
    from designlab.solvers.conic import solve_by_cone_program

    return Method(partial(solve_by_cone_program, backend), 40 + rank**2, is_gradual=False)


def _ascent(problem: Problem, solver: str, tol: float, clock: Clock) -> Proposal | None:
    contrasts, rank = problem.objective.ascent_form(), problem.space.rank
    if contrasts is None or problem.is_constrained or rank > MAX_RANK:
        return None
    if solver == "compiled":
        return solve_regular(problem, contrasts, _compiled().ascend, tol, clock)
    # With fewer contrasts the optimum is often singular, and only a compiled try is cheap enough.
    return None if 0 < len(contrasts) < rank else solve_regular(problem, contrasts, ascend, tol, clock)


def propose(problem: Problem, solver: str, tol: float, clock: Clock) -> Proposal:
    backend = conic_backend(solver, ("auto", "compiled", "frank-wolfe"))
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
    if backend is None and solver != "frank-wolfe" and (found := _ascent(problem, solver, tol, clock)):
        return found
    return solve_on_working_sets(problem, _method(problem, solver, backend), tol, clock)
