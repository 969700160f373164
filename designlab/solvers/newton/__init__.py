"""A primal-dual interior-point method on a working set."""

import numpy as np

from designlab.checks import Floats
from designlab.clock import Clock
from designlab.criteria.objective import (
    Differentiable,
    Dual,
    Factored,
    WorstOfDirections,
    WorstOfTargets,
)
from designlab.problem import Subproblem
from designlab.solvers.newton.eigenvalue import EigenvaluePath
from designlab.solvers.newton.factored import FactoredPath
from designlab.solvers.newton.hessian import HessianPath
from designlab.solvers.newton.minimax import MinimaxPath
from designlab.solvers.newton.path import CentralPath

_MAX_STEPS = 120
_PATIENCE = 12


def solve_by_newton(
    problem: Subproblem, start: Floats, accuracy: float, clock: Clock
) -> tuple[Floats, Dual]:
    """Positive weights whose gap on the working set is `accuracy`, or the best that were found."""
    path: CentralPath
    if isinstance(problem.objective, WorstOfTargets):
        path = MinimaxPath(problem, start, problem.objective)
    elif isinstance(problem.objective, WorstOfDirections):
        path = EigenvaluePath(problem, start, problem.objective)
    elif isinstance(problem.objective, Factored):
        path = FactoredPath(problem, start, problem.objective)
    else:
        assert isinstance(problem.objective, Differentiable)
        path = HessianPath(problem, start, problem.objective)
    best_gap, idle = np.inf, 0
    weights, dual = path.weights, path.dual()
    for _ in range(_MAX_STEPS):
        gap = path.gap()
        idle = 0 if gap < 0.9 * best_gap or best_gap > 1e-4 else idle + 1
        if gap < best_gap:
            best_gap, weights, dual = gap, path.weights, path.dual()
        # Even when time is up, the weights must first meet the constraints.
        is_late = clock.expired and problem.polytope.repair(weights) is not None
        if gap <= accuracy or idle > _PATIENCE or is_late:
            break
        try:
            with np.errstate(all="raise", under="ignore"):
                path.step(gap)
        except (np.linalg.LinAlgError, FloatingPointError):
            break
    return weights, dual
