"""Search a region for the best of a function with kinks and limits. It gives no bound.

Such an optimum usually lies on a kink or a limit, where a plain climb stalls. Sequential
quadratic programming takes each of them as a constraint.
"""

import functools
import math
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from designlab import ties
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.region.model import RegionModel
from designlab.models.region.region import Region
from designlab.models.region.scatter import neighbours
from designlab.models.region.settling import DIGITS, FULL_DIGITS, distinct, projected, settled
from designlab.regions.climbing import charts_of
from designlab.regions.summits import apart

_MOST_LISTED, _SCATTERED, _CHUNK = 10**6, 50_000, 2**14
_STARTS = 24
_ROUNDS = 12
_NEARBY = 300
_STEP = 1e-6
# Rounding must not carry a point that was put on a limit across it.
_INSIDE = 1e-8


class Demands(NamedTuple):
    """Smooth functions of the points, in columns. A margin must not be negative."""

    groups: list[Floats]
    """The least column of each counts, and their sum is to be raised."""
    margins: Floats


Worth = Callable[[Floats], Floats]
"""Of points. It is negative if a margin is, and then the least of them; or NaN."""
Demanding = Callable[[Floats], Demands]


def _slid(region: Region, demands: Demanding, point: Floats) -> Floats:
    """One local optimum. The variables are the chart's coordinates, and each group's least."""
    (chart,), sliding = charts_of(region, point[None]), region.sliding
    edges, widths, size = (
        chart.edges / region.widths[sliding],
        region.widths[sliding],
        chart.shape[1],
    )
    first = demands(point[None]).groups
    owners = np.repeat(np.eye(len(first)), [group.shape[1] for group in first], axis=0)

    def placed(variables: Floats) -> Floats:
        moved = point.copy()
        moved[sliding] = chart.centre + variables[:size] @ chart.edges
        return moved[None]

    @functools.lru_cache(1)
    def slack(key: bytes) -> tuple[Floats, Floats]:
        variables = np.frombuffer(key)
        at = placed(variables).clip(region.low, region.high)
        beside, spans = region.straddling(at, _STEP)
        found = demands(np.vstack([at, beside.reshape(-1, len(point))]))
        columns = np.hstack([*found.groups, found.margins - _INSIDE])
        below, above = columns[1:].reshape(2, len(sliding), -1)
        curved, normals = (each[0, len(region.facets.limits) :] for each in region.margins(at))
        values = [columns[0], curved, chart.limits - chart.rows @ variables[:size]]
        slopes = np.vstack([(above - below).T / spans @ edges.T, normals @ edges.T, -chart.rows])
        pulls = np.pad(owners, [(0, len(slopes) - len(owners)), (0, 0)])
        return np.concatenate(values) - pulls @ variables[size:], np.hstack([slopes, -pulls])

    own = ((point[sliding] - chart.centre) / widths @ np.linalg.pinv(edges)).clip(-1, 1)
    gains = np.append(np.zeros(size), np.ones(len(first)))
    settings: Any = {
        "method": "SLSQP",
        "jac": lambda _: -gains,
        "bounds": [(-1, 1)] * size + [(None, None)] * len(first),
        "constraints": {
            "type": "ineq",
            "fun": lambda variables: slack(variables.tobytes())[0],
            "jac": lambda variables: slack(variables.tobytes())[1],
        },
        "options": {"ftol": 1e-10, "maxiter": 60},
    }
    start: Any = np.append(own, [group.min() for group in first])
    try:
        found = scipy.optimize.minimize((-gains).dot, start, **settings).x
    except DesignError:  # a step left the region, to where the model has no value
        return point
    return np.asarray(projected(region, placed(found))[0] if np.isfinite(found).all() else point)


