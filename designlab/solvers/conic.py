"""Every problem as a cone program. This is the only module that imports cvxpy."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scs

from designlab.checks import Floats
from designlab.criteria.determinant import Determinant, SubsetDeterminant
from designlab.criteria.eigenvalue import SmallestEigenvalue
from designlab.criteria.minimax import LargestVariance
from designlab.criteria.objective import Dual, Objective
from designlab.criteria.trace import Trace
from designlab.errors import DesignError
from designlab.linalg import inverse_root, orthonormal_basis, squared_norms
from designlab.problem import Subproblem
from designlab.progress import Watch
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


def _run(program: cp.Problem, backend: str, watch: Watch | None = None) -> bool:
    """Whether the solver returned numbers. Its status is ignored: the certificate decides."""
    options = dict(_OPTIONS.get(backend, {}))
    if watch is not None and watch.remaining is not None and backend in _TIME_LIMIT_OPTION:
        options[_TIME_LIMIT_OPTION[backend]] = max(watch.remaining, 0.01)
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


def _formulate(objective: Objective, matrix: Any, basis: Floats) -> tuple[Any, list[Any]]:
    """The goal and its constraints, of which the first has M in its top left corner.

    `matrix` is M in coordinates where a whitened row b becomes b @ basis.
    """
    rank = len(basis)
    if isinstance(objective, Determinant | SubsetDeterminant):
        frame = np.eye(rank)
        if isinstance(objective, SubsetDeterminant):
            frame = np.linalg.qr((objective.contrasts @ basis).T)[0]
        part = cp.Variable((frame.shape[1],) * 2, symmetric=True)
        return cp.Maximize(cp.log_det(part)), [matrix - frame @ part @ frame.T >> 0]
    if isinstance(objective, SmallestEigenvalue):
        contrasts = objective.contrasts @ basis
        shape = contrasts.T @ contrasts / np.linalg.norm(contrasts, 2) ** 2
        level = cp.Variable()
        return cp.Maximize(level), [matrix - level * shape >> 0]
    if isinstance(objective, Trace):
        frame = (objective.contrasts @ basis).T
        frame = frame / np.linalg.norm(frame, 2)
    else:
        assert isinstance(objective, LargestVariance)
        frame = orthonormal_basis(objective.modelled @ basis, objective.space.span.noise)
    # By Schur's complement, covariance >= frameᵀ M⁺ frame.
    covariance = cp.Variable((frame.shape[1],) * 2, symmetric=True)
    block = cp.bmat([[matrix, frame], [frame.T, covariance]]) >> 0
    if isinstance(objective, Trace):
        return cp.Minimize(cp.trace(covariance)), [block]
    targets = objective.modelled @ basis @ frame
    targets /= np.sqrt(squared_norms(targets).max())
    level = cp.Variable()
    variances = _outer_products(targets) @ cp.vec(covariance, order="C")
    return cp.Minimize(level), [block, variances <= level]


def _outer_products(rows: Floats) -> Floats:
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)


def solve_by_cone_program(
    backend: str, problem: Subproblem, start: Floats, goal: Goal, watch: Watch
) -> tuple[Floats, Dual]:
    objective, polytope = problem.objective, problem.polytope
    system, rhs, is_limit = polytope.system()
    even = polytope.total / (len(start) * system[0])
    guess = (start + even) / 2 if start.any() else even
    # Cone solvers do best when M and the weights are of order 1.
    basis = inverse_root(problem.weighted(guess))
    rank, held = len(basis), problem.held @ basis
    shares = cp.Variable(len(start), nonneg=True)
    lifted = _outer_products(problem.rows @ basis).T * even
    matrix = cp.reshape(lifted @ shares, (rank, rank), order="C") + held.T @ held
    aim, cones = _formulate(objective, matrix, basis)
    linear = [
        (system[kind] * even) @ shares <= rhs[kind]
        if kind is is_limit
        else (system[kind] * even) @ shares == rhs[kind]
        for kind in (is_limit, ~is_limit)
        if kind.any()
    ]
    caps = [] if polytope.upper is None else [shares <= polytope.upper / even]
    if not _run(cp.Problem(aim, cones + linear + caps), backend, watch):
        return _feasible(problem, guess, objective.dual_from(basis.T))

    strengths, axes = np.linalg.eigh(np.atleast_2d(cones[0].dual_value)[:rank, :rank])
    root = (basis @ axes * np.sqrt(strengths.clip(0))).T
    if isinstance(objective, LargestVariance):
        dual = objective.dual_from(root, np.atleast_1d(cones[1].dual_value))
    else:
        dual = objective.dual_from(root)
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
    return solve_by_newton(problem, 0 * weights, 0.0, Watch(1e-9))


def _variance_cones(coefficients: Any, allocation: Any, parts: Any) -> Any:
    """coefficients² <= allocation × parts, entry by entry."""
    return cp.SOC(allocation + parts, cp.vstack([2 * coefficients, allocation - parts]), axis=0)


def solve_elfving_by_cone_program(
    backend: str, rows: Floats, costs: Floats, target: Floats, watch: Watch
) -> tuple[Floats, Floats]:
    """min ½ Σ (cost² μ + v²/μ) with Σ v b = target, written in the spending cost × μ.

    A row that costs nothing can have unlimited μ, so it adds no variance.
    """
    coefficients = cp.Variable(len(rows))
    spending, parts = cp.Variable(len(rows)), cp.Variable(len(rows))
    unbiased = rows.T @ coefficients == target
    cones = _variance_cones(coefficients, spending, parts)
    goal = cp.Minimize(costs @ (spending + parts) / 2)
    if not _run(cp.Problem(goal, [unbiased, cones]), backend, watch):
        return np.zeros(len(rows)), target
    dual = np.atleast_1d(unbiased.dual_value)
    return np.asarray(coefficients.value), dual if dual @ target >= 0 else -dual


def solve_minimax_regret(
    backend: str, rows: Floats, points: Floats, parameters: Floats, target: Floats
) -> tuple[Floats, Floats] | None:
    """The μ of variance 1 with the least worst regret, and the parameters' probabilities.

    Rewards are points @ θ for each row θ of `parameters`.
    """
    coefficients, allocation, parts = (cp.Variable(len(rows)) for _ in range(3))
    # Regret depends on μ only through these two, which keeps the program sparse.
    mass, moment = cp.Variable(), cp.Variable(points.shape[1])
    regret = cp.Variable()
    scenarios = (points @ parameters.T).max(axis=0) * mass - parameters @ moment <= regret
    constraints = [
        scenarios,
        mass == cp.sum(allocation),
        moment == points.T @ allocation,
        rows.T @ coefficients == target,
        _variance_cones(coefficients, allocation, parts),
        cp.sum(parts) <= 1,
    ]
    if not _run(cp.Problem(cp.Minimize(regret), constraints), backend):
        return None
    return np.asarray(allocation.value), np.atleast_1d(scenarios.dual_value)
