"""Decisions that the last digits, which differ between processors, must not sway."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

import designlab as dl
from bandits.actions import Floats

# Numbers that were given, not fitted, are equal if they are this close relative to their size.
ROUNDING = 1e-14
# An offset shared by all scores says nothing about them, so it only counts for its rounding.
_OFFSET_SHARE = 1e-3
_STEADY_BITS = 30


def tie_scale(scores: Floats, level: float) -> float:
    """The `scale` of `designlab.ties`, for scores fitted to feedback of the size `level`."""
    high, low = scores.item(scores.argmax()), scores.item(scores.argmin())
    return max(high - low, _OFFSET_SHARE * max(level, high, -low))


def trails(scores: Floats, level: float, by: float = 0.0) -> NDArray[np.bool_]:
    """Which scores do not tie with the best of their row, and lie at least `by` below it."""
    margin = dl.ties.TOLERANCE * tie_scale(scores, level)
    return np.asarray(
        np.maximum.reduce(scores, -1, keepdims=True) - scores > max(margin, by - margin)
    )


def first_best(scores: Floats, level: float) -> int:
    return int(np.argmin(trails(scores, level)))


def exceeds(value: float, threshold: float) -> bool:
    """Whether a value is above a threshold >= 0 by more than rounding."""
    return bool(value > threshold * (1 + dl.ties.TOLERANCE))


def without_dust(rows: Floats) -> Floats:
    """With 0 for entries such as cos(π/2). Among a few rows, they would pass for a direction."""
    return np.where(np.abs(rows) > ROUNDING * np.abs(rows).max(axis=0), rows, 0.0)


def differences(rows: Floats, leader: int) -> Floats:
    """Each row less the leader's, and exactly 0 where they differ only by rounding."""
    contrasts: Floats = rows - rows[leader]
    contrasts[np.abs(contrasts).max(axis=1) <= dl.ties.TOLERANCE * np.abs(rows[leader]).max()] = 0
    return contrasts


def steadied(amounts: ArrayLike) -> Floats:
    """Rounded to nine digits: 3 + 4e-16 has the ceiling 3, and equal shares are exactly equal."""
    mantissas, exponents = np.frexp(amounts)
    return np.asarray(np.ldexp(np.rint(mantissas * 2**_STEADY_BITS), exponents - _STEADY_BITS))


def ceiling(amount: float) -> int:
    return int(np.ceil(steadied(amount)))
