"""The levels that the search moves between. Factors that are linked make one part."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designlab import ties
from designlab.checks import Counts, Floats, Indices
from designlab.linalg import independent_rows
from designlab.models.region.model import RegionModel
from designlab.models.region.region import Region
from designlab.models.region.scatter import lattice
from designlab.models.region.settling import DIGITS, distinct, projected, settled
from designlab.regions.exchanges import part_on, product_tables
from designlab.split_plots.ground import Ground, keys_of
from designlab.split_plots.proof import Ceiling

_FEW_LEVELS, _MOST_LEVELS = 100, 3000
_MOST_SETTINGS = 30
_LEAST_RUNS = 20
_ALIKE = 0.02


@dataclass(frozen=True)
class Part:
    """Its levels are in the order of the strata's settings, so that each plot has a range."""

    axes: list[int]
    levels: Floats
    table: Floats
    is_coarse: NDArray[np.bool_]
    """Whether a level is among those which mostly suffice."""

    def coarse(self) -> Self:
        kept = self.is_coarse
        return replace(
            self, levels=self.levels[kept], table=self.table[kept], is_coarse=self.is_coarse[kept]
        )

    def keys(self, held: list[int]) -> Indices:
        return keys_of(self.levels, [self.axes.index(axis) for axis in held if axis in self.axes])

    def spans(self, strata: list[list[int]]) -> Counts:
        keys = [self.keys(held) for held in ([], *strata)]
        ends = [[np.searchsorted(own, own, side) for side in ("left", "right")] for own in keys]
        return np.array(ends).transpose(0, 2, 1)


def _apart(region: Region, points: Floats, axes: list[int]) -> Floats:
    """The first of those that are alike on these axes."""
    keys = np.where(
        np.isin(axes, region.sliding),
        ties.binned(points / region.widths, _ALIKE)[:, axes],
        points[:, axes],
    )
    return points[np.sort(np.unique(keys, axis=0, return_index=True)[1])]


def _in_settings(
    model: RegionModel, axes: list[int], strata: list[list[int]], promising: Floats
) -> tuple[Floats, int]:
    """For linked axes: some settings of each stratum's own, each with many of the others.

    The first so many points are the promising ones.
    """
    region, rng = model.region, np.random.default_rng(0)
    pool = np.vstack([promising, rng.permutation(model.probe)])
    others = np.setdiff1d(np.arange(len(region.axes)), axes)
    pool[:, others] = model.probe[0, others]
    pool, inside = settled(region, pool, DIGITS)
    best, pool = distinct(region, pool[: len(promising)][inside[: len(promising)]]), pool[inside]
    points, most = pool, _MOST_SETTINGS
    for held in dict.fromkeys(tuple(at for at in each if at in axes) for each in strata):
        if not 0 < len(held) < len(axes):
            continue
        settings, pinned = _apart(region, points, list(held)), region.holding(held)
        settings = settings[: most * len(held)] if set(held) & set(region.sliding) else settings
        rest = _apart(region, pool, [at for at in axes if at not in held])
        crossed = rest[: max(_LEAST_RUNS, _MOST_LEVELS // len(settings))].repeat(len(settings), 0)
        crossed[:, held] = np.tile(settings[:, held], (len(crossed) // len(settings), 1))
        moved, inside = settled(pinned, projected(pinned, crossed), DIGITS)
        points, most = np.vstack([settings, moved[inside]]), 5 * most
    if points is pool:
        points = _apart(region, pool, axes)[: 2 * _FEW_LEVELS * len(axes)]
    return distinct(region, np.vstack([best, points])), len(best)


def _levels(
    model: RegionModel, axes: list[int], strata: list[list[int]], promising: Floats
) -> tuple[Floats, int]:
    region = model.region
    if len(axes) == 1 and axes[0] not in region.conditioned and region.axes[axes[0]].table is None:
        part = part_on(model, axes, promising, ends_suffice=False)
        return part.levels, part.n_first if part.is_lone else len(part.levels)
    if (points := lattice(region, axes, model.probe[0], _MOST_LEVELS)) is not None:
        return points[:, axes], len(points)
    points, n_first = _in_settings(model, axes, strata, promising)
    return points[:, axes], n_first or len(points)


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
        found = [_levels(model, axes, ground.held, promising) for axes in groups]
        frames = [
            pd.DataFrame(each[0], columns=axes) for each, axes in zip(found, groups, strict=True)
        ]
        tables = product_tables(model, frames)
    parts = []
    for axes, (levels, n_first), table in zip(groups, found, tables, strict=True):
        n_first = len(levels) if len(axes) > 1 and len(levels) <= _FEW_LEVELS else n_first
        part = Part(axes, levels, table, np.arange(len(levels)) < n_first)
        order = np.argsort(part.keys(held), kind="stable")
        parts.append(Part(axes, levels[order], table[order], part.is_coarse[order]))
    return parts
