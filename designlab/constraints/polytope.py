"""The feasible allocations, and the largest value that a linear function takes on them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.constraints.levelling import levelled, on_simplex
from designlab.constraints.quotas import QuotaRows
from designlab.errors import DesignError
from designlab.linalg import EPS, highest
from designlab.linear_program import minimise_linear
from designlab.rows.scan import largest

FEASIBILITY_TOLERANCE = 1e-9
MAX_CONSTRAINT_ENTRIES = 2 * 10**8
# Beyond this, a dense projection costs more than a sparse linear program.
_MANY_CONSTRAINTS = 500


def require_few_constraints(count: int, n_rows: int) -> None:
    if count * n_rows > MAX_CONSTRAINT_ENTRIES:
        raise DesignError(
            f"{count:,} constraints × {n_rows:,} candidates is more than the limit of "
            f"{MAX_CONSTRAINT_ENTRIES:,}; merge groups, or use fewer candidates"
        )


@dataclass(frozen=True)
class Polytope:
    """0 <= x <= upper, with A x = rhs (<= where `is_limit`), and one size constraint.

    A is `matrix`, and below it the rows of `quotas`.
    The size constraint is Σx = total, or, under a budget, prices·x <= total.
    """

    total: float
    matrix: Floats
    rhs: Floats
    is_limit: NDArray[np.bool_]
    upper: Floats | None = None
    prices: Floats | None = None
    quotas: QuotaRows | None = None

    @classmethod
    def simplex(cls, n_rows: int) -> Self:
        return cls(1.0, np.zeros((0, n_rows)), np.zeros(0), np.zeros(0, dtype=bool))

    @property
    def is_simplex(self) -> bool:
        return self.upper is None and self.prices is None and len(self.rhs) == 0

    @property
    def is_separable(self) -> bool:
        """Whether it has a cheap projection, and a linear function a greedy maximum on it."""
        return self.prices is None and len(self.matrix) == 0

    @property
    def caps(self) -> Floats:
        return np.full(self.matrix.shape[1], np.inf) if self.upper is None else self.upper

    def with_quotas(self, quotas: QuotaRows) -> Self:
        if len(quotas.rhs) == 0:
            return self
        rhs, is_limit = np.append(self.rhs, quotas.rhs), np.append(self.is_limit, quotas.is_limit)
        return replace(self, rhs=rhs, is_limit=is_limit, quotas=quotas)

    def restrict(self, indices: Indices) -> Self:
        """The face on which all other rows have no weight."""
        if self.is_simplex:
            return type(self)(self.total, np.zeros((0, len(indices))), self.rhs, self.is_limit)
        return replace(
            self,
            matrix=self.matrix[:, indices],
            upper=None if self.upper is None else self.upper[indices],
            prices=None if self.prices is None else self.prices[indices],
            quotas=self.quotas and replace(self.quotas, groups=self.quotas.groups[indices]),
        )

    def system(self, fold_quotas: bool = False) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Matrix, right-hand side and kinds of all the constraints, with the size first.

        With `fold_quotas`, the matrix ends before their rows.
        """
        size = np.ones(self.matrix.shape[1]) if self.prices is None else self.prices
        parts = [size[None], self.matrix]
        if self.quotas and not fold_quotas:
            require_few_constraints(len(self.rhs), len(size))
            parts.append(self.quotas.dense())
        return (
            np.concatenate(parts),
            np.concatenate([[self.total], self.rhs]),
            np.concatenate([[self.prices is not None], self.is_limit]),
        )

    def violations(self, weights: Floats) -> Floats:
        """By how much each constraint of `system` is broken."""
        matrix, rhs, is_limit = self.system(fold_quotas=True)
        reached, sizes = matrix @ weights, 1e-4 * abs(matrix) @ abs(weights)
        if self.quotas:
            totals = self.quotas.times(weights)
            reached, sizes = np.append(reached, totals), np.append(sizes, 1e-4 * abs(totals))
        # Under a budget the others bound shares, however few runs are bought.
        units = np.where((rhs == 0) & (self.prices is not None), min(weights.sum(), 1) or 1, 1)
        # Huge terms that cancel cannot do so to the usual tolerance.
        excess = (reached - rhs) / np.maximum(sizes, units)
        return np.where(is_limit, excess.clip(0), np.abs(excess))

    def admissible(self, multipliers: Floats) -> Floats:
        return np.where(self.is_limit, multipliers.clip(0), multipliers)

    def charges(self, multipliers: Floats, in_size: bool = False) -> Floats:
        """multipliers @ A, or with `in_size`, multipliers @ |A|."""
        count = len(self.matrix)
        charges = multipliers[:count] @ (abs(self.matrix) if in_size else self.matrix)
        if quotas := self.quotas:
            signed = multipliers[count:] * (1 if in_size else quotas.signs)
            charges += quotas.by_group(signed)[quotas.groups]
        return charges

    def net_scores(self, scores: Floats, multipliers: Floats) -> Floats:
        """What a unit of size earns on each row, after paying for the linear constraints."""
        if len(self.rhs):
            scores = scores - self.charges(self.admissible(multipliers))
        return scores if self.prices is None else scores / self.prices

    def maximum(self, net: Floats, multipliers: Floats) -> tuple[float, float]:
        """A bound on scores·x by weak duality, and the net score of the last row that it fills.

        With the linear constraints priced in, what remains is a fractional knapsack.
        """
        paid = float(self.admissible(multipliers) @ self.rhs) if len(self.rhs) else 0.0
        least = -np.inf if self.prices is None else 0.0
        if self.upper is None:
            level = max(highest(net), least)
            return paid + self.total * level, level
        room = self.upper if self.prices is None else self.upper * self.prices
        count = 256
        while room[best := largest(net, count)].sum() < self.total and count < len(net):
            count *= 8
        best = best[np.argsort(-net[best])]
        last = min(int(np.searchsorted(np.cumsum(room[best]), self.total)), len(best) - 1)
        level = max(float(net[best[last]]), least)
        if self.prices is not None and room[best].sum() < self.total:
            level = 0.0
        above = best[net[best] > level]
        return paid + self.total * level + float((net[above] - level) @ room[above]), level

    def bound(self, scores: Floats, multipliers: Floats) -> float:
        """A bound on scores·x over the polytope, true for any multipliers."""
        return self.maximum(self.net_scores(scores, multipliers), multipliers)[0]

    def safe_bound(self, scores: Floats, multipliers: Floats) -> float:
        """The same, raised by what rounding can lose when large multipliers cancel."""
        if len(self.rhs) == 0:
            return self.bound(scores, multipliers)
        sizes = 4 * EPS * np.abs(self.admissible(multipliers))
        slack = float(sizes @ (np.abs(self.rhs) + 1))
        return self.bound(scores + self.charges(sizes, in_size=True), multipliers) + slack

    def best_multipliers(self, scores: Floats) -> Floats:
        """Multipliers that make `maximum` tight."""
        if len(self.rhs) == 0:
            return np.zeros(0)
        if self.quotas and self.is_separable:
            return self.admissible(self.quotas.best_multipliers(scores, self.caps, self.total))
        matrix, rhs, is_limit = self.system()
        unit = float(np.abs(scores).max()) or 1.0
        low = np.where(is_limit, -np.inf, rhs)
        return -unit * minimise_linear(-scores / unit, matrix.T, low, rhs, self.upper)[1][1:]

    def nearest(self, point: Floats, freedom: Floats) -> Floats:
        """The projection on a separable polytope, in the metric 1/freedom."""
        if self.quotas:
            return self.quotas.nearest(point, freedom, self.caps, self.total)
        if self.upper is None:
            return on_simplex(point, freedom, self.total, 0.0)
        together = np.zeros(len(point), np.intp)
        return levelled(point, freedom, 0 * point, self.upper, together, np.array([self.total]))

    def repair(self, weights: Floats) -> Floats | None:
        """Nearby feasible weights with no new support, or None if none were found."""
        if self.is_simplex:
            return weights * (self.total / weights.sum()) if weights.any() else None
        weights = np.clip(weights, 0, self.upper)
        moves = [self._projected] * (len(self.rhs) <= _MANY_CONSTRAINTS) + [self._shifted]
        for move in [self._levelled] if self.is_separable else moves:
            if self.violations(moved := move(weights)).max() < FEASIBILITY_TOLERANCE / 2:
                return moved
        return None

    def _levelled(self, weights: Floats) -> Floats:
        """A row at its cap gives way only if no other can."""
        moved, support = np.zeros(len(weights)), np.flatnonzero(weights)
        face, held = self.restrict(support), weights[support]
        moved[support] = face.nearest(held, np.minimum(held, face.caps - held) + 1e-12 * held)
        return moved

    def _projected(self, weights: Floats) -> Floats:
        """Quick and gentle, but it holds each broken limit tight, which may be too many."""
        matrix, rhs, is_limit = self.system()
        upper, binding = self.caps, ~is_limit
        for _ in range(8):
            binding |= matrix @ weights > rhs
            residual = (rhs - matrix @ weights)[binding]
            if np.abs(residual).max(initial=0) < 1e-15:
                break
            freedom = np.sqrt(np.minimum(weights, upper - weights))
            step = np.linalg.lstsq(matrix[binding] * freedom, residual, rcond=1e-12)[0]
            weights = np.clip(weights + freedom * step, 0, upper)
        return weights

    def _shifted(self, weights: Floats) -> Floats:
        """Move the least weight that meets the constraints. No row is emptied, so M keeps rank."""
        if len(support := np.flatnonzero(weights)) == 0:
            return weights
        face, held = self.restrict(support), weights[support]
        matrix, rhs, is_limit = face.system()
        residual = rhs - matrix @ held
        gains, losses = minimise_linear(
            np.ones(2 * len(held)),
            np.concatenate([matrix.T, -matrix.T]),
            np.where(is_limit, -np.inf, residual),
            residual,
            np.concatenate([face.caps - held, 0.99 * held]),
        )[0].reshape(2, -1)
        shifted = np.zeros(len(weights))
        shifted[support] = np.clip(held + gains - losses, 0, face.upper)
        return shifted
