"""Points of a region: spread evenly, on a grid with its corners, or next to given ones."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from designlab.checks import Floats, Indices
from designlab.errors import InfeasibleError
from designlab.models.region.clauses import Clause
from designlab.models.region.facets import linked_sets
from designlab.models.region.region import Region
from designlab.models.region.settling import distinct, projected, pulled_back, usable

WHOLE = 50_000
"""A region of no more settings than this is listed in full."""
_GRID_POINTS = 5000
_SPREAD_POINTS = 2000
_BATCHES = 16
_CHAINS = 1024
_MIXING_STEPS = 30
_THINNING = 10
_CORNERS = 150
_MOST_PAIRS = 120
_MOST_CROWDED = 100_000
_MOST_LEVELS_TRIED = 24
_MOST_ENTRIES = 2 * 10**7


def _evenly(start: int, count: int, dimension: int) -> Floats:
    """Kronecker's sequence, on the roots of the primes."""
    primes = (n for n in itertools.count(2) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    steps = np.sqrt(list(itertools.islice(primes, dimension)))
    return np.asarray((0.5 + np.arange(start, start + count)[:, None] * steps) % 1)


def _drawn(region: Region, start: int, count: int) -> Floats:
    """Even over a shape that holds the region."""
    shares = _evenly(start, count, len(region.axes))
    points, facets = region.drawn(shares), region.facets
    for axes in linked_sets(len(region.axes), map(np.flatnonzero, facets.matrix)):
        if facets.matrix[:, axes].any() and all(region.axes[at].is_continuous for at in axes):
            centre, edges = facets.enclosure
            edges = edges[edges[:, axes].any(axis=1)]
            inner = centre + (2 * shares[:, axes[: len(edges)]] - 1) @ edges
            points[:, axes] = inner[:, axes]
        elif region.components and 0 in axes:
            region.make_up(points, _widest(region))
    return points


def _widest(region: Region) -> int:
    return int(np.argmax(region.widths[: len(region.components)]))


def _corners(region: Region, rng: np.random.Generator) -> Floats:
    """Of the linear conditions, with labels at random."""
    points = region.drawn(rng.random((_CORNERS, len(region.axes))))
    linked = region.facets.matrix.any(axis=0)
    if linked.any():
        points[:, linked] = region.facets.some_corners(_CORNERS, rng)[:, linked]
    return points


def _blended(
    region: Region, corners: Floats, count: int, size: int, rng: np.random.Generator
) -> Floats:
    """Means of so many corners each."""
    chosen = corners[rng.integers(len(corners), size=(size, count))]
    is_number = [axis.table is None for axis in region.axes]
    return np.asarray(np.where(is_number, chosen.mean(axis=0), chosen[0]))


def _seeds(region: Region, rng: np.random.Generator) -> Floats:
    """Points of a region that even draws seldom hit."""
    corners = _corners(region, rng)
    trials = [_blended(region, corners, 300, size, rng) for size in (1, 3, 12)]
    return usable(region, projected(region, np.vstack([*trials, _drawn(region, 0, 500)])))


def uniform(region: Region, count: int) -> Floats:
    """By rejection, or in a thin region by Metropolis steps along differences of the points."""
    require_points(region)
    kept: list[Floats] = []
    while sum(map(len, kept)) < count and len(kept) < _BATCHES:
        batch = _drawn(region, len(kept) * count, count)
        kept.append(batch[region.contains(batch)])
    points, rng = np.vstack(kept), np.random.default_rng(0)
    if 4 * len(points) >= count:
        return points[:count]
    points = np.vstack([points, _seeds(region, rng)])
    if len(points) == 0:
        raise _conflict(region, "seems empty: no setting was found that meets", _seems_empty)
    points, kept = points[np.arange(_CHAINS) % len(points)], []
    burn_in = _MIXING_STEPS * min(len(region.conditioned), 12)
    for step in range(burn_in + _THINNING * math.ceil(count / _CHAINS)):
        trials = _proposed(region, points, step, rng)
        points = np.where(region.contains(trials)[:, None], trials, points)
        kept += [points] * (step >= burn_in and step % _THINNING == 0)
    points = np.vstack(kept)[:count]
    free = np.setdiff1d(np.arange(len(region.axes)), region.conditioned)
    points[:, free] = _drawn(region, 0, count)[:, free]
    return points


def _proposed(region: Region, points: Floats, step: int, rng: np.random.Generator) -> Floats:
    """Differences keep to an equality and to the levels. Only a fresh draw reaches a new level."""
    first, second = (points[rng.permutation(len(points))] for _ in range(2))
    if step % 2:
        changed = rng.choice(region.conditioned, (len(points), 1)) == np.arange(points.shape[1])
        trials = np.where(changed, region.drawn(rng.random(points.shape)), points)
        if region.components:
            region.make_up(trials, rng.integers(len(region.components), size=len(points)))
        return trials
    shares = 0.5 ** rng.integers(5, size=(len(points), 1))
    trials = points + (first - second) * shares
    for at, axis in enumerate(region.axes):
        if not axis.is_continuous:
            own, one, other = (
                axis.position(each[:, at], 0).round() for each in (points, first, second)
            )
            moved = own + (one - other) * (shares[:, 0] == 1)
            trials[:, at] = np.where((moved < 0) | (moved >= axis.count), np.inf, axis.at(moved, 0))
    return np.where(np.isfinite(trials).all(axis=1, keepdims=True), trials, points)


def require_points(region: Region) -> None:
    if region.facets.is_empty:
        raise _conflict(region, "is empty: no setting meets", lambda fewer: fewer.facets.is_empty)


def _seems_empty(region: Region) -> bool:
    is_hit = region.contains(_drawn(region, 0, 2**14)).any()
    return not is_hit and len(_seeds(region, np.random.default_rng(0))) == 0


def _conflict(region: Region, verdict: str, is_empty: Callable[[Region], bool]) -> InfeasibleError:
    """Names conditions of which none can be spared, and the ranges of their factors."""

    def under(clauses: Sequence[Clause]) -> Region:
        conditions = region.conditions and region.conditions.joined([c.condition for c in clauses])
        return Region(region.axes, conditions, region.components)

    needed = list(region.clauses)
    for clause in region.clauses:
        if is_empty(under(others := [each for each in needed if each is not clause])):
            needed = others
    axes = {axis for clause in needed for axis in clause.axes}
    texts = [str(clause.condition) for clause in needed]
    if region.components and (not axes or min(axes) < len(region.components)):
        axes |= set(range(len(region.components)))
        texts.append(f"{' + '.join(region.components)} == 1")
    ranges = ", ".join(str(region.axes[at]) for at in sorted(axes))
    return InfeasibleError(
        f"the region {verdict} {' together with '.join(texts)}" + f", with {ranges}" * bool(ranges)
    )


def grid(region: Region, counts: float, axes: Sequence[int], others: Floats) -> Floats:
    """On some parts of the region, with so many values on each sliding axis."""
    is_blend = bool(region.components) and 0 in axes
    varied = [at for at in axes if not (is_blend and at == _widest(region))]
    levels = np.meshgrid(*(region.axes[at].spread(counts) for at in varied), indexing="ij")
    points = np.tile(others, (levels[0].size, 1))
    points[:, varied] = np.stack(levels, axis=-1).reshape(-1, len(varied))
    if is_blend:
        region.make_up(points, _widest(region))
    return points[region.contains(points)]


def lattice(region: Region, axes: Sequence[int], others: Floats, most: float) -> Floats | None:
    """Every setting of some parts of the region, unless more than `most` would have to be tried."""
    count = math.prod(region.axes[at].count for at in axes)
    if region.components and 0 in axes and count < math.inf:
        count //= region.axes[_widest(region)].count
    is_few = count <= min(most, _MOST_ENTRIES / len(others))
    return grid(region, math.inf, axes, others) if is_few else None


def outline(region: Region, count: int, seed: int = 0) -> Floats:
    """Corners, middles of edges and of faces, and points on curved boundaries."""
    rng = np.random.default_rng(seed)
    shares = rng.choice([0, 0.5, 1], (count, len(region.axes)), p=[0.4, 0.2, 0.4])
    points = region.drawn(rng.random(shares.shape))
    points[:, region.sliding] = (region.low + shares * region.widths)[:, region.sliding]
    if (linked := region.facets.matrix.any(axis=0)).any():
        corners = _corners(region, rng)
        blends = np.array([_blended(region, corners, count, size, rng) for size in (1, 2, 2, 3)])
        points[:, linked] = blends[np.arange(count) % len(blends), np.arange(count)][:, linked]
    if region.curved:
        points = np.vstack(
            [points, projected(region, np.vstack([points, _drawn(region, seed * count, count)]))]
        )
    return points


def neighbours(region: Region, points: Floats, rng: np.random.Generator) -> tuple[Floats, Indices]:
    """Points that differ from these in one factor, or along a linear boundary in two.

    With them, the position of the point that each came from. They are not yet settled.
    """
    n_axes, facets = len(region.axes), region.facets
    unit = np.eye(n_axes)
    pairs = [
        unit[first] / row[first] - unit[second] / row[second]
        for row in facets.matrix
        for first, second in itertools.combinations(np.flatnonzero(row), 2)
    ]
    pairs = [pairs[at] for at in rng.permutation(len(pairs))[:_MOST_PAIRS]]
    lines = np.vstack([unit[region.sliding], *pairs])
    lines = np.vstack([lines, -lines]) / np.tile(abs(lines / region.widths).max(axis=1), 2)[:, None]
    rooms = np.hstack(
        [
            facets.slack(points),
            (region.high - points) / region.widths,
            (points - region.low) / region.widths,
        ]
    )
    rates = np.hstack(
        [lines @ facets.matrix.T / facets.scales, lines / region.widths, -lines / region.widths]
    )
    reach = np.full((len(points), len(lines)), np.inf)
    for room, rate in zip(rooms.T, rates.T, strict=True):
        if (moving := rate > 1e-12).any():
            reach[:, moving] = np.minimum(reach[:, moving], room[:, None] / rate[moving])
    origins, chosen = np.nonzero(reach > 1e-9)
    steps = lines[chosen] * reach[origins, chosen, None]
    shares = (1, 0.5, 10 ** rng.uniform(-3, 0, (len(steps), 1)))
    moved = np.vstack([points[origins] + share * steps for share in shares])
    origins = np.tile(origins, len(shares))
    moved = moved.clip(region.low, region.high)
    for at, axis in enumerate(region.axes):
        moved[:, at] = axis.nearest(moved[:, at])
    found = [pulled_back(region.stepwise, points[origins], moved) if region.curved else moved]
    sources = [origins]
    for at, axis in enumerate(region.axes):
        if axis.levels is not None and not axis.slides:
            levels = np.tile(rng.permutation(axis.levels)[:_MOST_LEVELS_TRIED], (len(points), 1))
            if axis.table is None and axis.count > _MOST_LEVELS_TRIED:
                leaps = np.outer([-1, 1], 2 ** np.arange(math.log2(axis.count) + 1)).ravel()
                levels = axis.at(axis.position(points[:, [at]], 0).round() + leaps, 0)
            origins, chosen = np.nonzero(points[:, [at]] != levels)
            found.append(np.where(unit[at], levels[origins, chosen, None], points[origins]))
            sources.append(origins)
    inside = region.contains(moved := np.vstack(found))
    return moved[inside], np.concatenate(sources)[inside]


def crowd(region: Region, centres: Floats, count: int) -> Floats:
    """In a region of steps: settings close around each of these, enough for so many runs."""
    sliding, points = region.sliding, centres.repeat(_MOST_CROWDED // len(centres), axis=0)
    reach = math.ceil(count ** (1 / max(len(sliding), 1)))
    shares = _evenly(0, len(points), len(sliding))
    for at, own in zip(sliding, shares.T, strict=True):
        offsets = np.floor(own * (2 * reach + 1)) - reach
        points[:, at] = region.axes[at].at(
            region.axes[at].position(points[:, at], 0).round() + offsets, 0
        )
    return usable(region, distinct(region, points))


class Probe(NamedTuple):
    """The points that stand for a region."""

    points: Floats
    is_whole: bool = False
    """Whether it has no others."""
    grid_size: int = 0
    """If they include a grid, the number of its values on each range."""


def probe(region: Region) -> Probe:
    require_points(region)
    fixed = math.prod(axis.count for axis in region.axes if not axis.slides)
    largest = max(axis.count for axis in region.axes if not axis.slides) if fixed > 1 else 1
    every = range(len(region.axes))
    if (points := lattice(region, every, region.low, max(WHOLE, largest))) is not None:
        if len(points := usable(region, points)) == 0:
            raise _conflict(
                region,
                "is empty: no setting meets",
                lambda own: not len(grid(own, math.inf, every, own.low)),
            )
        return Probe(points, is_whole=True)
    dimension = len(region.sliding) - bool(region.components)
    counts = int(min((_GRID_POINTS / fixed) ** (1 / max(dimension, 1)), 2001) + 1) // 2 * 2 - 1
    counts = max(counts, 3)
    has_grid = fixed * counts**dimension <= WHOLE / 2
    parts = [grid(region, counts, every, region.low)] if has_grid else []
    if region.conditioned or not has_grid:
        size = int(max(_SPREAD_POINTS, min(8 * largest, WHOLE)))
        parts.append(outline(region, size))
    parts.append(
        uniform(region, _SPREAD_POINTS // (4 if has_grid and not region.conditioned else 1))
    )
    points = np.vstack(parts)
    if region.has_units:  # each must be there
        units = parts[-1][np.arange(4 * int(region.axes[0].count)) % len(parts[-1])]
        units[:, 0] = np.arange(len(units)) // 4
        points = np.vstack([points, projected(region, units)])
    points = usable(region, points)
    if len(points) == 0:
        raise _conflict(
            region, "seems empty: no setting on the steps was found that meets", _seems_empty
        )
    return Probe(points, grid_size=counts * has_grid)
