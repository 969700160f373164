"""The nearest weights with given totals: each row gives way in proportion to its freedom."""

import numpy as np

from designlab.checks import Floats, Indices


def on_simplex(point: Floats, freedom: Floats, total: float, give: float) -> Floats:
    """The nearest point of the simplex in the metric 1/freedom (Michelot's algorithm).

    With some `give`, the sum may miss its total, at the cost of that miss squared over `give`.
    """
    inside, free = point, freedom
    while True:
        level = (inside.sum() - total) / (free.sum() + give)
        kept = inside > level * free
        if np.count_nonzero(kept) == len(kept):
            return np.asarray(np.maximum(point - level * freedom, 0))
        inside, free = inside[kept], free[kept]


def levelled(
    point: Floats, freedom: Floats, floors: Floats, caps: Floats, groups: Indices, totals: Floats
) -> Floats:
    """The same between bounds, with a total for each group (Bitran and Hax's algorithm).

    A group whose total is out of reach ends at its bounds.
    """
    weights, rows, count = np.empty(len(point)), np.arange(len(point)), len(totals)
    while len(rows):
        surplus = np.bincount(groups, point, count) - totals
        trial = point - surplus[groups] * (freedom / np.bincount(groups, freedom, count)[groups])
        weights[rows] = clipped = np.minimum(np.maximum(trial, floors), caps)
        # The bounds on the side that is broken by more will hold at the answer too.
        side = np.sign(np.bincount(groups, clipped - trial, count))[groups]
        is_open = (side != 0) & (side * (clipped - trial) <= 0)
        totals = totals - np.bincount(groups, clipped * ~is_open, count)
        kept = np.flatnonzero(is_open)
        rows, groups, point, freedom = rows[kept], groups[kept], point[kept], freedom[kept]
        floors, caps = floors[kept], caps[kept]
    return weights
