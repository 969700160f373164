"""Quotas as rows of a linear system. Their groups are disjoint, so they need no matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.constraints.levelling import levelled

# Less than this share of the total is what rounding leaves of a quota that is met.
_DUST = 1e-11


@dataclass(frozen=True)
class QuotaRows:
    """lows <= each group's total <= highs. Row i is signs[i] on the members of owners[i]."""

    groups: Indices
    lows: Floats
    highs: Floats
    owners: Indices
    signs: Floats
    rhs: Floats
    is_limit: NDArray[np.bool_]

    @classmethod
    def of(cls, groups: Indices, lows: Floats, highs: Floats) -> Self:
        is_range, lows = lows < highs, lows.clip(0)
        owners, is_high = np.nonzero(np.column_stack([is_range & (lows > 0), highs < np.inf]))
        rhs = np.where(is_high, highs[owners], -lows[owners])
        return cls(groups, lows, highs, owners, 2.0 * is_high - 1, rhs, is_range[owners])

    def dense(self) -> Floats:
        return np.where(self.groups == self.owners[:, None], self.signs[:, None], 0.0)

    def totals(self, weights: Floats) -> Floats:
        return np.asarray(np.bincount(self.groups, weights, len(self.lows)), float)

    def times(self, weights: Floats) -> Floats:
        return self.signs * self.totals(weights)[self.owners]

    def by_group(self, values: Floats) -> Floats:
        """From a value for each row, their sum for each group."""
        return np.asarray(np.bincount(self.owners, values, len(self.lows)), float)

    def implied_caps(self, total: float, negligible: float) -> Floats:
        """Caps on the members of groups that are all but ruled out, and infinity on the others."""
        spare = total - self.lows.sum()
        room = np.minimum(self.highs, self.lows + spare * (spare > 10 * negligible))
        is_dear = room < 1e-4 * total / (len(room) - 1)
        return np.where(is_dear, 2 * room * (room > negligible), np.inf)[self.groups]

    def nearest(self, point: Floats, freedom: Floats, caps: Floats, total: float) -> Floats:
        """Each weight lies between what it would be at its group's lowest and highest total."""
        floors, highs = np.zeros(len(point)), np.minimum(self.highs, self.lows + total)
        least = levelled(point, freedom, floors, caps, self.groups, self.lows)
        if self.lows.sum() >= total * (1 - 1e-14):
            return least
        most = levelled(point, freedom, floors, caps, self.groups, highs)
        return levelled(point, freedom, least, most, 0 * self.groups, np.array([total]))

    def filled(self, order: Indices, caps: Floats, total: float) -> tuple[Floats, Floats]:
        """Fill the rows in this order: what each takes of its group's due, and then of the rest.

        In order of score this earns the most, by the greedy theorem for matroids.
        """
        grouped = order[np.argsort(self.groups[order], kind="stable")]
        groups = self.groups[grouped]
        room = np.minimum(caps[grouped], self.highs.clip(0, total)[groups])
        before = np.cumsum(room) - room
        sizes = np.bincount(groups)
        before -= before[(np.cumsum(sizes) - sizes)[groups]]
        due, extra = np.empty((2, len(order)))
        due[grouped] = np.clip(self.lows[groups] - before, 0, room)
        extra[grouped] = np.clip(self.highs[groups] - before, 0, room) - due[grouped]
        room = extra[order]
        extra[order] = np.clip(total - self.lows.sum() - (np.cumsum(room) - room), 0, room)
        return due, extra

    def best_multipliers(self, scores: Floats, caps: Floats, total: float) -> Floats:
        """A group that its quota holds back or props up pays for the last row that it fills."""
        due, extra = self.filled(np.argsort(-scores), caps, total)
        amounts, dust = due + extra, _DUST * total
        is_full = self.totals(amounts) > self.highs - dust
        last = np.full(len(self.lows), np.inf)
        np.minimum.at(last, self.groups[amounts > dust], scores[amounts > dust])
        is_open = (amounts < caps - dust) & ~is_full[self.groups]
        if (extra > dust).any():
            level = scores[extra > dust].min()
        elif is_open.any():
            level = scores[is_open].max()
        else:
            level = scores @ amounts / total
        prices = np.where(last < np.inf, last - level, 0.0)
        prices = np.where(is_full, prices, np.minimum(prices, 0))
        return np.asarray(self.signs * prices[self.owners])
