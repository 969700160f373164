"""A primal-dual interior-point method on a working set."""

import numpy as np

from designlab.checks import Floats
from designlab.criteria.eigenvalue import SmallestEigenvalue
from designlab.criteria.minimax import LargestVariance
from designlab.criteria.objective import Dual, SmoothObjective
from designlab.problem import Subproblem
from designlab.progress import Watch
from designlab.solvers.newton.eigenvalue import EigenvaluePath
from designlab.solvers.newton.minimax import MinimaxPath
from designlab.solvers.newton.path import CentralPath
from designlab.solvers.newton.smooth import SmoothPath

_MAX_STEPS = 120
_PATIENCE = 12


def solve_by_newton(
    problem: Subproblem, start: Floats, accuracy: float, watch: Watch
) -> tuple[Floats, Dual]:
    """Positive weights whose gap on the working set is `accuracy`, or the best that were found."""
    path: CentralPath
    if isinstance(problem.objective, LargestVariance):
        path = MinimaxPath(problem, start, problem.objective)
    elif isinstance(problem.objective, SmallestEigenvalue):
        path = EigenvaluePath(problem, start, problem.objective)
    else:
        assert isinstance(problem.objective, SmoothObjective)
        path = SmoothPath(problem, start, problem.objective)
    best_gap, idle = np.inf, 0
    weights, dual = path.weights, path.dual()
    for _ in range(_MAX_STEPS):
        gap = path.gap()
        idle = 0 if gap < 0.9 * best_gap or best_gap > 1e-4 else idle + 1
        if gap < best_gap:
            best_gap, weights, dual = gap, path.weights, path.dual()
        # Even when time is up, the weights must first meet the constraints.
        is_late = watch.expired and problem.polytope.repair(weights) is not None
        if gap <= accuracy or idle > _PATIENCE or is_late:
            break
        try:
            with np.errstate(all="raise", under="ignore"):
                path.step(gap)
        except (np.linalg.LinAlgError, FloatingPointError):
            break
    return weights, dual
