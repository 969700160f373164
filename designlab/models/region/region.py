"""The settings that a run may have. A point is a row with one coordinate for each axis."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.models.conditions import Conditions
from designlab.models.region.axes import Axis
from designlab.models.region.clauses import Margin, clauses_of, margin_of
from designlab.models.region.facets import Facets, linked_sets
from designlab.names import find_name
from designlab.tables.columns import describe, numbers_in
from designlab.wording import listing

_STEP = 1e-7


class Region:
    """A mixture's `components` come first among the axes, and so does a table of units.

    `unit_rows` holds the position of each unit in the table that was given.
    """

    def __init__(
        self,
        axes: list[Axis],
        conditions: Conditions | None = None,
        components: Sequence[str] = (),
        unit_rows: Indices | None = None,
    ) -> None:
        self.axes, self.conditions = axes, conditions
        self.components, self.unit_rows, self.has_units = (
            components,
            unit_rows,
            unit_rows is not None,
        )
        self.names = [name for axis in axes for name in axis.names]
        self.low, self.high = np.array([(axis.low, axis.high) for axis in axes], float).T
        self.widths = np.where(self.high > self.low, self.high - self.low, 1.0)
        self.sliding = np.flatnonzero([axis.slides for axis in axes])
        self.fixed = np.flatnonzero([not axis.slides for axis in axes])
        self._pinned: dict[bytes, Facets] = {}
        self.size = math.prod(axis.count for axis in axes)
        self.clauses = [] if conditions is None else list(clauses_of(conditions, axes))
        self.box = Facets(self.low, self.high, np.zeros((0, len(axes))), np.zeros(0))
        """With a mixture's total, but without the conditions."""
        if components:
            total = np.append(np.arange(len(axes)) < len(components), 1.0)
            self.box = self.box.cut(np.array([total, -total]))
        linear = [clause.rows for clause in self.clauses if clause.rows is not None]
        self.facets = self.box.cut(np.vstack(linear)) if linear else self.box
        self.curved = [clause for clause in self.clauses if clause.rows is None]
        links = [range(len(components)), *(clause.axes for clause in self.clauses)]
        self.parts = linked_sets(len(axes), links)
        """The region is the product of what it allows on each of these sets of axes."""
        self.conditioned = sorted({axis for link in links for axis in link})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_margins"}

    @cached_property
    def stepwise(self) -> "Region":
        """The same, but for climbing: only the continuous axes slide."""
        return self.holding([at for at, axis in enumerate(self.axes) if not axis.is_continuous])

    def holding(self, held: Sequence[int]) -> "Region":
        """The same, but these axes do not slide."""
        if not set(held) & set(self.sliding):
            return self
        axes = [replace(a, is_held=True) if at in held else a for at, a in enumerate(self.axes)]
        return Region(axes, self.conditions, self.components, self.unit_rows)

    def facets_at(self, levels: Floats) -> Facets:
        """For the sliding axes, once the others are at these levels."""
        if (key := levels.tobytes()) not in self._pinned:
            self._pinned[key] = self.facets.pinned(self.fixed.tolist(), levels)
        return self._pinned[key]

    def axis_of(self, name: str) -> int:
        return next(at for at, axis in enumerate(self.axes) if name in axis.names)

    def _columns(self, points: Floats) -> dict[str, Any]:
        each = (axis.columns(values) for axis, values in zip(self.axes, points.T, strict=True))
        return {name: cells for columns in each for name, cells in columns.items()}

    def frame(self, points: Floats) -> pd.DataFrame:
        return pd.DataFrame(self._columns(points))

    def points(self, frame: pd.DataFrame) -> Floats:
        """The inverse of `frame`, for a region without a table of several columns."""
        coordinates = []
        for axis in self.axes:
            cells = frame[find_name(axis.names[0], frame.columns)]
            if axis.table is None:
                coordinates.append(numbers_in(cells))
            else:
                labels = describe(axis.table.iloc[:, 0], "category")
                own, given = (
                    pd.Categorical(labels.checked(c)).codes for c in (axis.table.iloc[:, 0], cells)
                )
                coordinates.append(np.argsort(own)[given].astype(float))
        return np.column_stack(coordinates)

    def contains(self, points: Floats) -> NDArray[np.bool_]:
        """Whether they meet the conditions. Sliding axes may lie between their steps."""
        inside = ((self.low <= points) & (points <= self.high)).all(axis=1)
        inside &= self.facets.contains(points)
        for clause in self.curved:
            if inside.any():
                inside[inside.copy()] = clause.condition.contains(self.frame(points[inside]))
        return np.asarray(inside)

    def holds(self, points: Floats) -> NDArray[np.bool_]:
        """Like `contains`, but they must also be on their steps or levels."""
        inside = self.contains(points)
        for axis, values, width in zip(self.axes, points.T, self.widths, strict=True):
            if not axis.is_continuous:
                inside &= abs(axis.nearest(values) - values) <= 1e-9 * width
        return inside

    def make_up(self, points: Floats, chosen: int | Indices) -> None:
        """Bring each blend's total to 1 in place, by one of its components."""
        blends, each = points[:, : len(self.components)], np.arange(len(points))
        blends[each, chosen] = (blends[each, chosen] + 1 - blends.sum(axis=1)).round(14) + 0.0

    def drawn(self, shares: Floats) -> Floats:
        """From numbers between 0 and 1 to points of the box, evenly."""
        points: Floats = self.low + shares * (self.high - self.low)
        for at, axis in enumerate(self.axes):
            if not axis.is_continuous:
                points[:, at] = axis.at(np.floor(shares[:, at] * axis.count), 0)
        return points

    @cached_property
    def _margins(self) -> list[Margin]:
        typical = self._columns(self.drawn(np.random.default_rng(0).random((500, len(self.axes)))))
        gradual = [c for c in self.curved if c.condition.expression]
        return [margin_of(c, typical) for c in gradual if set(c.axes) & set(self.sliding)]

    def margins(self, points: Floats) -> tuple[Floats, Floats]:
        """How far each point is within each boundary, and the slopes of that along sliding axes.

        The slopes have the shape (points, boundaries, axes), and are per width of the axis.
        """
        facets, sliding = self.facets, self.sliding
        linear = -(facets.matrix * self.widths / facets.scales[:, None])[:, sliding]
        values, slopes = facets.slack(points), np.broadcast_to(linear, (len(points), *linear.shape))
        if not self._margins:
            return values, slopes
        moved, spans = self.straddling(points, _STEP)
        columns = self._columns(np.vstack([points, moved.reshape(-1, len(self.axes))]))
        each = np.arange(len(points))
        origins = np.concatenate([each, *[each.repeat(len(sliding))] * 2])
        found = np.column_stack([margin(columns, origins) for margin in self._margins])
        below, above = found[len(points) :].reshape(2, len(points), len(sliding), -1)
        curved = ((above - below) / spans[:, :, None]).transpose(0, 2, 1)
        return np.hstack([values, found[: len(points)]]), np.hstack([slopes, curved])

    def straddling(self, points: Floats, step: float) -> tuple[Floats, Floats]:
        """For central differences: each point moved down and up each sliding axis, within the box.

        The shape is (2, points, sliding axes, axes). With it, their distances in widths.
        """
        offsets = np.diag(step * self.widths)[self.sliding]
        moved = (points[:, None] + np.array([-offsets, offsets])[:, None]).clip(self.low, self.high)
        return moved, (moved[1] - moved[0]).sum(axis=2) / self.widths[self.sliding]

    def __str__(self) -> str:
        blend = self.axes[: len(self.components)]
        bounded = [axis for axis in blend if (axis.low, axis.high) != (0, 1)]
        parts = [f"all blends of {listing(self.components, 8)}"] if blend else []
        parts += map(
            str, [*(bounded or [a for a in blend[:1] if a.step]), *self.axes[len(blend) :]]
        )
        return listing(parts, 6) + (f", where {self.conditions}" if self.conditions else "")
