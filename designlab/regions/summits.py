"""Search a region for the high points of a function. What is found is never a bound."""

from collections.abc import Callable

import numpy as np

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.linalg import squared_norms
from designlab.models.region.model import RegionModel
from designlab.models.region.region import Region
from designlab.models.region.scatter import neighbours
from designlab.models.region.settling import DIGITS, projected, settled, usable
from designlab.regions.climbing import Features, climbed

Height = Callable[[Floats], tuple[Floats, Floats]]
"""From features: a height for each row, in which 1 is a large difference, and its gradient."""

_CONSIDERED = 1500
_APART = 0.2
_WORTH_A_JUMP = 1e-3
_STEPS_TRIED = 40


def log_score(witness: Floats) -> Height:
    """log ‖Hf‖², which unlike the score does not soar outside the region."""

    def height(rows: Floats) -> tuple[Floats, Floats]:
        mapped = rows @ witness.T
        scores = squared_norms(mapped) + 1e-300
        return np.log(scores), 2 * (mapped / scores[:, None]) @ witness

    return height


def apart(
    region: Region, points: Floats, heights: Floats, count: int, gaps: Floats | None = None
) -> Indices:
    """The highest, and then each next one that is not close to any before it."""
    order = ties.descending(heights, scale=1)[:_CONSIDERED]
    gaps = _APART * np.ptp(points, axis=0) if gaps is None else gaps
    gaps = gaps * [axis.slides for axis in region.axes]
    chosen: list[int] = []
    while len(order) and len(chosen) < count:
        chosen.append(order[0])
        order = order[(abs(points[order] - points[order[0]]) > gaps).any(axis=1)]
    return np.array(chosen, np.intp)


def summits(
    region: Region, features: Features, height: Height, starts: Floats, held: int | None = None
) -> Floats:
    """Local maxima near the starts: by jumps of single factors, and then smoothly.

    The axis `held` does not change.
    """
    points, rng = starts.copy(), np.random.default_rng(0)
    heights, rising = height(features(points))[0], np.arange(len(points))
    for _ in range(2 * len(region.axes)):
        trials, origins = neighbours(region, points[rising], rng)
        origins = rising[origins]
        if held is not None:
            stays = trials[:, held] == points[origins, held]
            trials, origins = trials[stays], origins[stays]
        if len(trials) == 0:
            break
        found = np.concatenate(
            [height(features(part))[0] for part in np.array_split(trials, 1 + len(trials) // 8192)]
        )
        order = ties.descending(found, scale=1)
        best = order[np.unique(origins[order], return_index=True)[1]]
        best = best[found[best] > heights[origins[best]] + _WORTH_A_JUMP]
        if len(rising := origins[best]) == 0:
            break
        points[rising], heights[rising] = trials[best], found[best]

    def merit(rows: Floats) -> tuple[float, Floats]:
        each, gradient = height(rows)
        return float((each - heights).sum()), gradient

    slid = climbed(region, features, merit, points, n_steps=60)
    slid = np.where((height(features(slid))[0] > heights)[:, None], slid, points)
    if region.stepwise is not region:
        stepped = _on_steps(region, features, height, np.vstack([points, slid]))
        heights = np.tile(heights, 2)
        slid = np.vstack(
            [slid, stepped, climbed(region.stepwise, features, merit, stepped, n_steps=60)]
        )
    return usable(region, slid)


def _on_steps(region: Region, features: Features, height: Height, points: Floats) -> Floats:
    """For each point, the highest of some settings nearby. At an edge it is seldom the nearest."""
    trials, rng = points.repeat(_STEPS_TRIED, axis=0), np.random.default_rng(len(points))
    for at in np.intersect1d(region.sliding, region.stepwise.fixed):
        axis, offsets = (
            region.axes[at],
            rng.normal(size=len(trials)) * rng.choice([0.4, 2], len(trials)),
        )
        trials[:, at] = axis.at((axis.position(trials[:, at], 0) + offsets).round(), 0)
    trials = projected(region.stepwise, trials)
    inside, heights = region.contains(trials), np.full(len(trials), -1e9)
    heights[inside] = height(features(trials[inside]))[0]
    best = ties.binned(heights, 1e-9).reshape(len(points), -1).argmax(axis=1)
    chosen = np.arange(len(points)) * _STEPS_TRIED + best
    return np.where(inside[chosen, None], trials[chosen], points)


def peaks(
    model: RegionModel, witness: Floats, near: Floats, features: Features | None = None
) -> Floats:
    """Points where ‖Hf‖² may be higher than anywhere on the probe. Some lie `near` these."""
    if model.is_whole:
        return near[:0]
    height = log_score(witness)
    rows = model.probe_rows if features is None else features(model.probe)
    starts = model.probe[apart(model.region, model.probe, height(rows)[0], 40)]
    return summits(model.region, features or model.rows, height, np.vstack([starts, near]))


def highest(model: RegionModel, witness: Floats, features: Features) -> tuple[float, Floats]:
    """The largest ‖Hf‖² that is found, and its point."""
    points = np.vstack([peaks(model, witness, model.probe[:0], features), model.probe])
    scores = squared_norms(features(points) @ witness.T)
    return float(scores.max()), points[ties.first_largest(scores)]


def lowest(model: RegionModel, losses: Callable[[Floats], Floats], count: int) -> Floats:
    """Up to so many distinct local minima, as settings and the lowest first. A loss may be NaN."""
    region, on_probe = model.region, losses(model.probe)
    if not (is_known := np.isfinite(on_probe)).any():
        return model.probe[:0]
    spread, worst = np.ptp(on_probe[is_known]) or 1.0, on_probe[is_known].max()
    least = on_probe[is_known].min()

    def heights(points: Floats) -> Floats:
        found = losses(points)
        return np.asarray((least - np.where(np.isfinite(found), found, worst + spread)) / spread)

    points = model.probe[is_known]
    if not model.is_whole:
        starts = points[apart(region, points, heights(points), 30 + 3 * count)]
        found = summits(
            region, lambda at: heights(at)[:, None], lambda rows: (rows[:, 0], 0 * rows + 1), starts
        )
        rounded, inside = settled(region, found, DIGITS)
        points = rounded[inside & np.isfinite(losses(rounded))] if inside.any() else points
    if len(points) == 0:
        return points
    return points[apart(region, points, heights(points), count, 0.02 * region.widths)]
