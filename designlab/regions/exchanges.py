"""Walks of coordinate exchange over a region. Factors that are linked make one coordinate."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from designlab.checks import Counts, Floats
from designlab.criteria.exchange import DETERMINANT, TRACE
from designlab.exact.coordinates import CoordinateWalk
from designlab.linalg import triangular_factor
from designlab.models.generated import axis_tables
from designlab.models.region.model import RegionModel
from designlab.models.region.polynomial import chebyshev_nodes
from designlab.regions.worth import Runs, Worth

_MOST_LEVELS = 1500
# A walk takes some of a linked part's levels: fewer, if there are other parts to move.
_LEVELS_AT_ONCE = (600, 100)
DEGREE_IF_UNKNOWN = 4


@dataclass(frozen=True)
class _Part:
    axes: list[int]
    levels: Floats
    n_first: int
    """So many come first as the most promising."""
    is_lone: bool
    """Whether it is one number, whose first levels are enough for a walk."""


def part_on(model: RegionModel, axes: list[int], promising: Floats, ends_suffice: bool) -> _Part:
    """A lone factor gets just enough levels for its degree, and then finer ones.

    A determinant is convex along a factor of degree 1, and for it the `ends_suffice`.
    """
    axis, polynomial = model.region.axes[axes[0]], model.polynomial
    is_lone = len(axes) == 1 and axes[0] not in model.region.conditioned and axis.table is None
    if not is_lone:
        first, rest = promising[:, axes], np.random.default_rng(0).permutation(model.probe[:, axes])
    else:
        degree = DEGREE_IF_UNKNOWN
        if polynomial is not None and not polynomial.n_labels[axes[0]]:
            degree = max(int(polynomial.powers[:, axes[0]].max()), 1)
        shares = chebyshev_nodes(degree).round(12)
        first = axis.nearest((axis.low * (1 - shares) + axis.high * (1 + shares)) / 2)[:, None]
        rest = axis.spread(4 * degree + 1)[:, None] if degree > 1 or not ends_suffice else first
        if polynomial is None:
            first = np.vstack([first, promising[:40, axes]])
    both = np.vstack([first, rest])
    order = np.sort(np.unique(both, axis=0, return_index=True)[1])[:_MOST_LEVELS]
    return _Part(
        axes,
        both[order],
        int(np.searchsorted(order, len(first))),
        is_lone and (axis.slides or len(rest) == len(first)),
    )


def product_tables(model: RegionModel, levels: list[pd.DataFrame]) -> list[Floats]:
    """For the levels of each of the model's groups of axes, the factors of a point's row."""

    def rows(points: pd.DataFrame) -> Floats:
        return model.rows(points.to_numpy())

    tables = axis_tables(rows, levels, pd.DataFrame(model.probe[:: 1 + len(model.probe) // 2000]))
    tables = tables or axis_tables(rows, levels, pd.DataFrame(model.probe))
    assert tables is not None
    return tables


class Exchanges:
    """`layout` gives the runs' repeats and blocks. D or a trace stands in for other criteria."""

    def __init__(self, worth: Worth, layout: Runs, promising: Floats, goal: float) -> None:
        model, problem, form = worth.model, worth.problem, worth.form
        self._layout, span, nuisance = layout, problem.space.span, problem.nuisance
        is_determinant = form is not None and form.loss == DETERMINANT
        self._parts = [part_on(model, axes, promising, is_determinant) for axes in model.groups]
        frames = [pd.DataFrame(part.levels, columns=part.axes) for part in self._parts]
        tables = product_tables(model, frames)
        extra, unit = [(0, 0), (0, nuisance.n_columns)], problem.relaxation.unit
        self._tables = [np.pad(table, extra, constant_values=1) for table in tables]
        sizes = np.sqrt(np.square(model.probe_rows).mean(axis=0))
        roots = np.sqrt(layout.amounts)[:, None]
        self._scales = np.hstack(
            [roots / math.sqrt(unit) / sizes, roots * nuisance.columns[layout.blocks]]
        )
        known = np.hstack([worth.known / sizes, worth.known_blocks * math.sqrt(unit)])
        self._base = known.T @ known
        self._aims: list[tuple[Floats | None, float]] = [(None, -math.inf)]
        if is_determinant:
            volume = np.linalg.slogdet(span.whitener * sizes[:, None])[1]
            self._aims = [(None, 2 * volume - span.rank * math.log(goal))]
        elif form is not None:
            whitened = (
                form.contrasts
                if form.targets is None
                else form.targets.worst(np.eye(span.rank), 8192)
            )
            contrasts = np.pad(span.unwhiten(triangular_factor(whitened)) / sizes, extra)
            self._aims = (
                [(contrasts, -math.log(goal))]
                if form.loss == TRACE
                else [*self._aims, (contrasts, -math.inf)]
            )

    @property
    def usual_work(self) -> float:
        return self.walk(np.random.default_rng(1), None, 1)[0].work

    def compile(self) -> None:
        """In the thread that Ctrl-C reaches."""
        one, start, rng = np.ones((1, 1)), np.zeros((1, 1), np.int64), np.random.default_rng(0)
        walk = CoordinateWalk([one], one, one, None, start, 0.01, -math.inf, rng)
        walk.run(np.zeros(1, np.int64))

    def walk(
        self, rng: np.random.Generator, start: Runs | None, effort: float
    ) -> tuple[CoordinateWalk, list[Counts]]:
        """With it, the levels of each part that it may use. The start is moved to the nearest."""
        is_fine, chosen, levels = rng.random() < 0.3, [], []
        for part in self._parts:
            size = part.n_first if part.is_lone and not is_fine else len(part.levels)
            most = _LEVELS_AT_ONCE[len(self._parts) > 1]
            merits = rng.random(size) + 0.7 * (np.arange(size) < part.n_first)
            nearest = np.zeros(0, np.intp)
            if start is not None:
                spans = np.ptp(part.levels, axis=0) + 1e-300
                gaps = (start.points[:, None, part.axes] - part.levels[:size]) / spans
                nearest = np.square(gaps).sum(axis=2).round(9).argmin(axis=1)
            chosen.append(np.union1d(np.argsort(-merits)[:most], nearest))
            at_random = rng.integers(len(chosen[-1]), size=len(self._scales))
            levels.append(at_random if start is None else np.searchsorted(chosen[-1], nearest))
        contrasts, goal = self._aims[rng.integers(len(self._aims))]
        tables = [table[rows] for table, rows in zip(self._tables, chosen, strict=True)]
        first = np.column_stack(levels)
        walk = CoordinateWalk(tables, self._scales, self._base, contrasts, first, effort, goal, rng)
        return walk, chosen

    def runs(self, chosen: list[Counts], levels: Counts) -> Runs:
        points = np.empty(self._layout.points.shape)
        for part, rows, own in zip(self._parts, chosen, levels.T, strict=True):
            points[:, part.axes] = part.levels[rows[own]]
        return self._layout.at(points)
