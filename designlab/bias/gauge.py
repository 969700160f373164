"""The largest of many linear programs min ‖λ‖₁ with Σ λ b = y, which share their rows b.

That minimum, the gauge of y, equals max y·θ over the θ with |b·θ| <= 1. A simplex method runs on
all the y at once, and drops each as soon as its cost falls below another's proven value.
"""

from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats, Indices
from designlab.linalg import squared_norms
from designlab.rows.scan import largest

_SLACK = 1 + 1e-10
_BATCH_ENTRIES = 2**19


@dataclass(frozen=True)
class Gauges:
    """For each y: y = coefficients @ rows[bases], and lower = y·θ for the admissible θ."""

    bases: Indices
    coefficients: Floats
    lower: Floats
    parameters: Floats

    @property
    def upper(self) -> Floats:
        upper: Floats = np.abs(self.coefficients).sum(axis=1)
        return upper


def _leaving(coefficients: Floats, direction: Floats) -> Indices:
    """Where t + ‖λ - t d‖₁ stops falling (the long step of Barrodale and Roberts)."""
    is_shrinking = coefficients * direction > 0
    times = np.where(is_shrinking, coefficients / np.where(is_shrinking, direction, 1), np.inf)
    order = np.argsort(times, axis=1)
    rises = 2 * np.take_along_axis(np.abs(direction) * is_shrinking, order, axis=1)
    slope = 1 - (np.sign(coefficients) * direction).sum(axis=1)
    stop = (slope[:, None] + rises.cumsum(axis=1) >= 0).argmax(axis=1)
    leaving: Indices = order[np.arange(len(order)), stop]
    return leaving


def bound_gauges(rows: Floats, vectors: Floats, bases: Indices, floor: float, keep: int) -> Gauges:
    """Exact gauges for the `keep` largest that exceed `floor`, and upper bounds for the others."""
    rank = rows.shape[1]
    bases, lower, parameters = bases.copy(), np.zeros(len(vectors)), np.zeros_like(vectors)
    lengths, rng = np.sqrt(squared_norms(vectors))[:, None], np.random.default_rng(0)
    size = max(_BATCH_ENTRIES // len(rows), 16)
    open_ = np.arange(len(vectors))
    patience = 20 + 5 * rank
    for step in range(6 * patience):
        if step % patience == 0:
            # A nudge removes the ties on which the simplex method could cycle.
            nudged = vectors + lengths * rng.standard_normal(rank) * 1e-10 * 4 ** (step // patience)
        still_open = []
        for first in range(0, len(open_), size):
            batch = open_[first : first + size]
            inverses = np.linalg.inv(rows[bases[batch]])
            coefficients = (nudged[batch, None] @ inverses)[:, 0]
            matters = np.abs(coefficients).sum(axis=1) > floor * _SLACK
            batch, inverses, coefficients = batch[matters], inverses[matters], coefficients[matters]
            duals = (inverses @ np.sign(coefficients)[:, :, None])[:, :, 0]
            responses = duals @ rows.T
            sizes = np.abs(responses)
            most = sizes.max(axis=1, keepdims=True)
            entering = (sizes >= most * (1 - 1e-12)).argmax(axis=1)
            peak = responses[np.arange(len(batch)), entering]
            parameters[batch] = duals / most
            lower[batch] = (parameters[batch] * vectors[batch]).sum(axis=1)
            moves = np.abs(peak) > _SLACK
            incoming = rows[entering[moves]] * np.sign(peak[moves, None])
            direction = (incoming[:, None] @ inverses[moves])[:, 0]
            bases[batch[moves], _leaving(coefficients[moves], direction)] = entering[moves]
            still_open.append(batch[moves])
        open_ = np.concatenate(still_open)
        if len(open_) == 0:
            break
        if keep <= len(lower):
            floor = max(floor, float(lower[largest(lower, keep)].min()))
    transposed = rows[bases].transpose(0, 2, 1)
    exact = np.linalg.solve(transposed, vectors[:, :, None])[:, :, 0].astype(float)
    return Gauges(bases, exact, lower, parameters)


def gauge_diameter(
    rows: Floats, points: Floats, groups: Floats, center: Floats, bases: Indices
) -> tuple[float, float]:
    """Bounds on the largest gauge of a difference of two points, by branch and bound.

    Two points of one group differ by two rows, so their gauge is at most 2.
    """
    radial = bound_gauges(rows, points - center, bases, 0.0, len(points) + 1)
    radii = radial.upper
    leaders = radial.parameters[largest(radial.lower, 256)]
    lower = upper = float(np.ptp(points @ leaders.T, axis=0).max())
    order = np.argsort(-radii)
    position = 0
    while position < len(order) and 2 * radii[order[position]] > lower * _SLACK:
        firsts, seconds, n_pairs = [], [], 0
        while position < len(order) and n_pairs < min(2**15, 64 * (position + 1)):
            point, later = order[position], order[position + 1 :]
            later = later[radii[later] + radii[point] > lower * _SLACK]
            if lower * _SLACK >= 2:
                later = later[groups[later] != groups[point]]
            firsts.append(np.full(len(later), point))
            seconds.append(later)
            position, n_pairs = position + 1, n_pairs + len(later)
        if n_pairs:
            first, second = np.concatenate(firsts), np.concatenate(seconds)
            pairs = bound_gauges(
                rows, points[first] - points[second], radial.bases[first], lower, 1
            )
            lower = max(lower, float(pairs.lower.max()))
            upper = max(upper, lower, float(pairs.upper.max()))
    return lower, upper
