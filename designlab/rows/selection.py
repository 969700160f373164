"""Choose a few rows, out of the many that violate a proof, that together mend the most."""

from collections.abc import Callable

import numpy as np

from designlab.checks import Floats, Indices
from designlab.linalg import squared_norms
from designlab.rows.scan import union
from designlab.ties import TOLERANCE, descending, leading

_WORST_CONSIDERED = 768
_OTHERS_CONSIDERED = 512
_MAX_ANCHORS = 100


def choose_violators(
    violators: Indices,
    scores: Floats,
    take: Callable[[Indices], Floats],
    anchors: Floats,
    root: Floats,
    count: int,
) -> Indices:
    """About `count` violators: the worst, a spread of the rest, and the worst near each anchor.

    On a fine grid the worst violators are all neighbours, and adding only those would mend one
    place at a time. Nearness is the angle between rows once they are multiplied by `root`.
    """
    if len(violators) <= count:
        return violators
    if len(anchors) > _MAX_ANCHORS:
        return violators[leading(scores[violators], count)]
    worst = violators[leading(scores[violators], max(_WORST_CONSIDERED, count))]
    ranked = np.concatenate([worst, violators[:: len(violators) // _OTHERS_CONSIDERED + 1]])
    ranked = ranked[descending(scores[ranked])]
    directions = anchors @ root
    directions /= np.sqrt(squared_norms(directions))[:, None] + 1e-300
    nearness = np.abs(take(ranked) @ (root @ directions.T))
    nearest = (nearness >= nearness.max(axis=1, keepdims=True) * (1 - TOLERANCE)).argmax(axis=1)
    leaders = ranked[np.unique(nearest, return_index=True)[1]]
    spread = violators[:: 2 * len(violators) // count + 1]
    return union(leaders, ranked[: count // 2], spread)
