"""A walk on a criterion that has no exchange formula: each move that matters is valued afresh.

Moves are tried in the order of the sum of variances that has the same gradient. By concavity a
move can gain only if the tangent rises along it, so a record stands once all of those are valued.
"""

import math

import numpy as np

from designlab import ties
from designlab.checks import Counts, Floats
from designlab.criteria.objective import Differentiable
from designlab.exact.layout import Pool, Rules
from designlab.linalg import squared_norms
from designlab.results import BLOCK, COUNT, ROW
from designlab.rows.scan import union

_BATCH = 24
_SINGULAR = 1e-9


class OwnValueWalk:
    """`counts` has a row for each block, and a column for each row of the pool."""

    def __init__(
        self, objective: Differentiable, to_whitened: Floats, pool: Pool, rules: Rules
    ) -> None:
        self._objective, self._to_whitened = objective, to_whitened
        self._pool, self._rules = pool, rules

    def _moves(self, counts: Counts) -> tuple[Counts, Floats, Floats]:
        """Rows (block, old, new, other block or -1), and the a and b of each one's aaᵀ - bbᵀ."""
        rules, rows, shifts = self._rules, self._pool.rows, self._pool.shifts
        (blocks, olds), totals = np.nonzero(counts), counts.sum(axis=0)
        in_group = np.bincount(rules.groups, totals, len(rules.lows))
        may_leave, has_room = (
            (in_group > rules.lows)[rules.groups],
            (in_group < rules.highs)[rules.groups],
        )
        fits = (rules.groups[olds, None] == rules.groups) | (may_leave[olds, None] & has_room)
        fits &= rules.costs <= rules.budget - rules.costs @ totals + rules.costs[olds, None]
        slot, new = np.nonzero(
            fits & (totals < rules.caps) & (olds[:, None] != np.arange(len(rows)))
        )
        one, other = np.nonzero((blocks[:, None] < blocks) & (olds[:, None] != olds))
        change, between = (
            rows[olds[other]] - rows[olds[one]],
            shifts[blocks[one]] - shifts[blocks[other]],
        )
        swaps = np.column_stack([blocks[slot], olds[slot], new, np.full(len(new), -1)])
        trades = np.column_stack([blocks[one], olds[one], olds[other], blocks[other]])
        entering = [rows[new] + shifts[blocks[slot]], (change + between) / math.sqrt(2)]
        leaving = [rows[olds[slot]] + shifts[blocks[slot]], (change - between) / math.sqrt(2)]
        return np.vstack([swaps, trades]), np.vstack(entering), np.vstack(leaving)

    def _values(self, root: Floats, entering: Floats, leaving: Floats) -> Floats:
        """φ after each move, in coordinates where V is the identity and M⁻¹ is root rootᵀ."""
        change = entering[:, :, None] * entering[:, None] - leaving[:, :, None] * leaving[:, None]
        solved = np.linalg.solve(np.linalg.cholesky(np.eye(root.shape[1]) + change), root.T)
        return self._objective.informations(np.linalg.qr(solved)[1].mT)

    def run(self, slots: Counts, steps: int, record: float, stop: Counts) -> tuple[Counts, float]:
        """The best design met, and its loss. One that beats `record` has no better neighbour."""
        pool, appeal = self._pool, self._rules.appeal
        counts = np.zeros((len(pool.shifts), len(pool.rows)), np.int64)
        counts[slots[:, BLOCK], slots[:, ROW]] = slots[:, COUNT]
        left, best, least, step = np.full(counts.shape, -np.inf), counts.copy(), math.inf, 0
        while not stop[0]:
            blocks, olds = np.nonzero(counts)
            runs = pool.rows[olds] + pool.shifts[blocks]
            try:
                whitener = np.linalg.inv(
                    np.linalg.cholesky(pool.base + (runs.T * counts[blocks, olds]) @ runs)
                ).T
            except np.linalg.LinAlgError:
                break
            root = self._to_whitened @ whitener
            basis, triangle = np.linalg.qr(root.T)
            height, witness = self._objective.gradient_witness(triangle.T)
            if is_best := -height < least - pool.tie:
                best, least = counts.copy(), -height
            elif step >= steps:
                break
            moves, a, b = self._moves(counts)
            a, b, slope = a @ whitener, b @ whitener, basis @ np.linalg.solve(triangle.T, witness.T)
            gained, kept, shared = 1 + squared_norms(a), 1 - squared_norms(b), np.vecdot(a, b)
            ratios, up, down = gained * kept + shared**2, a @ slope, b @ slope
            rises, falls = squared_norms(up), squared_norms(down)
            drops = kept * rises + 2 * shared * np.vecdot(up, down) - gained * falls
            order = np.flatnonzero(ratios > _SINGULAR * gained)
            order = order[ties.descending(drops[order] / ratios[order], scale=1.0)]
            # A row that has just left a block may return only to beat the best design.
            is_free = left[moves[order, 0], moves[order, 2]] < step - 2 - step % 3
            tried = union(order[is_free][:_BATCH], order[: _BATCH // 4])
            if len(tried) == 0:
                break
            values, to_beat = self._values(root, a[tried], b[tried]), math.exp(2 * pool.tie - least)
            if is_best and least < record - pool.tie:
                rest = order[(rises > falls)[order] & ~np.isin(order, tried)]
                while len(rest) and values.max() <= to_beat and not stop[0]:
                    tried, rest = rest[: 8 * _BATCH], rest[8 * _BATCH :]
                    values = self._values(root, a[tried], b[tried])
            if values.max() <= to_beat:
                _, old, new, other = moves[tried].T
                thrift = np.where(other < 0, appeal[new] / appeal[old], 1)
                values = values * thrift * np.isin(tried, order[is_free])
            if values.max() == 0:
                break
            block, old, new, other = moves[tried[ties.first_largest(values)]]
            for where, out, into in [(block, old, new), (other, new, old)][: 1 + (other >= 0)]:
                counts[where, [out, into]] += [-1, 1]
                left[where, out] = step
            step += 1
        blocks, olds = np.nonzero(best)
        return np.column_stack([olds, blocks, best[blocks, olds]]), least
