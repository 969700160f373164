"""The tuned solver for a working set: gradient steps while they pay, then Newton's method."""

from contextlib import suppress

import numpy as np

from designlab.checks import Floats
from designlab.clock import Clock
from designlab.criteria.objective import Differentiable, Dual
from designlab.problem import Subproblem
from designlab.solvers.gradient import solve_by_gradient
from designlab.solvers.newton import solve_by_newton
from designlab.solvers.working_set import Goal

# Below this many rows, a Newton step costs little more than a gradient step.
_GRADIENT_ROWS = 100
# Above this many, it costs so much that gradient steps are always worth another try.
_CHEAP_NEWTON_ROWS = 250
# Longer runs of gradient steps magnify rounding, so they are for where Newton's method is dear.
_STEADY_STEPS = 60
_DEAR_NEWTON_ROWS = 1000


class TunedSolver:
    """One per solve: it remembers that gradient steps were slow, as they are on fine grids."""

    def __init__(self) -> None:
        self._gradient_rows = _GRADIENT_ROWS

    def __call__(
        self, problem: Subproblem, start: Floats, goal: Goal, clock: Clock
    ) -> tuple[Floats, Dual]:
        objective, (size, rank) = problem.objective, problem.rows.shape
        is_regular = isinstance(objective, Differentiable) and objective.n_contrasts == rank
        if size > self._gradient_rows and is_regular and problem.polytope.is_separable:
            # As many gradient steps as would cost the same as Newton's method.
            steps = min(int(25 + (size + 300) * size**2 / (size * rank**2 + 5e5)), 3000)
            if not problem.polytope.is_simplex:
                # On the many rows that caps and quotas keep, Newton's matrix has a low rank.
                steps = min(steps, _STEADY_STEPS + rank**4 // 600 * (size > _DEAR_NEWTON_ROWS))
            accuracy = goal.gap / 3 if goal.is_final else goal.gap
            with suppress(np.linalg.LinAlgError):
                start, dual, gap = solve_by_gradient(problem, start, accuracy, clock, steps)
                if gap <= accuracy or clock.expired:
                    return start, dual
                self._gradient_rows = _CHEAP_NEWTON_ROWS
                if not goal.is_final and gap <= 5 * accuracy:
                    return start, dual
        # The last digits cost two more steps, and separate the support from its neighbours.
        accuracy = min(goal.gap / 100, 1e-8) if goal.is_final else goal.gap / 4
        return solve_by_newton(problem, start, accuracy, clock)
