"""Feature rows of a grid, made when they are asked for and never stored."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from designlab.checks import Floats, Indices
from designlab.linalg import triangular_factor
from designlab.models.domain import Domain, Grid
from designlab.rows.source import RowSource

Features = Callable[[pd.DataFrame], Floats]

_INNER_POINTS = 4096


def axis_tables(
    features: Features, axes: Sequence[pd.DataFrame], anchors: pd.DataFrame
) -> list[Floats] | None:
    """One table per axis, such that a point's row is the product of its levels' rows.

    It requires each feature to be a product of functions of one axis each. Then, for any anchor
    x at which f is not zero, f(y) = f(x) Π_k f(x with axis k from y) / f(x). The result is None
    if some feature is zero at every anchor.
    """
    values = features(anchors)
    size = abs(values)
    if not size.any(axis=0).all():
        return None
    usable = size > 1e-3 * size.max(axis=0)
    tables = [np.empty((len(axis), values.shape[1])) for axis in axes]
    pending = np.ones(values.shape[1], dtype=bool)
    while pending.any():
        # Anchors at which the features are ±1 make the divisions exact.
        score = (usable & pending).sum(axis=1) + ((size == 1) & pending).mean(axis=1) / 2
        anchor = int(score.argmax())
        served = usable[anchor] & pending
        for position, (axis, table) in enumerate(zip(axes, tables, strict=True)):
            line = anchors.iloc[np.full(len(axis), anchor)].reset_index(drop=True)
            line[list(axis.columns)] = axis
            divisor = values[anchor, served] if position else 1.0
            table[:, served] = features(line)[:, served] / divisor
        pending &= ~served
    return tables


def product_rows(first: Floats, second: Floats) -> Floats:
    """The elementwise product of every pair of rows, with the second varying fastest."""
    return (first[:, None, :] * second[None, :, :]).reshape(-1, first.shape[1])


def product_factor(tables: Sequence[Floats]) -> Floats:
    """R with RᵀR = XᵀX, where X holds the products of one row from each table, never formed.

    XᵀX is the elementwise product of the tables' own, so each may be compressed first.
    """
    factor = np.ones((1, tables[0].shape[1]))
    for root in map(triangular_factor, tables):
        pieces = np.array_split(root, min(len(root), 1 + len(root) * factor.size // 2**22))
        parts = [triangular_factor(product_rows(factor, piece)) for piece in pieces]
        factor = triangular_factor(np.vstack(parts))
    return factor


class EvaluatedRows(RowSource):
    """Evaluates the model anew for each chunk, which works for every model."""

    def __init__(self, domain: Domain, features: Features, n_columns: int) -> None:
        super().__init__(len(domain), n_columns)
        self._domain, self._features = domain, features

    def take(self, indices: Indices) -> Floats:
        if len(indices) == 0:
            return np.empty((0, self.n_columns))
        return self._features(self._domain.at(indices))


class ProductRows(RowSource):
    """Multiplies out the tables of `axis_tables`, at one multiplication per entry."""

    def __init__(self, grid: Grid, tables: list[Floats]) -> None:
        super().__init__(len(grid), tables[0].shape[1])
        self._grid = grid
        self.tables = None if grid.is_filtered else tables
        """The tables, if the rows are all of their products."""
        split = len(tables) - 1
        while split > 0 and math.prod(grid.shape[split - 1 :]) <= _INNER_POINTS:
            split -= 1
        self._outer_tables = tables[:split]
        with np.errstate(invalid="ignore"):  # levels outside the region may give infinities
            self._inner = functools.reduce(product_rows, tables[split:])
        self._inner_by_column = np.ascontiguousarray(self._inner.T)

    def _outer(self, positions: Indices) -> Floats:
        rows = np.ones((len(positions), self.n_columns))
        for table in reversed(self._outer_tables):
            positions, levels = np.divmod(positions, len(table))
            rows *= table.take(levels, axis=0)
        return rows

    def _at_points(self, points: Indices) -> Floats:
        outer, inner = np.divmod(points, len(self._inner))
        rows = self._outer(outer)
        rows *= self._inner.take(inner, axis=0)
        return rows

    def take(self, indices: Indices) -> Floats:
        return self._at_points(self._grid.points(np.asarray(indices)))

    def _by_column(self, start: int, stop: int) -> Floats:
        """Consecutive points, transposed so that each multiplication runs over a long row."""
        width = len(self._inner)
        outer = self._outer(np.arange(start // width, (stop - 1) // width + 1)).T
        block = np.empty((*outer.shape, width))
        np.multiply(outer[:, :, None], self._inner_by_column[:, None, :], out=block)
        return block.reshape(self.n_columns, -1)[:, start % width :][:, : stop - start]

    def chunk(self, start: int, stop: int) -> Floats:
        if len(self._inner) > stop - start:
            return self.take(np.arange(start, stop))
        if not self._grid.is_filtered:
            return self._by_column(start, stop).T
        points = self._grid.consecutive_points(start, stop)
        if points[-1] - points[0] > 6 * len(points):
            return self._at_points(points)
        with np.errstate(invalid="ignore"):
            spanned = self._by_column(points[0], points[-1] + 1)
        return np.asarray(spanned.take(points - points[0], axis=1).T)
