"""Bring points into a region, and to settings that can be dialled and written down."""

import math

import numpy as np
from numpy.typing import NDArray

from designlab import ties
from designlab.checks import Floats
from designlab.models.region.region import Region

DIGITS = 3
"""A continuous factor is usually given to a power of ten near a thousandth of its range."""
FULL_DIGITS = 10
_NEWTON_STEPS = 12
_ROUNDINGS_TRIED = 48
_HALVINGS = 24


def projected(region: Region, points: Floats) -> Floats:
    """Nearby points on the boundaries that these have crossed (Gauss–Newton). Some may miss."""
    sliding, points = region.sliding, points.clip(region.low, region.high)
    if not region.conditioned or len(sliding) == 0:
        return points
    low, high, widths = (each[sliding] for each in (region.low, region.high, region.widths))
    waiting = np.arange(len(points))
    held = (points[:, sliding] == low) | (points[:, sliding] == high)
    crossed = np.zeros((len(points), 1), bool)
    for step in range(_NEWTON_STEPS):
        margins, slopes = region.margins(points[waiting])
        is_out = (margins < -1e-15).any(axis=1)
        # A point that is stuck between its boundaries is let go, to try the others.
        crossed = ((margins < 0) | (crossed & (step % 4 > 0)))[is_out]
        waiting, held = waiting[is_out], held[is_out] & (step != 4)
        if len(waiting) == 0:
            break
        inverse = np.linalg.pinv(slopes[is_out] * crossed[:, :, None] * ~held[:, None], 1e-10)
        moves = np.einsum("ijk,ik->ij", inverse, margins[is_out] * crossed)
        moved = points[np.ix_(waiting, sliding)] - moves * widths
        held = held | (moved < low) | (moved > high)
        points[np.ix_(waiting, sliding)] = moved.clip(low, high)
    return points


