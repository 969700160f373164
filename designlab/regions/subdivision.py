"""Bound a polynomial on a cube that is cut by linear conditions, by Bernstein's coefficients.

On any box, the polynomial is a weighted mean of its coefficients in that basis, so the largest
bounds it. Halving the boxes closes the gap quadratically. A box that a condition crosses is bounded
with the condition priced in (Lagrange), which keeps that rate.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from designlab.checks import Floats

_PRICING_SWEEPS = 4
_LEAST_BATCH = 2**16


@functools.cache
def to_bernstein(size: int) -> Floats:
    """From the coefficients of 1, x, x², … to those of Bernstein's basis on [-1, 1]."""
    degree, polynomial = size - 1, np.polynomial.polynomial
    columns = [
        polynomial.polymul(polynomial.polypow([-1, 1], p), polynomial.polypow([1, 1], degree - p))
        for p in range(size)
    ]
    return np.asarray(np.array(columns).T / [[math.comb(degree, k)] for k in range(size)])


@functools.cache
def _halves(size: int) -> Floats:
    """De Casteljau's rule: from a box's coefficients to those of its lower and upper half."""
    lower = np.array([[math.comb(i, j) / 2**i for j in range(size)] for i in range(size)])
    return np.array([lower, lower[::-1, ::-1]])


class _Boxes(NamedTuple):
    """The boxes run along the last axis of each array."""

    coefficients: Floats
    centres: Floats
    radii: Floats
    prices: Floats

    def where(self, chosen: np.typing.NDArray[np.bool_]) -> "_Boxes":
        return _Boxes(*(each.compress(chosen, axis=-1) for each in self))


def _joined(parts: list[_Boxes]) -> _Boxes:
    return _Boxes(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


def _profiles(coefficients: Floats) -> list[Floats]:
    """For each axis, the mean coefficient of each slice across it."""
    profiles = []
    for _ in range(coefficients.ndim - 1):
        profiles.append(
            coefficients.reshape(len(coefficients), -1, coefficients.shape[-1]).mean(axis=1)
        )
        coefficients = coefficients.mean(axis=0)
    return profiles


def _reprice(prices: Floats, slopes: Floats, rows: Floats, slack: Floats) -> None:
    """Towards the multipliers of the linear program with these slopes, one at a time."""
    for _ in range(_PRICING_SWEEPS if len(rows) > 1 else 1):
        for at, row in enumerate(rows):
            left = slopes - np.einsum("cb,cjb->jb", prices, rows) + prices[at] * row
            kinks = np.divide(left, row, out=np.zeros_like(left), where=abs(row) > 1e-14).clip(0)
            trials = np.vstack([0 * kinks[:1], kinks])
            values = abs(left - trials[:, None] * row).sum(axis=1) + trials * slack[at]
            prices[at] = np.take_along_axis(trials, values.argmin(axis=0)[None], 0)[0]


def _bounds(boxes: _Boxes, rows: Floats, limits: Floats) -> tuple[Floats, float]:
    """For each box; and a value that the polynomial is known to reach."""
    coefficients, centres, radii, prices = boxes
    flat = coefficients.reshape(-1, coefficients.shape[-1])
    slack, scaled = limits[:, None] - rows @ centres, rows[:, :, None] * radii
    reach, bounds = abs(scaled).sum(axis=1), flat.max(axis=0)
    is_inside = (slack >= reach).all(axis=0)
    if not is_inside.all():
        slopes = np.array([(each[-1] - each[0]) / 2 for each in _profiles(coefficients)])
        prices *= slack < reach
        _reprice(prices, slopes, scaled, slack)
        priced = coefficients
        for tilt in np.einsum("cb,cjb->jb", prices, scaled):
            places = np.linspace(-1, 1, len(priced)).reshape(-1, *[1] * (priced.ndim - 1))
            priced = (priced - places * tilt).max(axis=0)
        bounds = np.minimum(bounds, priced + (prices * (slack + 1e-14)).sum(axis=0))
        bounds[(slack + reach < -1e-12).any(axis=0)] = -np.inf
    return bounds, float(flat[[0, -1]].max(where=is_inside, initial=-np.inf))


def _halved(boxes: _Boxes, rows: Floats) -> _Boxes:
    """Each along the axis on which it bends most, or is long while a condition crosses it."""
    coefficients, profiles = boxes.coefficients, _profiles(boxes.coefficients)
    spread = np.ptp(coefficients.reshape(-1, coefficients.shape[-1]), axis=0)
    bends = np.array([abs(np.diff(each, 2, axis=0)).max(axis=0, initial=0) for each in profiles])
    lengths = boxes.radii * [
        [len(each) > 2 or rows[:, at].any()] for at, each in enumerate(profiles)
    ]
    axes = (bends + 0.3 * spread * lengths**2 + 1e-300 * lengths).argmax(axis=0)
    parts = []
    for axis in np.unique(axes):
        some, centres, radii, prices = boxes.where(axes == axis)
        radii[axis] /= 2
        grouped = some.reshape(math.prod(some.shape[:axis]), some.shape[axis], -1)
        for sign, half in zip((-1, 1), _halves(some.shape[axis]), strict=True):
            shift = sign * radii * (np.arange(len(radii)) == axis)[:, None]
            parts.append(
                _Boxes((half @ grouped).reshape(some.shape), centres + shift, radii, prices)
            )
    return _joined(parts)


def subdivided(
    coefficients: Floats, rows: Floats, limits: Floats, floor: float, tol: float, work: float
) -> float:
    """A bound where rows @ z <= limits on several polynomials, which the last axis lists.

    It is refined until it is within a share `tol` of `floor` or of a value that is reached, or
    until `work` coefficients have been computed.
    """
    n_axes, count = coefficients.ndim - 1, coefficients.shape[-1]
    size, settled = coefficients.size // count, -np.inf
    fresh = _Boxes(
        coefficients,
        np.zeros((n_axes, count)),
        np.ones((n_axes, count)),
        np.zeros((len(rows), count)),
    )
    waiting: list[tuple[_Boxes, Floats]] = []
    while True:
        bounds, reached = _bounds(fresh, rows, limits)
        floor = max(floor, reached)
        work -= len(bounds) * (size + 20 * (n_axes + 1) * (len(rows) + 1)) + 5000
        waiting.append((fresh, bounds))
        every = np.concatenate([bounds for _, bounds in waiting])
        goal, top = floor * (1 + tol), float(every.max())
        if top <= goal or work <= 0 or n_axes == 0:
            return max(top, settled)
        settled = max(settled, every.max(where=every <= goal, initial=-np.inf))
        # The worst come first, so that the bound falls however soon the work runs out.
        ranked = np.sort(every[every > goal])[::-1]
        wanted = max(_LEAST_BATCH // size, np.count_nonzero(ranked > (top + goal) / 2))
        cut = ranked[: max(int(min(wanted, work / size / 2)), 1)][-1]
        fresh = _halved(_joined([boxes.where(bounds >= cut) for boxes, bounds in waiting]), rows)
        kept = [(boxes, bounds, (goal < bounds) & (bounds < cut)) for boxes, bounds in waiting]
        waiting = [
            (boxes, bounds) if stays.all() else (boxes.where(stays), bounds[stays])
            for boxes, bounds, stays in kept
            if stays.any()
        ]
