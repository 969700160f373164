"""Differences of a mean function at many guesses, each with steps that suit it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.guesses import assigned
from designlab.models.mean import MeanFunction, thinned

Means = Callable[[pd.DataFrame, Floats], Floats]
"""From runs and guesses, the shape (guesses, responses, runs)."""
_GUESSES_AT_ONCE = 256


def _largest(values: Floats) -> Floats:
    return np.asarray(abs(values).max((2, 3), initial=0, where=np.isfinite(values)))


class Stencil(NamedTuple):
    """The means around each guess, of the shape (guesses, terms, responses, runs)."""

    centre: Floats
    up: Floats
    down: Floats
    above: Floats
    below: Floats

    @classmethod
    def of(
        cls, means: Means, frame: pd.DataFrame, values: Floats, centre: Floats, steps: Floats
    ) -> Self:
        axes = np.eye(len(steps.T))
        around = (
            np.stack([means(frame, values + share * steps * axis) for axis in axes], 1)
            for share in (1, -1, 2, -2)
        )
        return cls(centre[:, None], *around)

    @property
    def changes(self) -> Floats:
        """Over one step, to the fourth order."""
        return (8 * (self.up - self.down) - (self.above - self.below)) / 12

    @property
    def bends(self) -> Floats:
        return abs(4 * (self.up + self.down) - (self.above + self.below) - 6 * self.centre) / 2

    def kinks(self, noise: float) -> Any:
        blur = 1e-9 * _largest(self.centre) + 30 * noise
        return self.bends > (0.02 * _largest(self.changes) + blur)[..., None, None]

    def errors(self, noise: float) -> Floats:
        """Relative to the largest change, from the square of the second order's error."""
        changes, size = self.changes, _largest(self.changes)
        truncation = _largest((self.up - self.down) / 2 - changes) / size
        errors = truncation**2 + (1e-16 * _largest(self.centre) + noise) / size
        is_lost = (np.isfinite(self.centre) & ~np.isfinite(changes)).any((2, 3))
        return np.where(is_lost | np.isnan(errors), np.inf, errors)

    def spikes(self) -> Any:
        """Where the two sides agree with each other, but not with the guess between them."""
        sides = _largest(self.changes) + _largest(self.up + self.down - self.above - self.below)
        return _largest(self.bends) > 10 * sides + 1e-4 * _largest(self.up)


class Steps:
    """Chosen once for each guess, so that a run's slopes do not depend on the runs beside it."""

    def __init__(self, function: MeanFunction, keeps_sign: Any, reference: pd.DataFrame) -> None:
        self._function, self._keeps_sign = function, keeps_sign
        self._frame = thinned(reference, 200)
        self._known: dict[bytes, Floats] = {}

    def at(self, means: Means, values: Floats) -> Floats:
        new = values[[row.tobytes() not in self._known for row in values]]
        for start in range(0, len(new), _GUESSES_AT_ONCE):
            some = new[start : start + _GUESSES_AT_ONCE]
            self._known.update(
                zip(map(np.ndarray.tobytes, some), self._best(means, some), strict=True)
            )
        return np.array([self._known[row.tobytes()] for row in values])

    def _best(self, means: Means, values: Floats) -> Floats:
        """A parameter of one sign steps by its own size, unless that is lost or overshoots."""
        function = self._function
        steps = function.steps * np.where(self._keeps_sign, values / function.guess, 1.0)
        centre = means(self._frame, values)
        stencil = Stencil.of(means, self._frame, values, centre, steps)
        errors, spikes = stencil.errors(function.noise), stencil.spikes()
        for tried in np.multiply.outer(16.0 ** -np.arange(7), np.maximum(steps, function.steps)):
            if not (poor := (errors > np.maximum(function.errors * 10, 1e-8)).any(axis=1)).any():
                break
            stencil = Stencil.of(means, self._frame, values[poor], centre[poor], tried[poor])
            found = stencil.errors(function.noise)
            is_better = found < errors[poor] / 2
            for kept, other in ((steps, tried[poor]), (errors, found), (spikes, stencil.spikes())):
                kept[poor] = np.where(is_better, other, kept[poor])
        if (is_spoilt := spikes & (errors < 1e-4)).any():
            guess, term = np.argwhere(is_spoilt)[0]
            raise DesignError(
                f"at {assigned(function.terms, values[guess])} the mean is far from its values on "
                f"both sides of that {function.terms[term]}, as when it is 0/0 but for rounding. "
                "Move that guess a little, or let the mean return its limit there"
            )
        return np.asarray(steps)