def pulled_back(region: Region, starts: Floats, ends: Floats) -> Floats:
    """The ends, or else the last points inside on the way to them, by bisection."""
    outside, ends = ~region.contains(ends), ends.copy()
    inner, outer = starts[outside], ends[outside]
    # Asking costs as much as thousands of points do, so a few lines are cut in many places at once.
    ways, each = min(max(2048 // max(len(inner), 1), 2), 64), np.arange(len(inner))
    for _ in range(math.ceil(_HALVINGS / math.log2(ways)) if len(inner) else 0):
        line = inner + np.linspace(0, 1, ways + 1)[:, None, None] * (outer - inner)
        line[..., region.fixed] = inner[:, region.fixed]
        is_in = region.contains(line[1:-1].reshape(-1, line.shape[2])).reshape(ways - 1, -1)
        last = is_in.cumprod(axis=0).sum(axis=0)
        inner, outer = line[last, each], line[last + 1, each]
    ends[outside] = inner
    return ends


def _decimals(width: float, digits: int) -> int:
    return digits - math.floor(math.log10(width) + 1e-9)


def _shortened(region: Region, points: Floats, rounded: Floats, digits: int) -> Floats:
    """Blends in which only one component, which makes up the total, has the digits of a trace."""
    count, short = len(region.components), rounded.copy()
    for at, axis in enumerate(region.axes[:count]):
        decimals = _decimals(region.widths[at], digits)
        own = axis.at(np.floor(axis.position(points[:, at], decimals) + 0.5 + 1e-6), decimals)
        short[:, at] = np.where(np.isin(rounded[:, at], [axis.low, axis.high]), rounded[:, at], own)
    is_free = ((region.low < short) & (short < region.high))[:, :count]
    region.make_up(short, np.argmax(is_free * ties.binned(region.widths[:count], 1e-9), axis=1))
    return np.where(region.contains(short)[:, None], short, rounded)


def _rounded(region: Region, points: Floats, digits: int) -> tuple[Floats, NDArray[np.bool_]]:
    """The nearest settings that were tried and meet the conditions, and whether any did."""
    widths, count = region.widths.copy(), len(region.components)
    widths[:count] = widths[:count].min(initial=1)  # components share their decimals, to add up
    axes = [(a, _decimals(width, digits)) for a, width in zip(region.axes, widths, strict=True)]
    positions = np.column_stack(
        [a.position(x, d) for (a, d), x in zip(axes, points.T, strict=True)]
    )
    # An end of a range can be set, however many digits it has.
    ends = np.where(points - region.low < region.high - points, region.low, region.high)
    is_end: NDArray[np.bool_] = abs(points - ends) < 1e-11 * region.widths
    is_end[:, region.fixed] = False

    def settings(whole: Floats) -> Floats:
        return np.stack([a.at(whole[..., at], d) for at, (a, d) in enumerate(axes)], axis=-1)

    nearest = np.floor(positions + 0.5 + 1e-6)
    rounded = np.where(is_end, ends, settings(nearest))
    if region.components and region.axes[0].is_continuous:
        rounded = _shortened(region, points, rounded, digits)
    found = region.contains(rounded)
    if len(missed := np.flatnonzero(~found)) == 0:
        return rounded, found
    linked, rng = np.array(region.conditioned, np.intp), np.random.default_rng(0)
    own = positions[np.ix_(missed, linked)]
    floors = np.floor(own + 1e-6)
    # Rounding up the largest remainders keeps a total. Other boundaries need other choices.
    remainders = ties.binned(own - floors, 1e-4) + ties.handicaps(len(linked))
    ranks = np.argsort(np.argsort(-remainders))[:, None]
    drawn = rng.choice([-1, 0, 0, 0, 1, 1, 1, 2], (1, _ROUNDINGS_TRIED, len(linked)))
    offsets = np.hstack([ranks < np.arange(len(linked) + 1)[:, None], drawn.repeat(len(own), 0)])
    whole = nearest[missed, None].repeat(offsets.shape[1], axis=1)
    # A level that is already set stays, as quotas may count on it.
    is_set = np.isin(linked, region.fixed) & (own - floors < 1e-6)
    whole[:, :, linked] = floors[:, None] + offsets * ~is_set[:, None]
    stays = is_end[missed, None] & (whole == nearest[missed, None])
    trials = np.where(stays, ends[missed][:, None], settings(whole))
    distances = np.square(whole - positions[missed, None]).sum(axis=2)
    distances += 1e-4 * ties.handicaps(offsets.shape[1])
    distances[~region.contains(trials.reshape(-1, len(axes))).reshape(distances.shape)] = np.inf
    rounded[missed] = trials[np.arange(len(missed)), distances.argmin(axis=1)]
    found[missed] = np.isfinite(distances.min(axis=1))
    return rounded, found


def settled(region: Region, points: Floats, digits: int) -> tuple[Floats, NDArray[np.bool_]]:
    """Settings near these points, and which of them are in the region.

    A run gets more digits only if none with fewer meets the conditions.
    """
    points = points.clip(region.low, region.high)
    result, found = points.copy(), np.zeros(len(points), bool)
    is_free = any(axis.is_continuous for axis in region.axes)
    ladder = [*range(digits, min(digits + 3, FULL_DIGITS)), FULL_DIGITS, 15] if is_free else [0]
    for finer in ladder:
        for start in range(0, len(waiting := np.flatnonzero(~found)), 2048):
            some = waiting[start : start + 2048]
            result[some], found[some] = _rounded(region, points[some], finer)
    return result, found


def usable(region: Region, points: Floats) -> Floats:
    """The distinct settings that these points settle on, with nearly all their digits."""
    points, found = settled(region, points, FULL_DIGITS)
    return distinct(region, points[found])


def distinct(region: Region, points: Floats) -> Floats:
    shares = (points - region.low) / region.widths
    for at in region.fixed:  # uneven levels may lie closer than any tolerance
        shares[:, at] = region.axes[at].position(points[:, at], 0).round()
    keys = np.ascontiguousarray(ties.binned(shares, 1e-9))
    whole_rows = keys.view(f"V{keys.itemsize * keys.shape[1]}").ravel()
    return points[np.sort(np.unique(whole_rows, return_index=True)[1])]
