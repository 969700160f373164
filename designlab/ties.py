"""Choices among scores that may be equal but for rounding, which differs between processors.

Scores tie when they are within `tolerance` times the size of the larger. The earlier one then wins.
"""

import numpy as np

from designlab.checks import Floats, Indices

__all__ = ["descending", "first_largest", "leading"]

TOLERANCE = 1e-9


def first_largest(scores: Floats, tolerance: float = TOLERANCE, scale: float = 0.0) -> int:
    """The first position that ties for the largest. `scale` is the least size that a score has.

    Give it where scores come from a difference of larger numbers, and so may tie at about zero.
    """
    best = float(scores.max())
    margin = tolerance * max(abs(best), scale) if np.isfinite(best) else 0.0
    return int(np.argmax(scores >= best - margin))


def descending(scores: Floats, tolerance: float = TOLERANCE, scale: float = 0.0) -> Indices:
    """Positions from the largest score to the smallest, with ties in their given order."""
    order = np.argsort(-scores)
    ranked = scores[order]
    sizes = np.maximum(np.abs(np.where(np.isfinite(ranked), ranked, 0.0)), scale)
    is_lower = ranked[1:] < ranked[:-1] - tolerance * sizes[:-1]
    tiers = np.concatenate([[0], np.cumsum(is_lower)])[: len(order)]
    return order[np.lexsort((order, tiers))]


def leading(scores: Floats, count: int, tolerance: float = TOLERANCE) -> Indices:
    """Positions of `count` largest scores, in increasing order of position."""
    if count >= len(scores):
        return np.arange(len(scores))
    cut = float(np.partition(scores, -count)[-count])
    margin = tolerance * abs(cut) if np.isfinite(cut) else 0.0
    chosen = np.flatnonzero(~(scores < cut - margin))
    if len(chosen) == count:
        return chosen
    is_tied = ~(scores[chosen] > cut + margin)
    return np.delete(chosen, np.flatnonzero(is_tied)[count - len(chosen) :])


def handicaps(count: int) -> Floats:
    """Fixed numbers in [0, 1) with no simple relation, to break ties inside another's routine."""
    return np.asarray(np.sin(np.arange(1.0, count + 1) ** 1.5) ** 2)


def binned(values: Floats, width: float) -> Floats:
    """Whole numbers of widths, with edges that avoid the simple fractions that a grid gives."""
    return np.asarray(np.floor(values / width + 0.381966))
