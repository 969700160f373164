"""Every problem as a cone program. This is the only module that imports cvxpy."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scs

from designlab.checks import Floats
from designlab.clock import Clock
from designlab.criteria.objective import Dual
from designlab.errors import DesignError
from designlab.linalg import inverse_root, outer_products
from designlab.problem import Subproblem
from designlab.solvers.newton import solve_by_newton
from designlab.solvers.working_set import Goal

_OPTIONS: dict[str, dict[str, Any]] = {
    "SCS": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 50_000},
    "CLARABEL": {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11, "max_threads": 1},
}
_TIME_LIMIT_OPTION = {"SCS": "time_limit_secs", "CLARABEL": "time_limit"}


def require_installed(backend: str) -> None:
    if backend not in _OPTIONS and backend not in cp.installed_solvers():
        raise DesignError(
            f"cvxpy has no solver {backend!r}; installed: {', '.join(cp.installed_solvers())}"
        )


def _run(program: cp.Problem, backend: str, clock: Clock | None = None) -> bool:
    """Whether the solver returned numbers. Its status is ignored: the certificate decides."""
    options = dict(_OPTIONS.get(backend, {}))
    if clock is not None and clock.remaining is not None and backend in _TIME_LIMIT_OPTION:
        options[_TIME_LIMIT_OPTION[backend]] = max(clock.remaining, 0.01)
    # These are the steps of `program.solve`, less its warnings, which only a global filter stops.
    try:
        data, chain, inverse = program.get_problem_data(backend, solver_opts=options)
        raw = chain.solve_via_data(program, data, solver_opts=options)
        # SCS catches Ctrl-C itself.
        if backend == "SCS" and raw["info"]["status_val"] == scs.SIGINT:
            raise KeyboardInterrupt
        solution = chain.invert(raw, inverse)
    except cp.error.SolverError as error:
        if backend not in _OPTIONS:
            raise DesignError(f"{backend} could not solve this cone program: {error}") from None
        return False
    if solution.status not in cp.settings.SOLUTION_PRESENT:
        return False
    with np.errstate(all="ignore"):
        program.unpack(solution)
    values = [variable.value for variable in program.variables()]
    return all(value is not None and np.isfinite(value).all() for value in values)


def solve_by_cone_program(
    backend: str, problem: Subproblem, start: Floats, goal: Goal, clock: Clock
) -> tuple[Floats, Dual]:
    objective, polytope = problem.objective, problem.polytope
    system, rhs, is_limit = polytope.system()
    even = polytope.total / (len(start) * system[0])
    guess = (start + even) / 2 if start.any() else even
    # Cone solvers do best when M and the weights are of order 1.
    basis = inverse_root(problem.weighted(guess))
    rank, held = len(basis), problem.held @ basis
    shares = cp.Variable(len(start), nonneg=True)
    lifted = outer_products(problem.rows @ basis).T * even
    matrix = cp.reshape(lifted @ shares, (rank, rank), order="C") + held.T @ held
    form = objective.cone_form(cp, matrix, basis)
    linear = [
        (system[kind] * even) @ shares <= rhs[kind]
        if kind is is_limit
        else (system[kind] * even) @ shares == rhs[kind]
        for kind in (is_limit, ~is_limit)
        if kind.any()
    ]
    caps = [] if polytope.upper is None else [shares <= polytope.upper / even]
    if not _run(cp.Problem(form.goal, form.constraints + linear + caps), backend, clock):
        return _feasible(problem, guess, objective.dual_from(basis.T))

    strengths, axes = np.linalg.eigh(np.atleast_2d(form.constraints[0].dual_value)[:rank, :rank])
    dual = form.dual((basis @ axes * np.sqrt(strengths.clip(0))).T)
    # A trace of weight on every row keeps M regular; pruning decides which rows can go.
    weights = np.maximum(np.asarray(shares.value), 1e-12) * even
    # Scaled like a gradient of log φ, the witness can share its multipliers with one.
    witness = dual.witness / (np.linalg.norm(problem.weighted(weights) @ dual.witness.T) or 1)
    multipliers = polytope.best_multipliers(problem.scores(witness))
    return _feasible(problem, weights, replace(dual, witness=witness, multipliers=multipliers))


def _feasible(problem: Subproblem, weights: Floats, dual: Dual) -> tuple[Floats, Dual]:
    """A cone solver that is stopped early leaves weights that need not meet the constraints."""
    polytope = problem.polytope
    if polytope.repair(weights) is not None and len(dual.multipliers) == len(polytope.rhs):
        return weights, dual
    return solve_by_newton(problem, 0 * weights, 0.0, Clock(1e-9))


def _variance_cones(coefficients: Any, allocation: Any, parts: Any) -> Any:
    """coefficients² <= allocation × parts, entry by entry."""
    return cp.SOC(allocation + parts, cp.vstack([2 * coefficients, allocation - parts]), axis=0)


def solve_elfving_by_cone_program(
    backend: str, rows: Floats, costs: Floats, target: Floats, clock: Clock
) -> tuple[Floats, Floats]:
    """min ½ Σ (cost² μ + v²/μ) with Σ v b = target, written in the spending cost × μ.

    A row that costs nothing can have unlimited μ, so it adds no variance.
    """
    coefficients = cp.Variable(len(rows))
    spending, parts = cp.Variable(len(rows)), cp.Variable(len(rows))
    unbiased = rows.T @ coefficients == target
    cones = _variance_cones(coefficients, spending, parts)
    goal = cp.Minimize(costs @ (spending + parts) / 2)
    if not _run(cp.Problem(goal, [unbiased, cones]), backend, clock):
        return np.zeros(len(rows)), target
    dual = np.atleast_1d(unbiased.dual_value)
    return np.asarray(coefficients.value), dual if dual @ target >= 0 else -dual


def solve_second_order(
    backend: str, costs: Floats, matrix: Any, limits: Floats, n_equal: int, n_linear: int
) -> tuple[Floats, Floats] | None:
    """The x of least cost, and the duals of the linear rows.

    limits - matrix @ x is 0 up to `n_equal`, not negative up to `n_linear`, and then in cones of 3.
    """
    x = cp.Variable(len(costs))
    equal = matrix[:n_equal] @ x == limits[:n_equal]
    within = matrix[n_equal:n_linear] @ x <= limits[n_equal:n_linear]
    top, *sides = (limits[at::3] - matrix[at::3] @ x for at in range(n_linear, n_linear + 3))
    cones = cp.SOC(top, cp.vstack(sides), axis=0)
    if not _run(cp.Problem(cp.Minimize(costs @ x), [equal, within, cones]), backend):
        return None
    return np.asarray(x.value), np.concatenate([equal.dual_value, within.dual_value])
