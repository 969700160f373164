"""The compiled kernel as the solvers take it. Where it falls short, NumPy's methods take over."""

import numpy as np

from designlab.checks import Floats
from designlab.clock import Clock
from designlab.criteria.objective import Dual, WorstOfTargets
from designlab.linalg import highest, length
from designlab.problem import Subproblem
from designlab.rows import scan
from designlab.rows.shortlist import frozen
from designlab.solvers.compiled import kernel
from designlab.solvers.compiled.kernel import ascend as ascend
from designlab.solvers.elfving import solve_by_simplex
from designlab.solvers.tuned import TunedSolver
from designlab.solvers.working_set import Goal

# Outside these sizes NumPy is as fast.
_FEW_ENTRIES = 512
_MAX_WITNESS_ENTRIES = 128**2
# Past these sizes a solve is no longer brief, and so must watch the clock.
_MAX_TABLEAU_ENTRIES = 2**16
_MAX_BALANCED = 400


def _plain(array: Floats) -> Floats:
    """numba would compile again for a read-only array, and for any other layout."""
    return np.array(array, order="C")


def scores_of(rows: Floats, witness: Floats) -> Floats:
    if rows.size < _FEW_ENTRIES or witness.size > _MAX_WITNESS_ENTRIES:
        return scan.scores_of(rows, witness)
    rows = (
        np.asarray(rows).view() if rows.flags.c_contiguous and rows.flags.aligned else _plain(rows)
    )
    scores: Floats = kernel.scores_of(frozen(rows), _plain(witness))
    return scores


def solve_elfving(
    rows: Floats, costs: Floats, target: Floats, clock: Clock
) -> tuple[Floats, Floats]:
    if rows.size <= _MAX_TABLEAU_ENTRIES:
        coefficients, dual = kernel.represent(_plain(rows), costs, target)
        # The tableau gathers rounding, so its answer is checked on the rows themselves.
        miss, spent = coefficients.dot(rows) - target, costs.dot(np.abs(coefficients))
        is_feasible = highest(np.abs(rows.dot(dual)) - costs * (1 + 1e-10)) <= 2e-11
        is_optimal = miss.dot(miss) < 1e-26 and spent <= target.dot(dual) * (1 + 1e-10)
        # A dear, idle row in the basis stretches the dual, and the proof's rounding grows with it.
        if is_feasible and is_optimal and length(dual) <= 1e3 * spent:
            return coefficients, dual
    return solve_by_simplex(rows, costs, target, clock)


class CompiledSolver(TunedSolver):
    def __call__(
        self, problem: Subproblem, start: Floats, goal: Goal, clock: Clock
    ) -> tuple[Floats, Dual]:
        objective, is_plain = (
            problem.objective,
            problem.polytope.is_simplex and not len(problem.held),
        )
        if isinstance(objective, WorstOfTargets) and is_plain and len(start) <= _MAX_BALANCED:
            accuracy = min(goal.gap / 100, 1e-8) if goal.is_final else goal.gap / 4
            gap, weights, solved, probabilities = kernel.balance(
                _plain(problem.rows), _plain(objective.modelled), accuracy
            )
            if gap <= max(accuracy, goal.gap / 10):
                return weights, objective.dual_of(solved, probabilities, np.zeros(0))
        return super().__call__(problem, start, goal, clock)


def prepare() -> None:
    """Compile the kernel or load it, so that no time limit is spent on that."""
    rows, ones = np.eye(2), np.ones(2)
    kernel.scores_of(frozen(rows.copy()), rows)
    kernel.ascend(rows, rows, ones / 2, 0.1, 0.1, False)
    kernel.represent(rows, ones, rows[0])
    kernel.balance(rows, rows, 0.1)
