"""A box cut by linear conditions: its extent, its corners, and coordinates that fit it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from designlab import ties
from designlab.checks import Floats
from designlab.linear_program import minimise_linear

ROUNDING = 1e-13
_FLAT = 1e-11
# The box's own axes are kept, unless a slanted pair of faces is this much tighter.
_SLANT_GAIN = 1.5
_MOST_HULL_DIMENSIONS = 12


def linked_sets(count: int, links: Iterable[Iterable[int]]) -> list[list[int]]:
    """The numbers below `count`, in the smallest sets that split no link."""
    labels = np.arange(count)
    for link in map(list, links):
        labels[np.isin(labels, labels[link])] = labels[link].min(initial=count)
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


@dataclass(frozen=True, eq=False)
class Facets:
    """The points from `low` to `high` with matrix @ point <= limits. An equality is two rows."""

    low: Floats
    high: Floats
    matrix: Floats
    limits: Floats

    def cut(self, rows: Floats) -> Self:
        """Each row holds its limit last."""
        matrix, limits = np.vstack([self.matrix, rows[:, :-1]]), np.append(self.limits, rows[:, -1])
        return replace(self, matrix=matrix, limits=limits)

    def pinned(self, axes: Sequence[int], values: Floats) -> Self:
        low, high = self.low.copy(), self.high.copy()
        low[list(axes)] = high[list(axes)] = values
        return replace(self, low=low, high=high)

    def on(self, axes: list[int]) -> Self:
        """For axes that no row links with the others."""
        rows = self.matrix[:, axes].any(axis=1)
        return type(self)(
            self.low[axes], self.high[axes], self.matrix[rows][:, axes], self.limits[rows]
        )

    def slack(self, points: Floats) -> Floats:
        """Under each limit, as a share of how far that row varies over the box."""
        return np.asarray((self.limits - points @ self.matrix.T) / self.scales)

    def contains(self, points: Floats) -> NDArray[np.bool_]:
        return np.asarray((self.slack(points) >= -self._rounding).all(axis=1))

    @cached_property
    def scales(self) -> Floats:
        spans = abs(self.matrix) @ (self.high - self.low)
        return np.where(spans > 0, spans, 1.0)

    @cached_property
    def _rounding(self) -> Floats:
        return rounding_of(self.matrix, self.low, self.high) / self.scales

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats]:
        """The same rows, for points scaled to the unit cube."""
        return self.matrix * (self.high - self.low) / self.scales[:, None], self.slack(self.low)

    @cached_property
    def is_empty(self) -> bool:
        """True only if a sum of the rows proves it (Farkas)."""
        rows, limits = self._scaled
        if len(rows) == 0:
            return False
        columns = np.vstack([rows.T, -np.ones(len(rows))])
        costs, upper = np.eye(len(columns))[-1], np.append(np.ones(len(self.low)), np.inf)
        # The solver would overlook a conflict that is no wider than a strict inequality's margin.
        whole = np.column_stack([self.matrix, self.limits])
        tight = limits - 1e-6 * ~(whole[:, None] == -whole).all(axis=2).any(axis=1)
        shares = (-minimise_linear(costs, columns, limits - np.inf, tight, upper)[1]).clip(0)
        return bool((shares @ rows).clip(max=0).sum() > shares @ (limits + self._rounding))

    def _furthest(self, direction: Floats) -> tuple[Floats, float]:
        """In the unit cube: a corner, and a bound by weak duality on how far any point reaches."""
        rows, limits = self._scaled
        upper = np.ones(len(direction))
        point, duals = minimise_linear(-direction, rows.T, limits - np.inf, limits, upper)
        shares = (-duals).clip(0)
        return point, float(shares @ limits + (direction - shares @ rows).clip(0).sum())

    def some_corners(self, count: int, rng: np.random.Generator) -> Floats:
        directions = rng.normal(size=(count, len(self.low))) ** 3
        corners = np.array([self._furthest(direction)[0] for direction in directions])
        return np.asarray(self.low + corners.clip(0, 1) * (self.high - self.low))

    @cached_property
    def enclosure(self) -> tuple[Floats, Floats]:
        """A centre and edges: every point is centre + z @ edges, for a z from -1 to 1.

        However thin and slanted the polytope is, it fills much of that shape.
        """
        rows, widths = self._scaled[0], self.high - self.low
        centre, edges = np.full(len(widths), 0.5), [np.zeros((0, len(widths)))]
        for axes in linked_sets(len(widths), map(np.flatnonzero, rows)):
            own = np.eye(len(widths))[axes]
            slanted = rows[rows[:, axes].any(axis=1)]
            if len(slanted) == 0:
                edges.append(own[widths[axes] > 0] / 2)
                continue
            normals = np.vstack([own, slanted / np.linalg.norm(slanted, axis=1)[:, None]])
            highs, lows = ([s * self._furthest(s * n)[1] for n in normals] for s in (1, -1))
            halves = np.subtract(highs, lows) / 2
            chosen = _tightest(normals, halves, len(axes))
            inverse = np.linalg.inv(normals[chosen][:, axes]).T
            centre[axes] = np.add(highs, lows)[chosen] / 2 @ inverse
            edges.append((halves[chosen, None] * inverse @ own)[halves[chosen] > _FLAT])
        return self.low + centre * widths, np.vstack(edges) * widths

    @cached_property
    def within_enclosure(self) -> tuple[Floats, Floats]:
        """Rows and limits on the z of `enclosure`, but for those that every z meets."""
        centre, edges = self.enclosure
        widths = np.where(self.high > self.low, self.high - self.low, 1.0)
        rows = np.vstack(
            [
                (self.matrix / self.scales[:, None]) @ edges.T,
                (edges / widths).T,
                -(edges / widths).T,
            ]
        )
        limits = np.concatenate(
            [self.slack(centre), (self.high - centre) / widths, (centre - self.low) / widths]
        )
        reach = abs(rows).sum(axis=1)
        cuts = reach > np.maximum(limits + _FLAT, 10 * _FLAT)
        return rows[cuts] / reach[cuts, None], limits[cuts] / reach[cuts]

    @cached_property
    def corners(self) -> Floats | None:
        """Each one's z in the `enclosure`. None if there may be too many to find."""
        rows, limits = self.within_enclosure
        size = rows.shape[1]
        if size < 2:
            return np.array([[-1.0], [1.0]]) if size else np.zeros((1, 0))
        if size > _MOST_HULL_DIMENSIONS or len(rows) > 100 / size:
            return None
        rows, limits = (
            np.vstack([rows, np.eye(size), -np.eye(size)]),
            np.append(limits, np.ones(2 * size)),
        )
        # Chebyshev's centre, as the variables z + 1 and a radius.
        columns, shifted = (
            np.vstack([rows.T, np.linalg.norm(rows, axis=1)]),
            limits + rows.sum(axis=1),
        )
        inner = minimise_linear(-np.eye(size + 1)[-1], columns, shifted - np.inf, shifted)[0]
        try:
            hull = scipy.spatial.HalfspaceIntersection(
                np.column_stack([rows, -limits]), inner[:-1] - 1
            )
        except scipy.spatial.QhullError:
            return None
        firsts = np.unique(ties.binned(hull.intersections, 1e-8), axis=0, return_index=True)[1]
        return np.asarray(hull.intersections[firsts])


def rounding_of(matrix: Floats, low: Floats, high: Floats) -> Floats:
    """How far rounding may carry a point past each row's limit."""
    return np.asarray(ROUNDING * abs(matrix) @ np.maximum(abs(low), abs(high)))


def _tightest(normals: Floats, halves: Floats, count: int) -> list[int]:
    """Independent normals, whose slabs have a small volume in common. The axes come first."""
    handicaps = np.where(np.arange(len(normals)) < count, 1, _SLANT_GAIN) * np.maximum(
        halves, _FLAT
    )
    left, chosen = normals.copy(), []
    for _ in range(count):
        lengths = np.linalg.norm(left, axis=1)
        chosen.append(ties.first_largest(lengths * (lengths > 1e-6) / handicaps, 1e-6))
        left -= np.outer(left @ left[chosen[-1]], left[chosen[-1]]) / lengths[chosen[-1]] ** 2
    return sorted(chosen)
