"""A primal-dual interior-point method (Mehrotra) on a working set."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import lapack

from designlab.checks import Floats
from designlab.criteria.minimax import LargestVariance, compact_dual
from designlab.criteria.objective import Dual, SmoothObjective
from designlab.linalg import inverse_root, squared_norms, triangular_factor
from designlab.problem import Subproblem
from designlab.progress import Watch
from designlab.solvers.newton_system import Solve, constraint_solver, newton_solver

_MAX_STEPS = 120
_PATIENCE = 12


def _room(positive: Floats, step: Floats) -> float:
    """The longest step that keeps `positive` so."""
    return -1 / min(float((step / positive).min()), -1e-9)


class _CentralPath(ABC):
    """`slacks` stacks the weights, their room under the caps, and the inequalities' slacks.

    `prices` stacks the multipliers of the same bounds, in the same order.

    Near a singular optimum the gradient swings wildly with the smallest weights. So, except for D,
    the witness is an unknown of its own, which Newton's method drives towards the gradient's.
    """

    # The local model, as `newton_solver` takes it, and the gradient that the next step expects.
    direction: Floats | None
    curvature: float
    pull: Floats

    def __init__(self, problem: Subproblem, start: Floats) -> None:
        self.problem = problem
        self.matrix, self.rhs, self.is_limit = problem.polytope.system()
        self.size = size = len(start)
        upper = problem.polytope.upper
        self.capped = slice(size, size if upper is None else 2 * size)
        self.limits = slice(self.capped.stop, None)

        even = problem.polytope.total / (size * self.matrix[0])
        weights = 0.8 * start + 0.2 * even if start.any() else even
        if upper is not None:
            weights = np.minimum(weights, 0.9 * upper)
        room = weights[:0] if upper is None else upper - weights
        spare = np.maximum(self.rhs - self.matrix @ weights, 0.1)[self.is_limit]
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
            return abs(float(scores.max()) * polytope.total - earned)
        best = polytope.maximum(polytope.net_scores(scores, multipliers), multipliers)[0]
        return abs(best - earned) + float(polytope.violations(self.weights).max())

    def _multiplier_solver(self, schur: Floats) -> Solve:
        return constraint_solver(schur)

    def _safe_length(self, moves: Floats, length: float, gap: float) -> float:
        return length

    def step(self, gap: float) -> None:
        slacks, prices, size = self.slacks, self.prices, self.size
        is_capped, has_limits = self.capped.stop > size, len(slacks) > self.capped.stop
        stiffness = prices / slacks
        barrier = stiffness[:size] + stiffness[self.capped] if is_capped else stiffness[:size]
        solve = newton_solver(self.rows, self.direction, self.curvature, barrier)
        across = solve(self.matrix.T)
        schur = self.matrix @ across
        if has_limits:
            schur[self.is_limit, self.is_limit] += 1 / stiffness[self.limits]
        solve_multipliers = self._multiplier_solver(schur)
        gain = self.pull - self.multipliers @ self.matrix
        shortfall = self.rhs - self.matrix @ self.weights

        def toward(products: Floats | float) -> tuple[Floats, Floats, Floats]:
            """The step after which each slack times its price would be `products`."""
            push = products / slacks
            force, missing = gain + push[:size], shortfall
            if is_capped:
                force -= push[self.capped]
            if has_limits:
                missing = shortfall.copy()
                missing[self.is_limit] -= (push / stiffness)[self.limits]
            moves = solve(force)
            shifts = solve_multipliers(self.matrix @ moves - missing)
            moves -= across @ shifts
            if len(slacks) > size:
                spare = (push - prices)[self.limits] - shifts[self.is_limit]
                parts = [moves, -moves[: size * is_capped], spare / stiffness[self.limits]]
                moves = np.concatenate(parts)
            return moves, push - prices - stiffness * moves, shifts

        current = float(slacks @ prices)
        moves, changes, _ = toward(0.0)
        reach = min(1.0, _room(slacks, moves), _room(prices, changes))
        reached = float((slacks + reach * moves) @ (prices + reach * changes))
        # The criterion is not quadratic: a barrier far below the true gap would jam the steps.
        target = max(current * (reached / current) ** 3, min(0.7 * current, 0.003 * gap))
        moves, changes, shifts = toward(target / len(slacks) - reach * moves * changes)
        length = min(1.0, 0.99 * min(_room(slacks, moves), _room(prices, changes)))
        length = self._safe_length(moves[:size], length, gap)
        self.slacks = slacks + length * moves
        self.prices = prices + length * changes
        self.multipliers = self.multipliers + length * shifts
        self._advance(moves[:size], length)


class _SmoothPath(_CentralPath):
    def __init__(self, problem: Subproblem, start: Floats, objective: SmoothObjective) -> None:
        super().__init__(problem, start)
        self._objective = objective
        self._model(None)
        self._start_prices(self._scores)

    def _model(self, witness: Floats | None) -> None:
        log_information, gradient = self._objective.direction(self.root)
        self.curvature, self._lag, self.direction = self._objective.curvature, 0.0, None
        if gradient is None:
            self._witness = self.root.T / np.sqrt(len(self.root))
            self._scores = self.pull = squared_norms(self.rows) / len(self.root)
            return
        self._witness = (self.root @ gradient).T if witness is None else witness
        self.direction = direction = lapack.dtrtrs(self.root, self._witness.T)[0]
        if self.curvature:
            # A determinant fixes the gradient's witness only up to a rotation.
            left, _, right = np.linalg.svd(gradient.T @ direction)
            gradient = gradient @ left @ right
            self.curvature = min(self.curvature, 1.5 / float(np.linalg.norm(direction, 2)) ** 2)
        self._drift = gradient - direction
        self._projected = self.rows @ direction
        self._scores = squared_norms(self._projected)
        self.pull = np.einsum("ij,ij->i", self._projected, self.rows @ (gradient + self._drift))
        proven = np.exp(log_information) * self._objective.polar(Dual(self._witness))
        self._lag = abs(float(np.square(direction).sum()) - proven)

    def _advance(self, moves: Floats, length: float) -> None:
        witness = None
        if self.direction is not None:
            response = self.rows.T @ (moves[:, None] * self._projected)
            change = self._drift - response
            if self.curvature:
                change += self.curvature / 2 * self.direction @ (self.direction.T @ response)
            witness = self._witness + length * (self.root @ change).T
        self._factor()
        self._model(witness)

    def gap(self) -> float:
        return self._unearned(self._scores, self.multipliers[1:]) + self._lag

    def dual(self) -> Dual:
        return Dual(self._witness, self.multipliers[1:])


class _MinimaxPath(_CentralPath):
    """Each target adds the inequality variance <= level, whose multiplier is its probability."""

    def __init__(self, problem: Subproblem, start: Floats, objective: LargestVariance) -> None:
        super().__init__(problem, start)
        self._objective, self.curvature = objective, 0.0
        variances = squared_norms(objective.modelled @ self.root)
        self._targets = objective.modelled / np.sqrt(variances.max())
        self._solved = self._targets @ self.root @ self.root.T
        spare = 1.3 - variances / variances.max()
        probabilities = 1 / spare / (1 / spare).sum()
        self._start_prices(np.square(problem.rows @ self._solved.T) @ probabilities)

        self._own = slice(len(self.rhs), None)
        self.slacks = np.concatenate([self.slacks, spare])
        self.prices = np.concatenate([self.prices, probabilities])
        self.multipliers = np.concatenate([self.multipliers, probabilities])
        self.is_limit = np.concatenate([self.is_limit, np.ones(len(spare), dtype=bool)])
        self.rhs = np.concatenate([self.rhs, spare])
        self.matrix = np.concatenate([self.matrix, np.zeros((len(spare), self.size))])
        self._model()

    def _model(self) -> None:
        probabilities = self.multipliers[self._own].clip(0)
        gradient = (self._targets @ self.root).T
        self._variances = squared_norms(gradient.T)
        carried = lapack.dtrtrs(self.root, self._solved.T)[0]
        self._drift = gradient - carried
        self._projected = self.rows @ carried
        self.direction = triangular_factor((carried * np.sqrt(probabilities)).T).T
        level = float(self._variances.max())
        self.pull = 2 * (self._projected * (self.rows @ self._drift)) @ probabilities
        self.matrix[self._own] = -np.square(self._projected).T
        excess = self._variances - level
        self.rhs[self._own] = self.matrix[self._own] @ self.weights - excess
        overlap = float((gradient * carried).sum(axis=0) @ probabilities)
        self._spent = float(np.square(self.direction).sum())
        self._lag = abs(self._spent - overlap**2 / level)

    def _multiplier_solver(self, schur: Floats) -> Solve:
        """The level is a free unknown, and in return the probabilities keep their sum."""
        solve, is_own = constraint_solver(schur), np.zeros(len(schur))
        is_own[self._own] = 1
        along = solve(is_own)

        def bordered(rhs: Floats) -> Floats:
            shifts = solve(rhs)
            return shifts - along * float(shifts @ is_own / (along @ is_own))

        return bordered

    def _safe_length(self, moves: Floats, length: float, gap: float) -> float:
        """The linear model understates how fast a neglected target's variance grows."""
        ceiling = self._variances.max() * (1 + min(10 * gap, 0.2))
        for _ in range(12):
            root = inverse_root(self.problem.weighted(self.weights + length * moves))
            if squared_norms(self._targets @ root).max() <= ceiling:
                break
            length *= 0.7
        return length

    def _advance(self, moves: Floats, length: float) -> None:
        change = self._drift - self.rows.T @ (moves[:, None] * self._projected)
        self._solved = self._solved + length * (self.root @ change).T
        self._factor()
        self._model()

    def gap(self) -> float:
        scores = -self.multipliers[self._own] @ self.matrix[self._own]
        unearned = self._unearned(scores, self.multipliers[1 : self._own.start])
        return (unearned + self._lag) / (unearned + self._spent)

    def dual(self) -> Dual:
        probabilities = self.multipliers[self._own].clip(0)
        factors = np.sqrt(probabilities / probabilities.sum())[:, None]
        multipliers = self.multipliers[1 : self._own.start] / probabilities.sum()
        return compact_dual(self._solved * factors, self._objective.modelled * factors, multipliers)


def solve_by_newton(
    problem: Subproblem, start: Floats, accuracy: float, watch: Watch
) -> tuple[Floats, Dual]:
    """Positive weights whose gap on the working set is `accuracy`, or the best that were found."""
    path: _CentralPath
    if isinstance(problem.objective, LargestVariance):
        path = _MinimaxPath(problem, start, problem.objective)
    else:
        assert isinstance(problem.objective, SmoothObjective)
        path = _SmoothPath(problem, start, problem.objective)
    best_gap, idle = np.inf, 0
    weights, dual = path.weights, path.dual()
    for _ in range(_MAX_STEPS):
        gap = path.gap()
        idle = 0 if gap < 0.9 * best_gap or best_gap > 1e-4 else idle + 1
        if gap < best_gap:
            best_gap, weights, dual = gap, path.weights, path.dual()
        if gap <= accuracy or idle > _PATIENCE or (gap < 1 and watch.expired):
            break
        try:
            with np.errstate(all="raise", under="ignore"):
                path.step(gap)
        except (np.linalg.LinAlgError, FloatingPointError):
            break
    return weights, dual
