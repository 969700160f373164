"""The interior-point method of `solvers/newton`, for sums over guesses and for many problems.

There each step is a few calls to LAPACK on one matrix. Here every operation spans a whole batch.
For the least of the φ, each guess adds the inequality level <= log φ, and its multiplier is the
guess's probability in the proof.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.robust.aims import diagonal_matrices, squares
from designlab.robust.batch import Problems, flat

FAIR = 0.01
"""The gap at which a solve may stop once time is up."""
_MAX_STEPS = 100
_PATIENCE = 8
_LIFTED_ENTRIES = 2**19


@dataclass
class Iterate:
    """Each with a first axis for the problems."""

    weights: Floats
    witness: Floats
    multipliers: Floats
    logs: Floats
    """Of φ under each guess."""
    leverages: Floats
    """The most that each candidate, with its weight, adds to any guess."""


def _hessian(turned: Floats, projected: Floats, curvature: Floats, is_complete: bool) -> Floats:
    """Σ PᵀP ∘ (2 UᵀU - curvature PᵀP) over the guesses and the rows, for U = turned.

    `projected` holds P times the root of each guess's share, and `curvature` is over that share.
    """
    n_problems, n_guesses, rank, depth, count = turned.shape
    hessian, is_curved = np.zeros((n_problems, count, count)), curvature.any()
    is_lifted = rank * projected.shape[2] < depth**2 * (2 * rank + 40)
    size = max(rank * projected.shape[2], 1) if is_lifted else depth**2 * count
    for start in range(0, n_guesses, step := _LIFTED_ENTRIES // (n_problems * count * size) or 1):
        u, p, bend = (each[:, start : start + step] for each in (turned, projected, curvature))
        if not is_lifted:
            own, whole = flat(p).mT @ flat(p), flat(u).mT @ flat(u)
            own *= 2 * whole - bend[..., None, None] * own
            hessian += own.reshape(n_problems, -1, depth, count, depth, count).sum(axis=(1, 2, 4))
            continue
        parts = [(1.0, u)] if is_complete else [(2.0, u)]
        if is_curved and not is_complete:
            parts.append((-1.0, p * np.sqrt(bend)[..., None, None, None]))
        for sign, other in parts:
            lifted = np.einsum("bsimn,bsjmn->bsijn", p, other).reshape(n_problems, -1, count)
            hessian += sign * (lifted.mT @ lifted)
    return hessian


def _room(positive: Floats, step: Floats) -> Floats:
    return np.asarray(-1 / np.minimum((step / positive).min(axis=1), -1e-9))


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("bi,bi->b", first, second))


def _applied(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


class BatchPath:
    """`slacks` stacks the weights, their room under the caps, and the inequalities' slacks.

    The rows are kept `turned`, so that M is the identity. Each step then factors a matrix that is
    well conditioned, however nearly singular M itself is.
    """

    def __init__(self, batch: Problems, columns: Indices, start: Floats) -> None:
        self._batch, polytope, (n_problems, self._size) = batch, batch.polytope, start.shape
        matrix, self._rhs, is_limit = polytope.restrict(columns.ravel()).system()
        self._matrix = matrix.reshape(len(matrix), *start.shape).transpose(1, 0, 2)
        self._upper = None if polytope.upper is None else polytope.upper[columns]
        even = polytope.total / (self._size * self._matrix[:, 0])
        weights = np.where(start.any(axis=1, keepdims=True), 0.8 * start + 0.2 * even, even)
        room = weights[:, :0]
        if self._upper is not None:
            room = self._upper - (weights := np.minimum(weights, 0.9 * self._upper))
        spare = np.maximum(self._rhs - _applied(self._matrix, weights), 0.1)[:, is_limit]
        self._slacks = np.hstack([weights, room, spare])
        self._limits = slice(self._size + room.shape[1], None)
        self._turned, self._held = batch.rows, batch.held
        self._turn = diagonal_matrices(np.ones_like(batch.aim.vacant))
        self._move(self._factor(weights), None)
        margins = self.logs[:, :0]
        if batch.mean.is_least:
            margins = self.logs - self.logs.min(axis=1, keepdims=True) + 0.2
            self._shares = 1 / margins / (1 / margins).sum(axis=1, keepdims=True)
        scores = np.einsum("bs,bsn->bn", self._shares, self._scores)
        earned = _dot(scores, weights)[:, None]
        spread = _dot(abs(scores - earned * self._matrix[:, 0]), weights)[:, None]
        prices = np.maximum(spread, 1e-3 * earned + 1e-12) / self._size / self._slacks
        self._prices = np.hstack([prices, self._shares[:, : margins.shape[1]]])
        self._slacks = np.hstack([self._slacks, margins])
        self._is_limit = np.append(is_limit, np.ones(margins.shape[1], bool))
        self._multipliers = np.zeros((n_problems, len(self._is_limit)))
        self._multipliers[:, :1] = (earned + spread) / polytope.total
        self._multipliers[:, self._is_limit] = self._prices[:, self._limits]

    @property
    def weights(self) -> Floats:
        return self._slacks[:, : self._size]

    def _factor(self, weights: Floats) -> Floats:
        """Of the M that these weights give, in the present coordinates."""
        batch = self._batch
        own = Problems(self._turned, self._held, batch.aim, batch.mean, batch.polytope)
        return np.asarray(np.linalg.cholesky(own.information(weights)))

    def _move(self, factor: Floats, carried: Floats | None) -> None:
        """Near a singular optimum the witness is `carried` as an unknown, as in `FactoredPath`."""
        aim, inverse, shape = self._batch.aim, np.linalg.inv(factor), self._turned.shape
        self._turn, self._held = inverse @ self._turn, inverse @ self._held
        self._turned = (inverse @ flat(self._turned)).reshape(shape)
        self.logs, gradient = aim.tangent(self._turn)
        self._direction = gradient if carried is None else carried @ factor
        self._curvature, deep = aim.curvature, (*shape[:2], -1, *shape[3:])
        if carried is not None and not aim.is_variance:
            left, _, right = np.linalg.svd(self._direction @ gradient.mT)
            gradient = left @ right @ gradient
            longest = np.linalg.matrix_norm(self._direction, ord=2)
            self._curvature = np.minimum(self._curvature, 1.5 / longest**2)
        self._drift = gradient - self._direction
        self._projected = (self._direction @ flat(self._turned)).reshape(deep)
        self._scores = self._pulls = np.einsum("bsimn,bsimn->bsn", *[self._projected] * 2)
        if carried is not None:
            drifted = (self._drift @ flat(self._turned)).reshape(deep)
            self._pulls = self._scores + 2 * np.einsum("bsimn,bsimn->bsn", self._projected, drifted)
        if not self._batch.mean.is_least:
            self._shares = self._batch.mean.slopes(self.logs)

    def iterate(self) -> tuple[Iterate, Floats]:
        """With the shortfall that it proves on these candidates, plus any infeasibility."""
        batch, shares, size = self._batch, self._shares, len(self._rhs)
        multipliers = self._multipliers[:, :size].copy()
        witness = self._direction @ self._turn * (1 - batch.aim.vacant)[..., None, :]
        witness *= np.sqrt(shares)[..., None, None]
        net = np.einsum("bs,bsn->bn", shares, self._scores)
        net -= _applied(self._matrix.mT, multipliers)
        if self._upper is not None:
            most = _dot(net.clip(0), self._upper)
        else:
            most = batch.polytope.total * (net / self._matrix[:, 0]).max(axis=1)
            most = most.clip(0) if self._is_limit[0] else most
        peak = most + multipliers @ self._rhs + _dot(shares, squares(self._direction @ self._held))
        proven = batch.mean.of(self.logs) + batch.mean.log_polar(batch.aim.log_polar(witness))
        excess = _applied(self._matrix, self.weights) - self._rhs
        excess = np.where(self._is_limit[:size], excess.clip(0), abs(excess)).max(axis=1)
        lengths = np.einsum("bsimn,bsimn->bsn", self._turned, self._turned).max(axis=1)
        found = Iterate(
            self.weights.copy(), witness, multipliers[:, 1:], self.logs, lengths * self.weights
        )
        return found, abs(1 - np.exp(proven) / peak) + excess

    def _system(self, stiffness: Floats) -> tuple[Floats, Floats]:
        """Newton's matrix for the weights, the multipliers and any level; its right-hand side."""
        size, shares, is_least = self._size, self._shares, self._batch.mean.is_least
        matrix, missing = self._matrix, self._rhs - _applied(self._matrix, self.weights)
        force = np.einsum("bs,bsn->bn", shares, self._pulls)
        force -= _applied(matrix.mT, self._multipliers[:, : len(self._rhs)])
        if is_least:
            matrix = np.hstack([matrix, -self._scores])
            margins = self.logs - self.logs.min(axis=1, keepdims=True)
            missing = np.hstack([missing, margins, 1 - shares.sum(axis=1, keepdims=True)])
        end = size + matrix.shape[1]
        system = np.zeros((len(matrix), end + is_least, end + is_least))
        projected = self._projected * np.sqrt(shares)[..., None, None, None]
        system[:, :size, :size] = _hessian(
            self._turned, projected, self._curvature / shares, self._batch.aim.is_complete
        )
        system[:, size:end, :size], system[:, :size, size:end] = matrix, matrix.mT
        if is_least:
            system[:, -1, size + len(self._rhs) : -1] = system[
                :, size + len(self._rhs) : -1, -1
            ] = 1
        diagonal = np.einsum("bii->bi", system)
        diagonal[:, :size] *= 1 + 1e-13
        diagonal[:, :size] += (
            stiffness[:, : self._limits.start].reshape(len(system), -1, size).sum(1)
        )
        # Quotas that add up to one repeat the size constraint, which would leave it singular.
        softness = 1e-13 * np.einsum("bin,bn->bi", matrix**2, 1 / diagonal[:, :size])
        softness[:, self._is_limit] += 1 / stiffness[:, self._limits]
        diagonal[:, size:end] = -softness - 1e-200
        return system, np.hstack([force, missing])

    def step(self, gap: Floats, is_live: NDArray[np.bool_]) -> None:
        """Mehrotra's predictor and corrector."""
        slacks, prices, size, limits = self._slacks, self._prices, self._size, self._limits
        stiffness, is_capped = prices / slacks, self._upper is not None
        system, plain = self._system(stiffness)
        own = slice(size, size + len(self._is_limit))

        def toward(products: Floats) -> tuple[Floats, Floats, Floats]:
            push, rhs = products / slacks, plain.copy()
            rhs[:, :size] += push[:, :size] - (push[:, size : 2 * size] if is_capped else 0)
            rhs[:, own][:, self._is_limit] -= (push / stiffness)[:, limits]
            solved = np.nan_to_num(np.linalg.solve(system, rhs[..., None])[..., 0])
            moves, shifts = solved[:, :size], solved[:, own]
            spare = ((push - prices)[:, limits] - shifts[:, self._is_limit]) / stiffness[:, limits]
            moves = np.hstack([moves, -moves[:, : size * is_capped], spare])
            return moves, push - prices - stiffness * moves, shifts

        moves, changes, _ = toward(0 * slacks)
        reach = np.minimum(_room(slacks, moves), _room(prices, changes)).clip(max=1)[:, None]
        current = _dot(slacks, prices)
        reached = _dot(slacks + reach * moves, prices + reach * changes)
        # The criterion is not quadratic: a barrier far below the true gap would jam the steps.
        least = np.minimum(0.7 * current, np.minimum(0.003 * gap, 10 * gap * gap))
        level = np.maximum(current * (reached / current) ** 3, least) / slacks.shape[1]
        moves, changes, shifts = toward(level[:, None] - reach * moves * changes)
        longest = np.minimum(_room(slacks, moves), _room(prices, changes))
        length = (((1 - gap.clip(1e-4, 0.01)) * longest).clip(max=1) * is_live)[:, None]
        factor = self._factor(self.weights + length * moves[:, :size])
        # The linear model understates how fast a neglected guess's efficiency falls.
        for _ in range(12 * self._batch.mean.is_least):
            logs = self._batch.aim.tangent(np.linalg.solve(factor, self._turn).astype(float))[0]
            if logs.min() >= self.logs.min() - min(10 * gap.item(), 0.2):
                break
            length = 0.7 * length
            factor = self._factor(self.weights + length * moves[:, :size])
        carried = self._carried(moves[:, :size], length)
        self._slacks, self._prices = slacks + length * moves, prices + length * changes
        self._multipliers = self._multipliers + length * shifts
        self._multipliers[:, self._is_limit] = self._prices[:, limits]
        if self._batch.mean.is_least:
            self._shares = self._multipliers[:, len(self._rhs) :]
        self._move(factor, carried)

    def _carried(self, moves: Floats, length: Floats) -> Floats | None:
        if self._batch.aim.is_complete:
            return None
        response = flat(self._projected * moves[:, None, None, None]) @ flat(self._turned).mT
        bend = self._curvature[..., None, None] / 2 * (response @ self._direction.mT)
        change = self._drift - response + bend @ self._direction
        return np.asarray(self._direction + length[..., None, None] * change)


def solve_batch(
    batch: Problems, columns: Indices, start: Floats, accuracy: Floats, clock: Clock
) -> Iterate:
    """For each problem the best weights found, all positive. Its rows are those of `columns`."""
    path = BatchPath(batch, columns, start)
    best, gap = path.iterate()
    least, idle = np.nan_to_num(gap, nan=np.inf), np.zeros(len(batch))
    for _ in range(_MAX_STEPS):
        is_live = (least > accuracy) & (idle <= _PATIENCE) & np.isfinite(gap)
        # Even when time is up, the weights must first be fair, and meet the constraints.
        if not is_live.any() or (
            clock.expired and batch.polytope.is_simplex and least.max() < FAIR / 4
        ):
            break
        try:
            path.step(np.nan_to_num(gap), is_live)
            found, gap = path.iterate()
        except np.linalg.LinAlgError:
            break
        idle = np.where((gap < 0.9 * least) | (least > 1e-4), 0, idle + 1)
        is_better, least = gap < least, np.fmin(gap, least)
        for name, values in vars(found).items():
            getattr(best, name)[is_better] = values[is_better]
    return best