class _Ascent:
    def __init__(self, region: Region, worth: Worth, demands: Demanding) -> None:
        self._region, self._worth, self._demands = region, worth, demands
        self._rng = np.random.default_rng(0)

    def heights(self, points: Floats) -> Floats:
        heights, inside = np.full(len(points), -np.inf), self._region.contains(points)
        if inside.any():
            heights[inside] = np.nan_to_num(self._worth(points[inside]), nan=-np.inf)
        return heights

    def _best(self, points: Floats) -> Floats:
        return np.asarray(points[ties.first_largest(self.heights(points), scale=1)])

    def slid(self, point: Floats, region: Region) -> Floats:
        """First to meet the limits, and then to gain within them."""
        if len(region.sliding) == 0 or charts_of(region, point[None])[0].shape[1] == 0:
            return point

        def widest(points: Floats) -> Demands:
            margins = self._demands(points).margins
            return Demands([margins], margins[:, :0])

        here = self._demands(point[None])
        if not here.groups or (here.margins < 0).any():
            point = self._best(np.array([point, _slid(region, widest, point)]))
        if here.groups and self.heights(point[None])[0] >= 0:
            point = self._best(np.array([point, _slid(region, self._demands, point)]))
        return point

    def jumped(self, point: Floats) -> Floats:
        """While that gains: another level of one factor, with the ranges slid to suit it."""
        region = self._region
        for _ in range(2 * len(region.fixed)):
            trials = neighbours(region, point[None], self._rng)[0]
            trials = trials[(trials != point)[:, region.fixed].any(axis=1)]
            trials = trials[ties.descending(self.heights(trials), scale=1)[:_STARTS]]
            better = self._best(np.array([point, *(self.slid(each, region) for each in trials)]))
            if (better == point).all():
                break
            point = better
        return point

    def _nearby(self, point: Floats) -> Floats:
        """Settings that can be dialled, a few steps away in some of the numbers."""
        region = self._region
        # With steps alone, nothing slides onto a limit, so narrow ones take many more trials.
        is_stepped = not any(axis.is_continuous for axis in region.axes)
        shape = _NEARBY * (30 if is_stepped else 1), len(point)
        steps = self._rng.normal(size=shape) * self._rng.choice([0.5, 1, 3, 6], (shape[0], 1))
        steps *= self._rng.random(shape) < 4 / len(point)
        steps[0] = 0
        trials = point + steps * region.widths * 10.0**-DIGITS
        for at, axis in enumerate(region.axes):
            if not axis.is_continuous:
                positions = axis.position(point[at : at + 1], 0) + steps[:, at] * (
                    axis.table is None
                )
                trials[:, at] = axis.at(positions.round(), 0)
        if region.components:
            region.make_up(
                trials[1:], self._rng.integers(len(region.components), size=shape[0] - 1)
            )
        if is_stepped and (inside := region.contains(trials)).any():
            return np.asarray(trials[inside])
        trials, found = settled(region, projected(region, trials[:_NEARBY]), DIGITS)
        return trials[found]

    def dialled(self, point: Floats) -> Floats:
        """The best settings near this point. They get more digits only to meet the limits."""
        region, best = self._region, np.zeros((0, len(point)))
        for _ in range(_ROUNDS):
            if len(trials := np.vstack([best, self._nearby(best[0] if len(best) else point)])) == 0:
                return best
            if len(best) and (self._best(trials) == best[0]).all():
                break
            best = self._best(trials)[None]
        if self.heights(best)[0] < 0 <= self.heights(point[None])[0]:
            exact, found = settled(region, self.slid(best[0], region.stepwise)[None], FULL_DIGITS)
            return exact if found[0] and self.heights(exact)[0] >= 0 else best
        return best


def _settings(region: Region, rng: np.random.Generator) -> tuple[Iterator[Floats], bool]:
    """In chunks: all those in the region's box if they are few enough, or else a sample of it."""
    count = len(region.components)
    filler = int(np.argmax(region.widths[:count])) if count else -1
    shape = [1 if at == filler else axis.count for at, axis in enumerate(region.axes)]
    is_whole = math.prod(shape) <= _MOST_LISTED

    def chunks() -> Iterator[Floats]:
        size = int(math.prod(shape)) if is_whole else _SCATTERED
        for start in range(0, size, _CHUNK):
            places = np.arange(start, min(start + _CHUNK, size))
            if is_whole:
                levels = np.column_stack(np.unravel_index(places, np.array(shape, int).tolist()))
                points = region.drawn((levels + 0.5) / shape)
            else:
                points = region.drawn(rng.random((len(places), len(shape))))
            if count:
                region.make_up(points, filler)
            yield points

    return chunks(), is_whole


def compromises(model: RegionModel, worth: Worth, demands: Demanding, count: int) -> Floats:
    """Up to so many distinct local optima, as settings and the best first."""
    region, search = model.region, _Ascent(model.region, worth, demands)

    def leading(points: Floats, most: int, gaps: Floats) -> Floats:
        heights = search.heights(points)
        if not (is_known := np.isfinite(heights)).any():
            return points[:0]
        return points[is_known][apart(region, points[is_known], heights[is_known], most, gaps)]

    near, far = 0.02 * region.widths, 0.2 * region.widths
    if model.is_whole:
        return leading(model.probe, count, near)
    chunks, is_whole = _settings(region, np.random.default_rng(0))
    most, gaps = (count, near) if is_whole else (_STARTS + count, far)
    starts = np.vstack(
        [leading(part, most, gaps) for part in chain(chunks, [model.probe] * (not is_whole))]
    )
    if len(starts := leading(starts, most, gaps)) == 0 or is_whole:
        return starts
    found = leading(np.array([search.slid(start, region) for start in starts]), count + 2, near)
    found = np.vstack([found, [search.jumped(point) for point in found[:3]], starts[:1]])
    settings = np.vstack([search.dialled(point) for point in distinct(region, found)])
    return leading(settings if len(settings) else starts[:1], count, near)
