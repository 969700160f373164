"""The levels that the search moves between. Factors that are linked make one part."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from designlab import ties
from designlab.checks import Counts, Floats, Indices
from designlab.linalg import independent_rows
from designlab.models.region.model import RegionModel
from designlab.models.region.scatter import lattice
from designlab.models.region.settling import DIGITS, distinct, projected, settled
from designlab.regions.exchanges import part_on, product_tables
from designlab.split_plots.ground import Ground, keys_of
from designlab.split_plots.proof import Ceiling

_FEW_LEVELS, _MOST_LEVELS = 100, 3000
_MOST_SETTINGS = 30
_RUNS_PER_SETTING = 100


@dataclass(frozen=True)
class Part:
    """Its levels are in the order of the strata's settings, so that each plot has a range."""

    axes: list[int]
    levels: Floats
    table: Floats
    is_coarse: Indices
    """1 for a level that is among those which mostly suffice."""

    def coarse(self) -> Self:
        kept = self.is_coarse > 0
        return replace(
            self, levels=self.levels[kept], table=self.table[kept], is_coarse=self.is_coarse[kept]
        )

    def keys(self, held: list[int]) -> Indices:
        return keys_of(self.levels, [self.axes.index(axis) for axis in held if axis in self.axes])

    def spans(self, strata: list[list[int]]) -> Counts:
        keys = [self.keys(held) for held in ([], *strata)]
        ends = [[np.searchsorted(own, own, side) for side in ("left", "right")] for own in keys]
        return np.array(ends).transpose(0, 2, 1)


def _in_settings(
    model: RegionModel, axes: list[int], held: list[int], promising: Floats
) -> tuple[Floats, int]:
    """For linked axes: some settings of the held ones, each with many of the others.

    The first so many points are the promising ones.
    """
    region, rng = model.region, np.random.default_rng(0)
    pool = np.vstack([promising, rng.permutation(model.probe)])
    others = np.setdiff1d(np.arange(len(region.axes)), axes)
    pool[:, others] = model.probe[0, others]
    points, inside = settled(region, pool, DIGITS)
    n_first, points = int(inside[: len(promising)].sum()), points[inside]
    firsts = np.sort(np.unique(points[:, held], axis=0, return_index=True)[1])
    is_listed = all(not region.axes[axis].slides for axis in held)
    settings = points[firsts if is_listed else firsts[: _MOST_SETTINGS * len(held)]]
    best, points = distinct(region, points[:n_first]), distinct(region, points)
    crossed = np.tile(
        points[: max(_RUNS_PER_SETTING, _MOST_LEVELS // len(settings))], (len(settings), 1)
    )
    crossed[:, held] = settings[:, held].repeat(len(crossed) // len(settings), axis=0)
    pinned = region.holding(held)
    moved, inside = settled(pinned, projected(pinned, crossed), DIGITS)
    return distinct(region, np.vstack([best, settings, moved[inside]])), len(best)


def _levels(
    model: RegionModel, axes: list[int], held: list[int], promising: Floats
) -> tuple[Floats, int]:
    region = model.region
    if len(axes) == 1 and axes[0] not in region.conditioned and region.axes[axes[0]].table is None:
        part = part_on(model, axes, promising, ends_suffice=False)
        return part.levels, part.n_first if part.is_lone else len(part.levels)
    if (points := lattice(region, axes, model.probe[0], _MOST_LEVELS)) is not None:
        return points[:, axes], len(points)
    points, n_first = _in_settings(model, axes, [at for at in held if at in axes], promising)
    return points[:, axes], max(n_first, len(points) * (n_first < 3 * len(axes)))


def parts_of(ground: Ground, ceiling: Ceiling) -> list[Part]:
    model, held, weights = ground.model, ground.held[-1], ceiling.weights
    order = ties.descending(weights, 1e-6)
    order = order[weights[order] > 1e-3 * weights.max()]
    if model is None:
        # The heaviest alone might not span the model, nor offer enough settings for the plots.
        spanning = independent_rows(ground.listed_rows)
        spare = ties.leading(ceiling.relaxation.scores.max(axis=0), _MOST_LEVELS)
        first = np.union1d(np.random.default_rng(0).permutation(order)[:_MOST_LEVELS], spanning)
        kept = np.append(first, np.setdiff1d(spare, first))
        groups, found = [list(range(ground.points.shape[1]))], [(ground.points[kept], len(first))]
        tables = [ground.listed_rows[kept]]
    else:
        groups, promising = model.groups, ceiling.points[order[:_MOST_LEVELS]]
        found = [_levels(model, axes, held, promising) for axes in groups]
        frames = [
            pd.DataFrame(each[0], columns=axes) for each, axes in zip(found, groups, strict=True)
        ]
        tables = product_tables(model, frames)
    parts = []
    for axes, (levels, n_first), table in zip(groups, found, tables, strict=True):
        n_first = len(levels) if len(axes) > 1 and len(levels) <= _FEW_LEVELS else n_first
        part = Part(axes, levels, table, (np.arange(len(levels)) < n_first).astype(np.intp))
        order = np.argsort(part.keys(held), kind="stable")
        parts.append(Part(axes, levels[order], table[order], part.is_coarse[order]))
    return parts
