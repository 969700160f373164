"""Mehrotra's predictor-corrector step, shared by every criterion."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from designlab.checks import Floats
from designlab.criteria.objective import Dual
from designlab.linalg import inverse_root
from designlab.problem import Subproblem
from designlab.solvers.newton.folding import FoldedSystem, is_worth_folding
from designlab.solvers.newton.system import Solve, constraint_solver, newton_factor, newton_solver

StepSolve = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""From the force on each weight and what each constraint lacks: the moves, and the multipliers'."""


def _room(positive: Floats, step: Floats) -> float:
    """The longest step that keeps `positive` so."""
    rates = step / positive
    # On short arrays argmin is several times faster than min.
    return -1 / min(rates.item(rates.argmin()), -1e-9)


class CentralPath(ABC):
    """`slacks` stacks the weights, their room under the caps, and the inequalities' slacks.

    `prices` stacks the multipliers of the same bounds, in the same order. Where quotas are folded
    into Newton's matrix, `matrix` lacks their rows, though `rhs` and `multipliers` have them.

    Near a singular optimum the gradient swings wildly with the smallest weights. There the
    witness is an unknown of its own, which Newton's method drives towards the gradient's.
    """

    # The local model, as `newton_solver` takes it, and the gradient that the next step expects.
    direction: Floats | None
    curvature: float
    pull: Floats

    def __init__(self, problem: Subproblem, start: Floats) -> None:
        self.problem = problem
        self._quotas = problem.polytope.quotas if is_worth_folding(problem) else None
        self.matrix, self.rhs, self.is_limit = problem.polytope.system(bool(self._quotas))
        self._folded = slice(len(self.matrix), len(self.rhs))
        self.size = size = len(start)
        upper = problem.polytope.upper
        self.capped = slice(size, size if upper is None else 2 * size)
        self.limits = slice(self.capped.stop, None)

        even = problem.polytope.total / (size * self.matrix[0])
        weights = 0.8 * start + 0.2 * even if start.any() else even
        if upper is not None:
            weights = np.minimum(weights, 0.9 * upper)
        room = weights[:0] if upper is None else upper - weights
        least = np.full(len(self.rhs), 0.1)
        if self._quotas:
            # Each of many quotas is small, and so is its slack.
            least[self._folded] = 0.3 * np.maximum(abs(self._quotas.rhs), even[0])
        spare = np.maximum(self.rhs - self._reached(weights), least)[self.is_limit]
        self.slacks = np.concatenate([weights, room, spare])
        self._factor()

    def _start_prices(self, scores: Floats) -> None:
        earned = float(scores @ self.weights)
        spread = float(np.abs(scores - earned * self.matrix[0]) @ self.weights)
        self.prices = max(spread, 1e-3 * earned, 1e-12) / self.size / self.slacks
        self.multipliers = np.zeros(len(self.rhs))
        self.multipliers[0] = (earned + spread) / self.problem.polytope.total
        self.multipliers[self.is_limit] = self.prices[self.limits]

    @property
    def weights(self) -> Floats:
        return self.slacks[: self.size]

    def _reached(self, weights: Floats) -> Floats:
        reached = self.matrix @ weights
        if self._quotas:
            return np.insert(reached, self._folded.start, self._quotas.times(weights))
        return reached

    def _factor(self) -> None:
        self.root = inverse_root(self.problem.weighted(self.weights))
        self.rows = self.problem.rows @ self.root

    @abstractmethod
    def _advance(self, moves: Floats, length: float) -> None:
        """Move the witness along with the weights, which have moved, and rebuild the model."""

    @abstractmethod
    def gap(self) -> float:
        """The proven shortfall in efficiency on the working set, plus any infeasibility."""

    @abstractmethod
    def dual(self) -> Dual: ...

    def _unearned(self, scores: Floats, multipliers: Floats) -> float:
        """How much more than the present weights any feasible ones could earn."""
        polytope, earned = self.problem.polytope, float(scores @ self.weights)
        if polytope.is_simplex:
            return abs(scores.item(scores.argmax()) * polytope.total - earned)
        best = polytope.bound(scores, multipliers)
        return abs(best - earned) + float(polytope.violations(self.weights).max())

    def _newton_factor(self) -> Floats:
        return newton_factor(self.rows, self.direction, self.curvature)

    def _newton_solver(self, barrier: Floats) -> Solve:
        return newton_solver(self.rows, self.direction, self.curvature, barrier)

    def _multiplier_solver(self, schur: Floats) -> Solve:
        return constraint_solver(schur)

    def _safe_length(self, moves: Floats, length: float, gap: float) -> float:
        return length

    # A path may have one semidefinite constraint, with the same roles as a slack and its price.
    cone_order = 0

    def _aim_cone(self, level: float, reach: float) -> None:
        """Set `pull` and `rhs` for a product of `level`, correcting a step of length `reach`."""
        return

    def _cone_room(self, moves: Floats, shifts: Floats) -> float:
        return np.inf

    def _cone_product(self, length: float) -> float:
        return 0.0

    def _step_solver(self, barrier: Floats, give: Floats) -> StepSolve:
        """`give` is how far each constraint yields to a unit of its multiplier."""
        quotas, folded = self._quotas, self._folded
        solve: Solve
        if quotas:
            system = FoldedSystem(self._newton_factor(), barrier, quotas, give[folded])
            solve, give = system.solve, np.delete(give, folded)
        else:
            solve = self._newton_solver(barrier)
        across = solve(self.matrix.T)
        solve_multipliers = self._multiplier_solver(self.matrix @ across + np.diag(give))

        def finished(moves: Floats, missing: Floats) -> tuple[Floats, Floats]:
            shifts = solve_multipliers(self.matrix @ moves - missing)
            return moves - across @ shifts, shifts

        def plain(force: Floats, missing: Floats) -> tuple[Floats, Floats]:
            return finished(solve(force - self.multipliers @ self.matrix), missing)

        def with_quotas(force: Floats, missing: Floats) -> tuple[Floats, Floats]:
            force = force - np.delete(self.multipliers, folded) @ self.matrix
            force -= system.charges(self.multipliers[folded])
            moves = system.moves(force, missing[folded])
            moves, shifts = finished(moves, np.delete(missing, folded))
            own = system.shifts(force - shifts @ self.matrix, missing[folded], moves)
            return moves, np.insert(shifts, folded.start, own)

        return with_quotas if quotas else plain

    def step(self, gap: float) -> None:
        slacks, prices, size = self.slacks, self.prices, self.size
        is_capped, has_limits = self.capped.stop > size, len(slacks) > self.capped.stop
        stiffness = prices / slacks
        barrier = stiffness[:size] + stiffness[self.capped] if is_capped else stiffness[:size]
        give = np.zeros(len(self.rhs))
        give[self.is_limit] = 1 / stiffness[self.limits]
        solve = self._step_solver(barrier, give)

        def toward(products: Floats | float) -> tuple[Floats, Floats, Floats]:
            """The step after which each slack times its price would be `products`."""
            push = products / slacks
            force = self.pull + push[:size]
            missing = self.rhs - self._reached(self.weights)
            if is_capped:
                force -= push[self.capped]
            if has_limits:
                missing[self.is_limit] -= (push / stiffness)[self.limits]
            moves, shifts = solve(force, missing)
            if len(slacks) > size:
                spare = (push - prices)[self.limits] - shifts[self.is_limit]
                parts = [moves, -moves[: size * is_capped], spare / stiffness[self.limits]]
                moves = np.concatenate(parts)
            return moves, push - prices - stiffness * moves, shifts

        def longest(moves: Floats, changes: Floats, shifts: Floats) -> float:
            in_cone = self._cone_room(moves[:size], shifts)
            return min(_room(slacks, moves), _room(prices, changes), in_cone)

        self._aim_cone(0.0, 0.0)
        moves, changes, shifts = toward(0.0)
        reach = min(1.0, longest(moves, changes, shifts))
        current = float(slacks @ prices) + self._cone_product(0.0)
        reached = float((slacks + reach * moves) @ (prices + reach * changes))
        reached += self._cone_product(reach)
        # The criterion is not quadratic: a barrier far below the true gap would jam the steps.
        least = min(0.7 * current, 0.003 * gap, 10 * gap * gap)
        target = max(current * (reached / current) ** 3, least)
        level = target / (len(slacks) + self.cone_order)
        self._aim_cone(level, reach)
        moves, changes, shifts = toward(level - reach * moves * changes)
        # Close to the optimum the model is accurate, so steps may go nearer to the boundary.
        length = min(1.0, (1 - min(max(gap, 1e-4), 0.01)) * longest(moves, changes, shifts))
        length = self._safe_length(moves[:size], length, gap)
        self.slacks = slacks + length * moves
        self.prices = prices + length * changes
        self.multipliers = self.multipliers + length * shifts
        self._advance(moves[:size], length)
