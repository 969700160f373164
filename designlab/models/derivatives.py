"""Derivatives by finite differences, with an estimate of their error.

Each function takes a step away from the guess, and gives one value per row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from designlab.checks import Floats

Section = Callable[[float], Floats]


def _largest(values: NDArray[Any]) -> float:
    return float(abs(values).max(where=np.isfinite(values), initial=0.0))


def derivative(function: Section, step: float) -> Floats:
    """At 0, by central differences of the fourth order."""
    near, far = function(step) - function(-step), function(2 * step) - function(-2 * step)
    return (8 * near - far) / (12 * step)


def noise_level(function: Section, size: float) -> float:
    """How far the values stray from a smooth curve, as those of an adaptive solver do.

    Small steps cannot show it, because the solver then repeats its own choices. So this takes the
    last coefficients of a Chebyshev series over a wide interval. A solver disturbs most rows,
    which a kink does not.
    """
    centre, radius = function(0.0), size / 8
    spread = _largest(centre - np.median(centre)) or _largest(centre)
    for _ in range(24):
        up, down = function(radius), function(-radius)
        # The two ends also agree when a peak has left the candidates on either side.
        if max(_largest(up - down), _largest(up + down - 2 * centre)) <= 0.4 * spread:
            break
        radius /= 2
    nodes = chebyshev.chebpts1(24)
    values = np.array([function(radius * node) for node in nodes])
    tails = abs(chebyshev.chebvander(nodes, 23)[:, 18:].T @ values).max(axis=0) / 12
    tails = tails[np.isfinite(tails)]
    return float(min(tails.max(), 1000 * np.median(tails))) if len(tails) else 0.0


class Difference(NamedTuple):
    step: float
    error: float
    """Relative to the largest derivative, at the rows without a kink."""
    least_kink: float

    @classmethod
    def best(cls, function: Section, size: float, noise: float) -> Self:
        """At the step where the derivative changes least, between truncation and noise."""
        steps = size * 0.25 ** np.arange(2, 18)
        estimates = np.array([derivative(function, step) for step in steps])
        estimates[:, ~np.isfinite(estimates[-1])] = 0.0
        changes = abs(np.diff(estimates, axis=0))
        steps, estimates = steps[1:], estimates[1:]
        # Tiny steps can agree by chance, with both lost in rounding, so they must do better.
        errors = (changes.max(axis=1) + noise / steps) / abs(estimates).max(axis=1)
        at = np.nan_to_num(errors + 1e-16 * size / steps, nan=np.inf).argmin()
        blur = (noise + 1e-15 * _largest(function(0.0))) / steps[at]
        found = cls(float(steps[at]), 0.0, 0.02 * _largest(estimates[at]) + 30 * blur)
        smooth = ~found.kinks(function)
        slope = _largest(estimates[at, smooth])
        error = max(_largest(changes[at, smooth]), noise / found.step)
        return found._replace(error=error / slope if slope else 0.0)

    def kinks(self, function: Section) -> NDArray[np.bool_]:
        """For each row, whether the slopes on the two sides of the guess differ."""
        centre = function(0.0)
        near, far = (function(h) + function(-h) - 2 * centre for h in (self.step, 2 * self.step))
        return abs(4 * near - far) / (2 * self.step) > self.least_kink
