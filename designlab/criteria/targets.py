"""Sets of targets too large to model at once, each able to name its worst members."""

import math
from abc import ABC, abstractmethod

import numpy as np

from designlab.checks import Floats, Indices
from designlab.linalg import directions, independent_rows, squared_norms
from designlab.rows.space import Space
from designlab.ties import TOLERANCE, descending, leading


def _worst(scores: Floats, count: int) -> Indices:
    """The first of those that tie, and the very largest unless only rounding sets it apart."""
    chosen = leading(scores, count)
    if scores.max() > scores[chosen].max() * (1 + 1e-14):
        chosen[-1] = scores.argmax()
    return chosen


def _spanning(rows: Floats) -> Floats:
    """However short a target is, a design must be able to estimate it."""
    rows = rows[rows.any(axis=1)]
    return rows[independent_rows(directions(rows))] if len(rows) else rows


class Targets(ABC):
    spanning: Floats
    """A few whitened targets that span all of them."""

    @abstractmethod
    def worst(self, root: Floats, count: int) -> Floats:
        """Up to `count` whitened targets y with large ‖y root‖, among them the largest."""

    def listed(self, root: Floats, most: int) -> Floats | None:
        """All the targets, unless they are more than `most`."""
        worst = self.worst(root, most + 1)
        return worst if len(worst) <= most else None


class ListedTargets(Targets):
    def __init__(self, whitened: Floats) -> None:
        self.rows = whitened
        self.spanning = _spanning(whitened)

    def worst(self, root: Floats, count: int) -> Floats:
        return self.rows[_worst(squared_norms(self.rows @ root), count)]


class CandidateTargets(Targets):
    def __init__(self, space: Space) -> None:
        self._space = space

    @property
    def spanning(self) -> Floats:  # type: ignore[override]
        return self._space.take(self._space.spanning)

    def worst(self, root: Floats, count: int) -> Floats:
        scores = self._space.strongest(root.T)[1]
        return self._space.shortlist.rows[_worst(scores, count)]


class PairwiseTargets(Targets):
    """All differences of two points, without forming them."""

    def __init__(self, whitened: Floats) -> None:
        self.points = whitened
        self.spanning = _spanning(whitened - whitened[0])

    def listed(self, root: Floats, most: int) -> Floats | None:
        if math.comb(len(self.points), 2) > most:
            return None
        first, second = np.triu_indices(len(self.points), 1)
        return np.asarray(self.points[first] - self.points[second])

    def worst(self, root: Floats, count: int) -> Floats:
        mapped = self.points @ root
        mapped -= mapped.mean(axis=0)
        order = descending(squared_norms(mapped))
        mapped = mapped[order]
        squares = squared_norms(mapped)
        radii = np.sqrt(np.maximum.accumulate(squares[::-1])[::-1] * (1 + TOLERANCE))
        partners = np.zeros(len(mapped), dtype=np.intp)
        distances = np.zeros(len(mapped))
        first, height = 0, 8
        # Two points are no further apart than their radii add up to, which rules out most pairs.
        while first < len(mapped) and 2 * radii[first] >= (diameter := np.sqrt(distances.max())):
            reach = int(np.count_nonzero(radii >= diameter - radii[first]))
            block = slice(first, first + min(height, 2**22 // max(reach - first, 1) + 1))
            others = slice(first, max(reach, first + 1))
            between = squares[others] - 2 * mapped[block] @ mapped[others].T
            furthest = between.max(axis=1)
            is_furthest = between >= furthest[:, None] - 1e-13 * squares[0]
            partners[block] = first + is_furthest.argmax(axis=1)
            distances[block] = np.maximum(furthest + squares[block], 0)
            first, height = block.stop, 2 * height
        chosen = _worst(distances[:first], count)
        return self.points[order[chosen]] - self.points[order[partners[chosen]]]
