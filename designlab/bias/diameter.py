"""Δ_max: the largest gauge of a difference of two points, by branch and bound."""

import numpy as np

from designlab.bias.gauge import SLACK, Gauge
from designlab.bias.regret_game import RegretGame, Strategy
from designlab.checks import Floats, Indices
from designlab.clock import show
from designlab.ties import descending, first_largest

_CLIMBERS = 16
_PAIRS_AT_ONCE = 2**14


def _local_maximum(gauge: Gauge, points: Floats, bases: Indices, parameters: Floats) -> float:
    """In turn, each θ names its two extreme points, and each pair its best θ."""
    lower = 0.0
    while len(parameters):
        rewards = map(points.dot, parameters)
        ends = np.array([(first_largest(each), first_largest(-each)) for each in rewards])
        differences = points[ends[:, 0]] - points[ends[:, 1]]
        widths = (differences * parameters).sum(axis=1)
        if widths.max() <= lower * SLACK:
            break
        lower = float(widths.max())
        distinct = np.unique(np.sort(ends, axis=1) @ [len(points), 1], return_index=True)[1]
        best = distinct[descending(widths[distinct])[:_CLIMBERS]]
        found = gauge.bound(differences[best], bases[ends[best, 0]], lower, _CLIMBERS)
        parameters = found.parameters[found.lower > lower * SLACK]
    return lower


def _over_pairs(
    gauge: Gauge, points: Floats, groups: Floats, radii: Floats, bases: Indices, lower: float
) -> tuple[float, float]:
    """Only two points whose radii add up to more than `lower` can beat it. `radii` descend."""
    position, upper, rising = 0, lower, -radii
    while True:
        firsts, seconds, n_pairs = [], [], 0
        while n_pairs < _PAIRS_AT_ONCE and position < len(radii):
            end = int(np.searchsorted(rising, radii[position] - lower * SLACK))
            if end <= position + 1:
                break
            later = np.arange(position + 1, end)
            if lower * SLACK >= 2:
                later = later[groups[later] != groups[position]]
            firsts.append(np.full(len(later), position))
            seconds.append(later)
            position, n_pairs = position + 1, n_pairs + len(later)
        if n_pairs == 0:
            return lower, upper
        show(f"κ*: the largest gap is at least {lower:.7g}")
        first, second = np.concatenate(firsts), np.concatenate(seconds)
        pairs = gauge.bound(points[first] - points[second], bases[first], lower, 1)
        lower = float(pairs.lower.max(initial=lower))
        upper = max(upper, lower, float(pairs.upper.max()))


def bound_max_gap(game: RegretGame, strategy: Strategy, groups: Floats) -> tuple[float, float]:
    """From below and above. A point's radius is its gauge about the strategy's centre.

    Two points of one group differ by two rows, so their gauge is at most 2.
    """
    show("κ*: finding the largest gap")
    gauge, bases, mass = game.gauge, strategy.gauges.bases, strategy.amounts.sum()
    points = game.points - strategy.amounts @ game.points[strategy.indices] / mass
    radii = strategy.gauges.upper / mass
    lower = _local_maximum(gauge, points, bases, game.parameters)
    far = np.flatnonzero(radii + radii.max() > lower * SLACK)
    if lower * SLACK >= 2 and radii.max() > 0.5513 * lower:
        # Radii rule out few pairs of a lopsided set. But two points of different groups differ by
        # the row of one, and the row of the other with its group switched, which is seldom long.
        switched = game.rows[far] - 2 * groups[far, None] * game.bias
        far = far[gauge.bound(switched, bases[far], lower - 1, 0).upper + 1 > lower * SLACK]
    radial = gauge.bound(points[far], bases[far], lower - radii[far].max(initial=0), 0)
    order = np.argsort(-radial.upper)
    far = far[order]
    return _over_pairs(
        gauge, points[far], groups[far], radial.upper[order], radial.bases[order], lower
    )
