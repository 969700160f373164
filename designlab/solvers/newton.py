"""A primal-dual interior-point method (Mehrotra) for smooth criteria on a working set."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from designlab.checks import Floats
from designlab.criteria.objective import Dual, SmoothObjective
from designlab.linalg import inverse_root, squared_norms
from designlab.problem import Subproblem
from designlab.progress import Watch

_MAX_STEPS = 120
_PATIENCE = 12
_JITTER = 1e-13

Solve = Callable[[Floats], Floats]


def _newton_solver(
    objective: SmoothObjective, rows: Floats, direction: Floats | None, barrier: Floats
) -> Solve:
    """Factor Newton's matrix plus diag(barrier). `rows` are scaled so that M is the identity."""
    size, rank = rows.shape
    n_contrasts = min(objective.n_contrasts, rank)
    if size > max(150, 2 * (n_contrasts * rank - n_contrasts * (n_contrasts - 1) // 2)):
        return _low_rank_solver(objective, rows, direction, barrier)
    matrix = rows @ rows.T
    if direction is None:
        matrix *= matrix
        matrix *= 1 / rank
    else:
        projected = rows @ direction
        partial = projected @ projected.T
        matrix *= 2
        if objective.curvature:
            matrix -= objective.curvature * partial
        matrix *= partial
    diagonal = matrix.reshape(-1)[:: size + 1]
    diagonal += barrier + _JITTER * diagonal
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError("Newton's matrix is not positive definite")
    return lambda rhs: lapack.dpotrs(factor, rhs, lower=True)[0]


def _low_rank_solver(
    objective: SmoothObjective, rows: Floats, direction: Floats | None, barrier: Floats
) -> Solve:
    """Newton's matrix is FFᵀ with at most r(r+1)/2 columns, so Woodbury's identity applies."""
    rank = rows.shape[1]
    shares = np.full(rank, 1 / rank)
    if direction is not None:
        axes, strengths, _ = np.linalg.svd(direction)
        rows, shares = rows @ axes, np.pad(strengths**2, (0, rank - len(strengths)))
    first, second = np.triu_indices(rank)
    first, second = first[first < objective.n_contrasts], second[first < objective.n_contrasts]
    curvatures = (
        shares[first] + shares[second] - objective.curvature * shares[first] * shares[second]
    ) * np.where(first == second, 1, 2)
    lifted = rows[:, first] * rows[:, second] * np.sqrt(curvatures.clip(0))
    # The identity cancels badly on rows with little barrier, so those are solved directly.
    strength = squared_norms(lifted)
    direct = barrier < 1e-3 * strength
    if np.count_nonzero(direct) > 1500:
        direct[:] = False
    rest, near = lifted[~direct], lifted[direct]
    softness = 1 / (barrier + _JITTER * strength)[~direct, None]
    scaled = rest * np.sqrt(softness)
    core = inverse_root(np.concatenate([scaled, np.eye(len(first))]))
    near = near @ core
    schur = near @ near.T + np.diag((barrier + _JITTER * strength)[direct])
    factor = np.linalg.cholesky(schur)

    def solve(rhs: Floats) -> Floats:
        columns = rhs.reshape(len(rhs), -1)
        step = np.empty_like(columns)
        pull = core.T @ (rest.T @ (softness * columns[~direct]))
        if len(near):
            step[direct] = lapack.dpotrs(factor, columns[direct] - near @ pull, lower=True)[0]
            pull += near.T @ step[direct]
        step[~direct] = softness * (columns[~direct] - rest @ (core @ pull))
        return step.reshape(rhs.shape)

    return solve


def _invert_schur(schur: Floats) -> Floats:
    if len(schur) == 1:
        return 1 / schur
    # Quotas that add up to one repeat the size constraint, so the matrix may be singular.
    scale = 1 / np.sqrt(np.maximum(schur.diagonal(), 1e-300))
    scales = np.outer(scale, scale)
    return np.linalg.pinv(schur * scales, rcond=1e-14, hermitian=True) * scales


def _room(positive: Floats, step: Floats) -> float:
    """The longest step that keeps `positive` so."""
    return -1 / min(float((step / positive).min()), -1e-9)


class _CentralPath:
    """`slacks` stacks the weights, their room under the caps, and the inequalities' slacks.

    `prices` stacks the multipliers of the same bounds, in the same order.
    """

    def __init__(self, problem: Subproblem, start: Floats) -> None:
        assert isinstance(problem.objective, SmoothObjective)
        self.problem, self.objective = problem, problem.objective
        self.matrix, self.rhs, self.is_limit = problem.polytope.system()
        self.size = size = len(start)
        upper = problem.polytope.upper
        self.capped = slice(size, size if upper is None else 2 * size)
        self.limits = slice(self.capped.stop, None)
        self.has_limits = bool(self.is_limit.any())

        even = problem.polytope.total / (size * self.matrix[0])
        weights = 0.8 * start + 0.2 * even if start.any() else even
        if upper is not None:
            weights = np.minimum(weights, 0.9 * upper)
        room = weights[:0] if upper is None else upper - weights
        spare = np.maximum(self.rhs - self.matrix @ weights, 0.1)[self.is_limit]
        self.slacks = np.concatenate([weights, room, spare])
        self.evaluate()
        earned = float(self.scores @ weights)
        spread = float(np.abs(self.scores - earned * self.matrix[0]) @ weights)
        self.prices = max(spread, 1e-3 * earned, 1e-12) / size / self.slacks
        self.multipliers = np.zeros(len(self.rhs))
        self.multipliers[0] = (earned + spread) / problem.polytope.total
        self.multipliers[self.is_limit] = self.prices[self.limits]

    @property
    def weights(self) -> Floats:
        return self.slacks[: self.size]

    def evaluate(self) -> None:
        self.root = inverse_root(self.problem.weighted(self.weights))
        self.rows = self.problem.rows @ self.root
        self.direction = self.objective.direction(self.root)[1]
        if self.direction is None:
            self.scores = squared_norms(self.rows) / len(self.root)
        else:
            self.scores = squared_norms(self.rows @ self.direction)

    def gap(self) -> float:
        """The proven shortfall in efficiency on the working set, plus any infeasibility."""
        polytope, multipliers = self.problem.polytope, self.multipliers[1:]
        earned = float(self.scores @ self.weights)
        if polytope.is_simplex:
            return abs(float(self.scores.max()) * polytope.total - earned)
        best = polytope.maximum(polytope.net_scores(self.scores, multipliers), multipliers)[0]
        return abs(best - earned) + float(polytope.violations(self.weights).max())

    def step(self, gap: float) -> None:
        slacks, prices, size = self.slacks, self.prices, self.size
        is_capped = self.capped.stop > size
        stiffness = prices / slacks
        barrier = stiffness[:size] + stiffness[self.capped] if is_capped else stiffness[:size]
        solve = _newton_solver(self.objective, self.rows, self.direction, barrier)
        across = solve(self.matrix.T)
        schur = self.matrix @ across
        if self.has_limits:
            schur[self.is_limit, self.is_limit] += 1 / stiffness[self.limits]
        inverse = _invert_schur(schur)
        gain = self.scores - self.multipliers @ self.matrix
        shortfall = self.rhs - self.matrix @ self.weights

        def toward(products: Floats) -> tuple[Floats, Floats, Floats]:
            """The step after which each slack times its price would be `products`."""
            push = products / slacks
            force = gain + push[:size]
            if is_capped:
                force -= push[self.capped]
            missing = shortfall
            if self.has_limits:
                missing = shortfall.copy()
                missing[self.is_limit] -= products[self.limits] / prices[self.limits]
            moves = solve(force)
            shifts = inverse @ (self.matrix @ moves - missing)
            moves -= across @ shifts
            if len(slacks) > size:
                spare = (push - prices)[self.limits] - shifts[self.is_limit]
                parts = [moves, -moves[: size * is_capped], spare / stiffness[self.limits]]
                moves = np.concatenate(parts)
            return moves, push - prices - stiffness * moves, shifts

        moves, changes, _ = toward(np.zeros(len(slacks)))
        reach = min(1.0, _room(slacks, moves), _room(prices, changes))
        current = float(slacks @ prices)
        reached = float((slacks + reach * moves) @ (prices + reach * changes))
        # The criterion is not quadratic: a barrier far below the true gap would jam the steps.
        target = max(current * (reached / current) ** 3, min(0.5 * current, 0.003 * gap))
        moves, changes, shifts = toward(target / len(slacks) - reach * moves * changes)
        length = min(1.0, 0.99 * min(_room(slacks, moves), _room(prices, changes)))
        self.slacks = slacks + length * moves
        self.prices = prices + length * changes
        self.multipliers = self.multipliers + length * shifts
        self.evaluate()


def solve_by_newton(
    problem: Subproblem, start: Floats, accuracy: float, watch: Watch
) -> tuple[Floats, Dual]:
    """Positive weights whose gap on the working set is `accuracy`, or the best that were found."""
    path = _CentralPath(problem, start)
    best_gap, idle = np.inf, 0
    weights, root, multipliers = path.weights, path.root, path.multipliers
    for _ in range(_MAX_STEPS):
        gap = path.gap()
        idle = 0 if gap < 0.9 * best_gap or best_gap > 1e-4 else idle + 1
        if gap < best_gap:
            best_gap, weights, root, multipliers = gap, path.weights, path.root, path.multipliers
        if gap <= accuracy or idle > _PATIENCE or (gap < 1 and watch.expired):
            break
        try:
            with np.errstate(all="raise", under="ignore"):
                path.step(gap)
        except (np.linalg.LinAlgError, FloatingPointError):
            break
    return weights, Dual(path.objective.gradient_witness(root)[1], multipliers[1:])
